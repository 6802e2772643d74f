package report

import (
	"maps"
	"slices"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// runFigures is a run with its shares and figures.
type runFigures struct {
	number  int // in the dataset
	run     *runs.Run
	shares  []runs.Share
	ignored map[string]bool
	figures figureSet
}

func newRunFigures(number int, run *runs.Run, figures figureSet) runFigures {
	return runFigures{number, run, run.Shares(), run.Ignored(), figures}
}

func (l runFigures) part(level query.Level, name string) query.Part {
	return query.Part{Run: l.number, Level: level, Name: name}
}

func (l runFigures) of(level query.Level, name string) query.Figures {
	return l.figures[l.part(level, name)]
}

func (l runFigures) summary() (Summary, []Attempt) {
	run, first := l.run, l.run.First()
	fact := func(get func(*record.Facts) string) *string { return orNil(run.Fact(get)) }
	s := Summary{FormatVersion: record.FormatVersion, RunID: run.ID, Orchestrator: first.Orchestrator, User: first.User,
		RunName:     fact(func(f *record.Facts) string { return f.RunName }),
		JobID:       fact(func(f *record.Facts) string { return f.JobID }),
		Cluster:     fact(func(f *record.Facts) string { return f.Cluster }),
		Account:     fact(func(f *record.Facts) string { return f.Account }),
		Partition:   fact(func(f *record.Facts) string { return f.Partition }),
		Namespace:   fact(func(f *record.Facts) string { return f.Namespace }),
		JobName:     fact(func(f *record.Facts) string { return f.JobName }),
		ArrayJobID:  fact(func(f *record.Facts) string { return f.ArrayJobID }),
		ArrayTaskID: fact(func(f *record.Facts) string { return f.ArrayTaskID }),
		GPUModels:   []string{}, Labels: map[string]string{}, Command: []string{},
	}
	for _, m := range slices.Backward(run.Members) {
		maps.Copy(s.Labels, m.Labels)
		if len(m.Command) > 0 {
			s.Command = m.Command
		}
		for _, phase := range m.Totals.Phases {
			s.Work = record.AddKnown(s.Work, phase.Work)
		}
	}
	for _, share := range l.shares {
		if !slices.Contains(s.GPUModels, share.GPU().Name) {
			s.GPUModels = append(s.GPUModels, share.GPU().Name)
		}
	}
	var attempts []Attempt
	for _, attempt := range run.Attempts() {
		attempts = append(attempts, Attempt{Attempt: attempt.Number, Usage: l.usage(attempt)})
	}
	s.Usage, s.AttemptCount = l.total(attempts), len(attempts)
	return s, attempts
}

func (l runFigures) usage(attempt runs.Attempt) Usage {
	coverage := attempt.Coverage(l.ignored)
	u := Usage{StartedAt: attempt.Span.From, EndedAt: attempt.Span.To, DurationS: attempt.Span.Duration().Seconds(),
		RankCount: coverage.Ranks, WorldSize: orNil(coverage.WorldSize), NodeCount: coverage.Nodes,
		RecordedGPUCount: coverage.GPUs, AllocatedGPUCount: orNil(coverage.JobGPUs)}
	u.State, u.ExitCode = attempt.Outcome()
	u.take(l.of(query.OfAttempt, strconv.Itoa(attempt.Number)))
	held := 0.0
	for _, share := range l.shares {
		if share.Member.Attempt == attempt.Number {
			held += share.Held.Seconds()
		}
	}
	// With no GPUs on record, there were none only if a driver said so.
	if coverage.GPUs > 0 ||
		!slices.ContainsFunc(attempt.Members, func(m *runs.Member) bool { return !m.Choice.Settled }) {
		u.GPUCount, u.GPUSeconds = new(runs.MaxHeld(attempt.Members, l.ignored)), &held
	}
	return u
}

func (u *Usage) take(f query.Figures) {
	u.MeasuredGPUSeconds, u.GPUUtilPct = f.MeasuredS, f.GPUUtilPct
	u.EnergyJ, u.MemUsedPeakMiB = f.EnergyJ, f.MemUsedPeakMiB
}

// total has the last attempt's outcome, the widest attempt's size, and all attempts' time.
func (l runFigures) total(attempts []Attempt) Usage {
	u := attempts[len(attempts)-1].Usage
	u.StartedAt, u.DurationS, u.GPUSeconds = attempts[0].StartedAt, 0, nil
	for _, attempt := range attempts {
		u.DurationS += attempt.DurationS
		u.GPUSeconds = record.AddKnown(u.GPUSeconds, attempt.GPUSeconds)
		u.RankCount = max(u.RankCount, attempt.RankCount)
		if attempt.GPUCount != nil && (u.GPUCount == nil || *attempt.GPUCount > *u.GPUCount) {
			u.GPUCount = attempt.GPUCount
			u.RecordedGPUCount = attempt.RecordedGPUCount
			u.AllocatedGPUCount = attempt.AllocatedGPUCount
			u.NodeCount = attempt.NodeCount
		}
	}
	u.take(l.of(query.OfRun, ""))
	return u
}
