package report

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/failure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
)

const fullMemory = 0.98

// failureOf is nil for an attempt that did not fail. The series may be nil.
func failureOf(run *runs.Run, attempt runs.Attempt, s *series.Series) *failure.Failure {
	return failure.Of(attempt, failure.Hints{
		Retried:   slices.ContainsFunc(run.Members, func(m *runs.Member) bool { return m.Attempt > attempt.Number }),
		GPUFilled: s != nil && slices.ContainsFunc(s.Tracks, func(t *series.Track) bool { return endedFull(s, t) }),
	})
}

// endedFull is true of a GPU that filled up only in the attempt's last moments. Some frameworks fill it from the start.
func endedFull(s *series.Series, t *series.Track) bool {
	total := t.Peak(series.MemTotal)
	full := slices.IndexFunc(t.Values[series.MemUsed], func(used float32) bool {
		return total > 0 && float64(used) >= fullMemory*total
	})
	// In a run of a few buckets, the start is among the last moments too.
	return full > 1 && full >= s.Len-max(3, s.Len/20)
}

// explain fills in why an attempt did not complete. The run's failure is that of its last attempt.
func (r *Run) explain(position int, f *failure.Failure) {
	attempt := &r.Attempts[position]
	attempt.Failure, r.Failure = f, f
	if f != nil {
		attempt.Verdict.EndReason, attempt.Verdict.EndReasonInferred = orNil(f.Reason), f.Inferred && f.Reason != ""
	}
}

// progressOf is the work of the rank that marked it most often, on the run's timeline.
func progressOf(attempt runs.Attempt) diagnose.Progress {
	ticks := func(m *runs.Member) (count int) {
		for _, span := range m.Totals.Progress {
			count += span.Ticks
		}
		return count
	}
	m := slices.MaxFunc(attempt.Members, func(a, b *runs.Member) int { return ticks(a) - ticks(b) })
	progress := diagnose.Progress{Phases: m.Phases(nil), End: m.Span().To}
	for _, span := range m.Totals.Progress {
		span.To += m.Shift
		progress.Work = append(progress.Work, span)
	}
	return progress
}
