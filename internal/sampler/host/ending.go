package host

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Slurm checks time limits about twice a minute. A job that ends much later had its limit raised.
const timeLimitLag = 3 * time.Minute

// Ending gathers the evidence for why a job ends.
type Ending struct {
	oomFiles []string
	oomKills int
}

// WatchEnding notes how often the kernel has killed for memory in this process's cgroup, which is the job's.
func WatchEnding(root string) Ending {
	var e Ending
	cgroups, _ := os.ReadFile(filepath.Join(root, "proc/self/cgroup"))
	for line := range strings.Lines(string(cgroups)) {
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(fields) < 3:
		case fields[1] == "":
			e.oomFiles = append(e.oomFiles, filepath.Join(root, "sys/fs/cgroup", fields[2], "memory.events"))
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			e.oomFiles = append(e.oomFiles,
				filepath.Join(root, "sys/fs/cgroup/memory", fields[2], "memory.oom_control"))
		}
	}
	e.oomKills = e.countOOMKills()
	return e
}

func (e Ending) countOOMKills() (kills int) {
	for _, path := range e.oomFiles {
		data, _ := os.ReadFile(path)
		for line := range strings.Lines(string(data)) {
			if count, ok := strings.CutPrefix(strings.TrimSpace(line), "oom_kill "); ok {
				n, _ := strconv.Atoi(count)
				kills += n
			}
		}
	}
	return kills
}

// Reason is empty for a job that succeeded, and wherever nothing tells.
func (e Ending) Reason(task record.Task, end record.End) string {
	late := end.At.Sub(task.JobEndsAt)
	switch {
	case end.State() == record.Completed:
		return ""
	case e.countOOMKills() > e.oomKills:
		return record.EndOutOfMemory
	case task.JobEndsAt != 0 && late > -time.Second && late < timeLimitLag,
		task.Orchestrator == record.Flux && syscall.Signal(end.Signal) == syscall.SIGALRM:
		return record.EndTimeLimit
	default:
		return ""
	}
}
