package html

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

const maxFleetRows = 2000

// ForFleet is the page of many runs in a period.
func ForFleet(f *report.Fleet) *Page {
	total := f.Total
	p := &Page{
		Title: "GPU fleet", Subtitle: list(text.Plural(total.RunCount, "run"), moment(f.Since)+" to "+moment(f.Until)),
		Notes:   f.Notes,
		Verdict: cell{Text: "No run held a GPU in this period", Tone: muted},
	}
	if a := f.Accounting; a != nil && a.UnmeasuredPct != nil {
		p.Remarks = []string{
			fmt.Sprintf(
				"Of the %s GPU-hours that Slurm allocated, %s were not measured. Jobs with no readings: %d of %d.",
				text.Hours(a.AllocatedGPUSeconds), text.Percent(*a.UnmeasuredPct), a.UnrecordedJobCount, a.JobCount),
		}
	}
	if total.GPUSeconds <= 0 {
		return p
	}
	p.Verdict = cell{Text: "No loss was found in " + text.Hours(total.GPUSeconds) + " GPU-hours", Tone: good}
	if total.GPUUtilPct == nil {
		p.Verdict.Tone = muted
	}
	if total.LostGPUSeconds > 0 {
		p.Verdict = cell{
			Tone: warning,
			Text: fmt.Sprintf("%s of %s GPU-hours lost (%s), the most to %s", text.Hours(total.LostGPUSeconds),
				text.Hours(total.GPUSeconds),
				text.Percent(100*total.LostGPUSeconds/total.GPUSeconds), mainCause(total)),
		}
	}
	money := func(amount float64) string { return strings.TrimSpace(text.Number(amount) + " " + valueOf(f.Currency)) }
	p.Tiles = []tile{
		{"Runs", whole(total.RunCount).Text, ""},
		{
			"GPU-hours", text.Hours(total.GPUSeconds),
			phrase("", percentOf(total.MeasuredGPUSeconds, total.GPUSeconds), text.Percent, " with readings"),
		},
		{"Utilization", orUnknown(total.GPUUtilPct, text.Percent), ""},
		{
			"GPU energy", orUnknown(total.EnergyJ, text.Energy),
			list(phrase("", total.CO2Kg, text.Number, " kg CO₂"), coverage(total.PartialEnergyPct)),
		},
		{
			"Cost", orUnknown(total.Cost, money),
			cmp.Or(phrase("", total.LostCost, money, " lost"), "give --rate MODEL=PRICE"),
		},
	}
	p.Tiles = slices.Concat(p.Tiles, endedTile("Failed", total.FailedRunCount, total.FailedGPUSeconds, total),
		endedTile("Killed", total.KilledRunCount, total.KilledGPUSeconds, total))
	p.SharesTitle = "GPU-hours lost, by cause"
	for _, kind := range diagnose.Kinds {
		if lost := total.LostByKind[kind]; lost > 0 {
			p.Shares = append(p.Shares, share{
				words(kind), "series-8 lost-" + string(kind), text.Hours(lost), 100 * lost / total.LostGPUSeconds,
			})
		}
	}
	slices.SortStableFunc(p.Shares, func(a, b share) int { return cmp.Compare(b.Pct, a.Pct) })
	p.TrendPeriod, p.Data.Trend = trend(f.Trend, time.Local)
	p.Worst = worstRuns(f.WorstRuns)
	p.Tables = tidy(groupGrid(f, money), worstGrid(f.WorstRuns, p.Worst, money), cardGrid(f.Cards))
	return p
}

// endedTile is all the time of the runs that ended in one way, if any did.
func endedTile(label string, runs int, seconds float64, total report.FleetUsage) []tile {
	if runs == 0 {
		return nil
	}
	detail := "GPU-hours (" + text.Percent(100*seconds/total.GPUSeconds) + ") in " + text.Plural(runs, "run")
	return []tile{{label, text.Hours(seconds), detail}}
}

// endedCell is empty if no run at all ended that way, so that its column is dropped.
func endedCell(allRuns int, seconds float64) cell {
	if allRuns == 0 {
		return say("")
	}
	return figure(&seconds, text.Hours)
}

func mainCause(u report.FleetUsage) string {
	if kind := slices.MaxFunc(diagnose.Kinds, func(a, b diagnose.Kind) int {
		return cmp.Compare(u.LostByKind[a], u.LostByKind[b])
	}); u.LostByKind[kind] > 0 {
		return words(kind)
	}
	return ""
}

var usageColumns = []string{"GPU-hours", "Utilization", "Lost", "Share lost", "Mostly to", "Energy", "Cost", "CO₂ kg"}

func usageCells(u report.FleetUsage, money func(float64) string) []cell {
	lost := gauge(percentOf(u.LostGPUSeconds, u.GPUSeconds))
	lost.Tone = "loss"
	return []cell{
		figure(&u.GPUSeconds, text.Hours), gaugeUnless(u.UtilStuck(), u.GPUUtilPct),
		figure(&u.LostGPUSeconds, text.Hours), lost,
		say(mainCause(u)),
		energy(u.EnergyJ, u.PartialEnergyPct), figure(u.Cost, money), figure(u.CO2Kg, text.Number),
	}
}

func groupGrid(f *report.Fleet, money func(float64) string) grid {
	g := grid{
		ID: "groups", Title: "By " + f.By,
		Columns:  slices.Concat([]string{sentence(f.By), "Runs"}, usageColumns, []string{"Failed", "Killed"}),
		Footnote: leftOut(len(f.Groups)-maxFleetRows, "group", "fleet --all"),
	}
	for _, group := range f.Groups[:min(len(f.Groups), maxFleetRows)] {
		g.add(slices.Concat(
			[]cell{say(*cmp.Or(group.Key, new("(none)"))), whole(group.RunCount)},
			usageCells(group.FleetUsage, money),
			[]cell{
				endedCell(f.Total.FailedRunCount, group.FailedGPUSeconds),
				endedCell(f.Total.KilledRunCount, group.KilledGPUSeconds),
			})...)
	}
	return g
}

func worstGrid(worst []report.FleetRun, opened []worstRun, money func(float64) string) grid {
	g := grid{
		ID: "worst", Title: "Runs that lost the most",
		Columns: append([]string{"Run", "Name", "User"}, usageColumns...),
	}
	for i, run := range worst {
		g.add(append([]cell{{Text: opened[i].Name, Link: opened[i].ID}, say(valueOf(run.Name)), say(run.User)},
			usageCells(run.FleetUsage, money)...)...)
	}
	return g
}

func cardGrid(cards []report.FleetCard) grid {
	g := grid{
		ID: "cards", Title: "Slow or faulty cards",
		Columns:  []string{"Card", "Findings", "Flagged in", "Runs", "Latest", "UUID"},
		Footnote: leftOut(len(cards)-maxFleetRows, "card", "fleet --all"),
	}
	var choices [][]string
	for _, card := range cards[:min(len(cards), maxFleetRows)] {
		gpu := series.GPU{GPU: record.GPU{UUID: card.UUID}, Node: card.Node, Number: card.Index}
		choices = append(choices, gpuNames(gpu))
	}
	for i, name := range distinct(choices) {
		card, kinds := cards[i], ""
		for _, kind := range card.Kinds {
			kinds = list(kinds, words(kind))
		}
		g.add(say(name), say(kinds), whole(len(card.FlaggedRuns)),
			whole(card.RunCount), say(card.Detail), cell{Text: card.UUID, Tone: muted})
	}
	return g
}
