package render

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

const maxReasons = 4

// Ranks prints a row for each recording, and why they have the GPUs they have.
func Ranks(out Output, ranks []report.Rank) error {
	return write(out, ranks, func() table.Table { return table.Of(ranks) }, func(p *page) { p.ranks(ranks) })
}

func (p *page) ranks(ranks []report.Rank) {
	retried := slices.ContainsFunc(ranks, func(r report.Rank) bool { return r.Attempt > 0 })
	wrappedPod := slices.ContainsFunc(ranks, func(r report.Rank) bool {
		return r.PodName != nil && r.Source != ranks[0].Source
	})
	g := &grid{
		columns: []column{
			{title: "TRY", hideEmpty: true}, {title: "STEP", hideEmpty: true, flexible: true},
			{title: "RANK", right: true}, {title: "NODE", flexible: true},
			{title: "POD", hideEmpty: true, flexible: true}, {title: "SOURCE", hideEmpty: true},
			{title: "STATE"}, {title: "TIME", right: true}, {title: "GPUS", right: true},
			{title: "UTIL", right: true},
			{title: "MEM PEAK", right: true, dropOrder: 1},
			{title: "OWN MEM", right: true, hideEmpty: true, dropOrder: 1},
			{title: "ENERGY", right: true}, {title: "CPU", right: true, hideEmpty: true, dropOrder: 2}, {
				title: "RSS", right: true, hideEmpty: true, dropOrder: 3,
			},
		},
	}
	energy := energyIn(ranks, func(r report.Rank) *float64 { return r.SeenEnergyJ })
	for _, r := range ranks {
		var attempt, source cell
		if wrappedPod {
			source = say(r.Source)
		}
		if retried {
			attempt = count(r.Attempt)
		}
		gpus := count(r.GPUCount)
		if r.SharesGPUs {
			gpus.text = "*" + gpus.text
		}
		g.add(attempt, say(orEmpty(r.StepID)), count(r.TaskRank), say(r.Node), say(orEmpty(r.PodName)), source,
			outcomeOf(r.State, r.ExitCode), say(text.Duration(r.DurationS)), gpus,
			utilizationUnless(r.UtilStuck, r.GPUUtilPct), known(r.MemUsedPeakMiB, text.Memory),
			known(r.JobMemPeakMiB, text.Memory), energyCovering(r.SeenEnergyJ, r.PartialEnergyPct, energy),
			known(r.CPUPct, text.Percent), known(r.RSSPeakMiB, text.Memory))
	}
	p.grid(g)
	if slices.ContainsFunc(ranks, func(r report.Rank) bool { return r.SharesGPUs }) {
		p.paragraph("* ", dim,
			"Shared with other ranks. Each row has its GPUs' figures; the run's totals count each GPU once.")
	}
	p.reasons(ranks)
}

func (p *page) reasons(ranks []report.Rank) {
	var reasons []string
	holders := map[string][]int{}
	for _, r := range ranks {
		if holders[r.ChoiceReason] == nil {
			reasons = append(reasons, r.ChoiceReason)
		}
		holders[r.ChoiceReason] = append(holders[r.ChoiceReason], r.TaskRank)
	}
	p.heading("Why these GPUs")
	shown := p.limit(len(reasons), maxReasons)
	for _, reason := range reasons[:shown] {
		slices.Sort(holders[reason])
		p.paragraph("  ", plain, "rank "+p.cut(text.Ranges(slices.Compact(holders[reason])), 24)+": "+reason)
	}
	p.more(len(reasons)-shown, "reason")
}
