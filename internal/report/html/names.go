package html

import (
	"fmt"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// distinct gives each row the first of its names that no other row has. Rows that have all in common are numbered.
// Every row has as many names, from the shortest to the fullest.
func distinct(choices [][]string) []string {
	names, uses := make([]string, len(choices)), map[string]int{}
	for level := 0; len(choices) > 0 && level < len(choices[0]); level++ {
		for i := range choices {
			if level == 0 || uses[names[i]] > 1 {
				names[i] = text.Printable(choices[i][level])
			}
		}
		clear(uses)
		for _, name := range names {
			uses[name]++
		}
	}
	taken := map[string]bool{}
	for i, name := range names {
		for n := 2; taken[names[i]]; n++ {
			names[i] = fmt.Sprintf("%s (%d)", name, n)
		}
		taken[names[i]] = true
	}
	return names
}

// gpuNames add the UUID to a slice's place, and to a place that two cards had, as in two attempts under cgroups.
func gpuNames(gpu series.GPU) []string {
	place := diagnose.Place(gpu.Node, gpu.Number, nil)
	short := place + " " + text.Truncate(gpu.UUID, len("MIG-1234567"))
	if gpu.ParentUUID != "" {
		return []string{short, short, place + " " + gpu.UUID}
	}
	return []string{place, short, place + " " + gpu.UUID}
}
