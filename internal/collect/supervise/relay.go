package supervise

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// grace is how long a sender that goes process by process has to reach the job too.
	grace   = 100 * time.Millisecond
	siQueue = -1
)

// stopRequests are the signals by which a user or a scheduler ends a job. Flux sends ALRM at the time limit.
var stopRequests = []unix.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGALRM}

// relay forwards the signals that reached the wrapper but not the job, and passes up those that the job sent.
type relay struct {
	job            int      // 0 once it has ended
	variables      []string // which only the job's processes have
	beforeContinue func()
	onStopRequest  func(unix.Signal)
	inner, outer   witness
	pending        []pendingSignal // in order of arrival
	stopForwarded  time.Time
}

type pendingSignal struct {
	receivedSignal
	at           time.Time
	origin       origin
	inner, outer bool // which witnesses got it too
}

func (r *relay) forgetWitness(pid int) {
	for _, w := range []*witness{&r.inner, &r.outer} {
		if w.pid == pid {
			w.pid = 0
		}
	}
}

func (r *relay) collect(signals int) {
	readSightings(signals, func(s receivedSignal) {
		if r.isOurOwn(s) {
			return
		}
		from := r.originOf(s)
		r.pending = append(r.pending, pendingSignal{receivedSignal: s, at: time.Now(), origin: from})
		if from == outsider && r.onStopRequest != nil && slices.Contains(stopRequests, s.signal) {
			r.onStopRequest(s.signal)
		}
	})
	r.inner.collect()
	r.outer.collect()
	r.match()
}

// isOurOwn spots signals that are about the wrapper: its children, its pipes, its CPU limit, its wake-up.
func (r *relay) isOurOwn(s receivedSignal) bool {
	if s.code > 0 {
		return s.signal == unix.SIGCHLD || s.signal == unix.SIGXCPU
	}
	return s.sender == os.Getpid() || s.sender != 0 && s.sender == r.outer.pid
}

func (r *relay) match() {
	for i := range r.pending {
		p := &r.pending[i]
		p.inner = p.inner || r.inner.claim(p.receivedSignal)
		p.outer = p.outer || r.outer.claim(p.receivedSignal)
	}
}

// settle decides every signal whose grace has run out by the given time, in order.
func (r *relay) settle(by time.Time) {
	if len(r.pending) > 0 && !r.pending[0].at.Add(grace).After(by) {
		r.inner.catchUp()
		r.outer.catchUp()
		r.match()
	}
	for len(r.pending) > 0 && !r.pending[0].at.Add(grace).After(by) {
		r.deliver(r.pending[0])
		r.pending = r.pending[1:]
	}
	for _, w := range []*witness{&r.inner, &r.outer} {
		w.reports = slices.DeleteFunc(w.reports, func(old report) bool { return time.Since(old.at) >= grace })
	}
}

// reachedJob reports whether the sender signalled the job too, given the job's process group.
func (r *relay) reachedJob(p pendingSignal, group int) bool {
	aimedByName := p.outer && !p.inner && r.inner.answers()
	if aimedByName {
		return commandLineHas(r.job, wrapperTitle)
	}
	return p.outer || p.inner && group == unix.Getpgrp()
}

func (r *relay) deliver(p pendingSignal) {
	if !p.inner && !p.outer && p.origin != outsider {
		// With no witness, this may have been meant for the job's own group.
		if p.origin == child && r.inner.answers() {
			send(os.Getppid(), p.receivedSignal)
		}
		return
	}
	if r.job == 0 {
		return
	}
	if p.signal == unix.SIGCONT {
		r.beforeContinue()
	}
	group, _ := unix.Getpgid(r.job)
	reachedJob := r.reachedJob(p, group)
	// A stop that we forwarded late must not outlast a CONT that was sent after it.
	if reachedJob && (p.signal != unix.SIGCONT || r.stopForwarded.Before(p.at)) {
		return
	}
	switch p.signal {
	case unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU:
		r.stopForwarded = time.Now()
	}
	if p.inner && group == r.job { // sent to the group, which the job left for one of its own
		_ = unix.Kill(-group, p.signal)
	} else {
		send(r.job, p.receivedSignal)
	}
}

func send(pid int, s receivedSignal) {
	switch {
	case pid == 0: // a parent outside our PID namespace
	case s.code == siQueue:
		queueSignal(pid, s)
	default:
		_ = unix.Kill(pid, s.signal)
	}
}

func (r *relay) isPending(signal unix.Signal) bool {
	return slices.ContainsFunc(r.pending, func(p pendingSignal) bool { return p.signal == signal })
}

// dropTerminalRequests forgets the stops that the terminal sent to the wrapper's group, and reports if there were any.
func (r *relay) dropTerminalRequests() bool {
	before := len(r.pending)
	r.pending = slices.DeleteFunc(r.pending, func(p pendingSignal) bool {
		return p.fromTerminal() && asksForTerminal(p.signal)
	})
	return len(r.pending) < before
}

func (r *relay) nextDue() time.Duration {
	due := forever
	if len(r.pending) > 0 {
		due = time.Until(r.pending[0].at.Add(grace))
	}
	for _, w := range []*witness{&r.inner, &r.outer} {
		if len(w.reports) > 0 {
			due = min(due, time.Until(w.reports[0].at.Add(grace)))
		}
	}
	return due
}
