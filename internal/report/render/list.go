package render

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

// List prints runs in the order given.
func List(out Output, runs []report.Summary) error {
	if runs == nil {
		runs = []report.Summary{} // an empty array in JSON
	}
	return write(out, runs, func() table.Table { return table.Of(runs) }, func(p *page) { p.list(runs) })
}

var listColumns = []column{
	{title: "RUN"},
	{title: "NAME", flexible: true},
	{title: "ELEMENT", hideEmpty: true, dropOrder: 1},
	{title: "USER", hideEmpty: true, flexible: true},
	{title: "STATE"},
	{title: "STARTED"},
	{title: "TIME", right: true},
	{title: "GPUS", right: true},
	{title: "GPU-H", right: true, dropOrder: 3},
	{title: "UTIL", right: true},
	{title: "ENERGY", right: true, dropOrder: 2},
}

func (p *page) list(runs []report.Summary) {
	if len(runs) == 0 {
		return
	}
	severalUsers := slices.ContainsFunc(runs, func(s report.Summary) bool { return s.User != runs[0].User })
	g := &grid{columns: listColumns}
	energy := energyIn(runs, func(s report.Summary) *float64 { return s.EnergyJ })
	for _, s := range runs {
		var element, user string
		if s.ArrayJobID != nil {
			element = jobOf(s)
		}
		if severalUsers {
			user = s.User
		}
		g.add(say(s.RunID), say(s.Name()), say(element), say(user), stateOf(s.State),
			say(localTime(s.StartedAt, "Jan 02 15:04")), say(text.Duration(s.DurationS)), knownCount(s.GPUCount),
			known(s.GPUSeconds, text.Hours), utilizationUnless(s.AlwaysStuck(), s.GPUUtilPct),
			known(s.EnergyJ, energy))
	}
	p.grid(g)
}
