// Package record defines what is stored: the row, its metrics, and a recording's facts.
package record

import "math"

// Metric is a position in Metrics and in Values. Files name their metrics, so the order is free to change.
type Metric int

// The measurements of a row.
const (
	GPUUtil Metric = iota
	MemUtil
	MemUsed
	MemTotal
	Temp
	Power
	PowerLimit
	Energy
	PCIeTx
	PCIeRx
	NVLinkTx
	NVLinkRx
	SMActive
	SMOccupancy
	TensorActive
	FP64Active
	FP32Active
	FP16Active
	DRAMActive
	SMClock
	MemClock
	ClockEvents
	MemTemp
	EncoderUtil
	DecoderUtil
	ECCCorrected
	ECCUncorrected
	RowsRemapped
	PCIeReplays
	XidErrors
	JobGPUMem
	OtherProcesses
	JobCPU
	JobRSS
	JobRead
	JobWrite
	MetricCount
)

// Kind says how a metric's rows add up.
type Kind int

const (
	// Gauge is a level or a rate. Its mean is weighted by duration_s.
	Gauge Kind = iota
	// Amount is used up during the row. It is summed, and shrinks when a row is clipped.
	Amount
	// Count is a whole number of events during the row. It is summed.
	Count
	// Mask is a set of bits.
	Mask
)

// Bits of ClockEvents, with NVML's values.
const (
	ReasonPowerCap         = 0x4
	ReasonHardwareSlowdown = 0x8
	ReasonThermal          = 0x20
)

// MetricInfo describes one measurement column.
type MetricInfo struct {
	Name     string
	Unit     string
	Kind     Kind
	Decimals int     // precision kept in storage
	Most     float64 // a reading above it, or below 0, is impossible
	Meaning  string
}

// Integer reports whether the column holds whole numbers.
func (m MetricInfo) Integer() bool { return m.Kind == Count || m.Kind == Mask }

