package series

import (
	"math"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// A reading below IdlePct is idle. One below LullPct is a lull, which is as good as idle on a GPU that is usually busy.
const (
	IdlePct = 5
	LullPct = 25
)

// Bits of record.ClockEvents.
const (
	PowerCapBits = 0x4
	ThermalBits  = 0x20 | 0x40
	SlowdownBits = 0x8 | 0x80
)

// Signal is one thing that is known of a bucket, and a position in Signals.
type Signal int

// The signals, in the units of the metrics that they come from.
const (
	Util  Signal = iota // record.Values.Activity
	Idle                // share of time with Util below IdlePct, from 0 to 1
	Lull                // share of time with Util below LullPct
	Power               // unknown on all but one of a card's slices
	PowerLimit
	SMActive // unknown where it reads 0 on a busy card
	Tensor
	PCIe    // the greater of its two directions
	MemUtil // or DRAM activity
	Link    // NVLink traffic sent
	Clock   // of the SMs
	Temp
	PowerCap // share of time with PowerCapBits
	Thermal  // share of time with ThermalBits
	Slowdown // share of time with SlowdownBits
	CPU      // of the job's processes
	Read     // likewise
	Write    // likewise
	MemUsed
	MemTotal
	ECCErrors // uncorrected
	Remaps
	Xids
	SignalCount
)

// aggregate is how a bucket's rows come to one value.
type aggregate int

const (
	mean aggregate = iota // weighted by time
	peak
	sum
)

// SignalInfo describes a signal. query/sql/signals.sql defines it for reports, by its name.
type SignalInfo struct {
	Name      string
	aggregate aggregate
	// of gives a row's value, or NaN, for the live guard, which cannot link DuckDB. A test holds it to the SQL.
	of func(*record.Values) float64
}

// IsPeak reports whether a bucket has its rows' highest value.
func (s SignalInfo) IsPeak() bool { return s.aggregate == peak }

// IsSum reports whether the signal is a count of what happened in its bucket, and not a level.
func (s SignalInfo) IsSum() bool { return s.aggregate == sum }

// Signals drives both the SQL and Builder.
var Signals = [SignalCount]SignalInfo{
	Util:       {"util", mean, (*record.Values).Activity},
	Idle:       {"idle", mean, activityBelow(IdlePct)},
	Lull:       {"lull", mean, activityBelow(LullPct)},
	Power:      {"power", mean, firstOf(record.Power)},
	PowerLimit: {"power_limit", mean, firstOf(record.PowerLimit)},
	SMActive:   {"sm_active", mean, believedSM},
	Tensor:     {"tensor", mean, firstOf(record.TensorActive)},
	PCIe:       {"pcie", mean, greaterPCIe},
	MemUtil:    {"mem_util", mean, firstOf(record.MemUtil, record.DRAMActive)},
	Link:       {"link", mean, firstOf(record.NVLinkTx)},
	Clock:      {"clock", mean, firstOf(record.SMClock)},
	Temp:       {"temp", mean, firstOf(record.Temp)},
	PowerCap:   {"power_cap", mean, anyClockEvent(PowerCapBits)},
	Thermal:    {"thermal", mean, anyClockEvent(ThermalBits)},
	Slowdown:   {"slowdown", mean, anyClockEvent(SlowdownBits)},
	CPU:        {"cpu", mean, firstOf(record.JobCPU)},
	Read:       {"read", mean, firstOf(record.JobRead)},
	Write:      {"write", mean, firstOf(record.JobWrite)},
	MemUsed:    {"mem_used", peak, firstOf(record.MemUsed)},
	MemTotal:   {"mem_total", peak, firstOf(record.MemTotal)},
	ECCErrors:  {"ecc_errors", sum, firstOf(record.ECCUncorrected)},
	Remaps:     {"remaps", sum, firstOf(record.RowsRemapped)},
	Xids:       {"xids", sum, firstOf(record.XidErrors)},
}

func firstOf(metrics ...record.Metric) func(*record.Values) float64 {
	return func(v *record.Values) float64 { return v.First(metrics...) }
}

// indicator is 1 or 0, or unknown if the reading is.
func indicator(reading float64, holds bool) float64 {
	switch {
	case !Known(reading):
		return math.NaN()
	case holds:
		return 1
	default:
		return 0
	}
}

func activityBelow(level float64) func(*record.Values) float64 {
	return func(v *record.Values) float64 { return indicator(v.Activity(), v.Activity() < level) }
}

func anyClockEvent(bits int64) func(*record.Values) float64 {
	return func(v *record.Values) float64 {
		mask, _ := v.Get(record.ClockEvents)
		return indicator(v.First(record.ClockEvents), int64(mask)&bits != 0)
	}
}

func believedSM(v *record.Values) float64 {
	sm := v.First(record.SMActive)
	if sm == 0 && v.First(record.GPUUtil) >= LullPct {
		return math.NaN()
	}
	return sm
}

func greaterPCIe(v *record.Values) float64 {
	return max(v.First(record.PCIeTx, record.PCIeRx), v.First(record.PCIeRx, record.PCIeTx))
}
