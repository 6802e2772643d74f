package supervise

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// listProcesses returns the processes that have not ended.
func listProcesses() (found []procfs.ProcStat) {
	// A /proc mounted for another PID namespace would describe strangers.
	self, err := procfs.Self()
	if err != nil || self.PID != os.Getpid() {
		return nil
	}
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		stat, err := process.Stat()
		if err == nil && (stat.State != "Z" || stat.NumThreads > 1) {
			found = append(found, stat)
		}
	}
	return found
}

// statOf has only the PID of a process that cannot be read.
func statOf(pid int) procfs.ProcStat {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{PID: pid}
	}
	stat, _ := process.Stat()
	return stat
}

// processTree has the job's processes by their parent's PID.
// Under the wrapper's own PID are the first process and the adopted orphans.
type processTree map[int][]procfs.ProcStat

// readTree leaves out the wrapper's helpers, and the children that its process had before it ran gpuwrap.
func readTree(job procfs.ProcStat, helpers []int) processTree {
	tree := processTree{}
	for _, process := range listProcesses() {
		older := process.Starttime < job.Starttime || process.Starttime == job.Starttime && process.PID < job.PID
		if process.PPID != os.Getpid() || !older && !slices.Contains(helpers, process.PID) {
			tree[process.PPID] = append(tree[process.PPID], process)
		}
	}
	return tree
}

func (t processTree) roots() []procfs.ProcStat { return t[os.Getpid()] }

// all lists parents before their children.
func (t processTree) all() []procfs.ProcStat {
	found := slices.Clone(t.roots())
	for i := 0; i < len(found); i++ {
		found = append(found, t[found[i].PID]...)
	}
	return found
}

// signalSet has a bit for each signal, as the kernel shows them.
type signalSet uint64

func (s signalSet) has(signal unix.Signal) bool { return s&(1<<(signal-1)) != 0 }

// signalState is how a process stands to signals. It is zero for one that has gone.
type signalState struct {
	caught, blocked, pending signalSet
	stopped                  bool
}

func readSignalState(pid int) (state signalState) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	sets := map[string]*signalSet{"SigCgt": &state.caught, "SigBlk": &state.blocked, "ShdPnd": &state.pending}
	for line := range strings.Lines(string(status)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":\t")
		if set := sets[name]; set != nil {
			bits, _ := strconv.ParseUint(value, 16, 64)
			*set = signalSet(bits)
		}
		state.stopped = state.stopped || name == "State" && strings.HasPrefix(value, "T")
	}
	return state
}
