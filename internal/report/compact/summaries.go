package compact

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// checkSummaries marks the runs whose summaries are lost, or were worked out in another way, as to be read again.
func (c *compactor) checkSummaries() {
	c.summaries = c.locked.Summaries(dataset.SummaryRevision)
	basis := report.BasisOf(c.Thresholds)
	maps.DeleteFunc(c.summaries, func(_ string, files *store.SummaryFiles) bool { return files.Basis != basis })
	for _, packed := range c.locked.Runs {
		for i := range packed.Runs {
			packed.Summarized = packed.Summarized && c.summaries[packed.Runs[i].Month()] != nil
		}
	}
}

// summarize writes the summaries of the months that changed: the runDirs' rows, and those that still hold.
// The manifest remembers the months until they are written, and only then vouches for the runDirs' rows.
func (c *compactor) summarize(runDirs []*runDir) error {
	stale := c.locked.Stale()
	if len(stale) == 0 {
		return nil
	}
	byMonth, fresh := c.entriesByMonth(runDirs), c.fresh
	c.fresh = report.Digest{}
	for i, month := range stale {
		c.Progress("writing summaries", i, len(stale))
		if err := cmp.Or(c.ctx.Err(), c.writeSummaries(month, byMonth[month], fresh)); err != nil {
			return errors.Join(err, c.locked.Commit())
		}
	}
	for _, f := range runDirs {
		if packed := c.locked.Runs[f.Name]; packed != nil {
			packed.Summarized = true
		}
	}
	return c.locked.Commit()
}

func (c *compactor) entriesByMonth(runDirs []*runDir) map[string][]*runs.Entry {
	fresh := map[string][]*runs.Run{}
	for _, f := range runDirs {
		fresh[f.Name] = f.runs
	}
	byMonth := map[string][]*runs.Entry{}
	for _, name := range slices.Sorted(maps.Keys(c.locked.Runs)) {
		packed := c.locked.Runs[name]
		for i, outline := range packed.Runs {
			entry := &runs.Entry{Outline: outline, Summaries: c.summaries[outline.Month()]}
			if fresh[name] != nil {
				entry.Run = fresh[name][i]
			} else if !packed.Summarized {
				continue
			}
			byMonth[outline.Month()] = append(byMonth[outline.Month()], entry)
		}
	}
	return byMonth
}

func (c *compactor) writeSummaries(month string, entries []*runs.Entry, digest report.Digest) error {
	if len(entries) == 0 {
		c.locked.DropSummaries(month)
		return nil
	}
	reader, err := c.openReader()
	if err != nil {
		return err
	}
	if err := reader.LoadListing(runs.ListingOf(entries, entries), digest.Tables()); err != nil {
		return err
	}
	files := &store.SummaryFiles{Revision: dataset.SummaryRevision, Basis: report.BasisOf(c.Thresholds)}
	if err := c.locked.WriteSummaries(month, files, reader.WriteRuns, reader.WriteUsage); err != nil {
		return err
	}
	c.summaries[month] = files
	return nil
}
