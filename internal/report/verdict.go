package report

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Verdict is how the GPU time that was held was spent, and how the run ended.
type Verdict struct {
	diagnose.Spent
	// Breakdown is the same time by what the findings made of it, with the time that was not recorded.
	Breakdown diagnose.Breakdown `json:"breakdown"`
	// LostGPUSeconds adds up the findings.
	LostGPUSeconds float64 `json:"lost_gpu_seconds"`
	// UnmeasuredGPUSeconds was allocated, and lies outside every recording.
	// It is nil unless the scheduler gave a start.
	UnmeasuredGPUSeconds *float64 `json:"unmeasured_gpu_seconds"`
	// EndReason is one of record's End constants. It is inferred unless a recorder had evidence of it.
	EndReason         *string `json:"end_reason"`
	EndReasonInferred bool    `json:"end_reason_inferred"`
	// Judged is false if the run was too short for most rules, or has no readings of activity.
	Judged bool `json:"judged"`
	// Unchecked has the kinds of finding that the readings can neither show nor rule out.
	Unchecked []diagnose.Unchecked `json:"unchecked"`
	// Skipped is set when only the figures were asked for.
	Skipped bool `json:"-"`
}

// MarshalJSON gives null for a verdict that was skipped, whose zeros would read as a clean bill.
func (v Verdict) MarshalJSON() ([]byte, error) {
	type fields Verdict
	if v.Skipped {
		return []byte("null"), nil
	}
	return json.Marshal(fields(v))
}

// Examine runs the rules on one attempt of a run, given the attempt's series.
func Examine(run *runs.Run, attempt runs.Attempt, s *series.Series, limits diagnose.Thresholds) diagnose.Result {
	coverage := attempt.Coverage(run.Ignored())
	job := diagnose.Job{
		Attempt: attempt.Number, Orchestrator: run.First().Orchestrator,
		JobID: run.Fact(func(f *record.Facts) string { return f.JobID }),
		Ranks: coverage.Ranks, WorldSize: coverage.WorldSize, RecordedGPUs: coverage.GPUs,
		AllocatedGPUs: coverage.JobGPUs,
	}
	job.State, _ = attempt.Outcome()
	if job.State == record.Imported && coverage.GPUs == 0 {
		job.WorldSize = 0 // it is usual to trace only some ranks
	}
	job.Failure, job.Progress = failureOf(run, attempt, s), progressOf(attempt)
	job.OnlyHooks = !slices.ContainsFunc(attempt.Members, func(m *runs.Member) bool {
		return m.Source != record.SourceHook
	})
	lastEnds := map[string]record.Time{} // by step
	for _, m := range attempt.Members {
		lastEnds[m.StepID] = max(lastEnds[m.StepID], m.Span().To)
	}
	for _, m := range attempt.Members {
		// Ranks that are killed together end within moments of each other.
		if early := lastEnds[m.StepID].Sub(m.Span().To); m.State == record.Killed &&
			(m.End == nil || m.End.ExitCode == nil) &&
			!m.Outranked && m.Source != record.SourceAgent &&
			early > max(time.Minute, 3*m.Interval(), attempt.Span.Duration()/50) {
			job.CutShort++
		}
		switch {
		case m.Choice.Settled || len(m.GPUs) > 0 || m.Wrapped || m.Source == record.SourceImport:
		case m.Choice.Uncertain:
			job.Unidentified++
		default:
			job.Blind++
		}
		if m.JobStartedAt != 0 {
			job.HeldBefore = max(job.HeldBefore, attempt.Span.From.Sub(m.JobStartedAt))
		}
		job.Marked.AddShifted(m.Totals.Marked, m.Shift)
		for _, event := range m.Events {
			event.At += m.Shift
			job.Events = append(job.Events, event)
		}
	}
	return diagnose.Examine(s, job, limits)
}

// judge fills in the verdict and the findings from each attempt's diagnosis, and returns the steady state.
func (r *Run) judge(run *runs.Run, readings []*series.Series, results []diagnose.Result) (steady []query.Buckets) {
	attempts := run.Attempts()
	r.Verdict.Breakdown = diagnose.Breakdown{}
	r.Verdict.Unchecked = []diagnose.Unchecked{}
	for i, attempt := range attempts {
		result := results[i]
		v := &r.Attempts[i].Verdict
		v.Spent = result.Spent
		v.Judged = result.Judged
		v.Unchecked = append([]diagnose.Unchecked{}, result.Unchecked...)
		r.markStuck(result.StuckUtil)
		v.UnmeasuredGPUSeconds = unmeasured(attempt, r.Attempts[i].Usage)
		v.Breakdown = append(diagnose.Breakdown{}, result.Breakdown...)
		// The scheduler gives its start in whole seconds, so a second or two say nothing.
		if unrecorded := orZero(v.UnmeasuredGPUSeconds); unrecorded >= 2*float64(len(readings[i].Tracks)) {
			v.Breakdown.Add(diagnose.Part{Name: diagnose.PartUnrecorded, GPUSeconds: unrecorded})
		}
		for _, finding := range result.Findings {
			v.LostGPUSeconds += *cmp.Or(finding.LostGPUSeconds, new(0.0))
		}
		r.explain(i, failureOf(run, attempt, readings[i]))
		r.Verdict.add(*v)
		r.Findings = append(r.Findings, result.Findings...)
		for _, note := range result.Notes {
			if !slices.Contains(r.Notes, note.Text) {
				r.Notes = append(r.Notes, note.Text)
			}
		}
		steady = append(steady, query.Buckets{Attempt: i, From: result.SteadyFrom, To: result.SteadyTo})
	}
	diagnose.Rank(r.Findings)
	r.Findings = mergeRepeats(r.Findings)
	return steady
}

func (r *Run) markStuck(uuids []string) {
	for i := range r.GPUs {
		r.GPUs[i].UtilStuck = r.GPUs[i].UtilStuck || slices.Contains(uuids, r.GPUs[i].UUID)
	}
}

// UtilStuck reports whether the run's mean utilization includes the zeros of a stuck sensor.
func (r *Run) UtilStuck() bool {
	return slices.ContainsFunc(r.GPUs, func(gpu GPU) bool { return gpu.UtilStuck })
}

// add takes in a later attempt.
func (v *Verdict) add(later Verdict) {
	v.Add(later.Spent)
	for _, part := range later.Breakdown {
		v.Breakdown.Add(part)
	}
	for _, unchecked := range later.Unchecked {
		if !slices.Contains(v.Unchecked, unchecked) {
			v.Unchecked = append(v.Unchecked, unchecked)
		}
	}
	v.LostGPUSeconds += later.LostGPUSeconds
	v.UnmeasuredGPUSeconds = record.AddKnown(v.UnmeasuredGPUSeconds, later.UnmeasuredGPUSeconds)
	v.EndReason, v.EndReasonInferred, v.Judged = later.EndReason, later.EndReasonInferred, v.Judged || later.Judged
}

// unmeasured runs from the scheduler's start to the last recording's end:
// nothing tells how long the job went on after that.
func unmeasured(attempt runs.Attempt, u Usage) *float64 {
	at := slices.IndexFunc(attempt.Members, func(m *runs.Member) bool { return m.JobStartedAt != 0 })
	gpus := cmp.Or(u.AllocatedGPUCount, u.GPUCount)
	if at < 0 || gpus == nil || u.GPUSeconds == nil {
		return nil
	}
	allocated := attempt.Span.To.Sub(min(attempt.Members[at].JobStartedAt, attempt.Span.From)).Seconds() * float64(
		*gpus)
	return new(max(0, allocated-*u.GPUSeconds))
}
