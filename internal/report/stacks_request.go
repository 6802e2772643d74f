package report

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/progress"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const answerPoll = 200 * time.Millisecond

// AskForStacks has a running job's wrappers take a capture, and waits until each has stored it, has ended, or has
// had its time. It returns a span of the run's timeline that has the answers and no earlier capture.
func AskForStacks(ctx context.Context, run *runs.Run, patience time.Duration) (record.Span, error) {
	awaited := map[string]*runs.Member{}
	tasks := map[string]record.Task{} // by directory
	for _, m := range run.Members {
		if m.State == record.Running && m.Source == record.SourceWrap && len(m.Stored.Files) > 0 {
			awaited[m.RecordingID] = m
			tasks[filepath.Dir(m.Stored.Files[len(m.Stored.Files)-1].Path)] = m.Stored.Task
		}
	}
	if len(awaited) == 0 {
		return record.Span{}, fmt.Errorf("run %s has no running wrapper to ask; %s shows what was captured", run.ID,
			text.ShellJoin("gpureport", "stacks", run.ID))
	}
	runDirs := slices.Sorted(maps.Keys(tasks))
	follower := store.NewFollower(runDirs, func(facts *record.Facts) bool { return awaited[facts.RecordingID] != nil })
	if _, err := follower.Poll(func(*store.Followed, *record.Tick) {}); err != nil {
		return record.Span{}, err
	}
	for _, runDir := range runDirs {
		withdraw, err := store.RequestStacks(filepath.Dir(filepath.Dir(runDir)), tasks[runDir])
		if err != nil {
			return record.Span{}, fmt.Errorf("cannot ask for stacks: %w; only the job's owner can, "+
				"where the store is writable", err)
		}
		defer withdraw()
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	earliest, answered := awaitAnswers(ctx, follower, awaited)
	if !answered {
		return record.Span{}, errors.New("no rank answered. The job may have ended, or this may be a copy of its " +
			"store; or it was started with GPUWRAP_STACKS=off, or by an older gpuwrap")
	}
	return record.Span{From: earliest, To: Always.To}, nil
}

// Always is a span that has every run.
var Always = record.Span{To: 1 << 62}

// awaitAnswers gives the time of the earliest.
func awaitAnswers(
	ctx context.Context, follower *store.Follower, awaited map[string]*runs.Member,
) (earliest record.Time, answered bool) {
	task := progress.Begin(ctx, "waiting for the ranks", int64(len(awaited)))
	defer task.End()
	earliest = Always.To
	done := map[string]bool{}
	take := func(recording *store.Followed, tick *record.Tick) {
		for _, row := range tick.Streams {
			if row.Stream == record.StacksStream && row.Text(record.StackReason) == string(record.CaptureRequest) &&
				!done[recording.RecordingID] {
				done[recording.RecordingID], answered = true, true
				earliest = min(earliest, row.At+awaited[recording.RecordingID].Shift)
				task.Advance(1)
			}
		}
	}
	for len(done) < len(awaited) {
		select {
		case <-ctx.Done():
			return earliest, answered
		case <-time.After(answerPoll):
		}
		recordings, _ := follower.Poll(take) // what cannot be read counts as no answer
		for _, recording := range recordings {
			if recording.End != nil && awaited[recording.RecordingID] != nil {
				done[recording.RecordingID] = true
			}
		}
	}
	return earliest, answered
}
