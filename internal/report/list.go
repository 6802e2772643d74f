package report

import (
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/table"
)

// Summaries reads rows only where recordings overlap, or a GPU has only a lone poll.
func (r *Reader) Summaries(selected []*runs.Run) ([]Summary, error) {
	if len(selected) == 0 {
		return nil, nil
	}
	figures, err := r.figures(selected, runs.NeedSummaries, query.OfRun)
	if err != nil {
		return nil, err
	}
	summaries := make([]Summary, len(selected))
	for i, run := range selected {
		summaries[i], _ = newRunFigures(i, run, figures).summary()
	}
	return summaries, nil
}

// List sums up the runs of a listing, in its order.
func (r *Reader) List(entries []*runs.Entry) ([]Summary, error) {
	var fresh []*runs.Run
	for _, entry := range entries {
		if entry.Run != nil {
			fresh = append(fresh, entry.Run)
		}
	}
	summaries, err := r.Summaries(fresh)
	if err != nil || len(fresh) == len(entries) {
		return summaries, err
	}
	listing := runs.ListingOf(entries, entries)
	listing.UsageFiles = nil
	if err := r.LoadListing(listing, Digest{Summaries: summaries}.Tables()); err != nil {
		return nil, err
	}
	return query.Summaries[Summary](r.DB, len(entries))
}

// Digest is all that list and fleet need of some runs. It depends on no other run and no period, so compact keeps it.
type Digest struct {
	Summaries []Summary
	Usage     []UsageRow
}

// Add takes in other runs'.
func (d *Digest) Add(other Digest) {
	d.Summaries, d.Usage = append(d.Summaries, other.Summaries...), append(d.Usage, other.Usage...)
}

// Tables is for DuckDB.
func (d Digest) Tables() query.Fresh {
	return query.Fresh{Runs: table.Of(d.Summaries), Usage: table.Of(d.Usage)}
}
