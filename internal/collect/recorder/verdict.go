package recorder

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/failure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/analysis/site"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/collect/ending"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const (
	// historyBuckets take about 24 KB for each GPU, however long the job.
	historyBuckets = 128
	// The first rank reads how the others ended, if there are few and the store is quick.
	maxPeersRead = 64
	peerPatience = 200 * time.Millisecond
)

// history is the course of a recording, coarsely, for its last lines.
type history struct {
	readings *series.Builder
	totals   record.Totals
	// peerFaults are the latest that the rank which samples its GPUs has found.
	peerFaults []record.Event
}

// remember is for the recorder that will speak, and only if it sees the job from its start.
func (s *session) remember(tick *record.Tick) {
	speaks := s.facts.TaskRank == 0 && !s.settings.Quiet
	if s.plan.Hook != nil {
		speaks = s.plan.Hook.Summarize
	}
	if !speaks || s.plan.Facts != nil {
		return
	}
	if s.history.readings == nil {
		s.history.readings = series.NewBuilder(s.facts.StartedAt, s.settings.Interval, historyBuckets)
	}
	for i := range tick.Rows {
		s.history.readings.Add(series.GPU{GPU: s.facts.GPUs[tick.Rows[i].GPU]}, tick.At, &tick.Rows[i])
	}
	s.history.totals.AddTick(&record.Tick{At: tick.At, Marks: tick.Marks})
}

// mainWaste is a line on the costliest finding among this recording's GPUs, or empty. whose names them.
func (s *session) mainWaste(whose string) string {
	if s.history.readings == nil {
		return ""
	}
	readings, held := s.history.readings.Series(), 0.0
	readings.Tracks = slices.DeleteFunc(readings.Tracks, func(track *series.Track) bool {
		at := slices.IndexFunc(s.facts.GPUs, func(gpu record.GPU) bool { return gpu.UUID == track.UUID })
		track.GPU = series.GPU{GPU: s.facts.GPUs[at], Node: s.facts.Node, Number: s.facts.GPUs[at].Index}
		return !track.Allocated && track.Use == record.NotUsed
	})
	for _, track := range readings.Tracks {
		held += track.Spans[0].Duration().Seconds()
	}
	config, _ := site.Load("") // gpureport warns of its faults
	totals := &s.history.totals
	findings := diagnose.Examine(readings, diagnose.Job{
		Orchestrator: s.facts.Orchestrator, State: s.facts.EndState(), Events: s.facts.Events, Marked: totals.Marked,
		Progress: diagnose.Progress{Work: totals.Progress, Phases: totals.Phases, End: s.facts.End.At},
	}, config.Thresholds).Findings
	if len(findings) == 0 || *cmp.Or(findings[0].LostGPUSeconds, new(0.0)) <= 0 {
		return ""
	}
	return fmt.Sprintf("main waste, about %s of %s GPU time (%s): %s",
		text.Percent(100**findings[0].LostGPUSeconds/held), whose, findings[0].Kind, findings[0].Message)
}

// failureAmong explains this recording's end together with those of some others. It is nil if none failed.
func (s *session) failureAmong(others []*store.Recording) *failure.Failure {
	ended := []*store.Recording{{Facts: s.facts, State: s.facts.EndState()}}
	ended[0].Events = slices.Concat(s.facts.Events, s.history.peerFaults)
	for _, r := range others {
		ours := r.Attempt == s.facts.Attempt && (s.plan.Hook != nil || r.StepID == s.facts.StepID)
		if ours && r.RecordingID != s.facts.RecordingID && r.End != nil && r.End.At >= s.facts.StartedAt {
			ended = append(ended, r)
		}
	}
	for _, run := range runs.Group(ended) {
		for _, attempt := range run.Attempts() {
			if slices.ContainsFunc(attempt.Members, func(m *runs.Member) bool { return m.Stored == ended[0] }) {
				return failure.Of(attempt, failure.Hints{})
			}
		}
	}
	return nil
}

// failureLine is empty for a rank, other than the first, that only followed or was stopped with the rest.
func (s *session) failureLine() string {
	if s.facts.End.State() == record.Completed && s.facts.Stop == nil {
		return ""
	}
	f := s.failureAmong(s.peers())
	if f == nil || s.facts.TaskRank != 0 && !s.failedByItself(f) {
		return ""
	}
	return f.Summary
}

func (s *session) failedByItself(f *failure.Failure) bool {
	if f.Followed || f.Node == nil || *f.Node != s.facts.Node {
		return false
	}
	switch f.Cause {
	case failure.Exception, failure.GPUOutOfMemory: // of which every rank may have the same
		return s.facts.TaskRank < ending.AskingRanks
	case failure.Signal:
		return record.IsCrash(*f.Signal) && *f.Signal != int(syscall.SIGABRT)
	default:
		return f.Cause == failure.HostOutOfMemory || f.Cause == failure.Hardware
	}
}

func (s *session) peers() []*store.Recording {
	if s.facts.TaskRank != 0 || s.facts.WorldSize < 2 || s.facts.WorldSize > maxPeersRead {
		return nil
	}
	found, dir := make(chan []*store.Recording, 1), store.RunDirOf(s.settings.Dir, s.facts.Task)
	go func() { found <- store.Scan([]string{dir}, time.Now()).Recordings }()
	select {
	case peers := <-found:
		return peers
	case <-time.After(peerPatience):
		return nil
	}
}
