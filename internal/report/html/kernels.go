package html

import (
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
)

const maxTracedRanks, maxSlowerKernels, widestKernel = 1024, 50, 90

// kernelGrids is empty for a run that was not traced.
func kernelGrids(k *report.Kernels) []grid {
	if k == nil {
		return nil
	}
	ranks := grid{
		ID: "traced", Title: "Traced time",
		Columns: []string{
			"Rank", "Attempt", "Node", "GPU", "Traced",
			"Compute", "Communication", "Exposed", "Copies", "Idle", "Kernels",
		},
		Footnote: strings.TrimSpace(
			render.Waiting(k) + " " + leftOut(len(k.Ranks)-maxTracedRanks, "GPU", "kernels --all")),
	}
	for _, r := range k.Ranks[:min(len(k.Ranks), maxTracedRanks)] {
		part := func(seconds float64) cell {
			c := figure(&seconds, text.ShortTime)
			c.Aside = text.Percent(r.Pct(seconds))
			return c
		}
		attempt, device := say(""), say("")
		if k.Ranks[0].Attempt != k.Ranks[len(k.Ranks)-1].Attempt {
			attempt = whole(r.Attempt)
		}
		if r.Device != nil {
			device = whole(*r.Device)
		}
		ranks.add(whole(r.Rank), attempt, say(valueOf(r.Node)), device, figure(&r.TracedS, text.ShortTime),
			part(r.ComputeS), part(r.CommunicationS), part(r.ExposedCommunicationS), part(r.CopyS), part(r.IdleS),
			whole(int(r.KernelCount)))
	}
	top := grid{
		ID: "kernels", Title: "Top kernels", Columns: []string{"Kernel", "Class", "Time", "Share", "Count", "Mean"},
		Footnote: leftOut(len(k.All)-len(k.Top), "kernel", "kernels --all"),
	}
	for _, kernel := range k.Top {
		top.add(kernelName(kernel.Name), say(string(kernel.Class)), figure(&kernel.TimeS, text.ShortTime),
			gauge(&kernel.TimePct), whole(int(kernel.Count)), figure(&kernel.MeanS, text.ShortTime))
	}
	return tidy(ranks, top)
}

func slowerKernelGrids(c *report.Comparison) []grid {
	g := grid{
		ID: "slower-kernels", Title: "Kernels that got slower",
		Columns: []string{"Kernel", "In", "Mean before", "After", "Change", "Count", "Added"},
		Footnote: strings.TrimSpace(strings.Join(c.KernelNotes, " ") + " " +
			leftOut(len(c.SlowerKernels)-maxSlowerKernels, "kernel", "compare --format json")),
	}
	rise := func(pct float64) string { return "+" + text.Percent(pct) }
	for _, k := range c.SlowerKernels[:min(len(c.SlowerKernels), maxSlowerKernels)] {
		g.add(kernelName(k.Name), say(k.Group), figure(&k.BaselineMeanS, text.ShortTime),
			figure(&k.MeanS, text.ShortTime), figure(&k.ChangePct, rise), whole(int(k.Count)),
			figure(&k.AddedS, text.ShortTime))
	}
	return tidy(g)
}

// kernelName cuts a name, since a C++ template's may run to thousands of characters.
func kernelName(name string) cell {
	letters := []rune(render.KernelName(name))
	if len(letters) > widestKernel {
		letters = append(letters[:widestKernel], '…')
	}
	return say(string(letters))
}
