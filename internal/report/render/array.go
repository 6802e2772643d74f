package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

var arrayColumns = []column{
	{title: "ELEMENT"}, {title: "USER", hideEmpty: true, flexible: true}, {title: "STATE"},
	{title: "TIME", right: true}, {title: "GPUS", right: true, dropOrder: 3},
	{title: "GPU-H", right: true, dropOrder: 1}, {title: "UTIL", right: true},
	{title: "ENERGY", right: true, dropOrder: 2}, {title: "LOST", right: true, hideEmpty: true},
	{title: "FINDING", hideEmpty: true}, {title: "DIFFERS IN", hideEmpty: true, flexible: true},
}

// Array prints a row for each element of an array job.
func Array(out Output, elements []report.Element) error {
	return write(out, elements, func() table.Table { return table.Of(elements) }, func(p *page) { p.array(elements) })
}

func (p *page) array(elements []report.Element) {
	first := elements[0]
	severalUsers := slices.ContainsFunc(elements, func(e report.Element) bool { return e.User != first.User })
	p.line(cell{"Array " + orEmpty(first.ArrayJobID), bold}, cell{first.Name(), bold}, say(countStates(elements)))
	p.blank()
	g := &grid{columns: arrayColumns}
	energy := energyIn(elements, func(e report.Element) *float64 { return e.EnergyJ })
	for _, e := range elements {
		var user, finding cell
		if severalUsers {
			user = say(e.User)
		}
		if len(e.Findings) > 0 {
			finding = cell{string(e.Findings[0].Kind), yellow}
		}
		g.add(say(jobOf(e.Summary)), user, outcomeOf(e.State, e.ExitCode), say(text.Duration(e.DurationS)),
			knownCount(e.GPUCount), known(e.GPUSeconds, text.Hours), utilization(e.GPUUtilPct),
			known(e.EnergyJ, energy), known(e.LostGPUSeconds, text.Hours), finding,
			say(assignments(e.Parameters)))
	}
	p.grid(g)
	p.blank()
	p.entry("One element", text.ShellJoin("gpureport", "show", jobOf(first.Summary)))
	p.entry("Side by side", text.ShellJoin("gpureport", "compare", orEmpty(first.ArrayJobID)))
}

func countStates(elements []report.Element) string {
	counts := map[record.State]int{}
	for _, e := range elements {
		counts[e.State]++
	}
	var parts []string
	for _, state := range record.States {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprint(counts[state], " ", state))
		}
	}
	return text.Plural(len(elements), "element") + " recorded: " + joined(parts...)
}

func assignments(values map[string]string) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		parts = append(parts, name+"="+values[name])
	}
	return strings.Join(parts, " ")
}
