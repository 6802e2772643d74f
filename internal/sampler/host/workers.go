package host

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// A process may be found between its fork and its exec, when it still has its parent's environment.
	looksAtEnvironment = 2
	maxWorkers         = 128
	// A launcher ends soon after its workers. A job that went on for longer failed of something else.
	launcherLag  = time.Minute
	statExitCode = 52
)

// Worker is a rank that a launcher inside the job, such as torchrun, started.
type Worker struct {
	record.Exit
	// ErrorFile is where torchrun has it leave its exception, and Stderr what its descriptor 2 is.
	ErrorFile, Stderr string
}

// Workers notes in which order and how the workers end. They are not the recorder's children, so it holds pidfds.
type Workers struct {
	classifier classifier
	now        func() record.Time
	seen       map[int]*sighting

	mutex   sync.Mutex
	epoll   int            // 0 until there is a worker
	running map[int]Worker // by pidfd
	ended   []Worker
}

type sighting struct {
	looks     int
	rank      *int
	errorFile string
	watched   bool
}

// NewWorkers watches nothing until Update.
func NewWorkers(job Job, now func() record.Time) *Workers {
	return &Workers{classifier: classifier{job: job}, now: now, seen: map[int]*sighting{}, running: map[int]Worker{}}
}

// Update looks for new workers among a tree's processes. Call it from the tree's goroutine.
func (w *Workers) Update(tree *Tree) {
	for pid := range w.seen {
		if _, alive := tree.members[pid]; !alive {
			delete(w.seen, pid)
		}
	}
	for pid := range tree.members {
		w.look(pid)
	}
	for pid, member := range tree.members {
		found, parent := w.seen[pid], w.seen[member.parent]
		// A data loader has the rank of the worker that started it.
		if found.rank != nil && !found.watched && parent != nil && (parent.rank == nil || *parent.rank != *found.rank) {
			found.watched = true
			stderr, _ := os.Readlink(procFileOf(pid, "fd/2").path)
			w.watch(Worker{record.Exit{Rank: *found.rank, PID: pid}, found.errorFile, stderr})
		}
	}
}

func (w *Workers) look(pid int) {
	found := w.seen[pid]
	if found == nil {
		found = &sighting{}
		w.seen[pid] = found
	}
	if found.rank != nil || found.looks == looksAtEnvironment {
		return
	}
	found.looks++
	if process, err := procfs.NewProc(pid); err == nil {
		entries, _ := process.Environ()
		env := envdetect.ParseEnv(entries)
		found.rank, found.errorFile = w.classifier.workerRank(env), env["TORCHELASTIC_ERROR_FILE"]
	}
}

func (w *Workers) watch(worker Worker) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.epoll == 0 {
		epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err != nil {
			return
		}
		w.epoll = epoll
		go w.await()
	}
	w.collect()
	if slices.ContainsFunc(w.ended, func(old Worker) bool { return old.Rank == worker.Rank }) {
		w.ended = nil // the launcher has started them afresh
	}
	if len(w.running)+len(w.ended) >= maxWorkers {
		return
	}
	pidfd, err := unix.PidfdOpen(worker.PID, 0)
	if err != nil {
		return
	}
	ends := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(pidfd)}
	if err := unix.EpollCtl(w.epoll, unix.EPOLL_CTL_ADD, pidfd, &ends); err != nil {
		_ = unix.Close(pidfd)
		return
	}
	w.running[pidfd] = worker
}

func (w *Workers) await() {
	for {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(w.epoll), Events: unix.POLLIN}}, -1)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
		w.mutex.Lock()
		w.collect()
		w.mutex.Unlock()
	}
}

// collect needs the mutex. epoll gives the ends in their order, even to a recorder that was kept waiting.
func (w *Workers) collect() {
	var events [maxWorkers]unix.EpollEvent
	count, _ := unix.EpollWait(w.epoll, events[:], 0)
	for _, event := range events[:max(0, count)] {
		pidfd := int(event.Fd)
		worker := w.running[pidfd]
		worker.At = w.now()
		status, known := exitStatus(worker.PID, pidfd)
		switch {
		case known && status.Signaled():
			worker.ExitCode, worker.Signal = new(128+int(status.Signal())), int(status.Signal())
		case known:
			worker.ExitCode = new(status.ExitStatus())
		}
		w.ended = append(w.ended, worker)
		delete(w.running, pidfd)
		_ = unix.EpollCtl(w.epoll, unix.EPOLL_CTL_DEL, pidfd, nil)
		_ = unix.Close(pidfd)
	}
}

// exitStatus is in /proc until the parent has waited for the process. From Linux 6.15 the pidfd has it after that.
func exitStatus(pid, pidfd int) (unix.WaitStatus, bool) {
	line, _ := os.ReadFile(procFileOf(pid, "stat").path)
	fields := bytes.Fields(line[bytes.LastIndexByte(line, ')')+1:])
	if len(fields) > statExitCode-statState && string(fields[0]) == "Z" {
		status, err := strconv.Atoi(string(fields[statExitCode-statState]))
		return unix.WaitStatus(status), err == nil
	}
	for range 3 { // it is in neither while the parent is at it
		info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
		if unix.IoctlPidfdInfo(pidfd, &info) == nil && info.Mask&unix.PIDFD_INFO_EXIT != 0 {
			return unix.WaitStatus(info.Exit_code), true
		}
		time.Sleep(time.Millisecond)
	}
	return 0, false
}

// Failed lists the workers that did not succeed, or whose status was missed, in the order in which they ended.
func (w *Workers) Failed(jobEnd record.Time) []Worker {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.epoll == 0 {
		return nil
	}
	w.collect()
	if len(w.ended) == 0 || len(w.running) == 0 && jobEnd.Sub(w.ended[len(w.ended)-1].At) > launcherLag {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(w.ended), func(worker Worker) bool {
		return worker.ExitCode != nil && *worker.ExitCode == 0
	})
}
