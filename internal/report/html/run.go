package html

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
)

const maxPhases = 300

// ForRun is the page of one run.
func ForRun(c *Charted) *Page {
	r := c.report
	p := &Page{
		Title: cmp.Or(r.Name(), r.RunID), Subtitle: list(r.RunID, hardware(r), r.User, moment(r.StartedAt)),
		State:   outcome(r.State, r.ExitCode),
		Verdict: verdict(r), Findings: c.findings(""), Facts: facts(r), Notes: r.Notes, Data: dataOf(c.chart),
	}
	if r.Failure != nil && r.Failure.At != nil {
		p.Remarks = append(p.Remarks, "Failed at "+moment(*r.Failure.At)+".")
	}
	if ending := render.Ending(r); ending != "" {
		p.Remarks = append(p.Remarks, "Ended: "+ending+".")
	}
	unchecked := render.Unchecked(r)
	if unchecked != "" {
		p.Remarks = append(p.Remarks, "Not checked: "+strings.ReplaceAll(unchecked, "_", " ")+".")
	}
	held := r.GPUSeconds
	if held != nil {
		held = new(render.HeldSeconds(r))
	}
	p.Tiles = []tile{
		{"Time", text.Duration(r.DurationS), text.Plural(r.RankCount, "rank")},
		{
			"GPU-hours", orUnknown(held, text.Hours),
			phrase("", percentOf(r.MeasuredGPUSeconds, valueOf(held)), text.Percent, " with readings"),
		},
		utilizationTile(r),
		{"Peak memory", orUnknown(r.MemUsedPeakMiB, text.Memory), phrase("of ", r.MemTotalMiB, text.Memory, "")},
		{
			"GPU energy", orUnknown(r.EnergyJ, text.Energy),
			list(phrase("", r.PowerW, text.Watts, " per GPU"), coverage(report.PartialEnergyPct(r.GPUs...))),
		},
	}
	p.SharesTitle = "How the GPU time was spent"
	for _, part := range render.Breakdown(r) {
		class := "spent-" + part.Name
		if part.Lost {
			class = "series-8 lost-" + part.Name
		}
		if part.Pct > 0 {
			p.Shares = append(p.Shares, share{words(part.Label), class, fmt.Sprint(part.Pct, "%"), float64(part.Pct)})
		}
	}
	attempts, phases := attemptGrid(r.Attempts, r.UtilStuck()), phaseGrid(r.Phases, r.UtilStuck())
	partial := phrase("The run's energy covers ", report.PartialEnergyPct(r.GPUs...), text.Percent, " of its GPU time.")
	attempts.Footnote, phases.Footnote = partial, list(phases.Footnote, partial)
	p.Tables = slices.Concat(tidy(attempts, phases, c.gpuGrid()), kernelGrids(r.Kernels), tidy(c.eventGrid()))
	return p
}

func utilizationTile(r *report.Run) tile {
	remark := phrase("SMs ", r.SMActivePct, text.Percent, " active")
	if r.UtilStuck() {
		remark = list("unreliable: a sensor was stuck at 0", remark)
	}
	return tile{"Utilization", orUnknown(r.GPUUtilPct, text.Percent), remark}
}

func gaugeUnless(stuck bool, pct *float64) cell {
	if stuck {
		return cell{Text: "stuck", Tone: warning}
	}
	return gauge(pct)
}

func hardware(r *report.Run) string {
	if r.GPUCount == nil || len(r.GPUs) == 0 {
		return ""
	}
	return fmt.Sprintf("%s × %s on %s", whole(*r.GPUCount).Text, strings.Join(r.GPUModels, " or "),
		text.Plural(r.NodeCount, "node"))
}

// A run gets no all-clear if it held its GPUs for this many times as long as they were recorded.
const mostlyRecorded = 1.05

func isSuspected(u diagnose.Unchecked) bool { return u.Suspected }

func verdict(r *report.Run) cell {
	// The failure quotes the job's own words, which must stay as they are.
	failure := render.Failure(r)
	waste := strings.TrimSpace(strings.TrimPrefix(render.Headline(r), failure))
	for _, kind := range diagnose.Kinds {
		waste = strings.ReplaceAll(waste, string(kind), words(kind))
	}
	if waste != "" {
		waste = sentence(waste)
	}
	c := cell{Text: strings.TrimSpace(failure + " " + waste), Tone: muted}
	switch {
	case r.Failure != nil:
		c.Tone = bad
	case len(r.GPUs) == 0 && failure == "" && r.Kernels != nil:
		c.Text = render.TracedShares(r.Kernels)
	case len(r.GPUs) == 0 && failure == "":
		c.Text = "No GPUs were recorded"
	case slices.ContainsFunc(r.Findings, func(f report.Finding) bool { return toneOf(f, r) == bad }):
		c.Tone = bad
	case len(r.Findings) > 0, slices.ContainsFunc(r.Verdict.Unchecked, isSuspected):
		c.Tone = warning
	case r.Verdict.Judged && len(r.Verdict.Unchecked) == 0 &&
		render.HeldSeconds(r) < mostlyRecorded*valueOf(r.GPUSeconds):
		c.Tone = good
	}
	return c
}

