package record

import "time"

// The columns of the host stream.
const (
	HostCPU Field = iota
	HostRSS
	HostRead
	HostWrite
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
