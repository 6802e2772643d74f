package recorder

import (
	"os"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/follow"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/host"
	"github.com/gpuwrap/gpuwrap/internal/sampler/stacks"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const (
	// Each rank looks for a request this often, and so much less often that a job makes requestLooksPerS in all.
	requestPeriod    = 2 * time.Second
	requestLooksPerS = 128
	// The guard's signal waits no longer than this for a capture.
	guardCapturePatience = 3 * time.Second
)

// stackRecorder is the session's part in stacks. The zero value takes none.
type stackRecorder struct {
	watcher *stacks.Watcher
	waiting follow.Waiting
	// captured says that a capture should be stored at once.
	captured chan struct{}
	// ticked wakes the search for requests, which then needs no wake-up of the process for itself.
	ticked chan struct{}
}

// startStacks takes none in a hook, which is no ancestor of the job.
func (s *session) startStacks() {
	if s.plan.Hook != nil || s.facts.End != nil {
		return
	}
	options := stacks.Options{
		JobPID: s.plan.JobPID, Env: s.env, Interval: s.settings.Interval, Now: s.plan.Anchor.Now,
		Memory: os.NewFile(memoryFD, "memory"),
	}
	if s.settings.NoStacks {
		_ = options.Memory.Close()
		return
	}
	// A question to NCCL goes to all ranks, so only two ask it. Either may be dead.
	if s.facts.TaskRank == 0 || s.facts.TaskRank == s.facts.WorldSize-1 {
		options.InJob = host.Job{PID: s.plan.JobPID, MarksPath: s.plan.MarksPath, Env: s.env}.Includes
	}
	s.stacks.watcher, s.stacks.captured = stacks.NewWatcher(options), make(chan struct{}, 1)
	s.stacks.ticked = make(chan struct{}, 1)
	if s.stacks.watcher != nil {
		go s.stacks.serveRequests(s.settings.Dir, s.facts.Task, s.settings.Interval)
	}
}

// readStacks comes after readHost.
func (s *session) readStacks(tick *record.Tick, last bool) {
	if s.stacks.watcher == nil {
		return
	}
	waiting := &s.stacks.waiting
	waiting.Take(tick)
	wait := stacks.Wait{GPUsPct: waiting.GPUsPct, Lasted: waiting.Lasted, HasWorked: waiting.HasWorked}
	if last {
		s.stacks.watcher.Finish(tick, wait)
		return
	}
	notify(s.stacks.ticked)
	s.stacks.watcher.Tick(tick, wait, func(members []stacks.Member) []stacks.Member {
		s.tree.EachProcess(func(pid, parent int, started int64) {
			members = append(members, stacks.Member{PID: pid, Parent: parent, Started: started})
		})
		return members
	})
}

// storeCapture does not wait for the next tick, which may be an hour away.
func (s *session) storeCapture() {
	s.tick(false)
	s.writer.Sync()
}

func (r *stackRecorder) capture(reason record.CaptureReason) {
	r.watcher.Capture(reason)
	notify(r.captured)
}

func notify(listener chan<- struct{}) {
	select {
	case listener <- struct{}{}:
	default:
	}
}

// serveRequests waits for the store, so it has a goroutine to itself.
func (r *stackRecorder) serveRequests(dir string, task record.Task, interval time.Duration) {
	period := requestPeriod + time.Duration(task.WorldSize)*time.Second/requestLooksPerS
	answered, lookedAt, late := "", time.Now(), time.NewTimer(period)
	for {
		select {
		case <-r.ticked:
		case <-late.C:
		}
		if time.Since(lookedAt) < period*3/4 {
			continue
		}
		lookedAt = time.Now()
		if interval > period/2 { // even a timer that is put off in time wakes the process
			late.Reset(period * 5 / 4)
		} else {
			late.Stop()
		}
		if id := store.StackRequest(dir, task); id != "" && id != answered {
			answered = id
			r.capture(record.CaptureRequest)
		}
	}
}

// beforeSignal is nil if no stacks are taken.
func (r *stackRecorder) beforeSignal() func() {
	if r.watcher == nil {
		return nil
	}
	return func() {
		done := make(chan struct{})
		go func() {
			defer close(done)
			r.capture(record.CaptureGuard)
		}()
		select {
		case <-done:
		case <-time.After(guardCapturePatience):
		}
	}
}
