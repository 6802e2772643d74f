package recorder

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/collect/ending"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/host"
)

const (
	// A step that is over by then asks the controller nothing.
	timeLimitDelay = 2 * time.Second
	// A scheduler repeats its signal, and a second user's is a request of its own.
	sameStop = time.Minute
)

// watchEnding is for a wrapper: a hook is outside the job's cgroup, and brings its own evidence.
func (s *session) watchEnding() {
	if s.plan.Hook != nil {
		return
	}
	s.answers = make(chan func())
	s.ending = ending.Watch(ending.Job{
		Job:  host.Job{PID: s.plan.JobPID, Env: s.env},
		Task: s.facts.Task, WrapperPID: s.plan.WrapperPID, StderrSize: s.plan.StderrSize,
	}, cgroup.Of("/", 0), s.now)
	// Slurm has no variable for it before 23.02, and a KILL at the limit would leave no other evidence.
	if s.facts.JobEndsAt == 0 && s.facts.TaskRank == 0 && s.facts.Orchestrator == record.Slurm {
		time.AfterFunc(timeLimitDelay, func() {
			limit := s.ending.TimeLimit()
			if limit != 0 {
				s.answers <- func() { s.facts.JobEndsAt, s.changed = limit, true }
			}
		})
	}
}

// noteStop stores a request to end, and then its reason, while the job is still answering it.
func (s *session) noteStop(stop record.Stop) {
	old := s.facts.Stop
	if old != nil && (old.Reason != "" || old.Signal == stop.Signal && stop.At.Sub(old.At) < sameStop) {
		return
	}
	s.facts.Stop, s.changed = new(stop), true
	go func() {
		stop.Reason = s.ending.WhyStopped(stop)
		if stop.Reason != "" {
			s.answers <- func() { s.facts.Stop, s.changed = &stop, true }
		}
	}()
}

// noteEnd stores the end at once, in case there is no time for more. The function that it returns waits a little
// for the rest of the evidence. A job that simply completes waits for nothing.
func (s *session) noteEnd(end record.End, stops <-chan record.Stop) (awaitEvidence func()) {
	for len(stops) > 0 {
		s.noteStop(<-stops)
	}
	var workers []host.Worker
	if s.ending != nil {
		end, workers = s.ending.Observe(end)
	}
	s.facts.End, s.changed = &end, true
	s.storeFacts()
	stop := s.facts.Stop
	if s.ending == nil || end.State() == record.Completed && stop == nil {
		return func() {}
	}
	patience := evidencePatience
	if end.ExitCode == nil {
		patience = orphanLimit / 3
	}
	fuller, late := make(chan record.End, 1), time.After(patience)
	go func() { fuller <- s.ending.Inquire(end, workers, stop) }()
	return func() {
		select {
		case end := <-fuller:
			s.facts.End, s.changed = &end, true
		case <-late:
			if len(fuller) > 0 {
				s.facts.End, s.changed = new(<-fuller), true
			}
		}
	}
}
