package supervise

import (
	"maps"
	"os"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	sweepPause = 100 * time.Millisecond
	// killPatience is the wait for processes to go after KILL. One that is stuck in the driver never does.
	killPatience = time.Second
)

// stopper lets other goroutines signal the job.
type stopper struct {
	mutex sync.Mutex
	// reaped is set once the job's PID may be another's.
	reaped bool
	// stopped is made by Stop, and closed when nothing is left of the job.
	stopped chan struct{}
}

// Signal sends to the job's first process, from any goroutine. It reports false if the job has ended.
func (j *Job) Signal(signal unix.Signal) bool {
	j.stopper.mutex.Lock()
	defer j.stopper.mutex.Unlock()
	return !j.stopper.reaped && unix.Kill(j.PID, signal) == nil
}

// Stop sends TERM to the job and to all that it started, as a scheduler would, and KILL to what outlasts the grace.
// It does not wait, and reports false if the job has ended. Wait then waits for all of them.
func (j *Job) Stop(grace time.Duration) bool {
	j.stopper.mutex.Lock()
	defer j.stopper.mutex.Unlock()
	if j.stopper.reaped || j.stopper.stopped != nil {
		return !j.stopper.reaped
	}
	// Found first: once the job has gone, nothing shows whose its children were.
	others := family{}
	others.refresh(j.PID)
	_ = unix.Kill(j.PID, unix.SIGTERM)
	others.signal(unix.SIGTERM)
	j.stopper.stopped = make(chan struct{})
	go j.finishOff(others, time.Now().Add(grace))
	return true
}

func (j *Job) finishOff(others family, deadline time.Time) {
	defer close(j.stopper.stopped)
	for ; time.Since(deadline) < killPatience; time.Sleep(sweepPause) {
		job := j.PID
		if !j.Signal(0) {
			job = 0
		}
		if others.refresh(job); job == 0 && len(others) == 0 {
			return
		}
		if !time.Now().Before(deadline) {
			j.Signal(unix.SIGKILL)
			others.signal(unix.SIGKILL)
		}
	}
}

// wait4 reaps any child, and notes in the same breath if that was the job.
func (j *Job) wait4(status *unix.WaitStatus) (int, error) {
	j.stopper.mutex.Lock()
	defer j.stopper.mutex.Unlock()
	pid, err := unix.Wait4(-1, status, unix.WNOHANG|unix.WUNTRACED, nil)
	j.stopper.reaped = j.stopper.reaped || pid == j.PID && !status.Stopped()
	return pid, err
}

// awaitStop gives the job's children the rest of their grace. Call it once the job is reaped.
func (j *Job) awaitStop() {
	if j.stopper.stopped != nil {
		<-j.stopper.stopped
	}
}

// family is the start times of the job's descendants, by PID.
type family map[int]uint64

// refresh drops those that have ended, and adds the descendants of the rest and of the job, unless that is 0.
func (f family) refresh(job int) {
	// A /proc mounted for another PID namespace would describe strangers.
	if self, err := procfs.Self(); err != nil || self.PID != os.Getpid() {
		return
	}
	processes, _ := procfs.AllProcs()
	known, children := maps.Clone(f), map[int][]procfs.ProcStat{}
	clear(f)
	var parents []int
	if job != 0 {
		parents = append(parents, job)
	}
	for _, process := range processes {
		stat, err := process.Stat()
		if err != nil || stat.State == "Z" && stat.NumThreads <= 1 {
			continue
		}
		if started, is := known[stat.PID]; is && started == stat.Starttime {
			f[stat.PID], parents = started, append(parents, stat.PID)
		} else {
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	for i := 0; i < len(parents); i++ {
		for _, child := range children[parents[i]] {
			f[child.PID], parents = child.Starttime, append(parents, child.PID)
		}
	}
}

func (f family) signal(signal unix.Signal) {
	for pid := range f {
		_ = unix.Kill(pid, signal)
	}
}
