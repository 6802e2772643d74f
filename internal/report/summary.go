package report

import (
	"context"
	"maps"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/query"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
)

// ledger is a run's shares with their figures.
type ledger struct {
	run     *runs.Run
	shares  []runs.Share
	ignored map[string]bool
	scanned map[query.ShareKey]query.Figures
}

func newLedger(run *runs.Run, scanned map[query.ShareKey]query.Figures) ledger {
	return ledger{run, run.Shares(), run.Ignored(), scanned}
}

func (l ledger) figures(share runs.Share) query.Figures {
	figures, scanned := l.scanned[query.ShareKey{RecordingID: share.Member.RecordingID, UUID: share.GPU().UUID}]
	if !scanned && share.Whole {
		figures.Sums = share.Totals().Sums
	}
	return figures
}

// Summaries reads rows only for the runs in which recordings overlap, or a GPU has only a lone poll.
func Summaries(ctx context.Context, selected []*runs.Run) ([]Summary, error) {
	overlapping := slices.DeleteFunc(slices.Clone(selected), func(run *runs.Run) bool {
		return !slices.ContainsFunc(run.Shares(), func(share runs.Share) bool {
			return !share.Whole && len(share.Windows) > 0 || share.Totals().Samples > 0 && share.Totals().MeasuredS == 0
		})
	})
	var scanned map[query.ShareKey]query.Figures
	if len(overlapping) > 0 {
		db, err := query.Open(ctx, overlapping)
		if err != nil {
			return nil, err
		}
		defer db.Close()
		if scanned, err = db.Shares(); err != nil {
			return nil, err
		}
	}
	summaries := make([]Summary, len(selected))
	for i, run := range selected {
		summaries[i], _ = newLedger(run, scanned).summary()
	}
	return summaries, nil
}

func (l ledger) summary() (Summary, []Attempt) {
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

func (l ledger) usage(attempt runs.Attempt) Usage {
	coverage := attempt.Coverage(l.ignored)
	u := Usage{StartedAt: attempt.Span.From, EndedAt: attempt.Span.To, DurationS: attempt.Span.Duration().Seconds(),
		RankCount: coverage.Ranks, WorldSize: orNil(coverage.WorldSize), NodeCount: coverage.Nodes,
		RecordedGPUCount: coverage.GPUs, AllocatedGPUCount: orNil(coverage.JobGPUs)}
	u.State, u.ExitCode = attempt.Outcome()
	held := l.addUp(&u, func(share runs.Share) bool { return share.Member.Attempt == attempt.Number })
	// With no GPUs on record, there were none only if a driver said so.
	if coverage.GPUs > 0 || !slices.ContainsFunc(attempt.Members, func(m *runs.Member) bool { return !m.Choice.Settled }) {
		u.GPUCount, u.GPUSeconds = new(runs.MostHeld(attempt.Members, l.ignored)), &held
	}
	return u
}

// addUp fills in the figures of some shares, and returns the seconds held.
func (l ledger) addUp(u *Usage, wanted func(runs.Share) bool) (held float64) {
	var sums record.Sums
	for _, share := range l.shares {
		if wanted(share) {
			sums.Add(l.figures(share).Sums)
			held += share.Held.Seconds()
		}
	}
	u.MeasuredGPUSeconds, u.GPUUtilPct, u.EnergyJ, u.MemUsedPeakMiB = sums.MeasuredS, sums.UtilPct(), sums.EnergyJ, sums.MemUsedPeakMiB
	return held
}

// total has the last attempt's outcome, the widest attempt's size, and all attempts' time.
func (l ledger) total(attempts []Attempt) Usage {
	u := attempts[len(attempts)-1].Usage
	u.StartedAt, u.DurationS, u.GPUSeconds = attempts[0].StartedAt, 0, nil
	for _, attempt := range attempts {
		u.DurationS += attempt.DurationS
		u.GPUSeconds = record.AddKnown(u.GPUSeconds, attempt.GPUSeconds)
		u.RankCount = max(u.RankCount, attempt.RankCount)
		if attempt.GPUCount != nil && (u.GPUCount == nil || *attempt.GPUCount > *u.GPUCount) {
			u.GPUCount, u.RecordedGPUCount, u.AllocatedGPUCount, u.NodeCount = attempt.GPUCount, attempt.RecordedGPUCount, attempt.AllocatedGPUCount, attempt.NodeCount
		}
	}
	l.addUp(&u, func(runs.Share) bool { return true })
	return u
}
