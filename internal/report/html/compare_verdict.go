package html

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

const (
	maxNamedGroups = 4
	// From this change on, a factor reads better.
	factorFromPct = 900
)

// addVerdict gives the changes in time and energy or, among many, the extremes of time.
func (c *compared) addVerdict(p *Page) {
	if len(c.Groups) > maxNamedGroups {
		p.Verdict = cell{Text: c.rangeOfTimes(), Tone: active}
		return
	}
	p.Data.Opening = text.Printable("Against " + c.groupNames[0] + ", ")
	var parts []string
	for i, group := range c.Groups[1:] {
		part := c.groupNames[i+1] + " took " + amount(group.Figure("duration_s"), "time")
		if group.PartialEnergyPct() != nil || c.Groups[0].PartialEnergyPct() != nil {
			part += " (energy was only partly measured)"
		} else {
			part += " and " + amount(group.Figure("energy_j"), "energy")
		}
		parts = append(parts, part)
		p.Data.Clauses = append(p.Data.Clauses, clause{text.Printable(part), c.numbersOf(group.Runs...)})
	}
	p.Verdict = cell{Text: p.Data.Opening + strings.Join(parts, "; "), Tone: active}
}

func (c *compared) rangeOfTimes() string {
	took := func(group int) *float64 { return c.Groups[group].Figure("duration_s").Mean }
	shortest, longest := 0, 0
	for i := range c.Groups {
		if took(i) == nil {
			continue
		}
		if took(shortest) == nil || *took(i) < *took(shortest) {
			shortest = i
		}
		if *took(i) > valueOf(took(longest)) {
			longest = i
		}
	}
	named := func(i int) string { return orUnknown(took(i), text.Duration) + " (" + c.groupNames[i] + ")" }
	return "Times range from " + named(shortest) + " to " + named(longest)
}

// amount never calls a change "the same" for want of repeats: it gives the change, and the doubt.
func amount(f report.GroupFigure, what string) string {
	pct, doubt := valueOf(f.ChangePct), ""
	if f.ExceedsNoise != nil && !*f.ExceedsNoise {
		doubt = " (which may be noise)"
	}
	switch {
	case f.ChangePct == nil:
		return "an unknown share of the " + what
	case math.Abs(pct) < 0.5:
		return "the same " + what
	case pct >= factorFromPct:
		return text.Number(1+pct/100) + " times the " + what + doubt
	case pct < 0:
		return text.Percent(-pct) + " less " + what + doubt
	default:
		return text.Percent(pct) + " more " + what + doubt
	}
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
	p.Remarks = append(p.Remarks, c.SetupCaveats()...)
	for _, caveat := range c.RunCaveats() {
		p.Caveats = append(p.Caveats, clause{caveat.Text, c.numbersOf(caveat.Runs...)})
	}
	for _, note := range c.Notes {
		if !slices.ContainsFunc(p.Caveats, func(caveat clause) bool { return caveat.Text == note }) {
			p.Remarks = append(p.Remarks, note)
		}
	}
}
