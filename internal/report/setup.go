package report

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// Setting is something besides the figures that was not the same in all runs.
type Setting struct {
	Name string `json:"name"`
	// Values has, for each group, those that its runs had.
	Values [][]string `json:"values"`
}

var settings = []struct {
	name string
	of   func(*Run, GPU) string // empty if unknown
}{
	{"card", func(_ *Run, g GPU) string { return g.Name }},
	{"driver", func(_ *Run, g GPU) string { return known(g.DriverVersion, strings.TrimSpace) }},
	{"power_limit", func(_ *Run, g GPU) string { return known(g.PowerLimitW, text.Watts) }},
	{"gpu_count", func(r *Run, _ GPU) string { return known(r.GPUCount, strconv.Itoa) }},
	{"node_count", func(r *Run, _ GPU) string { return strconv.Itoa(r.NodeCount) }},
}

func known[T any](value *T, format func(T) string) string {
	if value == nil {
		return ""
	}
	return format(*value)
}

// setup passes over what a run does not know: that is no difference.
func setup(groups []Group) []Setting {
	differing := []Setting{}
	for _, setting := range settings {
		s := Setting{Name: setting.name}
		var kinds []string
		for _, group := range groups {
			inGroup := []string{}
			for _, run := range group.Runs {
				var inRun []string
				for _, gpu := range run.GPUs {
					if value := setting.of(run, gpu); value != "" {
						inRun, inGroup = insert(inRun, value), insert(inGroup, value)
					}
				}
				if len(inRun) > 0 {
					kinds = insert(kinds, strings.Join(inRun, "\n"))
				}
			}
			slices.SortFunc(inGroup, text.CompareNaturally)
			s.Values = append(s.Values, inGroup)
		}
		if len(kinds) > 1 {
			differing = append(differing, s)
		}
	}
	return differing
}
