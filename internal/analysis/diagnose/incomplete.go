package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// Less than this is missed by any run, while the driver starts.
	notableGapS     = 5
	notableGapShare = 0.05
	// A logger's poll can take this long, or so many intervals, on a busy node.
	slowPollS, slowPollIntervals = 10, 5
)

// incomplete says when the totals fall short of the job.
func (d *diagnosis) incomplete() {
	f := Finding{Kind: Incomplete}
	var missing, advice []string
	job := d.job
	if job.State != record.Running { // or else its ranks may still be starting
		if job.Ranks < job.WorldSize {
			missing = append(missing,
				fmt.Sprintf("%d of %d ranks left no recording", job.WorldSize-job.Ranks, job.WorldSize))
		}
		if job.RecordedGPUs < job.AllocatedGPUs {
			missing = append(missing, fmt.Sprintf("%d of %d allocated GPUs were not recorded",
				job.AllocatedGPUs-job.RecordedGPUs, job.AllocatedGPUs))
		}
	}
	switch {
	case d.job.Unidentified > 0:
		missing = append(missing,
			"the job's GPUs could not be identified in "+text.Plural(d.job.Unidentified, "recording"))
		advice = append(advice, "gpureport ranks says why; tell the cluster's admin.")
	case len(missing) > 0 && d.job.OnlyHooks:
		advice = append(advice, "Ask the admin to check PrologFlags=Alloc and /run/gpuwrap/hook.log.")
	case len(missing) > 0:
		advice = append(advice, "Put gpuwrap after the launcher (srun gpuwrap -- COMMAND), "+
			"with a store that every node shares, and look for its warnings in the job's stderr.")
	}
	if d.job.CutShort > 0 {
		missing = append(missing,
			text.Plural(d.job.CutShort, "recording")+" stopped early while other ranks kept running")
		advice = append(advice,
			"gpureport ranks names them; look for a node that failed, and for a spool that was left on it.")
	}
	if d.job.Blind > 0 && d.job.State != record.Running {
		missing = append(missing, "the GPU driver never answered "+text.Plural(d.job.Blind, "rank"))
		advice = append(advice, "Run gpuwrap doctor on those nodes.")
	}
	showsActivity := slices.ContainsFunc(d.gpus, func(p *profile) bool { return p.seconds > 0 })
	for _, p := range d.gpus {
		measured := sum(p.Measured)
		if showsActivity && p.ParentUUID == "" { // then rows with no utilization are a gap too
			measured = p.seconds + p.StuckUtil.Seconds
		}
		held := sum(p.Held)
		gap := held - measured
		if d.job.State == record.Imported {
			gap -= d.slowPolls(p)
		}
		// The time after the last tick is no gap.
		if gap > max(notableGapS, notableGapShare*held, 1.5*d.Interval.Seconds()) {
			since := 0
			for b, seconds := range slices.Backward(p.Held) {
				if p.Measured[b] < seconds/2 {
					since = b
				}
			}
			f.Evidence = append(f.Evidence, d.evidence(p, since, "no readings for "+text.Duration(gap)))
		}
	}
	count := len(f.Evidence)
	if count > 0 {
		missing = append(missing, text.Plural(count, "GPU")+" had gaps in the readings")
		if d.job.State == record.Imported {
			advice = append(advice,
				"The log has no readings for that time. See whether its logger was stopped or slow.")
		} else {
			advice = append(advice, "The events give the cause of a gap; gpuwrap doctor checks a node.")
		}
	}
	if len(missing) > 0 {
		f.Message = strings.Join(missing, "; ") + ". The totals leave that out."
		f.Advice = strings.Join(advice, " ")
		d.report(f)
	}
}

// slowPolls is the time in a log's short gaps. Nothing went missing there: the logger was slow for a moment.
func (d *diagnosis) slowPolls(p *profile) float64 {
	seconds := sum(p.Held) - sum(p.Measured)
	for _, gap := range stretches(stretch{0, d.Len}, 0, func(b int) bool { return p.Measured[b] < p.Held[b]/2 }) {
		length := sum(p.Held[gap.from:gap.to]) - sum(p.Measured[gap.from:gap.to])
		if length > max(slowPollS, slowPollIntervals*d.Interval.Seconds()) {
			seconds -= length
		}
	}
	return seconds
}
