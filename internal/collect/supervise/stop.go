package supervise

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	sweepPause = 50 * time.Millisecond
	// killPatience is the wait for processes to go after KILL. One that is stuck in the driver never does.
	killPatience = 30 * time.Second
	// A job that ends this soon after a checkpoint signal is taken to have ended because of it.
	checkpointTime = 15 * time.Minute
)

// stopper lets other goroutines signal the job.
type stopper struct {
	mutex   sync.Mutex
	first   procfs.ProcStat // the job's first process, as it began
	helpers []int           // the wrapper's children that are not the job's
	// reaped is set once the job's PID may be another's.
	reaped bool
	// stopped is made when the job is told to end, and closed when nothing is left of it.
	stopped chan struct{}
	// checkpoint is the last checkpoint signal.
	checkpoint struct {
		at       time.Time
		grace    time.Duration
		handlers []int
	}
}

// AdoptOrphans keeps the job's orphans below the wrapper, where Stop and Checkpoint find them. Call it before Start.
// The orphans can tell, so it is only for a job that may be stopped.
func AdoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// SetRecorder names the child of the wrapper that is the recorder, and so no part of the job.
func (j *Job) SetRecorder(pid int) {
	j.stopper.mutex.Lock()
	defer j.stopper.mutex.Unlock()
	j.stopper.helpers = append(j.stopper.helpers, pid)
}

// Checkpoint sends a signal to the job's processes that handle it. If there are none and orKill is set, it goes
// to the first process. Should the job end of it, what is left is stopped as by Stop. It reports if any was sent.
func (j *Job) Checkpoint(signal unix.Signal, orKill bool, grace time.Duration) bool {
	s := &j.stopper
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.reaped {
		return false
	}
	tree := j.tree()
	levels := findHandlers(tree, signal)
	s.checkpoint.handlers = slices.Concat(levels...)
	switch {
	case len(levels) > 0:
		signalOnce(levels, signal)
	case orKill || len(tree) == 0: // with no /proc, nothing shows who handles it
		_ = unix.Kill(j.PID, signal)
	default:
		return false
	}
	s.checkpoint.at, s.checkpoint.grace = time.Now(), grace
	return true
}

// Stop sends TERM to the job and to all that it started, as a scheduler would, and KILL to what outlasts the grace.
// It does not wait, and reports false if the job has ended. Wait then waits for all of them.
func (j *Job) Stop(grace time.Duration) bool {
	j.stopper.mutex.Lock()
	defer j.stopper.mutex.Unlock()
	if !j.stopper.reaped && j.stopper.stopped == nil {
		j.terminate(grace)
	}
	return !j.stopper.reaped
}

// tree needs the mutex, as do terminate and signalAll.
func (j *Job) tree() processTree { return readTree(j.stopper.first, j.stopper.helpers) }

func (j *Job) terminate(grace time.Duration) {
	j.signalAll(unix.SIGTERM)
	j.stopper.stopped = make(chan struct{})
	go j.finishOff(time.Now().Add(grace))
}

// signalAll reports whether the job still has a process.
func (j *Job) signalAll(signal unix.Signal) bool {
	processes := j.tree().all()
	listed := slices.ContainsFunc(processes, func(p procfs.ProcStat) bool { return p.PID == j.PID })
	if !listed && !j.stopper.reaped {
		processes = append(processes, procfs.ProcStat{PID: j.PID})
	}
	for _, process := range processes {
		_ = unix.Kill(process.PID, signal)
		if signal == unix.SIGTERM && process.State == "T" {
			_ = unix.Kill(process.PID, unix.SIGCONT)
		}
	}
	return len(processes) > 0
}

func (j *Job) finishOff(deadline time.Time) {
	defer close(j.stopper.stopped)
	// One look can miss a process that forks and exits while /proc is being read.
	for emptyLooks := 0; emptyLooks < 2 && time.Since(deadline) < killPatience; {
		time.Sleep(sweepPause)
		var signal unix.Signal
		if time.Now().After(deadline) {
			signal = unix.SIGKILL
		}
		j.stopper.mutex.Lock()
		emptyLooks++
		if j.signalAll(signal) {
			emptyLooks = 0
		}
		j.stopper.mutex.Unlock()
	}
}

// wait4 reaps any child, and notes in the same breath whose PID is now free.
func (j *Job) wait4(status *unix.WaitStatus) (int, error) {
	s := &j.stopper
	s.mutex.Lock()
	defer s.mutex.Unlock()
	pid, err := unix.Wait4(-1, status, unix.WNOHANG|unix.WUNTRACED, nil)
	if pid > 0 && !status.Stopped() {
		s.reaped = s.reaped || pid == j.PID
		s.helpers = slices.DeleteFunc(s.helpers, func(helper int) bool { return helper == pid })
	}
	return pid, err
}

// awaitStop returns when nothing is left of a job that the guard ended. Call it once the first process is reaped.
func (j *Job) awaitStop() {
	s := &j.stopper
	if s.stopped == nil && time.Since(s.checkpoint.at) < checkpointTime {
		j.awaitCheckpoints()
		s.mutex.Lock()
		j.terminate(s.checkpoint.grace)
		s.mutex.Unlock()
	}
	if s.stopped != nil {
		<-s.stopped
		j.reapOrphans()
	}
}

// awaitCheckpoints gives the handlers that outlived the first process one grace to finish.
func (j *Job) awaitCheckpoints() {
	s := &j.stopper
	isHandler := func(p procfs.ProcStat) bool { return slices.Contains(s.checkpoint.handlers, p.PID) }
	for time.Since(s.checkpoint.at) < s.checkpoint.grace && slices.ContainsFunc(listProcesses(), isHandler) {
		time.Sleep(sweepPause)
	}
}

func (j *Job) reapOrphans() {
	for {
		var status unix.WaitStatus
		pid, _ := j.wait4(&status)
		if pid <= 0 {
			return
		}
		if !status.Stopped() {
			j.relay.forgetWitness(pid)
		}
	}
}
