package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

const (
	// TimelineBuckets is the most detail that a sparkline can show.
	TimelineBuckets = 64
	labelWidth      = 13
	maxEvents       = 12
	maxPhases       = 20
)

// Show prints one run. As CSV, that is a row for each GPU.
func Show(out Output, run *report.Run) error {
	return write(out, run, func() table.Table { return table.Of(run.GPUs) }, func(p *page) {
		p.title(run)
		p.blank()
		p.verdict(run)
		p.findings(run)
		p.totals(run)
		p.kernelsInBrief(run)
		p.attempts(run.Attempts, run.UtilStuck())
		p.phases(run.Phases, run.UtilStuck())
		p.gpus(run)
		p.events(run)
		if len(run.Notes) > 0 {
			p.blank()
		}
		for _, note := range run.Notes {
			p.paragraph("Note: ", dim, note)
		}
	})
}

func joined(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

func (p *page) entry(label, value string) {
	if value != "" {
		p.paragraph(fmt.Sprintf("%-*s", labelWidth, label), dim, value)
	}
}

func (p *page) title(run *report.Run) {
	p.line(cell{run.RunID, bold}, cell{nameOf(run.Summary), bold}, outcomeOf(run.State, run.ExitCode))
	where := string(run.Orchestrator)
	if job := jobOf(run.Summary); job != "" {
		where += " job " + job
	}
	named := func(what string, value *string) string {
		if value == nil {
			return ""
		}
		return what + " " + *value
	}
	p.entry("Job", joined(where, named("partition", run.Partition), named("namespace", run.Namespace),
		named("account", run.Account), "user "+run.User))
	p.entry("Command", p.cut(text.ShellJoin(run.Command...), p.Width-labelWidth))
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(run.Labels)) {
		labels = append(labels, key+"="+run.Labels[key])
	}
	p.entry("Labels", joined(labels...))
}

func (p *page) totals(run *report.Run) {
	if len(run.GPUs) == 0 {
		p.host(run)
		return
	}
	p.blank()
	p.entry("Utilization", cmp.Or(
		joined(meanUtilization(run),
			when(run.SMActivePct, text.Percent, "SMs %s active"),
			when(run.TensorActivePct, text.Percent, "tensor cores %s")), "unknown"))
	p.entry("Memory",
		cmp.Or(when(run.MemUsedPeakMiB, text.Memory, "%s peak")+when(run.MemTotalMiB, text.Memory, " of %s"),
			when(run.JobMemPeakMiB, text.Memory, "%s peak in the job's processes"), "unknown"))
	p.host(run)
	if run.Work != nil && run.DurationS > 0 {
		p.entry("Work", text.Number(*run.Work)+", or "+text.Number(*run.Work/run.DurationS)+" a second")
	}
}

func coverage(u report.Usage) string {
	gpus, ranks := "", text.Plural(u.RankCount, "rank")
	if u.AllocatedGPUCount != nil {
		gpus = count(u.RecordedGPUCount).text + " of " + text.Plural(*u.AllocatedGPUCount, "allocated GPU")
	}
	if u.WorldSize != nil {
		ranks = count(u.RankCount).text + " of " + text.Plural(*u.WorldSize, "rank")
	}
	return joined(gpus, ranks, when(measuredShare(u), text.Percent, "%s of GPU time read"))
}

func (p *page) attempts(attempts []report.Attempt, stuck bool) {
	if len(attempts) < 2 {
		return
	}
	g := &grid{columns: []column{{title: "ATTEMPT"}, {title: "STATE"}, {title: "STARTED"}, {title: "TIME", right: true},
		{title: "GPUS", right: true}, {title: "GPU-H", right: true}, {title: "UTIL", right: true},
		{title: "ENERGY", right: true}}}
	energy := energyIn(attempts, func(a report.Attempt) *float64 { return a.EnergyJ })
	for _, a := range attempts {
		g.add(count(a.Attempt), outcomeOf(a.State, a.ExitCode), say(localTime(a.StartedAt, "Jan 02 15:04")),
			say(text.Duration(a.DurationS)),
			knownCount(a.GPUCount), known(a.GPUSeconds, text.Hours), utilizationUnless(stuck, a.GPUUtilPct),
			known(a.EnergyJ, energy))
	}
	p.blank()
	p.grid(g)
}

func (p *page) phases(phases []report.Phase, stuck bool) {
	if len(phases) == 0 {
		return
	}
	g := &grid{
		columns: []column{
			{title: "PHASE", flexible: true}, {title: "TIMES", right: true, dropOrder: 2}, {title: "TIME", right: true},
			{title: "UTIL", right: true},
			{title: "SM", right: true, hideEmpty: true, dropOrder: 1}, {title: "POWER", right: true},
			{title: "ENERGY", right: true},
			{title: "WORK", right: true, hideEmpty: true}, {title: "WORK/S", right: true, hideEmpty: true},
		},
	}
	shown := p.limit(len(phases), maxPhases)
	energy := energyIn(phases[:shown], func(phase report.Phase) *float64 { return phase.EnergyJ })
	for _, phase := range phases[:shown] {
		g.add(say(cmp.Or(orEmpty(phase.Name), "(unmarked)")), count(phase.Count), say(text.Duration(phase.DurationS)),
			utilizationUnless(stuck, phase.GPUUtilPct),
			known(phase.SMActivePct, text.Percent), known(phase.PowerW, text.Watts), known(phase.EnergyJ, energy),
			known(phase.Work, text.Number), known(phase.WorkPerS, text.Number))
	}
	p.blank()
	p.grid(g)
	p.more(len(phases)-shown, "phase")
}

func (p *page) limit(have, most int) int {
	if p.All {
		return have
	}
	return min(have, most)
}

func (p *page) more(hidden int, noun string) {
	if hidden > 0 {
		p.line(cell{fmt.Sprintf("… and %s (--all lists them)", text.Plural(hidden, "more "+noun)), dim})
	}
}

// events folds those that many ranks report alike.
func (p *page) events(run *report.Run) {
	if len(run.Events) == 0 {
		return
	}
	var firsts []report.Event
	repeats := map[string]int{}
	for _, event := range run.Events {
		repeats[event.Message]++
		if repeats[event.Message] == 1 || p.All {
			firsts = append(firsts, event)
		}
	}
	p.heading("Events")
	shown := p.limit(len(firsts), maxEvents)
	for _, event := range firsts[:shown] {
		where := event.Node + " rank " + strconv.Itoa(event.TaskRank)
		if at := slices.IndexFunc(run.GPUs, func(g report.GPU) bool { return g.UUID == orEmpty(event.UUID) }); at >= 0 {
			where = event.Node + " GPU " + numberOf(run.GPUs[at], run.GPUs)
		}
		if others := repeats[event.Message] - 1; others > 0 && !p.All {
			where += fmt.Sprintf(" and %d more", others)
		}
		p.paragraph(fmt.Sprintf("%8s  %-8s ", "+"+text.Duration(max(0, event.At.Sub(run.StartedAt).Seconds())),
			p.cut(text.Printable(event.Kind), 8)), dim, where+": "+event.Message)
	}
	p.more(len(firsts)-shown, "event")
}
