package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

const shownTracedRanks, shownSlowerKernels = 16, 10

// noise is what most C++ kernels' names share, and would fill a narrow column with.
var noise = strings.NewReplacer("void ", "", "at::native::", "", "(anonymous namespace)::", "")

// KernelName is a kernel's name for people.
func KernelName(name string) string { return noise.Replace(name) }

// Kernels prints what a run's GPUs were busy with. As CSV, that is a row for each rank's GPU, or for each kernel.
func Kernels(out Output, k *report.KernelReport, byKernel bool) error {
	asTable := func() table.Table {
		if byKernel {
			return table.Of(k.All)
		}
		return table.Of(k.Ranks)
	}
	return write(out, k, asTable, func(p *page) {
		p.line(cell{k.RunID, bold}, cell{orEmpty(k.RunName), bold})
		if len(k.Ranks) == 0 {
			p.paragraph("", plain, "This run has no kernels. To add a PyTorch or Nsight Systems trace of it: "+
				text.ShellJoin("gpureport", "import", "TRACE", "--run", k.RunID))
			return
		}
		p.tracedRanks(&k.Kernels)
		p.findings(&report.Run{Findings: k.Findings})
		p.topKernels(k.All)
	})
}

// kernelsInBrief is the part of show.
func (p *page) kernelsInBrief(run *report.Run) {
	if run.Kernels == nil {
		return
	}
	if len(run.GPUs) == 0 && len(run.Findings) > 0 {
		p.blank()
	}
	p.entry("Kernels", TracedShares(run.Kernels)+"; see "+text.ShellJoin("gpureport", "kernels", run.RunID))
}

// TracedShares says how the traced time of all ranks was spent.
func TracedShares(k *report.Kernels) string {
	var traced, compute, communication, copies, idle float64
	for _, rank := range k.Ranks {
		traced += rank.TracedS
		compute += rank.ComputeS
		communication += rank.ExposedCommunicationS
		copies += rank.ExposedCopyS
		idle += rank.IdleS
	}
	share := func(seconds float64) string { return text.Percent(100 * seconds / cmp.Or(traced, 1)) }
	return fmt.Sprintf("%s compute, %s exposed communication, %s copies and %s idle in %s of traced GPU time",
		share(compute), share(communication), share(copies), share(idle), text.ShortTime(traced))
}

func (p *page) tracedRanks(k *report.Kernels) {
	p.heading("Traced time")
	g := &grid{columns: []column{
		{title: "RANK", right: true}, {title: "ATTEMPT", right: true, hideEmpty: true},
		{title: "NODE", hideEmpty: true, dropOrder: 2}, {title: "GPU", right: true, dropOrder: 1},
	}}
	for _, title := range []string{"TRACED", "COMPUTE", "COMM", "EXPOSED COMM", "COPIES", "IDLE"} {
		g.columns = append(g.columns, column{title: title, right: true})
	}
	g.columns = append(g.columns, column{title: "KERNELS", right: true, dropOrder: 3})
	shown := p.limit(len(k.Ranks), shownTracedRanks)
	hidden := 0
	for i, r := range k.Ranks {
		late := k.WaitedFor != nil && k.WaitedFor.Rank == r.Rank && k.WaitedFor.Attempt == r.Attempt
		if i >= shown && !late {
			hidden++
			continue
		}
		rank, attempt := count(r.Rank), ""
		if late {
			rank.tone = yellow
		}
		if k.Ranks[0].Attempt != k.Ranks[len(k.Ranks)-1].Attempt {
			attempt = strconv.Itoa(r.Attempt)
		}
		part := func(seconds float64) cell {
			return say(fmt.Sprintf("%s %3s", text.ShortTime(seconds), text.Percent(r.Pct(seconds))))
		}
		g.add(rank, say(attempt), say(orEmpty(r.Node)), knownCount(r.Device), say(text.ShortTime(r.TracedS)),
			part(r.ComputeS), say(text.ShortTime(r.CommunicationS)), part(r.ExposedCommunicationS),
			say(text.ShortTime(r.CopyS)), part(r.IdleS), say(text.Thousands(r.KernelCount)))
	}
	p.grid(g)
	p.more(hidden, "GPU")
	if waiting := Waiting(k); waiting != "" {
		p.blank()
		p.paragraph("", plain, waiting)
	}
}

// Waiting says which rank the others wait for. It is empty unless several communicated.
func Waiting(k *report.Kernels) string {
	silent := func(r report.TracedRank) bool { return r.CommunicationCount == 0 }
	switch {
	case k.WaitedFor != nil:
		return k.WaitedFor.String()
	case len(slices.DeleteFunc(slices.Clone(k.Ranks), silent)) > 1:
		return "No traced rank keeps the others waiting."
	default:
		return ""
	}
}

func (p *page) topKernels(all []query.Kernel) {
	if len(all) == 0 {
		return
	}
	p.heading("Top kernels, over all ranks")
	g := &grid{inBlocks: !p.All, columns: []column{
		{title: "TIME", right: true}, {title: "SHARE", right: true}, {title: "COUNT", right: true},
		{title: "MEAN", right: true}, {title: "CLASS"}, {title: "KERNEL", flexible: true},
	}}
	shown := p.limit(len(all), report.TopKernels)
	for _, kernel := range all[:shown] {
		g.add(say(text.ShortTime(kernel.TimeS)), say(text.Percent(kernel.TimePct)), say(text.Thousands(kernel.Count)),
			say(text.ShortTime(kernel.MeanS)), cell{string(kernel.Class), dim}, say(KernelName(kernel.Name)))
	}
	p.grid(g)
	p.more(len(all)-shown, "kernel")
}

// slowerKernels is the part of compare.
func (p *page) slowerKernels(c report.Comparison) {
	if c.SlowerKernels == nil {
		return
	}
	if len(c.SlowerKernels) == 0 {
		p.line(say("No kernel got slower."))
	}
	for _, group := range c.Groups[1:] {
		slower := slices.DeleteFunc(slices.Clone(c.SlowerKernels), func(k report.SlowerKernel) bool {
			return k.Group != group.Key
		})
		if len(slower) == 0 {
			continue
		}
		p.line(cell{"Kernels that got slower in " + group.Key, bold})
		g := &grid{inBlocks: !p.All, columns: []column{
			{title: "ADDED", right: true}, {title: "CHANGE", right: true}, {title: "MEAN BEFORE", right: true},
			{title: "AFTER", right: true}, {title: "COUNT", right: true}, {title: "KERNEL", flexible: true},
		}}
		shown := p.limit(len(slower), shownSlowerKernels)
		for _, k := range slower[:shown] {
			g.add(say(text.ShortTime(k.AddedS)), cell{"+" + text.Percent(k.ChangePct), red},
				say(text.ShortTime(k.BaselineMeanS)), say(text.ShortTime(k.MeanS)), say(text.Thousands(k.Count)),
				say(KernelName(k.Name)))
		}
		p.grid(g)
		p.more(len(slower)-shown, "kernel")
		p.blank()
	}
	for _, note := range c.KernelNotes {
		p.paragraph("", dim, note)
	}
}

func (p *page) markdownKernels(c report.Comparison) {
	for _, k := range c.SlowerKernels[:p.limit(len(c.SlowerKernels), shownSlowerKernels)] {
		fmt.Fprintf(&p.body, "- Slower in %s: %s, from %s to %s (+%s)\n", asMarkdown(k.Group),
			asMarkdown(p.cut(text.Printable(KernelName(k.Name)), widestPiped)), text.ShortTime(k.BaselineMeanS),
			text.ShortTime(k.MeanS), text.Percent(k.ChangePct))
	}
}
