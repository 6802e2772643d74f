package runs

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// OutlineOf reads no rows.
func OutlineOf(run *Run) store.Outline {
	attempts := run.Attempts()
	o := store.Outline{ID: run.ID, User: run.First().User, Span: run.Span()}
	o.State, _ = attempts[len(attempts)-1].Outcome()
	o.Account = run.Fact(func(f *record.Facts) string { return f.Account })
	o.Partition = run.Fact(func(f *record.Facts) string { return f.Partition })
	for _, m := range run.Members {
		o.Names = append(o.Names, m.RunName, m.JobName)
		o.Arrays = append(o.Arrays, m.ArrayJobID, ArrayElement(&m.Facts))
		o.Aliases = append(o.Aliases, slices.Concat(aliases(run, m)[1:]...)...)
		o.Links = append(o.Links, linksOf(m)...)
		for key, value := range m.Labels {
			o.Labels = append(o.Labels, [2]string{key, value})
		}
	}
	o.Names = distinct(o.Names)
	o.Arrays = distinct(o.Arrays)
	o.Aliases = distinct(o.Aliases)
	o.Links = distinct(o.Links)
	slices.SortFunc(o.Labels, func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	o.Labels = slices.Compact(o.Labels)
	return o
}

// distinct sorts some texts, and leaves out repeats and the empty one.
func distinct(texts []string) []string {
	slices.Sort(texts)
	return slices.DeleteFunc(slices.Compact(texts), func(text string) bool { return text == "" })
}

func compareOutlines(a, b *store.Outline) int {
	if a.From != b.From {
		return cmp.Compare(a.From, b.From)
	}
	return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.User, b.User))
}

// Entry is a run in a listing.
type Entry struct {
	store.Outline
	// Run is nil for a compacted run that was not read, since Summaries has its rows.
	Run       *Run
	Summaries *store.SummaryFiles
	dir       string // the name of the run's directory
}

// ListingOf numbers some entries by their positions. Those that are picked come in the same order.
func ListingOf(entries, picked []*Entry) dataset.Listing {
	listing := dataset.Listing{Runs: make([]dataset.Listed, len(entries))}
	seen := map[*store.SummaryFiles]bool{}
	for i, entry := range entries {
		listed := dataset.Listed{
			Number: i, User: entry.User, RunID: entry.ID, State: string(entry.State), Stored: entry.Run == nil,
		}
		if len(picked) > 0 && picked[0] == entry {
			listed.Picked, picked = true, picked[1:]
		}
		listing.Runs[i] = listed
		if listed.Stored && !seen[entry.Summaries] {
			seen[entry.Summaries] = true
			listing.RunFiles = append(listing.RunFiles, entry.Summaries.RunsPath)
			listing.UsageFiles = append(listing.UsageFiles, entry.Summaries.UsagePath)
		}
	}
	return listing
}
