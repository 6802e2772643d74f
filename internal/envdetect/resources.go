package envdetect

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Resources is what a scheduler says that it gave a job on this node. Zero is unknown.
type Resources struct {
	CPUs, MemoryMiB int
	// CPUsPerTask is set if CPUs are this task's alone, since nothing tells the node's.
	CPUsPerTask bool
}

// ResourcesOf reads Slurm's variables. The others say nothing of cores or memory, and leave that to cgroups.
func ResourcesOf(env Env, task record.Task) (r Resources) {
	if task.Orchestrator != record.Slurm {
		return r
	}
	nodes := ExpandHostlist(env.first("SLURM_JOB_NODELIST", "SLURM_NODELIST"))
	r.CPUs = repeatedAt(env["SLURM_JOB_CPUS_PER_NODE"], slices.Index(nodes, task.Node))
	if r.CPUs == 0 {
		r.CPUs = env.count("SLURM_CPUS_ON_NODE")
	}
	if r.CPUs == 0 {
		r.CPUs, r.CPUsPerTask = env.count("SLURM_CPUS_PER_TASK"), true
	}
	switch {
	case env["SLURM_MEM_PER_NODE"] != "":
		r.MemoryMiB = env.count("SLURM_MEM_PER_NODE")
	case env["SLURM_MEM_PER_CPU"] != "" && !r.CPUsPerTask:
		r.MemoryMiB = env.count("SLURM_MEM_PER_CPU") * r.CPUs
	default:
		r.MemoryMiB = env.count("SLURM_MEM_PER_GPU") * task.GPUsOnNode
	}
	return r
}

// repeatedAt picks an element of a list such as "72(x2),36". It is 0 if there is none.
func repeatedAt(list string, position int) int {
	for part := range strings.SplitSeq(list, ",") {
		valueText, timesText, _ := strings.Cut(strings.TrimSuffix(part, ")"), "(x")
		value, _ := strconv.Atoi(valueText)
		times, _ := strconv.Atoi(timesText)
		if position >= 0 && position < max(1, times) {
			return max(0, value)
		}
		position -= max(1, times)
	}
	return 0
}
