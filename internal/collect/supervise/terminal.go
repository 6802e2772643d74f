package supervise

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const siKernel = 0x80

// terminal shares the controlling terminal with a job that makes its own process group, as timeout does.
//
// Unwrapped, such a job would have led the foreground group already, beside the rest of its pipeline. Now there are
// two groups, and only one can have the terminal. A job that is alone gets it at once. In a pipeline it goes to
// whichever group last tried to use it, which the kernel tells by sending that group TTIN or TTOU.
type terminal struct {
	fd      int // -1 unless the wrapper leads a process group on a terminal
	job     int
	relay   *relay
	started time.Time

	split      bool // the job has made its own group
	jobsTurn   bool // the job is to have the terminal while the wrapper is in the foreground
	jobWaiting bool // some of its processes are stopped for want of it
}

func openTerminal(r *relay) terminal {
	t := terminal{fd: -1, job: r.job, relay: r, started: time.Now()}
	if unix.Getpgrp() == os.Getpid() {
		if fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0); err == nil {
			t.fd = fd
		}
	}
	return t
}

func asksForTerminal(signal unix.Signal) bool {
	return signal == unix.SIGTTIN || signal == unix.SIGTTOU
}

func (s receivedSignal) fromTerminal() bool {
	keys := []unix.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP, unix.SIGWINCH}
	return s.code == siKernel && (asksForTerminal(s.signal) || slices.Contains(keys, s.signal))
}

func (t *terminal) foreground() int {
	group, _ := unix.IoctlGetUint32(t.fd, unix.TIOCGPGRP)
	return int(group)
}

// update gives the terminal to the group that needs it.
func (t *terminal) update() {
	if !t.noticeSplit() {
		return
	}
	t.readWitness()
	t.servePipeline()
	// After a stop, the shell's own CONT is on its way through the relay, which calls resume.
	if t.jobsTurn && !t.relay.isPending(unix.SIGCONT) {
		t.serveJob()
	}
}

// noticeSplit reports whether the job has made its own group.
func (t *terminal) noticeSplit() bool {
	if t.fd < 0 || t.split {
		return t.split
	}
	group, _ := unix.Getpgid(t.job)
	if group != t.job {
		return false
	}
	t.split = true
	// In the job's group, the witness hears what the terminal sends there.
	if t.relay.outer.pid != 0 {
		_ = unix.Setpgid(t.relay.outer.pid, t.job)
	}
	// This look must come before the job has the terminal. Afterwards a stop could be the user's Ctrl-Z.
	t.jobWaiting = anyStoppedIn(t.job)
	t.jobsTurn = t.jobWaiting || len(t.pipeline()) == 0
	return true
}

// readWitness deals with what the terminal sent to the job's group.
func (t *terminal) readWitness() {
	for _, signal := range t.relay.outer.takeTerminalSignals() {
		if asksForTerminal(signal) {
			t.jobsTurn, t.jobWaiting = true, true
			continue
		}
		if signal == unix.SIGTSTP {
			t.jobWaiting = false // the job is to stay stopped until the shell continues it
		}
		t.signalPipeline(signal)
	}
}

// passOnKeys makes sure that a Ctrl-Z has reached the rest of the pipeline, for which the shell waits too.
func (t *terminal) passOnKeys() {
	if t.split {
		t.relay.outer.catchUp()
		t.readWitness()
	}
}

func (t *terminal) serveJob() {
	if t.foreground() == os.Getpid() {
		giveTerminal(t.fd, t.job)
		t.passOnKeys() // takes in every earlier request, so that one CONT answers them all
	}
	if t.jobWaiting && t.foreground() == t.job {
		t.jobWaiting = false
		_ = unix.Kill(-t.job, unix.SIGCONT)
	}
}

// servePipeline takes the terminal back for a pager that was stopped for want of it.
func (t *terminal) servePipeline() {
	holder := t.foreground()
	inForeground := holder == t.job || holder == os.Getpid()
	if inForeground && t.relay.dropTerminalRequests() {
		t.jobsTurn = t.jobWaiting
		giveTerminal(t.fd, os.Getpid())
		t.signalPipeline(unix.SIGCONT)
	}
}

// grantRequest answers the stop of the job's first process by TTIN or TTOU. It reports false in the background.
func (t *terminal) grantRequest() bool {
	if !t.noticeSplit() || t.foreground() != os.Getpid() {
		return false
	}
	t.jobsTurn, t.jobWaiting = true, true
	t.serveJob()
	return t.foreground() == t.job
}

// resume comes just before the job is continued. Any sooner, and a Ctrl-Z would be lost on the stopped job.
func (t *terminal) resume() {
	if t.split && t.jobsTurn && t.foreground() == os.Getpid() {
		t.passOnKeys()
		t.jobWaiting = false
		giveTerminal(t.fd, t.job)
	}
}

// release leaves the terminal to the rest of the pipeline, once the job has ended.
func (t *terminal) release(signals int) {
	if t.fd < 0 {
		return
	}
	t.passOnKeys()
	if t.foreground() == t.job {
		giveTerminal(t.fd, os.Getpid())
	}
	t.relay.collect(signals)
	t.servePipeline()
}

// pipeline lists the others in the wrapper's process group.
func (t *terminal) pipeline() (pids []int) {
	for _, process := range listProcesses() {
		ours := process.PID == os.Getpid() || process.PPID == os.Getpid()
		if process.PGRP == os.Getpid() && !ours {
			pids = append(pids, process.PID)
		}
	}
	return pids
}

func (t *terminal) signalPipeline(signal unix.Signal) {
	for _, pid := range t.pipeline() {
		_ = unix.Kill(pid, signal)
	}
}

// anyStoppedIn reports whether a member of the group is stopped, or has TTIN or TTOU on its way.
func anyStoppedIn(group int) bool {
	for _, process := range listProcesses() {
		if process.PGRP != group {
			continue
		}
		state := readSignalState(process.PID)
		stopping := state.pending &^ state.blocked
		if state.stopped || stopping.has(unix.SIGTTIN) || stopping.has(unix.SIGTTOU) {
			return true
		}
	}
	return false
}

// nextCheck is short at first, when jobs change group. Nothing announces it.
func (t *terminal) nextCheck() time.Duration {
	if t.fd < 0 {
		return forever
	}
	return min(max(time.Since(t.started)/10, 10*time.Millisecond), 500*time.Millisecond)
}
