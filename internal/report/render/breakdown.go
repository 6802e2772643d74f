package render

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

// Share is one part of a run's GPU time, as people read it.
type Share struct {
	// Name is one of diagnose's Part constants or, for a lost share, the kind of its finding.
	Name, Label string
	Seconds     float64
	Lost        bool
	// Pct is rounded so that all shares add up to 100, and the lost ones to the headline's figure. It may be 0.
	Pct int
}

var partLabels = map[string]string{
	diagnose.PartStartup: "start-up", diagnose.PartIdle: "idle at the end", diagnose.PartUnrecorded: "not recorded",
	diagnose.PartUnknown: "with utilization unknown",
}

// HeldSeconds is the GPU time that Breakdown divides: what was recorded, and what the job held with no recording.
func HeldSeconds(run *report.Run) float64 {
	return *cmp.Or(run.GPUSeconds, new(0.0)) + unrecordedSeconds(run)
}

func unrecordedSeconds(run *report.Run) float64 {
	for _, part := range run.Verdict.Breakdown {
		if part.Name == diagnose.PartUnrecorded {
			return part.GPUSeconds
		}
	}
	return 0
}

// Breakdown is the one account of a run's GPU time, for the text and the page.
func Breakdown(run *report.Run) []Share {
	held := HeldSeconds(run)
	if held <= 0 {
		return nil
	}
	shares := make([]Share, len(run.Verdict.Breakdown))
	var lost, kept []*Share
	for i, part := range run.Verdict.Breakdown {
		shares[i] = Share{Name: part.Name, Seconds: part.GPUSeconds, Lost: part.Lost}
		if part.Lost {
			shares[i].Label = "lost to " + part.Name
			lost = append(lost, &shares[i])
		} else {
			shares[i].Label = cmp.Or(partLabels[part.Name], part.Name)
			kept = append(kept, &shares[i])
		}
	}
	roundToTotal(lost, held, lostPct(run))
	roundToTotal(kept, held, 100-lostPct(run))
	return shares
}

func lostPct(run *report.Run) int {
	return int(math.RoundToEven(100 * run.Verdict.LostGPUSeconds / HeldSeconds(run)))
}

// roundToTotal rounds down, and gives the points that are left to the largest remainders.
func roundToTotal(shares []*Share, held float64, totalPct int) {
	for _, share := range shares {
		share.Pct = int(100 * share.Seconds / held)
		totalPct -= share.Pct
	}
	remainder := func(share *Share) float64 { return 100*share.Seconds/held - float64(share.Pct) }
	slices.SortStableFunc(shares, func(a, b *Share) int { return cmp.Compare(remainder(b), remainder(a)) })
	for _, share := range shares[:max(0, min(totalPct, len(shares)))] {
		share.Pct++
	}
}

func spending(run *report.Run) string {
	if run.GPUSeconds == nil {
		return "unknown"
	}
	var parts []string
	for _, share := range Breakdown(run) {
		if share.Pct > 0 {
			parts = append(parts, fmt.Sprintf("%d%% %s", share.Pct, share.Label))
		}
	}
	held := text.Hours(HeldSeconds(run)) + " held"
	if len(parts) == 0 {
		return held
	}
	return held + ": " + joined(parts...)
}

// From this share of the held time, the headline speaks of time with no recording.
const notableUnrecordedPct = 5

// waste says what the findings cost, and how much time was held with nothing recorded.
func waste(run *report.Run) string {
	shares := Breakdown(run)
	at := slices.IndexFunc(shares, func(share Share) bool { return share.Name == diagnose.PartUnrecorded })
	if at < 0 || shares[at].Pct < notableUnrecordedPct {
		return findingsSummary(run)
	}
	hours, pct := text.Hours(shares[at].Seconds), shares[at].Pct
	if run.Verdict.LostGPUSeconds > 0 {
		return fmt.Sprintf("%s; %s (%d%%) were allocated but not recorded", findingsSummary(run), hours, pct)
	}
	return fmt.Sprintf("%s of %s GPU-hours (%d%%) were allocated but not recorded, e.g. before srun; of the rest: %s",
		hours, text.Hours(HeldSeconds(run)), pct, findingsSummary(run))
}

// findingsSummary never says that all is well beside the signs of a hang.
func findingsSummary(run *report.Run) string {
	at := slices.IndexFunc(run.Verdict.Unchecked, func(u diagnose.Unchecked) bool { return u.Suspected })
	if at < 0 {
		return costOfFindings(run)
	}
	suspected := fmt.Sprintf("possible %s: %s", run.Verdict.Unchecked[at].Kind, run.Verdict.Unchecked[at].Reason)
	if len(run.Findings) == 0 {
		return suspected
	}
	return costOfFindings(run) + "; " + suspected
}

func costOfFindings(run *report.Run) string {
	lost := slices.DeleteFunc(Breakdown(run), func(share Share) bool { return !share.Lost })
	switch {
	case len(lost) > 0:
		cause := "to"
		if len(lost) > 1 {
			cause = "the most to"
		}
		pct := fmt.Sprintf("%d%%", lostPct(run))
		if lostPct(run) == 0 {
			pct = "under 1%"
		}
		return fmt.Sprintf("%s of %s GPU-hours lost (%s), %s %s", text.Hours(run.Verdict.LostGPUSeconds),
			text.Hours(HeldSeconds(run)), pct, cause, lost[0].Name)
	case len(run.Findings) > 0:
		var kinds []string
		for _, finding := range run.Findings {
			if !slices.Contains(kinds, string(finding.Kind)) {
				kinds = append(kinds, string(finding.Kind))
			}
		}
		return fmt.Sprintf("%s (%s); no GPU-hours are counted as lost", text.Plural(len(run.Findings), "finding"),
			strings.Join(kinds, ", "))
	case run.Verdict.Judged && len(run.Verdict.Unchecked) > 0:
		return "nothing wrong was found in what could be checked"
	case run.Verdict.Judged:
		return "nothing wrong was found"
	case run.GPUUtilPct == nil && run.SMActivePct == nil:
		return "cannot be judged: there are no readings of utilization"
	default:
		return "too short to judge"
	}
}
