package html

import (
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

// caveat is a report.Caveat, which hiding.js writes again without the hidden runs.
type caveat struct {
	Text     string     `json:"-"`
	Before   string     `json:"before"`
	After    string     `json:"after"`
	Lists    []nameList `json:"lists"`
	Contrast bool       `json:"contrast"`
	MaxNames int        `json:"max_names"`
}

type nameList struct {
	Before string       `json:"before"`
	Names  []caveatName `json:"names"`
}

type caveatName struct {
	clause
	// Changes are against the baseline even while it is hidden, so its caveats still hold.
	Baseline bool `json:"baseline,omitempty"`
}

func (c *compared) addCaveats(p *Page) {
	if c.Steady {
		p.Remarks = append(p.Remarks,
			"The figures leave out start-up and the idle tail. The charts show the whole runs.")
	}
	if len(c.Groups) == len(c.Runs) {
		p.Remarks = append(p.Remarks,
			"With no repeats, a change may be noise. Repeat the runs, and group them with --by.")
	}
	if len(p.Data.Runs) < len(c.Runs) {
		p.Remarks = append(p.Remarks,
			fmt.Sprintf("The charts have %d of the runs, and the tables have all.", len(p.Data.Runs)))
	}
	for _, found := range slices.Concat(c.SetupCaveats(), c.RunCaveats()) {
		p.Data.Caveats = append(p.Data.Caveats, c.caveatOf(found))
	}
	for _, note := range c.Notes {
		if !slices.ContainsFunc(p.Data.Caveats, func(shown caveat) bool { return shown.Text == note }) {
			p.Remarks = append(p.Remarks, note)
		}
	}
}

func (c *compared) caveatOf(found report.Caveat) caveat {
	shown := caveat{
		Text: found.String(), Before: text.Printable(found.Before), After: text.Printable(found.After),
		Contrast: found.Contrast, MaxNames: report.MaxNamedRuns,
	}
	for _, holders := range found.Lists {
		names := nameList{Before: text.Printable(holders.Before)}
		for _, named := range holders.Names {
			names.Names = append(names.Names, caveatName{
				clause:   clause{text.Printable(named.Name), c.numbersOf(named.Runs...)},
				Baseline: slices.Equal(named.Runs, c.Groups[0].Runs),
			})
		}
		shown.Lists = append(shown.Lists, names)
	}
	return shown
}
