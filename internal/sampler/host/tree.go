// Package host follows the job's own processes: what they use of the host, and which GPUs they are on.
package host

import (
	"os"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// CPU time is counted in hundredths of a second, so a shorter window would be mostly noise.
	usagePeriod    = 240 * time.Millisecond
	ticksPerSecond = 100
	// A larger tree is read less often than every tick.
	processesPerTick = 16
	// forkedFlag is the kernel's PF_FORKNOEXEC.
	forkedFlag = 0x40
)

// maxHeldOpen keeps a job of many processes or threads from using up the recorder's descriptors.
var maxHeldOpen = func() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur/16, 80))
}()

// Tree measures the CPU, memory and I/O of a process and its descendants.
type Tree struct {
	root         int
	members      map[int]usage
	spare        map[int]usage
	files        map[int]*memberFiles
	newProcesses newProcesses
	buffer       [1024]byte
	readAt       record.Time
	pace         pace
	values       record.Values
}

type memberFiles struct{ stat, io procFile }

func (f *memberFiles) close() {
	f.stat.close()
	f.io.close()
}

// usage includes the children that a process has waited for.
type usage struct {
	parent, threads       int
	started               int64
	cpuTicks, read, wrote float64
	ioKnown               bool
	// inheritedPages is the part of residentPages that a fork took over from its parent.
	residentPages, inheritedPages int64
	isFork                        bool
}

// NewTree follows the job with the given PID.
func NewTree(root int) *Tree {
	t := &Tree{
		root: root, members: map[int]usage{}, spare: map[int]usage{}, files: map[int]*memberFiles{},
		newProcesses: newProcesses{loadavg: procFile{path: "/proc/loadavg"}},
	}
	t.follow(root)
	return t
}

// Values returns the tree's use since the last reading, which it repeats until a new one is due.
func (t *Tree) Values(now record.Time) *record.Values {
	if !t.pace.isDue(now) {
		return &t.values
	}
	seconds, first := now.Sub(t.readAt).Seconds(), t.readAt == 0
	t.readAt, t.values = now, record.Values{}
	t.pace.rest(now, float64(len(t.files))/processesPerTick)
	if root := t.files[t.root]; root == nil || first && len(root.stat.read(t.buffer[:])) == 0 {
		return &t.values // the job has ended, and a listing of /proc would only delay its wrapper
	}
	current, residentBytes := t.readMembers()
	if root, alive := current[t.root]; alive && residentBytes > 0 {
		t.values.Set(record.JobRSS, gpu.MiB(residentBytes))
		if gained := t.gain(current); !first {
			t.values.Set(record.JobCPU, max(0, gained.cpuTicks)/ticksPerSecond/seconds*100)
			if root.ioKnown {
				t.values.Set(record.JobRead, max(0, gained.read)/(1<<20)/seconds)
				t.values.Set(record.JobWrite, max(0, gained.wrote)/(1<<20)/seconds)
			}
		}
	}
	t.members, t.spare = current, t.members
	return &t.values
}

// gain is what the tree used between two readings. When a member waits for a child,
// the child's whole total moves into the member's, so the part that was counted already is taken off.
func (t *Tree) gain(current map[int]usage) (gained usage) {
	add := func(u usage, sign float64) {
		gained.cpuTicks = gained.cpuTicks + sign*u.cpuTicks
		gained.read = gained.read + sign*u.read
		gained.wrote = gained.wrote + sign*u.wrote
	}
	for _, u := range current {
		add(u, 1)
	}
	for pid, before := range t.members {
		if _, alive := current[pid]; alive || t.hasLivingAncestor(before, current) {
			add(before, -1)
		}
	}
	return gained
}

func (t *Tree) hasLivingAncestor(u usage, current map[int]usage) bool {
	for range len(t.members) {
		if _, alive := current[u.parent]; alive {
			return true
		}
		var member bool
		u, member = t.members[u.parent]
		if !member {
			break
		}
	}
	return false
}

func (t *Tree) follow(pid int) {
	t.files[pid] = &memberFiles{procFileOf(pid, "stat"), procFileOf(pid, "io")}
}

func (t *Tree) readMembers() (current map[int]usage, residentBytes uint64) {
	t.followNewMembers()
	current = t.spare
	clear(current)
	held := 0
	for pid, files := range t.files {
		before, known := t.members[pid]
		fields, ok := parseStat(files.stat.read(t.buffer[:]))
		if !ok || known && before.started != fields[statStartTime] {
			files.close()
			delete(t.files, pid)
			continue
		}
		u := usage{parent: int(fields[statParent]), started: fields[statStartTime], threads: int(fields[statThreads])}
		u.residentPages, u.isFork = max(0, fields[statResidentPages]), fields[statFlags]&forkedFlag != 0
		for _, ticks := range fields[statFirstCPUTime : statLastCPUTime+1] {
			u.cpuTicks += float64(ticks)
		}
		u.read, u.wrote, u.ioKnown = parseIO(files.io.read(t.buffer[:]))
		if !u.ioKnown {
			u.read, u.wrote = before.read, before.wrote // a zombie's is unreadable
		}
		held++
		if held > maxHeldOpen {
			files.close()
		}
		current[pid] = u
		residentBytes += uint64(u.residentPages) * uint64(os.Getpagesize())
	}
	t.noteInherited(current)
	return current, residentBytes
}

// noteInherited takes what a fork has when it is first seen, up to its parent's size, to be shared with that parent.
// The true share would take a walk of every page table.
func (t *Tree) noteInherited(current map[int]usage) {
	for pid, u := range current {
		parent, hasParent := current[u.parent]
		if !u.isFork || !hasParent {
			continue
		}
		u.inheritedPages = parent.residentPages
		if before, known := t.members[pid]; known {
			u.inheritedPages = before.inheritedPages
		}
		u.inheritedPages = min(u.inheritedPages, u.residentPages)
		current[pid] = u
	}
}

// inheritedMiB is of the last reading.
func (t *Tree) inheritedMiB() float64 {
	var pages int64
	for _, u := range t.members {
		pages += u.inheritedPages
	}
	return gpu.MiB(uint64(pages) * uint64(os.Getpagesize()))
}

func (t *Tree) followNewMembers() {
	children := map[int][]int{}
	for _, pid := range t.newProcesses.candidates(t.readAt, t.buffer[:]) {
		if t.files[pid] != nil {
			continue
		}
		file := procFileOf(pid, "stat")
		if fields, ok := parseStat(file.read(t.buffer[:])); ok && fields[statExitSignal] != -1 {
			children[int(fields[statParent])] = append(children[int(fields[statParent])], pid)
		}
		file.close()
	}
	var found []int
	for parent, pids := range children {
		if t.files[parent] != nil {
			found = append(found, pids...)
		}
	}
	for i := 0; i < len(found); i++ {
		t.follow(found[i])
		found = append(found, children[found[i]]...)
		delete(children, found[i])
	}
}

func statOf(pid int) (procfs.Proc, procfs.ProcStat, bool) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return process, procfs.ProcStat{}, false
	}
	stat, err := process.Stat()
	return process, stat, err == nil
}
