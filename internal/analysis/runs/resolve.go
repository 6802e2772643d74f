package runs

import (
	"context"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Need says which rows a question cannot be answered without.
type Need int

const (
	// NeedSummaries takes the footers' sums where they are the answer, and rows only for the rest.
	NeedSummaries Need = iota
	// NeedRows takes every row.
	NeedRows
)

// Resolve works out which rows of some runs count, and makes their files ready for a Parquet reader.
// The copies that this takes go in scratch. The error may be dataset.ErrChanged or a *dataset.DamageError.
func Resolve(ctx context.Context, selected []*Run, need Need, scratch string) (*dataset.Dataset, error) {
	r := resolver{need: need}
	for _, run := range selected {
		r.addRun(run)
	}
	files, err := stage(ctx, r.wanted, scratch)
	r.Files = files
	return &r.Dataset, err
}

type resolver struct {
	dataset.Dataset
	need   Need
	wanted []wantedRecording
}

func (r *resolver) addRun(run *Run) {
	numbers := r.addRecordings(run)
	shares, firstShare := run.Shares(), len(r.Shares)
	needsRows := map[*Member]bool{}
	for _, share := range shares {
		counted := r.addShare(share, numbers[share.Member])
		needsRows[share.Member] = needsRows[share.Member] || counted
	}
	for _, share := range run.IgnoredShares() {
		r.Shares = append(r.Shares, r.describe(share, numbers[share.Member], dataset.Ignored))
	}
	for _, m := range run.Members {
		if r.need == NeedRows || needsRows[m] {
			r.wanted = append(r.wanted, wantedRecording{numbers[m], m.Stored})
		}
	}
	for _, m := range run.Attached {
		r.Attached = append(r.Attached, dataset.Recording{
			ID: m.RecordingID, Run: len(r.Runs), RunID: run.ID, Attempt: m.Attempt, Facts: &m.Stored.Facts,
		})
	}
	var resolved dataset.Run
	if r.need == NeedRows {
		holdings := holdingsOf(shares, firstShare)
		for _, attempt := range run.Attempts() {
			resolved.Attempts = append(resolved.Attempts, dataset.Attempt{
				Number: attempt.Number, Span: attempt.Span, Elapsed: attempt.Elapsed,
				Holdings: holdings[attempt.Number],
			})
		}
	}
	r.Runs = append(r.Runs, resolved)
}

// addRecordings gives each member's number.
func (r *resolver) addRecordings(run *Run) map[*Member]int {
	numbers, leaders := map[*Member]int{}, run.Leaders()
	schedules := map[*Member]int{}
	for _, m := range run.Members {
		numbers[m] = len(r.Recordings)
		source := m.phaseSource(leaders[m])
		if _, known := schedules[source]; !known {
			schedules[source] = numbers[m]
			for _, phase := range source.Phases(nil)[1:] {
				r.Phases = append(r.Phases,
					dataset.Phase{Schedule: numbers[m], Name: phase.Name, From: phase.StartedAt})
			}
		}
		recording := dataset.Recording{
			Number: numbers[m], ID: m.RecordingID, Run: len(r.Runs), RunID: run.ID, Attempt: m.Attempt,
			Shift: m.Shift, Span: record.Span{From: m.StartedAt, To: m.EndedAt()}, Schedule: schedules[source],
			HasHostStream: m.Stored.HasStream(record.HostStream), Facts: &m.Stored.Facts,
		}
		if m.Stored.RunName != "" {
			recording.RunName = &m.Stored.RunName
		}
		r.Recordings = append(r.Recordings, recording)
	}
	return numbers
}

// addShare reports whether any of the share's rows must be read.
func (r *resolver) addShare(share Share, recording int) bool {
	totals := share.Totals()
	lonePoll := totals.Samples > 0 && totals.MeasuredS == 0
	if r.need == NeedSummaries && share.Whole && !lonePoll {
		r.Shares = append(r.Shares, r.describe(share, recording, dataset.ByFooter))
		return false
	}
	for _, window := range share.Windows {
		r.Windows = append(r.Windows, dataset.Window{
			Share: len(r.Shares), From: int64(window.From), To: int64(window.To), OwnsCard: window.OwnsCard,
		})
	}
	r.Shares = append(r.Shares, r.describe(share, recording, dataset.ByRows))
	return len(share.Windows) > 0
}

func (r *resolver) describe(share Share, recording int, counting dataset.Counting) dataset.Share {
	return dataset.Share{
		Number: len(r.Shares), Recording: recording, UUID: share.GPU().UUID,
		Counting: counting, Whole: share.Whole, Sums: share.Totals().Sums,
	}
}
