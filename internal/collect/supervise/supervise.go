// Package supervise runs the job so that neither it nor its parent can tell that it is wrapped.
//
// In a program that imports this package and is called with "-- CMD", a C constructor forks the job and two
// witnesses before the Go runtime starts. docs/architecture.md says why.
package supervise

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Job is the wrapped command. Call Start and Wait from one goroutine.
type Job struct {
	PID      int
	signals  int
	relay    relay
	terminal terminal
	stopper  stopper
}

// Status is how the job ended.
type Status struct {
	Code   int // as a shell shows it: 128+Signal after a signal
	Signal unix.Signal
}

// Start lets the job run, with some variables added to its environment.
func Start(variables ...string) (*Job, error) {
	job, inner, outer, err := prepared()
	if err != nil {
		return nil, fmt.Errorf("cannot start the job: %w", err)
	}
	runtime.LockOSThread() // signals are unblocked on this thread only
	reserveThreads()
	wakePromptly()
	signals, err := catchSignals()
	if err != nil {
		return nil, fmt.Errorf("cannot catch signals: %w", err)
	}
	j := &Job{PID: job.pid, signals: signals}
	j.relay = relay{job: job.pid, variables: variables, inner: witness{helper: inner}, outer: witness{helper: outer}}
	j.terminal = openTerminal(&j.relay)
	j.relay.beforeContinue = j.terminal.resume
	j.stopper.helpers = []int{inner.pid, outer.pid}
	j.stopper.first = statOf(job.pid)
	// This fails only if the job is dead already, which Wait reports.
	_ = unix.Sendto(job.fd, []byte(strings.Join(append(variables, ""), "\x00")+"\x00"), unix.MSG_NOSIGNAL, nil)
	_ = unix.Close(job.fd)
	dropInheritedDescriptors()
	return j, nil
}

// OnStopRequest has Wait call a function, which must not block, for each signal from outside that asks the job to end.
func (j *Job) OnStopRequest(note func(unix.Signal)) { j.relay.onStopRequest = note }

// Cancel ends the parked job and the witnesses, when the job is not to run after all.
func Cancel() {
	if job, inner, outer, err := prepared(); err == nil {
		inner.dismiss()
		outer.dismiss()
		job.dismiss()
	}
}

func (h *helper) dismiss() {
	if h.pid != 0 {
		_ = unix.Kill(h.pid, unix.SIGKILL)
		_, _ = unix.Wait4(h.pid, nil, 0, nil)
		h.pid = 0
	}
}

// dropInheritedDescriptors leaves the job the only holder of its pipes and sockets, apart from stderr.
// They are replaced and not closed, since a preloaded library may still use their numbers.
func dropInheritedDescriptors() {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(null) }()
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 &&
			fd != unix.Stderr {
			_ = unix.Dup3(null, fd, unix.O_CLOEXEC)
		}
	}
}

// Wait relays signals until the job ends. It reaps every child of this process, as PID 1 must.
func (j *Job) Wait() Status {
	for {
		// The signals come first, so that a CHLD is never taken without a look at the job.
		j.relay.collect(j.signals)
		status, event := j.reap()
		switch event {
		case ended:
			j.finish()
			return status
		case resumed:
			continue
		}
		j.terminal.update()
		j.relay.settle(time.Now())
		j.sleep(min(j.relay.nextDue(), j.terminal.nextCheck()))
	}
}

func (j *Job) finish() {
	j.terminal.release(j.signals)
	j.relay.collect(j.signals)
	j.relay.job = 0
	if j.relay.hasSignalForParent() {
		j.relay.settle(time.Now().Add(forever))
	}
	j.awaitStop()
	j.relay.inner.dismiss()
	j.relay.outer.dismiss()
}

const forever = 24 * time.Hour

func (j *Job) sleep(limit time.Duration) {
	var fds []unix.PollFd
	for _, fd := range []int{j.signals, j.relay.inner.fd, j.relay.outer.fd} {
		fds = append(fds, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	}
	_, _ = unix.Poll(fds, int(max(0, limit).Milliseconds())+1)
}

// jobEvent is what reap found.
type jobEvent int

const (
	unchanged jobEvent = iota
	resumed            // it stopped, and the wrapper has since been continued
	ended
)

func (j *Job) reap() (Status, jobEvent) {
	for {
		var status unix.WaitStatus
		pid, err := j.wait4(&status)
		switch {
		case errors.Is(err, unix.EINTR):
		case pid <= 0:
			return Status{}, unchanged
		case pid != j.PID:
			if !status.Stopped() {
				j.relay.forgetWitness(pid)
			}
		case status.Stopped():
			j.stopWithJob(status.StopSignal())
			return Status{}, resumed
		case status.Signaled():
			return Status{Code: 128 + int(status.Signal()), Signal: status.Signal()}, ended
		default:
			return Status{Code: status.ExitStatus()}, ended
		}
	}
}

// stopWithJob lets the parent see the job's stop, so that a shell's Ctrl-Z and fg work.
func (j *Job) stopWithJob(signal unix.Signal) {
	j.relay.collect(j.signals)
	if asksForTerminal(signal) && j.terminal.grantRequest() {
		return
	}
	// With no witness to wake it, the wrapper would stay stopped if the job alone were continued.
	if j.relay.outer.pid == 0 && signal == unix.SIGSTOP {
		return
	}
	j.terminal.passOnKeys()
	j.relay.settle(time.Now().Add(forever))
	if signal == unix.SIGSTOP { // it may have hit the witness too
		_ = unix.Kill(j.relay.outer.pid, unix.SIGCONT)
	}
	j.relay.outer.request(requestWatch)
	raiseDefault(signal)
	j.relay.outer.request(requestUnwatch)
}

// ReapFor waits a little for a child that is about to exit, so that it leaves no zombie.
func ReapFor(pid int, limit time.Duration) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(500 * time.Microsecond) {
		if reaped, _ := unix.Wait4(pid, nil, unix.WNOHANG, nil); reaped != 0 {
			return
		}
	}
}

// DieLikeJob ends this process by the signal that ended the job. If it returns, exit with s.Code.
func (s Status) DieLikeJob() {
	if s.Signal != 0 {
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // our core would overwrite the job's
		raiseDefault(s.Signal)
	}
}
