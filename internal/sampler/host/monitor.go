package host

import (
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// The cgroups are looked up again, ever more rarely: a job may move to another as it starts, and a pod can be resized.
const firstLookUpGap, lastLookUpGap = 2 * time.Second, 5 * time.Minute

// Options say whose readings a Monitor takes.
type Options struct {
	// Root has /proc and /sys/fs/cgroup, and FabricRoot has /sys/class.
	Root, FabricRoot string
	// Tree is nil for a Slurm hook, which finds the job by its cgroup.
	Tree      *Tree
	Task      record.Task
	Resources envdetect.Resources
	Interval  time.Duration
}

// Monitor makes the rows of the host stream.
type Monitor struct {
	Options
	groups     cgroup.Groups
	cgroups    *cgroups
	lookUpAt   record.Time
	lookUpGap  time.Duration
	threads    *threads
	threadPace pace
	fabric     *fabric
	// latest has each column's last reading, which rows repeat until a new one is due.
	latest record.StreamRow
	rowAt  record.Time
}

// NewMonitor reads nothing until its first row.
func NewMonitor(options Options) *Monitor {
	if options.Tree != nil {
		options.Tree.pace = newPace(options.Interval)
	}
	return &Monitor{
		Options: options, threads: newThreads(options.Root), threadPace: newPace(options.Interval),
		latest: record.HostStream.NewRow(0, 0),
	}
}

// Row adds the other readings to the tree's. There is none for a hook until the job has a cgroup.
func (m *Monitor) Row(now record.Time, tree *record.Values, last bool) (record.StreamRow, bool) {
	_, running := tree.Get(record.JobRSS)
	if (running || m.Tree == nil) && !last && now >= m.lookUpAt {
		m.lookUp(now, tree.First(record.JobRSS))
	}
	if m.Tree == nil && m.cgroups == nil {
		return record.StreamRow{}, false
	}
	if m.rowAt == 0 {
		m.rowAt = now
	}
	if m.cgroups != nil { // else the job ended at once, and its wrapper should too
		m.cgroups.read(now, &m.latest)
		m.readThreads(now, last)
		m.fabric.read(now, last, &m.latest)
	}
	row := record.NewHostRow(now, now.Sub(m.rowAt), tree)
	m.rowAt = now
	if running {
		row.Set(record.HostJobMemory, tree.First(record.JobRSS)-m.Tree.inheritedMiB())
	}
	for field := range record.Field(len(record.HostStream.Columns)) {
		if value, known := m.latest.Get(field); known {
			row.Set(field, value)
		}
	}
	return row, true
}

func (m *Monitor) lookUp(now record.Time, residentMiB float64) {
	found := true
	if m.Tree != nil {
		m.groups = cgroup.Of(m.Root, m.Tree.root)
	} else {
		m.groups, found = cgroup.OfSlurmJob(m.Root, m.Task.JobID)
	}
	if !found {
		return
	}
	if m.cgroups == nil {
		m.cgroups = &cgroups{fast: newPace(m.Interval), slow: newPace(m.Interval)}
		m.fabric = newFabric(m.FabricRoot, newPace(m.Interval))
		m.latest.Set(record.HostNodeMemory, nodeMemoryMiB(m.Root))
	}
	m.cgroups.find(m.groups, m.Task.Orchestrator, residentMiB)
	m.lookUpGap = min(max(2*m.lookUpGap, firstLookUpGap), lastLookUpGap)
	m.lookUpAt = now.Add(m.lookUpGap)
	limit := m.cgroups.memoryLimit.Value / mib
	if m.Resources.MemoryMiB > 0 {
		limit = min(limit, float64(m.Resources.MemoryMiB))
	}
	m.latest.Set(record.HostMemoryLimit, orUnknown(limit, !math.IsInf(limit, 0)))
	m.latest.Set(record.HostMemoryPool, m.cgroups.memoryPool)
}

func nodeMemoryMiB(root string) float64 {
	proc, err := procfs.NewFS(filepath.Join(root, "proc"))
	if err != nil {
		return unknown
	}
	info, err := proc.Meminfo()
	if err != nil || info.MemTotalBytes == nil {
		return unknown
	}
	return float64(*info.MemTotalBytes) / mib
}

func (m *Monitor) readThreads(now record.Time, last bool) {
	if last || !m.threadPace.isDue(now) {
		return
	}
	use := m.threads.sweep(m.threadCounts(), now)
	m.threadPace.rest(now, float64(m.threads.reads)/threadFilesPerTick)
	m.latest.Set(record.HostCPUWait, 100*use.waiting)
	m.latest.Set(record.HostBusiestThread, 100*use.busiest)
	m.latest.Set(record.HostUninterruptible, 100*use.uninterruptible)
	m.latest.Set(record.HostIOWait, 100*use.inIO)

	usable := float64(use.mask.Count())
	if usable > 0 {
		m.latest.Set(record.HostUsableCPUs, usable)
	}
	switch given := float64(m.Resources.CPUs); {
	case given > 0 && m.Resources.CPUsPerTask:
		m.setCPUs(given, float64(os.Getpid()))
	case given > 0:
		m.setCPUs(given, 0)
	case m.cgroups.quota.Value <= usable:
		m.setCPUs(m.cgroups.quota.Value, m.cgroups.cpuPool)
	case usable > 0:
		m.setCPUs(usable, maskID(use.mask))
	}
}

// maskID is the same for equal masks, and all but surely differs for others.
func maskID(mask unix.CPUSet) float64 {
	const prime = 1<<31 - 1
	id := uint64(0)
	for _, word := range mask {
		id = (id*65599 + uint64(word)%prime) % prime
	}
	return float64(id)
}

func (m *Monitor) setCPUs(cores, pool float64) {
	m.latest.Set(record.HostCPUs, cores)
	m.latest.Set(record.HostCPUPool, pool)
}

func (m *Monitor) threadCounts() map[int]int {
	if m.Tree == nil {
		return processesInSlurmJob(m.groups)
	}
	counts := make(map[int]int, len(m.Tree.members))
	for pid, member := range m.Tree.members {
		counts[pid] = member.threads
	}
	return counts
}