// Metrics drives the journal, Parquet, the SQL views, exports and docs/format.md.
var Metrics = [MetricCount]MetricInfo{
	GPUUtil: {
		"gpu_util_pct", "%", Gauge, 1, maxPercent, "Share of time with any kernel running. One busy SM reads 100.",
	},
	MemUtil: {
		"mem_util_pct", "%", Gauge, 1, maxPercent,
		"Share of time spent reading or writing GPU memory; not its fullness.",
	},
	MemUsed: {
		"mem_used_mib", "MiB", Gauge, 0, maxMiB,
		"GPU memory in use by all processes, without the driver's reservation.",
	},
	MemTotal: {
		"mem_total_mib", "MiB", Gauge, 0, maxMiB, "GPU memory installed. NULL on cards with unified memory.",
	},
	Temp:       {"temp_c", "°C", Gauge, 1, maxCelsius, "GPU temperature."},
	Power:      {"power_w", "W", Gauge, 3, maxWatts, "Power draw of the whole card."},
	PowerLimit: {"power_limit_w", "W", Gauge, 3, maxWatts, "Power limit in force."},
	Energy: {
		"energy_j", "J", Amount, 3, noMost,
		"Energy that the card used in `duration_s`. Of a recording's slices of one card, only the first has it.",
	},
	PCIeTx: {
		"pcie_tx_kbps", "KiB/s", Gauge, 0, maxKiBps,
		"PCIe traffic from the GPU. Without GPM, a 20 ms spot check on one row every 30 s.",
	},
	PCIeRx:   {"pcie_rx_kbps", "KiB/s", Gauge, 0, maxKiBps, "PCIe traffic to the GPU, likewise."},
	NVLinkTx: {"nvlink_tx_mbps", "MiB/s", Gauge, 1, maxMiBps, "NVLink data sent, over all links."},
	NVLinkRx: {"nvlink_rx_mbps", "MiB/s", Gauge, 1, maxMiBps, "NVLink data received, over all links."},
	SMActive: {"sm_active_pct", "%", Gauge, 1, maxPercent, "Share of SMs that were busy (GPM)."},
	SMOccupancy: {
		"sm_occupancy_pct", "%", Gauge, 1, maxPercent, "Resident warps, as a share of the most possible (GPM).",
	},
	TensorActive: {"tensor_active_pct", "%", Gauge, 1, maxPercent, "Share of time the tensor cores were busy (GPM)."},
	FP64Active:   {"fp64_active_pct", "%", Gauge, 1, maxPercent, "Share of time in non-tensor FP64 math (GPM)."},
	FP32Active:   {"fp32_active_pct", "%", Gauge, 1, maxPercent, "Share of time in non-tensor FP32 math (GPM)."},
	FP16Active:   {"fp16_active_pct", "%", Gauge, 1, maxPercent, "Share of time in non-tensor FP16 math (GPM)."},
	DRAMActive: {
		"dram_active_pct", "%", Gauge, 1, maxPercent, "Memory bandwidth used, as a share of the peak (GPM).",
	},
	SMClock:  {"sm_clock_mhz", "MHz", Gauge, 0, 6000, "SM (shader) clock."},
	MemClock: {"mem_clock_mhz", "MHz", Gauge, 0, 30000, "Memory clock."},
	ClockEvents: {
		"clock_event_mask", "bits", Mask, 0, 1<<31 - 1,
		"NVML's raw clock-event reasons; AMD's throttlers set the same bits. Non-zero need not mean throttled: " +
			"0x1 is idle.",
	},
	MemTemp:     {"mem_temp_c", "°C", Gauge, 1, maxCelsius, "Memory temperature."},
	EncoderUtil: {"encoder_util_pct", "%", Gauge, 1, maxPercent, "Video encoder use."},
	DecoderUtil: {"decoder_util_pct", "%", Gauge, 1, maxPercent, "Video decoder use."},
	ECCCorrected: {
		"ecc_corrected", "errors", Count, 0, maxErrors, "Corrected memory errors since the counter was last read.",
	},
	ECCUncorrected: {"ecc_uncorrected", "errors", Count, 0, maxErrors, "Uncorrected memory errors, likewise."},
	RowsRemapped:   {"rows_remapped", "rows", Count, 0, maxEvents, "Memory rows remapped, likewise."},
	PCIeReplays:    {"pcie_replays", "replays", Count, 0, maxErrors, "PCIe replays, likewise."},
	XidErrors: {
		"xid_errors", "errors", Count, 0, maxEvents, "Xid errors, likewise. The recording's events give their codes.",
	},
	JobGPUMem: {
		"job_mem_used_mib", "MiB", Gauge, 0, maxMiB,
		"GPU memory of the job's own processes. NULL where PIDs cannot be matched.",
	},
	OtherProcesses: {
		"other_processes", "processes", Gauge, 0, noMost,
		"Processes on this GPU that are not the job's. NULL in a PID namespace, and where PIDs cannot be matched.",
	},
	JobCPU: {
		"job_cpu_pct", "%", Gauge, 0, noMost,
		"CPU use of the wrapped process tree; 100 is one core. Repeated on each GPU's row, as are the next three.",
	},
	JobRSS: {
		"job_rss_mib", "MiB", Gauge, 0, noMost, "Resident memory of that tree. Shared pages count once per process.",
	},
	JobRead: {
		"job_read_mbps", "MiB/s", Gauge, 1, noMost,
		"What that tree read through system calls: files, cache and pipes, but not mapped files.",
	},
	JobWrite: {"job_write_mbps", "MiB/s", Gauge, 1, noMost, "What that tree wrote, likewise."},
}

// MetricNamed finds a metric by its column name.
func MetricNamed(name string) (Metric, bool) {
	for m := range MetricCount {
		if Metrics[m].Name == name {
			return m, true
		}
	}
	return 0, false
}

// Values holds a number for some metrics. The zero value knows none.
type Values struct {
	known  [metricWords]uint64
	values [MetricCount]float64
}

const metricWords = (MetricCount + 63) / 64

// largestValue keeps a value exact in thousandths. Drivers' sentinels lie above it.
const largestValue = 1e12

// Set stores a value. NaN, infinities and sentinels stay unknown.
func (v *Values) Set(m Metric, value float64) {
	if !(math.Abs(value) < largestValue) {
		v.Clear(m)
		return
	}
	v.known[m>>6] |= 1 << (m & 63)
	v.values[m] = value
}

// Clear makes a metric unknown.
func (v *Values) Clear(m Metric) {
	v.known[m>>6] &^= 1 << (m & 63)
	v.values[m] = 0
}

// Get returns a value and whether it is known.
func (v *Values) Get(m Metric) (float64, bool) { return v.values[m], v.Has(m) }

// Has reports whether a metric is known.
func (v *Values) Has(m Metric) bool { return v.known[m>>6]&(1<<(m&63)) != 0 }

// Empty reports whether nothing is known.
func (v *Values) Empty() bool { return v.known == [metricWords]uint64{} }

// Merge copies in everything that other knows.
func (v *Values) Merge(other *Values) {
	for m := range MetricCount {
		if value, ok := other.Get(m); ok {
			v.Set(m, value)
		}
	}
}
