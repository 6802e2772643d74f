package render

import (
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

// Unchecked lists the kinds of finding that the readings cannot show, each with what it lacks. It may be empty.
func Unchecked(run *report.Run) string {
	var reasons []string
	kinds := map[string][]string{}
	for _, u := range run.Verdict.Unchecked {
		if u.Suspected { // the headline has it
			continue
		}
		if kinds[u.Reason] == nil {
			reasons = append(reasons, u.Reason)
		}
		kinds[u.Reason] = append(kinds[u.Reason], string(u.Kind))
	}
	for i, reason := range reasons {
		reasons[i] = strings.Join(kinds[reason], " and ") + " (" + reason + ")"
	}
	return joined(reasons...)
}

// withoutUtilization ends the line on coverage, where time that was read has no believable utilization.
func withoutUtilization(run *report.Run) string {
	if run.GPUSeconds == nil || *run.GPUSeconds <= 0 {
		return ""
	}
	known := *run.GPUSeconds - run.Verdict.Unknown
	if run.MeasuredGPUSeconds-known < 0.01**run.GPUSeconds {
		return ""
	}
	return ", but utilization is known for " + text.Percent(max(0, 100*known / *run.GPUSeconds))
}

func meanUtilization(run *report.Run) string {
	if run.UtilStuck() {
		return when(run.GPUUtilPct, text.Percent, "%s mean (unreliable: a sensor was stuck at 0)")
	}
	return when(run.GPUUtilPct, text.Percent, "%s mean")
}

func utilizationUnless(stuck bool, pct *float64) cell {
	if stuck {
		return cell{"stuck", yellow}
	}
	return utilization(pct)
}
