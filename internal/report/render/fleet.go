package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

const (
	maxGroups, maxCards = 20, 10
	trendBar            = 30
)

// Fleet prints many runs' use of a period. As CSV, that is a row for each group.
func Fleet(out Output, f *report.Fleet) error {
	return write(out, f, func() table.Table { return fleetTable(f) }, func(p *page) {
		p.fleetTotals(f)
		if len(f.Groups) > 0 {
			p.fleetGroups(f)
			p.worstRuns(f.WorstRuns)
			p.trend(f.Trend)
			p.suspectCards(f.Cards)
		}
		if len(f.Notes) > 0 {
			p.blank()
		}
		for _, note := range f.Notes {
			p.paragraph("Note: ", dim, note)
		}
	})
}

func fleetTable(f *report.Fleet) table.Table {
	kinds := diagnose.CostlyKinds
	var names []string
	for _, kind := range kinds {
		names = append(names, "lost_"+string(kind)+"_gpu_seconds")
	}
	t := widened(table.Of(f.Groups), names, func(row, column int) *float64 {
		return new(f.Groups[row].LostByKind[kinds[column]])
	})
	parts := report.Grouping(f.By).Parts()
	if len(parts) == 1 {
		return t
	}
	return widened(t, strings.Split(f.By, ","), func(row, column int) *string {
		return f.Groups[row].Keys[parts[column]]
	})
}

func money(amount float64) string {
	if amount >= 1000 {
		return text.Number(amount)
	}
	return fmt.Sprintf("%.2f", amount)
}

func lostShare(u report.FleetUsage) cell {
	if u.GPUSeconds <= 0 {
		return say(text.Unknown)
	}
	return say(text.Percent(100 * u.LostGPUSeconds / u.GPUSeconds))
}

// causes puts the costliest first.
func causes(u report.FleetUsage) []diagnose.Kind {
	return slices.SortedFunc(maps.Keys(u.LostByKind), func(a, b diagnose.Kind) int {
		return cmp.Or(cmp.Compare(u.LostByKind[b], u.LostByKind[a]), cmp.Compare(a, b))
	})
}

func (p *page) fleetTotals(f *report.Fleet) {
	total := f.Total
	p.line(cell{text.Plural(total.RunCount, "run"), bold},
		say(localTime(f.Since, "2006-01-02 15:04")+" to "+localTime(f.Until, "2006-01-02 15:04 MST")))
	if total.RunCount > 0 {
		p.blank()
		p.entry("GPU-hours",
			joined(text.Hours(total.GPUSeconds)+" held", when(total.GPUUtilPct, text.Percent, "%s mean utilization")))
		p.entry("Lost", fmt.Sprintf("%s GPU-hours (%s)", text.Hours(total.LostGPUSeconds), lostShare(total).text))
		for _, kind := range causes(total) {
			p.line(say(fmt.Sprintf("%*s%-16s %9s", labelWidth, "", kind, text.Hours(total.LostByKind[kind]))))
		}
		p.entry("Failed", timeOfRuns(total.FailedRunCount, total.FailedGPUSeconds, total))
		p.entry("Killed", timeOfRuns(total.KilledRunCount, total.KilledGPUSeconds, total))
		p.entry("Energy", cmp.Or(joined(when(total.EnergyKWh, text.Number, "%s kWh (GPUs only)"),
			when(total.CO2Kg, text.Number, "%s kg CO2")), "unknown"))
		priced := func(amount float64) string { return strings.TrimSpace(money(amount) + " " + orEmpty(f.Currency)) }
		p.entry("Cost", cmp.Or(when(total.Cost, priced, "%s")+when(total.LostCost, priced, ", of which %s was lost"),
			"unknown: give a rate with --rate MODEL=PRICE"))
	}
	if a := f.Accounting; a != nil && a.UnmeasuredPct == nil {
		p.entry("Not measured", "unknown: sacct lists no job with GPUs in this period. "+
			"It counts GPUs only if AccountingStorageTRES in slurm.conf lists gres/gpu")
	} else if a != nil {
		p.entry("Not measured", fmt.Sprintf("%s of the %s GPU-hours that Slurm allocated; %s of %s left no readings",
			text.Percent(*a.UnmeasuredPct),
			text.Hours(a.AllocatedGPUSeconds), count(a.UnrecordedJobCount).text, text.Plural(a.JobCount, "job")))
	}
}

// timeOfRuns is empty if there are no such runs.
func timeOfRuns(runs int, seconds float64, total report.FleetUsage) string {
	if runs == 0 {
		return ""
	}
	return fmt.Sprintf("%s GPU-hours (%s) in %s", text.Hours(seconds), text.Percent(100*seconds/total.GPUSeconds),
		text.Plural(runs, "run"))
}

