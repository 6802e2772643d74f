package record

import "time"

// The columns of the host stream.
const (
	HostCPU Field = iota
	HostRSS
	HostRead
	HostWrite
	HostCgroupCPU
	HostCPUs
	HostCPUPool
	HostUsableCPUs
	HostCPUWait
	HostBusiestThread
	HostThrottled
	HostUninterruptible
	HostIOWait
	HostJobMemory
	HostMemory
	HostMemoryLimit
	HostMemoryPool
	HostNodeMemory
	HostCPUPressure
	HostMemoryPressure
	HostIOPressure
	HostFabricRx
	HostFabricTx
	HostFabricErrors
	HostLinkDowns
)

// HostStream has a row for each recording and tick.
var HostStream = &Stream{Name: "host", Columns: []StreamColumn{
	HostCPU: {"job_cpu_pct", Double, "%", 0,
		"CPU use of the wrapped process tree; 100 is one core."},
	HostRSS: {"job_rss_mib", Double, "MiB", 0,
		"Resident memory of that tree. Shared pages count once per process."},
	HostRead: {"job_read_mbps", Double, "MiB/s", 1,
		"What that tree read through system calls: files, cache and pipes, but not mapped files."},
	HostWrite: {"job_write_mbps", Double, "MiB/s", 1,
		"What that tree wrote, likewise."},
	HostCgroupCPU: {"cgroup_cpu_pct", Double, "%", 0,
		"CPU use of all the job's steps on this node, where Slurm keeps them in a cgroup."},
	HostCPUs: {"cpus_allocated", Double, "cores", 2,
		"The cores that Slurm gave the job on this node; elsewhere the lower of the CPU quota and `cpus_usable`."},
	HostCPUPool: {"cpu_pool", BigInt, "", 0,
		"Recordings on one node with the same value share `cpus_allocated`."},
	HostUsableCPUs: {"cpus_usable", BigInt, "cores", 0,
		"The cores that the affinity masks of the job's threads allow."},
	HostCPUWait: {"cpu_wait_pct", Double, "%", 0,
		"Time that the job's threads waited in a run queue; 100 is one thread all the time."},
	HostBusiestThread: {"busiest_thread_pct", Double, "%", 0,
		"Time that its busiest thread ran or waited in a run queue."},
	HostThrottled: {"cpu_throttled_pct", Double, "%", 0,
		"Share of the CPU quota's periods in which it was used up. NULL without a quota."},
	HostUninterruptible: {"uninterruptible_pct", Double, "%", 0,
		"Threads found in uninterruptible sleep; 100 is one thread."},
	HostIOWait: {"io_wait_pct", Double, "%", 0,
		"Threads found waiting for storage: those, less waits in a GPU driver, plus waits for FUSE and Lustre."},
	HostJobMemory: {"job_mem_mib", Double, "MiB", 0,
		"`job_rss_mib`, less what forked processes such as data loaders inherited from their parents."},
	HostMemory: {"cgroup_mem_mib", Double, "MiB", 0,
		"Memory of the job's cgroup, less page cache. NULL unless the cgroup is the job's own."},
	HostMemoryLimit: {"mem_limit_mib", Double, "MiB", 0,
		"The cgroup's memory limit, or the memory that Slurm gave the job on this node if that is less."},
	HostMemoryPool: {"mem_pool", BigInt, "", 0,
		"Recordings on one node with the same value share `cgroup_mem_mib` and `mem_limit_mib`."},
	HostNodeMemory: {"node_mem_mib", Double, "MiB", 0,
		"The node's memory."},
	HostCPUPressure: {"cpu_pressure_pct", Double, "%", 0,
		"Time in which some task of the job's cgroup (version 2) waited for a core."},
	HostMemoryPressure: {"mem_pressure_pct", Double, "%", 0,
		"Likewise for memory."},
	HostIOPressure: {"io_pressure_pct", Double, "%", 0,
		"Likewise for I/O."},
	HostFabricRx: {"fabric_rx_mbps", Double, "MiB/s", 1,
		"What the node's InfiniBand, EFA and Slingshot ports received, for any job."},
	HostFabricTx: {"fabric_tx_mbps", Double, "MiB/s", 1,
		"What they sent."},
	HostFabricErrors: {"fabric_errors", BigInt, "", 0,
		"Errors that those ports counted since the last row."},
	HostLinkDowns: {"fabric_link_downs", BigInt, "", 0,
		"Times that one of their links went down since the last row."},
}}

// hostMetrics are the columns that GPU rows repeat.
var hostMetrics = [...]Metric{HostCPU: JobCPU, HostRSS: JobRSS, HostRead: JobRead, HostWrite: JobWrite}

// RepeatedHostColumns names them.
func RepeatedHostColumns() (names []string) {
	for _, metric := range hostMetrics {
		names = append(names, Metrics[metric].Name)
	}
	return names
}

// NewHostRow begins a host row with the readings that GPU rows repeat.
func NewHostRow(at Time, duration time.Duration, values *Values) StreamRow {
	row := HostStream.NewRow(at, duration)
	for field, metric := range hostMetrics {
		if value, known := values.Get(metric); known {
			row.Set(Field(field), value)
		}
	}
	return row
}
