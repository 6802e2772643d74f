// Package jobwatch follows the job's own processes: what they use of the host, and which GPUs they are on.
package jobwatch

import (
	"bytes"
	"os"
	"time"

	"github.com/prometheus/procfs"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// CPU time is counted in hundredths of a second, so a shorter window would be mostly noise.
	usagePeriod    = 240 * time.Millisecond
	ticksPerSecond = 100
)

// Tree measures the CPU, memory and I/O of a process and its descendants.
type Tree struct {
	root    int
	members map[int]usage
	others  map[int]bool // PIDs known not to be members
	lastPID []byte
	readAt  record.Time
	values  record.Values
}

// usage includes the children that a process has waited for.
type usage struct {
	parent                int
	started               uint64
	cpuTicks, read, wrote float64
	ioKnown               bool
}

// NewTree follows the job with the given PID.
func NewTree(root int) *Tree {
	return &Tree{root: root, members: map[int]usage{}, others: map[int]bool{}}
}

// Values returns the tree's use since the last reading, which it repeats until a new one is due.
func (t *Tree) Values(now record.Time) *record.Values {
	if now.Sub(t.readAt) < usagePeriod {
		return &t.values
	}
	seconds, first := now.Sub(t.readAt).Seconds(), t.readAt == 0
	t.readAt, t.values = now, record.Values{}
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
	t.members = current
	return &t.values
}

// gain is what the tree used between two readings. When a member waits for a child,
// the child's whole total moves into the member's, so the part that was counted already is taken off.
func (t *Tree) gain(current map[int]usage) (gained usage) {
	add := func(u usage, sign float64) {
		gained.cpuTicks, gained.read, gained.wrote = gained.cpuTicks+sign*u.cpuTicks, gained.read+sign*u.read, gained.wrote+sign*u.wrote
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
		if u, member = t.members[u.parent]; !member {
			break
		}
	}
	return false
}

func (t *Tree) readMembers() (current map[int]usage, residentBytes uint64) {
	current = map[int]usage{}
	for _, pid := range t.memberPIDs() {
		process, stat, ok := statOf(pid)
		if before, known := t.members[pid]; !ok || known && before.started != stat.Starttime {
			continue
		}
		u := usage{parent: stat.PPID, started: stat.Starttime, cpuTicks: float64(stat.UTime+stat.STime) + float64(stat.CUTime+stat.CSTime)}
		if io, err := process.IO(); err == nil {
			u.read, u.wrote, u.ioKnown = float64(io.RChar), float64(io.WChar), true
		} else {
			u.read, u.wrote = t.members[pid].read, t.members[pid].wrote // a zombie's is unreadable
		}
		current[pid] = u
		residentBytes += uint64(max(0, stat.ResidentMemory()))
	}
	return current, residentBytes
}

// memberPIDs looks through /proc only if the machine has made a process since the last time.
func (t *Tree) memberPIDs() []int {
	pids := []int{t.root}
	for pid := range t.members {
		if pid != t.root {
			pids = append(pids, pid)
		}
	}
	load, err := os.ReadFile("/proc/loadavg")
	lastPID := load[bytes.LastIndexByte(load, ' ')+1:]
	if err == nil && bytes.Equal(lastPID, t.lastPID) {
		return pids
	}
	t.lastPID = lastPID
	all, _ := procfs.AllProcs()
	others, children := make(map[int]bool, len(all)), map[int][]int{}
	for _, process := range all {
		if _, member := t.members[process.PID]; member || process.PID == t.root {
			continue
		}
		if !t.others[process.PID] {
			stat, err := process.Stat()
			if err != nil {
				continue
			}
			children[stat.PPID] = append(children[stat.PPID], process.PID)
		}
		others[process.PID] = true
	}
	for i := 0; i < len(pids); i++ {
		delete(others, pids[i])
		pids = append(pids, children[pids[i]]...)
	}
	t.others = others
	return pids
}

func statOf(pid int) (procfs.Proc, procfs.ProcStat, bool) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return process, procfs.ProcStat{}, false
	}
	stat, err := process.Stat()
	return process, stat, err == nil
}
