package series

import "github.com/gpuwrap/gpuwrap/internal/record"

// HostSignal is one thing that is known of a host's bucket, and a position in HostSignals.
type HostSignal int

// The host's signals. Memory is in MiB, rates are in MiB/s, and shares run from 0 to 1.
const (
	HostCPU        HostSignal = iota // cores in use
	HostCPUWait                      // threads waiting for a core
	HostBusiest                      // share of time in which the busiest thread ran or waited to
	HostThrottled                    // share of the quota's periods
	HostIOWait                       // threads waiting for storage
	HostRead                         // by the job's processes
	HostWrite                        // likewise
	HostCgroupMem                    // shared by the hosts of one MemPool
	HostRSS                          // of this host's processes, less what forks inherited
	HostFabric                       // the node's traffic, both ways
	HostLinkErrors                   // the node's
	HostLinkDowns                    // likewise
	HostSignalCount
)

// HostSignals drives the SQL. query/sql/host_signals.sql defines each by its name.
var HostSignals = [HostSignalCount]SignalInfo{
	HostCPU:        {Name: "cpu", aggregate: mean},
	HostCPUWait:    {Name: "cpu_wait", aggregate: mean},
	HostBusiest:    {Name: "busiest", aggregate: mean},
	HostThrottled:  {Name: "throttled", aggregate: mean},
	HostIOWait:     {Name: "io_wait", aggregate: mean},
	HostRead:       {Name: "read", aggregate: mean},
	HostWrite:      {Name: "written", aggregate: mean},
	HostCgroupMem:  {Name: "cgroup_mem", aggregate: peak},
	HostRSS:        {Name: "rss", aggregate: peak},
	HostFabric:     {Name: "fabric", aggregate: mean},
	HostLinkErrors: {Name: "link_errors", aggregate: sum},
	HostLinkDowns:  {Name: "link_downs", aggregate: sum},
}

// Allocation is what a recording had of its node. Zero is unknown. The JSON keys are SQL's columns.
type Allocation struct {
	CPUs       float64 `json:"cpus_allocated"`
	UsableCPUs float64 `json:"cpus_usable"`
	MemMiB     float64 `json:"mem_limit_mib"`
	NodeMemMiB float64 `json:"node_mem_mib"`
	// Hosts on one node share CPUs if they have the same CPUPool, and MemMiB if they have the same MemPool.
	CPUPool int64 `json:"cpu_pool"`
	MemPool int64 `json:"mem_pool"`
}

// Host is one recording's host stream.
type Host struct {
	Allocation
	Facts *record.Facts
	// It was read in the series' buckets from From up to To.
	From, To int
	// Width is how many of the series' buckets each of its values stands for.
	Width int
	// Values is nil for a signal that was never known.
	Values [HostSignalCount]Values
}

// At takes one of the series' buckets, and is NaN where nothing is known.
func (h *Host) At(signal HostSignal, bucket int) float64 {
	return h.Values[signal].At(bucket / h.Width)
}
