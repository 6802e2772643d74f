package runs

import (
	"errors"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Elements gives the runs of an array job in order, if the name that Find was given is that job's id.
// found and err are Find's results. Slurm gives one element the array's own id, so Find may have seen only that one.
func (c *Catalog) Elements(name string, found *Run, err error) []*Run {
	candidates := []*Run{found}
	if lookup, failed := errors.AsType[*LookupError](err); failed && lookup.Ambiguous {
		candidates = lookup.Candidates
	} else if err != nil {
		return nil
	}
	if name == "" || !slices.ContainsFunc(candidates, func(run *Run) bool {
		return run.Fact(func(f *record.Facts) string { return f.ArrayJobID }) == name
	}) {
		return nil
	}
	elements := c.Select(Filter{Array: name})
	SortByElement(elements)
	return elements
}

// SortByElement keeps the order of runs that are in no array.
func SortByElement(all []*Run) {
	element := func(run *Run) string { return run.Fact(func(f *record.Facts) string { return f.ArrayTaskID }) }
	slices.SortStableFunc(all, func(a, b *Run) int { return text.CompareNaturally(element(a), element(b)) })
}

// AppendNew leaves out the runs that are there already, even if they were read separately.
func AppendNew(all []*Run, more ...*Run) []*Run {
	for _, run := range more {
		id := run.First().RecordingID
		if !slices.ContainsFunc(all, func(other *Run) bool { return other.First().RecordingID == id }) {
			all = append(all, run)
		}
	}
	return all
}
