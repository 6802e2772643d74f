package diagnose

import (
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/failure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// failed gives an attempt that did not complete the time since its last progress, as far as no other finding has it.
func (d *diagnosis) failed() {
	ended := d.job.Failure
	if ended == nil {
		return
	}
	f := Finding{Kind: Failed, Advice: d.afterFailure()}
	if d.job.State == record.Completed {
		f.Message = ended.Summary + " It exited with status 0, so its work may have been saved."
		d.report(f)
		return
	}
	since, what := d.lastProgress()
	seconds := max(0, ended.Span.To.Sub(since).Seconds())
	f.Figures = map[string]float64{"since_progress_s": seconds}
	f.Message = fmt.Sprintf("%s The last progress known is %s, %s before the end.", ended.Summary, what,
		text.Duration(seconds))
	if what == "" {
		f.Message = ended.Summary + " No mark or checkpoint shows progress, so all of its time counts as lost."
	}
	during := d.bucketsOf(record.Span{From: since, To: ended.Span.To})
	for _, p := range d.gpus {
		evidence := d.evidence(p, during.from, "allocated, with no known progress")
		evidence.Since = &since
		f.Evidence, f.Losses = append(f.Evidence, evidence), append(f.Losses, p.takeRest(during))
	}
	d.report(f)
}

// bucketsOf rounds to the nearest buckets, and takes in the last if the span reaches it.
func (d *diagnosis) bucketsOf(span record.Span) stretch {
	nearest := func(at record.Time) int { return min(max(0, int((at.Sub(d.Start)+d.Step/2)/d.Step)), d.Len) }
	if span.To > d.Time(d.Len-1) {
		return stretch{nearest(span.From), d.Len}
	}
	return stretch{nearest(span.From), max(nearest(span.From), nearest(span.To))}
}

// lastProgress is the latest of a mark, a write such as a checkpoint's, and the end of an earlier step.
// what is empty if there was none.
func (d *diagnosis) lastProgress() (at record.Time, what string) {
	span := d.job.Failure.Span
	at = span.From
	if at > d.Start {
		what = "the end of the step before"
	}
	for _, marked := range d.job.Marked {
		if marked.From <= span.To && marked.To > at {
			at, what = min(marked.To, span.To), "its last mark"
		}
	}
	during := d.bucketsOf(record.Span{From: at, To: span.To})
	for b := during.to - 1; b >= during.from; b-- {
		if slices.ContainsFunc(d.gpus, func(p *profile) bool { return p.at(series.Write, b) >= busyIOMBps }) {
			return min(d.Time(b+1), span.To), "a large write, perhaps a checkpoint"
		}
	}
	return at, what
}

// wasStuck reports whether the job had stopped working before it ended, so that more time would not have helped.
func (d *diagnosis) wasStuck() bool {
	neverWorked := len(d.gpus) > 0 && !slices.ContainsFunc(d.gpus, func(p *profile) bool { return !p.unused })
	return neverWorked || slices.ContainsFunc(d.result.Findings, func(f Finding) bool {
		return (f.Kind == Hang || f.Kind == NoProgress) && f.Figures["recovered"] == 0 || f.Kind == IdleTail
	})
}

func (d *diagnosis) afterFailure() string {
	ended := d.job.Failure
	switch ended.Cause {
	case failure.Exception:
		if ended.Followed {
			return "Look for the rank that failed or hung before it, in the job's output."
		}
		return "The whole traceback is in the job's output."
	case failure.HostOutOfMemory:
		return "Use less host memory, as with fewer data loader workers" +
			d.byScheduler(", or raise #SBATCH --mem.", ".", ", or raise resources.limits.memory.", ".")
	case failure.GPUOutOfMemory:
		return "Lower the batch size, recompute activations, or shard the model over more GPUs."
	case failure.TimeLimit:
		if d.wasStuck() {
			return "More time would not have helped: the job was idle or hung when it ended."
		}
		return "Ask for more time, or checkpoint before the limit" + d.byScheduler(
			": raise #SBATCH --time, or use #SBATCH --signal=USR1@300.", ": raise flux run --time-limit.",
			": raise activeDeadlineSeconds.", ".")
	case failure.Cancelled:
		if ended.Reason == record.EndCancelled || ended.Reason == record.EndDeleted {
			return "If that was unexpected, find out who stopped it" + d.accounting() + "."
		}
		return "Checkpoint regularly and on SIGTERM, and resume from the last checkpoint."
	case failure.NodeFailure:
		return "Tell the admins of the node, and run the job again from its last checkpoint."
	case failure.Hardware:
		return "Tell the admins of the GPU, and run the job again on another."
	case failure.Guard:
		return "The events list the guard's steps. If the job was healthy, give the steps longer times."
	default:
		return d.afterSignal()
	}
}

func (d *diagnosis) afterSignal() string {
	switch ended := d.job.Failure; {
	case ended.Signal != nil && record.IsCrash(*ended.Signal):
		return "A crash is in native code. PYTHONFAULTHANDLER=1 or a core file shows where."
	case ended.Signal == nil && ended.ExitCode != nil:
		return "Look in the job's output. An exception is quoted here if stderr is a regular file."
	case ended.ExitCode == nil && d.job.Orchestrator == record.Slurm && !d.job.OnlyHooks:
		return "Slurm may know why" + d.accounting() + ". It kills a batch script's children with no warning, " +
			"so next time use srun gpuwrap or exec gpuwrap."
	default:
		return "Read the end of the job's output, and find out who stopped it" + d.accounting() + "."
	}
}

func (d *diagnosis) accounting() string {
	if id := text.ShellJoin(d.job.JobID); d.job.JobID != "" {
		return d.byScheduler(" (sacct -j "+id+" -o state%30)", " (flux job eventlog "+id+")", " (kubectl events)", "")
	}
	return ""
}
