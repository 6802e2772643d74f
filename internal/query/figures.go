package query

import "github.com/gpuwrap/gpuwrap/internal/record"

// Mean is a time-weighted mean in a form that adds up.
type Mean struct{ Seconds, Weighted float64 }

// Value is nil if no time had a reading.
func (m Mean) Value() *float64 {
	if m.Seconds <= 0 {
		return nil
	}
	return new(m.Weighted / m.Seconds)
}

func (m *Mean) add(other Mean) {
	m.Seconds, m.Weighted = m.Seconds+other.Seconds, m.Weighted+other.Weighted
}

// Figures describe some GPU time.
type Figures struct {
	record.Sums
	Power, SMActive, TensorActive                         Mean
	MemTotal, JobMemPeak, TempPeak, PowerPeak, PowerLimit *float64
	EnergyS                                               float64 // time with a known energy
	EnergyFromCounter, EnergyIntegrated                   bool
}

// Add takes in other's figures.
func (f *Figures) Add(other Figures) {
	f.Sums.Add(other.Sums)
	f.EnergyS += other.EnergyS
	f.Power.add(other.Power)
	f.SMActive.add(other.SMActive)
	f.TensorActive.add(other.TensorActive)
	f.MemTotal, f.JobMemPeak = record.MaxKnown(f.MemTotal, other.MemTotal), record.MaxKnown(f.JobMemPeak, other.JobMemPeak)
	f.TempPeak, f.PowerPeak = record.MaxKnown(f.TempPeak, other.TempPeak), record.MaxKnown(f.PowerPeak, other.PowerPeak)
	f.PowerLimit = record.MaxKnown(f.PowerLimit, other.PowerLimit)
	f.EnergyFromCounter, f.EnergyIntegrated = f.EnergyFromCounter || other.EnergyFromCounter, f.EnergyIntegrated || other.EnergyIntegrated
}

// instant is a weight too small to move any mean that has time in it, and exact in arithmetic.
const instant = 1.0 / (1 << 50)

// ShareKey names one recording's share of one GPU.
type ShareKey struct{ RecordingID, UUID string }

// Host is what a recording's processes used besides GPUs.
type Host struct {
	CPUPct     *float64 `json:"job_cpu_pct"`
	RSSPeakMiB *float64 `json:"job_rss_peak_mib"`
	ReadMBps   *float64 `json:"job_read_mbps"`
	WriteMBps  *float64 `json:"job_write_mbps"`
}

// Phase is the GPU time within a phase.
type Phase struct {
	MeasuredGPUSeconds float64  `json:"measured_gpu_seconds"`
	GPUUtilPct         *float64 `json:"gpu_util_pct"`
	SMActivePct        *float64 `json:"sm_active_pct"`
	PowerW             *float64 `json:"power_w"`
	EnergyJ            *float64 `json:"energy_j"`
}
