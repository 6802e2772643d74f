package recorder

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/analysis/site"
	"github.com/gpuwrap/gpuwrap/internal/collect/guard"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// A job that pauses every hour for a week must leave room for other remarks and events. A signal is always told.
	maxGuardRemarks = 32
	eventPatience   = 2 * time.Second
)

// startGuard runs the guard beside the session, if it is on. The session must store the events that it sends.
func (s *session) startGuard() <-chan record.Event {
	policy := s.settings.Guard
	off := func(why string) <-chan record.Event {
		if s.facts.TaskRank == 0 {
			s.link.say("guard off", warning(why))
		}
		return nil
	}
	switch {
	case s.facts.End != nil, s.plan.Hook != nil && s.plan.Hook.Guard == nil:
		return nil
	case s.plan.Hook != nil:
		return s.startHookGuard(s.plan.Hook.Guard)
	case !policy.Enabled() && policy.Notify != "" && !s.settings.Quiet:
		return off("--notify does nothing without --on-idle, --on-hang or --on-no-progress, such as --on-hang 10m:warn")
	case !policy.Enabled():
		return nil
	case s.facts.NodeCount != 1 && envdetect.ReachWarning(s.facts.Task, s.env, s.plan.Command) != "":
		return off(
			"the guard is off, since the job may have ranks that this wrapper cannot see; wrap each task instead")
	}
	// This node's GPUs may be waiting for work on another.
	alone := s.facts.WorldSize <= 1 && s.facts.NodeCount != 1
	if alone && !policy.DryRun && guard.SpansNodes(s.plan.Command, s.env["PET_NNODES"]) {
		policy.DryRun = true
		s.link.say("guard dry run", warning("the guard sends no signal, since the command has ranks on other nodes; "+
			"to join them, set GPUWRAP_RUN, GPUWRAP_RANK and GPUWRAP_WORLD_SIZE on each node"))
	}
	unix.CloseOnExec(linkFD) // the supervisor waits for it to close
	voice := &guardLog{link: s.link, events: make(chan record.Event)}
	jobPID := s.plan.JobPID
	g := &guard.Guard{Policy: policy, Dir: s.settings.Dir, Self: s.facts.Clone(), Now: s.plan.Anchor.Now,
		Suspended: func() bool { return isSuspended(jobPID) },
		Announce:  func(step record.Event, signals bool) { voice.tell("gpuwrap: guard: "+step.Message, step, signals) },
		Capture:   s.stacks.beforeSignal(),
		Warn:      voice.warn,
		Obey:      func(order guard.Order) { voice.link.send(message{Order: &order}) }}
	go func() {
		config, _ := site.Load("") // gpureport warns of its faults
		g.Limits = config.Thresholds
		g.Run()
	}()
	return voice.events
}

// guardLog speaks even under --quiet: the user asked to be told.
type guardLog struct {
	link   *link
	events chan record.Event
	told   atomic.Int64
	topic  string // of every line; by default each is its own
}

func (v *guardLog) warn(message string) {
	v.tell(warning(message), record.Event{Cause: record.CauseGuardFault, Detail: message}, false)
}

// tell waits for the session to take the event, so that it is stored before the job is stopped.
func (v *guardLog) tell(line string, event record.Event, always bool) {
	if v.told.Add(1) > maxGuardRemarks && !always {
		return
	}
	v.link.say(cmp.Or(v.topic, line), line)
	select {
	case v.events <- event:
	case <-time.After(eventPatience):
	}
}

func isSuspended(pid int) bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, err := process.Stat()
	return err == nil && (stat.State == "T" || stat.State == "t")
}