func (p *page) fleetGroups(f *report.Fleet) {
	parts := report.Grouping(f.By).Parts()
	g := &grid{}
	for _, part := range parts {
		g.columns = append(g.columns, column{title: strings.ToUpper(string(part)), flexible: true})
	}
	g.columns = append(g.columns, []column{
		{title: "RUNS", right: true}, {title: "GPU-H", right: true},
		{title: "UTIL", right: true, dropOrder: 2},
		{title: "LOST", right: true}, {title: "SHARE", right: true}, {title: "MOSTLY TO", hideEmpty: true},
		{title: "FAILED", right: true, hideEmpty: true}, {title: "KILLED", right: true, hideEmpty: true, dropOrder: 3},
		{title: "KWH", right: true}, {title: "COST", right: true, hideEmpty: true},
		{title: "CO2 KG", right: true, hideEmpty: true, dropOrder: 1},
	}...)
	hoursIf := func(runs int, seconds float64) cell {
		if runs == 0 {
			return cell{}
		}
		return say(text.Hours(seconds))
	}
	shown := p.limit(len(f.Groups), maxGroups)
	for _, group := range f.Groups[:shown] {
		var keys []cell
		for _, part := range parts {
			keys = append(keys, say(*cmp.Or(group.Keys[part], new(report.NoValue))))
		}
		g.add(append(keys, count(group.RunCount), say(text.Hours(group.GPUSeconds)),
			utilizationUnless(group.UtilStuck(), group.GPUUtilPct), say(text.Hours(group.LostGPUSeconds)),
			lostShare(group.FleetUsage), say(string(append(causes(group.FleetUsage), text.Unknown)[0])),
			hoursIf(f.Total.FailedRunCount, group.FailedGPUSeconds),
			hoursIf(f.Total.KilledRunCount, group.KilledGPUSeconds),
			known(group.EnergyKWh, text.Number), known(group.Cost, money), known(group.CO2Kg, text.Number))...)
	}
	p.blank()
	p.grid(g)
	p.more(len(f.Groups)-shown, "group")
}

func (p *page) worstRuns(worst []report.FleetRun) {
	if len(worst) == 0 {
		return
	}
	g := &grid{
		columns: []column{
			{title: "RUN"}, {title: "NAME", flexible: true}, {title: "USER", flexible: true},
			{title: "GPU-H", right: true, dropOrder: 1},
			{title: "LOST", right: true}, {title: "SHARE", right: true, dropOrder: 2}, {title: "MOSTLY TO"},
		},
	}
	for _, run := range worst {
		g.add(say(run.RunID), say(orEmpty(run.Name)), say(run.User), say(text.Hours(run.GPUSeconds)),
			say(text.Hours(run.LostGPUSeconds)), lostShare(run.FleetUsage), say(string(run.Cause)))
	}
	p.heading("Worst runs")
	p.grid(g)
}

func (p *page) trend(bins []report.FleetBin) {
	if len(bins) < 2 {
		return
	}
	layout := "Jan 02 15:04"
	if bins[len(bins)-1].To.Sub(bins[0].From) > 25*time.Hour {
		layout = time.DateOnly
	}
	most := slices.MaxFunc(bins, func(a, b report.FleetBin) int {
		return cmp.Compare(a.GPUSeconds, b.GPUSeconds)
	}).GPUSeconds
	g := &grid{
		columns: []column{
			{title: "FROM"}, {title: "GPU-H", right: true}, {title: "LOST", right: true}, {title: "SHARE", right: true},
			{title: "KWH", right: true}, {title: "■ LOST  □ THE REST"},
		},
	}
	for _, bin := range bins {
		if bin.GPUSeconds == 0 && len(bins) > 8 && !p.All {
			continue
		}
		cells := func(seconds float64) int { return int(seconds/most*trendBar + 0.5) }
		lost := cells(bin.LostGPUSeconds)
		g.add(say(localTime(bin.From, layout)), say(text.Hours(bin.GPUSeconds)), say(text.Hours(bin.LostGPUSeconds)),
			lostShare(bin.FleetUsage), known(bin.EnergyKWh, text.Number),
			cell{strings.Repeat("■", lost) + strings.Repeat("□", max(0, cells(bin.GPUSeconds)-lost)), cyan})
	}
	p.heading("Trend")
	p.grid(g)
}

func (p *page) suspectCards(cards []report.FleetCard) {
	if len(cards) == 0 {
		return
	}
	shown := p.limit(len(cards), maxCards)
	p.heading("Slow or faulty cards")
	for _, card := range cards[:shown] {
		var kinds []string
		for _, kind := range card.Kinds {
			kinds = append(kinds, string(kind))
		}
		p.line(cell{diagnose.Place(card.Node, card.Index, nil), yellow}, cell{p.shortUUID(card.UUID), dim},
			say(fmt.Sprintf("%s in %d of %s", joined(kinds...), len(card.FlaggedRuns),
				text.Plural(card.RunCount, "run"))))
		p.paragraph("  ", dim, card.Detail)
	}
	p.more(len(cards)-shown, "card")
}
