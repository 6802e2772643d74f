package html

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
)

const maxEvidence, maxPhases = 16, 300

type finding struct {
	Kind, Tone, Cost, Context, Message, Advice string
	Evidence                                   []string
	// GPU is the one to look at first, if not all are alike.
	GPU string
}

// ForRun is the page of one run.
func ForRun(c *Charted) *Page {
	r := c.report
	p := &Page{
		Title: cmp.Or(r.Name(), r.RunID), Subtitle: list(r.RunID, hardware(r), r.User, moment(r.StartedAt)),
		State:   outcome(r.State, r.ExitCode),
		Verdict: verdict(r), Findings: c.findings(""), Facts: facts(r), Notes: r.Notes, Data: dataOf(c.chart),
	}
	if ending := render.Ending(r); ending != "" {
		p.Remarks = append(p.Remarks, "Ended: "+ending+".")
	}
	if unmeasured := valueOf(r.Verdict.UnmeasuredGPUSeconds); unmeasured > valueOf(r.GPUSeconds)/100 &&
		unmeasured >= 2*float64(len(r.GPUs)) {
		p.Remarks = append(p.Remarks, text.Hours(unmeasured)+" more GPU-hours were allocated, outside any recording.")
	}
	p.Tiles = []tile{
		{"Time", text.Duration(r.DurationS), text.Plural(r.RankCount, "rank")},
		{
			"GPU-hours", orUnknown(r.GPUSeconds, text.Hours),
			phrase("", percentOf(r.MeasuredGPUSeconds, valueOf(r.GPUSeconds)), text.Percent, " with readings"),
		},
		{"Utilization", orUnknown(r.GPUUtilPct, text.Percent), phrase("SMs ", r.SMActivePct, text.Percent, " active")},
		{"Peak memory", orUnknown(r.MemUsedPeakMiB, text.Memory), phrase("of ", r.MemTotalMiB, text.Memory, "")},
		{"GPU energy", orUnknown(r.EnergyJ, text.Energy), phrase("", r.PowerW, text.Watts, " per GPU")},
	}
	p.SharesTitle = "How the GPU time was spent"
	for _, part := range render.SpentParts(r.Verdict.Spent) {
		if pct := valueOf(percentOf(part.Seconds, valueOf(r.GPUSeconds))); pct >= 0.5 {
			p.Shares = append(p.Shares,
				share{part.Name, "spent-" + strings.ReplaceAll(part.Name, " ", "-"), text.Percent(pct), pct})
		}
	}
	p.Tables = tidy(attemptGrid(r.Attempts), phaseGrid(r.Phases), c.gpuGrid(), c.eventGrid())
	return p
}

func hardware(r *report.Run) string {
	if r.GPUCount == nil || len(r.GPUs) == 0 {
		return ""
	}
	return fmt.Sprintf("%s × %s on %s", whole(*r.GPUCount).Text, strings.Join(r.GPUModels, " or "),
		text.Plural(r.NodeCount, "node"))
}

func verdict(r *report.Run) cell {
	c := cell{Text: sentence(render.Headline(r)), Tone: muted}
	for _, kind := range diagnose.Kinds {
		c.Text = strings.ReplaceAll(c.Text, string(kind), words(kind))
	}
	switch {
	case len(r.GPUs) == 0:
		c.Text = "No GPUs were recorded"
	case slices.ContainsFunc(r.Findings, func(f report.Finding) bool { return toneOf(f, r) == bad }):
		c.Tone = bad
	case len(r.Findings) > 0:
		c.Tone = warning
	case r.Verdict.Judged:
		c.Tone = good
	}
	return c
}

func toneOf(f report.Finding, r *report.Run) string {
	if slices.Contains(diagnose.GraveKinds, f.Kind) || valueOf(f.LostGPUSeconds) > valueOf(r.GPUSeconds)/4 {
		return bad
	}
	return warning
}

