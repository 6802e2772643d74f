package supervise

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// grace is how long a sender that goes process by process has to reach the job too.
	grace = 100 * time.Millisecond
	// pingPatience is the wait for a witness that is short of CPU. After it, the signal is forwarded.
	pingPatience = 500 * time.Millisecond
	siQueue      = -1
)

// relay forwards the signals that reached the wrapper but not the job.
type relay struct {
	job           int
	inner, outer  witness
	pending       []pendingSignal // in order of arrival
	stopForwarded time.Time
}

type pendingSignal struct {
	sighting
	at           time.Time
	inner, outer bool // which witnesses got it too
}

// report is a witness's sighting, stamped when the wrapper read it: a stalled wrapper reads both sides together.
type report struct {
	sighting
	at time.Time
}

type witness struct {
	helper
	reports    []report
	unanswered int // pings
}

func (w *witness) request(request byte) bool {
	return w.fd >= 0 && unix.Sendto(w.fd, []byte{request}, unix.MSG_NOSIGNAL|unix.MSG_DONTWAIT, nil) == nil
}

func (w *witness) collect() {
	if w.fd < 0 {
		return
	}
	open := readSightings(w.fd, func(s sighting) {
		if s.signal == 0 {
			w.unanswered--
		} else {
			w.reports = append(w.reports, report{s, time.Now()})
		}
	})
	if !open {
		_ = unix.Close(w.fd)
		w.fd, w.unanswered = -1, 0
	}
}

// catchUp returns once the witness has reported all it has received. One that is already behind is not waited for.
func (w *witness) catchUp() {
	if w.collect(); w.unanswered > 0 || !w.request(requestPing) {
		return
	}
	w.unanswered++
	for deadline := time.Now().Add(pingPatience); w.unanswered > 0 && time.Now().Before(deadline); w.collect() {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(w.fd), Events: unix.POLLIN}}, int(time.Until(deadline).Milliseconds())+1)
	}
}

// claim uses up the witness's report of the same signal from the same sender.
func (w *witness) claim(s sighting) bool {
	at := slices.IndexFunc(w.reports, func(r report) bool { return r.signal == s.signal && r.sender == s.sender })
	if at >= 0 {
		w.reports = slices.Delete(w.reports, at, at+1)
	}
	return at >= 0
}

func (r *relay) forgetWitness(pid int) {
	for _, w := range []*witness{&r.inner, &r.outer} {
		if w.pid == pid {
			w.pid = 0
		}
	}
}

func (r *relay) collect(signals int) {
	readSightings(signals, func(s sighting) {
		if !r.isOurOwn(s) {
			r.pending = append(r.pending, pendingSignal{sighting: s, at: time.Now()})
		}
	})
	r.inner.collect()
	r.outer.collect()
	r.match()
}

// isOurOwn spots signals that are about the wrapper: its children, its pipes, its CPU limit, its wake-up.
func (r *relay) isOurOwn(s sighting) bool {
	if s.code > 0 {
		return s.signal == unix.SIGCHLD || s.signal == unix.SIGXCPU
	}
	return s.sender == os.Getpid() || s.sender != 0 && s.sender == r.outer.pid
}

func (r *relay) match() {
	for i := range r.pending {
		p := &r.pending[i]
		p.inner = p.inner || r.inner.claim(p.sighting)
		p.outer = p.outer || r.outer.claim(p.sighting)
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

func (r *relay) deliver(p pendingSignal) {
	group, _ := unix.Getpgid(r.job)
	reachedJob := p.outer || p.inner && group == unix.Getpgrp()
	// A stop that we forwarded late must not outlast a CONT that was sent after it.
	if reachedJob && (p.signal != unix.SIGCONT || r.stopForwarded.Before(p.at)) {
		return
	}
	switch p.signal {
	case unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU:
		r.stopForwarded = time.Now()
	}
	switch {
	case p.inner && group == r.job: // sent to the group, which the job left for one of its own
		_ = unix.Kill(-group, p.signal)
	case p.code == siQueue:
		queueSignal(r.job, p.sighting)
	default:
		_ = unix.Kill(r.job, p.signal)
	}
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
