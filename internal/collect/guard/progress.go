package guard

import (
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/follow"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// noProgress is the time since any rank marked work. A launch that has never marked any is not judged.
// A job that is stuck may well go on writing, so I/O counts only once a signal has asked for a checkpoint.
func (s jobState) noProgress(signalled bool) trouble {
	if !slices.ContainsFunc(s.launch, func(rank *follow.Rank) bool { return rank.WorkMarkedAt != 0 }) {
		return trouble{}
	}
	t := trouble{lasted: forever}
	t.finding = diagnose.Finding{
		Kind: diagnose.NoProgress, Advice: "See what the job's output says.", Evidence: []diagnose.Evidence{},
	}
	for _, rank := range s.everyone {
		silent := rank.LastAt.Sub(rank.WorkMarkedAt)
		if rank.WorkMarkedAt != 0 && silent < t.lasted {
			t.lasted, t.finding.Since = silent, new(rank.WorkMarkedAt)
		}
	}
	t.sinceActivity, _ = s.markSilence()
	if signalled {
		t.sinceActivity = min(t.sinceActivity, s.sinceIO())
	}
	for _, track := range s.series.Tracks {
		t.finding.GPUs = append(t.finding.GPUs, track.UUID)
	}
	t.finding.Message = fmt.Sprintf("The job has reported no work for the last %s.", text.Duration(t.lasted.Seconds()))
	t.finding.Figures = map[string]float64{"stopped_s": t.lasted.Seconds()}
	return t
}
