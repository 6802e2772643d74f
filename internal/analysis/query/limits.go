package query

import (
	"fmt"
	"os"
	"runtime"

	"github.com/gpuwrap/gpuwrap/internal/base/cgroup"
)

// MemoryVariable sets DuckDB's memory limit, spelled as DuckDB does: 500MB, 8GB.
const MemoryVariable = "GPUWRAP_REPORT_MEMORY"

// A login node is shared, so a report may not take all of it.
const (
	maxThreads = 8
	maxMemory  = 2e9
	minMemory  = 128e6
	// With less than this for each thread, DuckDB fails where fewer threads would spill to disk.
	memoryPerThread = 250e6
)

// threads follows the process's CPU affinity and quota, as GOMAXPROCS does.
func threads() int { return min(runtime.GOMAXPROCS(0), maxThreads) }

// Limits are what DuckDB may take. Memory is spelled as in 500MB.
type Limits struct {
	Threads int
	Memory  string
}

// DefaultLimits leaves half of what the process may have to the rest of it, and to the user's other work.
func DefaultLimits() Limits { return limitsUnder(cgroup.Of("/", 0)) }

func limitsUnder(groups cgroup.Groups) Limits {
	if memory := os.Getenv(MemoryVariable); memory != "" {
		return Limits{threads(), memory}
	}
	// A login node's limit is on the user's slice, and a Slurm job's on the job, where DuckDB does not look.
	limit := groups.Controller("memory").MemoryLimit()
	bytes := max(minMemory, min(maxMemory, limit.Value/2))
	return Limits{max(1, min(threads(), int(bytes/memoryPerThread))), fmt.Sprintf("%.0fMB", bytes/1e6)}
}
