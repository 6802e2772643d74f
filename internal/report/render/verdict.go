package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

const maxFindings = 8

func (p *page) verdict(run *report.Run) {
	elapsed := text.Duration(run.DurationS)
	if run.AttemptCount > 1 {
		elapsed += " in " + text.Plural(run.AttemptCount, "attempt")
	}
	if len(run.GPUs) > 0 && !run.Verdict.Skipped {
		p.entry("Verdict", Headline(run))
	} else {
		p.entry("Verdict", Failure(run))
	}
	p.entry("Not checked", Unchecked(run))
	p.entry("Time", elapsed+", from "+localTime(run.StartedAt, "2006-01-02 15:04:05 MST"))
	p.entry("Ended", Ending(run))
	if len(run.GPUs) == 0 {
		p.entry("GPUs", "none recorded")
		p.entry("Coverage", coverage(run.Usage))
		return
	}
	p.entry("GPUs", fmt.Sprintf("%s × %s on %s", knownCount(run.GPUCount).text, strings.Join(run.GPUModels, " or "),
		text.Plural(run.NodeCount, "node")))
	p.entry("GPU-hours", spending(run))
	method := map[string]string{
		"integrated": ", integrated from power", "mixed": ", partly integrated from power",
	}[orEmpty(run.EnergyMethod)]
	p.entry("Energy", cmp.Or(joined(when(run.EnergyJ, text.Energy, "%s (GPUs only"+method+")"),
		when(run.PowerW, text.Watts, "%s mean per GPU")), "unknown"))
	p.entry("Coverage", coverage(run.Usage)+withoutUtilization(run))
}

// Headline says why a run failed, if it did, and sums up its findings in a sentence.
func Headline(run *report.Run) string {
	failed := Failure(run)
	switch {
	case failed == "":
		return waste(run)
	case run.Verdict.LostGPUSeconds > 0:
		return failed + " " + waste(run)
	default:
		return failed
	}
}

func (p *page) findings(run *report.Run) {
	if len(run.Findings) == 0 {
		return
	}
	shown := p.limit(len(run.Findings), maxFindings)
	p.heading("Findings")
	for _, finding := range run.Findings[:shown] {
		attempt := ""
		if len(finding.Attempts) > 1 {
			attempt = "attempts " + text.Ranges(finding.Attempts)
		} else if run.AttemptCount > 1 {
			attempt = fmt.Sprintf("attempt %d", finding.Attempt)
		}
		p.line(cell{string(finding.Kind) + ":", yellow},
			cell{when(finding.LostGPUSeconds, text.Hours, "%s GPU-hours lost"), bold}, cell{attempt, dim})
		p.paragraph("  ", dim, finding.Message)
		if p.All {
			for _, e := range finding.Evidence {
				p.paragraph("  · ", dim, fmt.Sprintf("%s, from %s: %s", diagnose.Place(e.Node, e.Index, e.Ranks),
					localTime(*e.Since, "Jan 02 15:04:05"), e.Detail))
			}
		}
		p.paragraph("  → ", dim, finding.Advice)
	}
	p.more(len(run.Findings)-shown, "finding")
}
