package html

import (
	"cmp"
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
		p.Data.Times = c.times()
		p.Verdict = cell{Text: rangeOf(p.Data.Times), Tone: active}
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

// times has the groups whose time is known, the shortest first.
func (c *compared) times() (all []clause) {
	took := func(group int) *float64 { return c.Groups[group].Figure("duration_s").Mean }
	var order []int
	for i := range c.Groups {
		if took(i) != nil {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(*took(a), *took(b)) })
	for _, i := range order {
		named := text.Duration(*took(i)) + " (" + c.groupNames[i] + ")"
		all = append(all, clause{text.Printable(named), c.numbersOf(c.Groups[i].Runs...)})
	}
	return all
}

func rangeOf(times []clause) string {
	if len(times) == 0 {
		return "No run's time is known"
	}
	return "Times range from " + times[0].Text + " to " + times[len(times)-1].Text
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