func (c *Charted) findings(context string) (all []finding) {
	for _, f := range c.report.Findings {
		shown := finding{
			Kind: sentence(words(f.Kind)), Tone: toneOf(f, c.report),
			Cost:    phrase("", f.LostGPUSeconds, text.Hours, " GPU-hours lost"),
			Context: context, Message: f.Message, Advice: f.Advice,
		}
		if c.report.AttemptCount > 1 {
			shown.Context = list(context, fmt.Sprintf("attempt %d", f.Attempt))
		}
		for _, e := range f.Evidence[:min(len(f.Evidence), maxEvidence)] {
			place := diagnose.Place(e.Node, e.Index, e.Ranks)
			if e.Since != nil {
				place += ", from " + text.Duration(c.clock.elapsed(*e.Since))
			}
			shown.Evidence = append(shown.Evidence, place+": "+e.Detail)
		}
		if more := len(f.Evidence) - maxEvidence; more > 0 {
			shown.Evidence = append(shown.Evidence, "and "+text.Plural(more, "more GPU"))
		}
		if context == "" && len(f.Evidence) > 0 && len(f.GPUs) < len(c.report.GPUs) {
			shown.GPU = f.Evidence[0].UUID
		}
		all = append(all, shown)
	}
	return all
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

func attemptGrid(attempts []report.Attempt) grid {
	g := grid{
		ID: "attempts", Title: "Attempts",
		Columns: []string{"Attempt", "State", "Started", "Time", "GPU-hours", "Utilization", "Energy"},
	}
	if len(attempts) > 1 {
		for _, a := range attempts {
			g.add(whole(a.Attempt), outcome(a.State, a.ExitCode), say(moment(a.StartedAt)),
				figure(&a.DurationS, text.Duration),
				figure(a.GPUSeconds, text.Hours), gauge(a.GPUUtilPct), figure(a.EnergyJ, text.Energy))
		}
	}
	return g
}

func phaseGrid(phases []report.Phase) grid {
	g := grid{
		ID: "phases", Title: "Phases",
		Columns: []string{"Phase", "Times", "Time", "Utilization", "SM", "Power", "Energy", "Work", "Work/s"},
	}
	for _, p := range phases[:min(len(phases), maxPhases)] {
		g.add(say(cmp.Or(valueOf(p.Name), "(unmarked)")), whole(p.Count), figure(&p.DurationS, text.Duration),
			gauge(p.GPUUtilPct), figure(p.SMActivePct, text.Percent),
			figure(p.PowerW, text.Watts), figure(p.EnergyJ, text.Energy), figure(p.Work, text.Number),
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
	labels := map[string]string{}
	for _, row := range c.chart.GPUs {
		labels[row.UUID] = row.Label
	}
	celsius := func(degrees float64) string { return fmt.Sprintf("%.0f °C", degrees) }
	for _, gpu := range c.report.GPUs {
		g.add(cell{Text: labels[gpu.UUID], GPU: gpu.UUID}, say(text.Ranges(gpu.Ranks)), gauge(gpu.GPUUtilPct),
			figure(gpu.SMActivePct, text.Percent),
			figure(gpu.MemUsedPeakMiB, text.Memory), figure(gpu.PowerW, text.Watts), figure(gpu.TempPeakC, celsius),
			figure(gpu.EnergyJ, text.Energy),
			figure(percentOf(gpu.MeasuredGPUSeconds, gpu.GPUSeconds), text.Percent), cell{Text: gpu.UUID, Tone: muted})
	}
	return g
}

func (c *Charted) eventGrid() grid {
	events, more := c.events()
	g := grid{
		ID: "events", Title: "Events", Columns: []string{"At", "Kind", "Where", "What"},
		Footnote: leftOut(more, "event", "show --all"),
	}
	for _, e := range events {
		where := say(e.where)
		if e.times > 1 {
			where.Aside = fmt.Sprintf("and %d more", e.times-1)
		}
		g.add(figure(new(c.clock.elapsed(e.At)), text.Duration), cell{Text: e.Kind, Tone: e.tone()},
			where, say(e.Message))
	}
	return g
}
