package host

import (
	"bytes"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	threadFilesPerTick = 24
	// A thread that has not run is looked at ever more rarely, down to once in so many sweeps.
	maxSkippedSweeps = 8
	maxThreads       = 4096
)

// Beginnings of the names of wait channels.
var (
	// idleWaits are always interruptible, so the thread's state need not be read.
	idleWaits = []string{
		"futex", "__futex", "do_poll", "poll_schedule", "ep_poll", "do_epoll", "do_select", "do_wait",
		"hrtimer_nanosleep", "do_nanosleep", "pipe_read", "anon_pipe_read",
	}
	// storageWaits may be interruptible: FUSE's, and Lustre's.
	storageWaits = []string{"request_wait_answer", "fuse_get_req", "ptlrpc_", "cl_sync_io_wait", "ldlm_completion"}
	// otherWaits are uninterruptible, but for a GPU's driver or the freezer.
	otherWaits = []string{"os_acquire_", "uvm_", "nv_", "amdgpu_", "kfd_", "dma_fence_", "__refrigerator"}
)

// threads follows what the threads of some processes wait for.
type threads struct {
	proc      string
	processes map[int]*threadGroup
	count     int
	sweptAt   record.Time
	reads     int // in the last sweep
	buffer    [512]byte
}

type threadGroup struct {
	threads map[int]*thread
	stale   bool // one of them has ended, and another may have taken its place
}

type thread struct {
	schedstat, wchan, stat procFile
	held                   bool
	ranNS, waitedNS        int64
	readAt                 record.Time
	backoff, skips         int
	mask                   unix.CPUSet
	uninterruptible, inIO  bool
}

// threadUse sums up a sweep. Shares of time are in threads, and NaN is unknown.
type threadUse struct {
	waiting, busiest      float64
	uninterruptible, inIO float64
	mask                  unix.CPUSet
}

func newThreads(root string) *threads {
	return &threads{proc: filepath.Join(root, "proc"), processes: map[int]*threadGroup{}}
}

// sweep takes each process's number of threads, or 0 if that is not known.
func (t *threads) sweep(counts map[int]int, now record.Time) threadUse {
	t.reads = 0
	t.update(counts)
	var use threadUse
	timed := false
	for pid, group := range t.processes {
		for tid, th := range group.threads {
			if th.skips > 0 {
				th.skips--
			} else if ran, waited, alive := t.read(th, tid, now); !alive {
				t.drop(group, tid)
				continue
			} else if ran >= 0 {
				timed, use.waiting, use.busiest = true, use.waiting+waited, max(use.busiest, min(1, ran+waited))
			}
			if tid == pid {
				th.skips = 0
			}
			use.add(th)
		}
	}
	if !timed {
		use.waiting, use.busiest = unknown, unknown
	}
	if t.count == 0 {
		use.uninterruptible, use.inIO = unknown, unknown
	}
	t.sweptAt = now
	return use
}

func (u *threadUse) add(th *thread) {
	if th.uninterruptible {
		u.uninterruptible++
	}
	if th.inIO {
		u.inIO++
	}
	for i, word := range th.mask {
		u.mask[i] |= word
	}
}

func (t *threads) update(counts map[int]int) {
	for pid, group := range t.processes {
		if _, alive := counts[pid]; !alive {
			for tid := range group.threads {
				t.drop(group, tid)
			}
			delete(t.processes, pid)
		}
	}
	for pid, count := range counts {
		if t.processes[pid] == nil {
			t.processes[pid] = &threadGroup{threads: map[int]*thread{}}
		}
		group := t.processes[pid]
		if group.stale || count == 0 || count != len(group.threads) {
			t.list(pid, group)
		}
	}
}

func (t *threads) list(pid int, group *threadGroup) {
	proc, err := procfs.NewFS(t.proc)
	if err != nil {
		return
	}
	listed, _ := proc.AllThreads(pid)
	t.reads += 2 + len(listed)/16
	alive := make(map[int]bool, len(listed))
	for _, task := range listed {
		alive[task.PID] = true
		if group.threads[task.PID] != nil || t.count >= maxThreads {
			continue
		}
		dir := filepath.Join(t.proc, strconv.Itoa(pid), "task", strconv.Itoa(task.PID))
		group.threads[task.PID] = &thread{
			schedstat: procFile{path: dir + "/schedstat"}, wchan: procFile{path: dir + "/wchan"},
			stat: procFile{path: dir + "/stat"}, held: t.count < maxHeldOpen,
			readAt: t.sweptAt, // it was made since then
		}
		t.count++
	}
	for tid := range group.threads {
		if !alive[tid] {
			t.drop(group, tid)
		}
	}
	group.stale = false
}

func (t *threads) drop(group *threadGroup, tid int) {
	group.threads[tid].close()
	delete(group.threads, tid)
	group.stale = true
	t.count--
}

func (th *thread) close() {
	th.schedstat.close()
	th.wchan.close()
	th.stat.close()
}

func (t *threads) contents(file *procFile) []byte {
	t.reads++
	return file.read(t.buffer[:])
}

// read gives the shares of the time since its last reading in which a thread ran and waited to run.
// They are NaN at first, and on a kernel that does not count them.
func (t *threads) read(th *thread, tid int, now record.Time) (ran, waited float64, alive bool) {
	if !th.held {
		defer th.close()
	}
	ranText, waitedText, _ := bytes.Cut(t.contents(&th.schedstat), []byte(" "))
	ranNS, waitedNS := leadingNumber(ranText), leadingNumber(waitedText)
	elapsed := orUnknown(float64(now.Sub(th.readAt)), th.readAt != 0 && ranNS > 0)
	ran, waited = min(1, float64(ranNS-th.ranNS)/elapsed), min(1, float64(waitedNS-th.waitedNS)/elapsed)
	unchanged := ranNS > 0 && ranNS == th.ranNS
	th.ranNS, th.waitedNS, th.readAt = ranNS, waitedNS, now
	if unchanged { // it has not run, so it sleeps where it did
		if !th.uninterruptible && !th.inIO {
			th.backoff = min(2*th.backoff+1, maxSkippedSweeps-1)
			th.skips = th.backoff
		}
		return ran, waited, true
	}
	th.backoff = 0
	_ = unix.SchedGetaffinity(tid, &th.mask)
	return ran, waited, t.readState(th)
}

func (t *threads) readState(th *thread) (alive bool) {
	channel := t.contents(&th.wchan)
	isOneOf := func(names []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return bytes.HasPrefix(channel, []byte(name)) })
	}
	if isOneOf(idleWaits) {
		th.uninterruptible, th.inIO = false, false
		return true
	}
	forStorage, forOther := isOneOf(storageWaits), isOneOf(otherWaits)
	line := t.contents(&th.stat)
	_, state, _ := bytes.Cut(line[max(0, bytes.LastIndexByte(line, ')')):], []byte(" "))
	th.uninterruptible = bytes.HasPrefix(state, []byte("D"))
	th.inIO = forStorage || th.uninterruptible && !forOther
	return len(state) > 0
}