func facts(r *report.Run) []fact {
	all := []fact{
		{"Command", text.ShellJoin(r.Command...)}, {"System", string(r.Orchestrator)}, {"Job", valueOf(r.JobID)},
		{"Job name", valueOf(r.JobName)},
		{"Cluster", valueOf(r.Cluster)}, {"Partition", valueOf(r.Partition)}, {"Namespace", valueOf(r.Namespace)},
		{"Account", valueOf(r.Account)},
		{"Energy method", valueOf(r.EnergyMethod)}, {"Work", phrase("", r.Work, text.Number, "")},
	}
	for _, key := range slices.Sorted(maps.Keys(r.Labels)) {
		all = append(all, fact{"Label", key + "=" + r.Labels[key]})
	}
	return slices.DeleteFunc(all, func(f fact) bool { return f.Value == "" })
}

func attemptGrid(attempts []report.Attempt, stuck bool) grid {
	g := grid{
		ID: "attempts", Title: "Attempts",
		Columns: []string{"Attempt", "State", "Started", "Time", "GPU-hours", "Utilization", "Energy"},
	}
	if len(attempts) > 1 {
		for _, a := range attempts {
			g.add(whole(a.Attempt), outcome(a.State, a.ExitCode), say(moment(a.StartedAt)),
				figure(&a.DurationS, text.Duration),
				figure(a.GPUSeconds, text.Hours), gaugeUnless(stuck, a.GPUUtilPct), energy(a.EnergyJ, nil))
		}
	}
	return g
}

func phaseGrid(phases []report.Phase, stuck bool) grid {
	g := grid{
		ID: "phases", Title: "Phases",
		Columns: []string{"Phase", "Times", "Time", "Utilization", "SM", "Power", "Energy", "Work", "Work/s"},
	}
	for _, p := range phases[:min(len(phases), maxPhases)] {
		g.add(say(cmp.Or(valueOf(p.Name), "(unmarked)")), whole(p.Count), figure(&p.DurationS, text.Duration),
			gaugeUnless(stuck, p.GPUUtilPct), figure(p.SMActivePct, text.Percent),
			figure(p.PowerW, text.Watts), energy(p.EnergyJ, nil), figure(p.Work, text.Number),
			figure(p.WorkPerS, text.Number))
	}
	g.Footnote = leftOut(len(phases)-maxPhases, "phase", "show --all")
	return g
}

func leftOut(n int, noun, command string) string {
	if n <= 0 {
		return ""
	}
	return fmt.Sprintf("And %s, which gpureport %s lists.", text.Plural(n, "more "+noun), command)
}

func (c *Charted) gpuGrid() grid {
	g := grid{
		ID: "gpus", Title: "GPUs",
		Columns: []string{
			"GPU", "Rank", "Utilization", "SM", "Peak memory", "Power", "Peak temp.", "Energy", "Measured", "UUID",
		},
	}
	gpus := slices.SortedStableFunc(slices.Values(c.report.GPUs), func(a, b report.GPU) int {
		return cmp.Compare(c.positions[a.UUID], c.positions[b.UUID])
	})
	celsius := func(degrees float64) string { return fmt.Sprintf("%.0f °C", degrees) }
	for _, gpu := range gpus {
		name := cell{Text: c.chart.GPUs[c.positions[gpu.UUID]].Label, Target: c.target(gpu.UUID)}
		g.add(name, say(text.Ranges(gpu.Ranks)), gaugeUnless(gpu.UtilStuck, gpu.GPUUtilPct),
			figure(gpu.SMActivePct, text.Percent),
			figure(gpu.MemUsedPeakMiB, text.Memory), figure(gpu.PowerW, text.Watts), figure(gpu.TempPeakC, celsius),
			energy(gpu.EnergyJ, report.PartialEnergyPct(gpu)),
			figure(percentOf(gpu.MeasuredGPUSeconds, gpu.GPUSeconds), text.Percent), cell{Text: gpu.UUID, Tone: muted})
	}
	return g
}

func (c *Charted) eventGrid() grid {
	events, more := c.events()
	g := grid{
		ID: "events", Title: "Events", Columns: []string{"Time", "Elapsed", "Kind", "Where", "What"},
		Footnote: leftOut(more, "event", "show --all"),
	}
	for _, e := range events {
		where := say(e.where)
		if e.times > 1 {
			where.Aside = fmt.Sprintf("and %d more", e.times-1)
		}
		elapsed := c.clock.elapsed(e.At)
		// The key keeps the order through an hour that the clocks repeat.
		when := cell{
			Text: moment(e.At), Key: strconv.FormatInt(int64(e.At), 10), Tone: "clock",
			Target: c.target(valueOf(e.UUID)).at(elapsed),
		}
		g.add(when, figure(&elapsed, text.Duration), cell{Text: e.Kind, Tone: e.tone()}, where, say(e.Message))
	}
	return g
}
