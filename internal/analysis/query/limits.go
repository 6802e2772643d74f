package query

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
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
func DefaultLimits() Limits { return limitsUnder(os.DirFS("/")) }

func limitsUnder(root fs.FS) Limits {
	if memory := os.Getenv(MemoryVariable); memory != "" {
		return Limits{threads(), memory}
	}
	bytes := max(minMemory, min(maxMemory, cgroupMemory(root)/2))
	return Limits{max(1, min(threads(), int(bytes/memoryPerThread))), fmt.Sprintf("%.0fMB", bytes/1e6)}
}

// cgroupMemory is the lowest limit on the process's cgroup or one above it. A login node's is on the user's slice,
// and a Slurm job's on the job, where DuckDB does not look.
func cgroupMemory(root fs.FS) float64 {
	lowest := math.Inf(1)
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(memberships)) {
		fields, mount, files := strings.SplitN(strings.TrimSpace(line), ":", 3), "sys/fs/cgroup",
			[]string{"memory.max", "memory.high"}
		if len(fields) < 3 || fields[1] != "" && !slices.Contains(strings.Split(fields[1], ","), "memory") {
			continue
		} else if fields[1] != "" { // version 1
			mount, files = path.Join(mount, fields[1]), []string{"memory.limit_in_bytes"}
		}
		for group, last := path.Join("/", fields[2]), ""; group != last; group, last = path.Dir(group), group {
			for _, name := range files {
				text, _ := fs.ReadFile(root, path.Join(mount, group, name))
				if limit, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64); err == nil {
					lowest = min(lowest, limit)
				}
			}
		}
	}
	return lowest
}
