package query

import (
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/table"
)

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

// Shares sums up the rows that count.
func (db *DB) Shares() (map[ShareKey]Figures, error) {
	all := map[ShareKey]Figures{}
	var key ShareKey
	var f Figures
	var util, power *float64
	return all, db.each("shares", nil, []table.Cell{&key.RecordingID, &key.UUID, &f.Samples, &f.MeasuredS, &f.UtilS, &f.UtilPctS, &f.EnergyJ, &f.MemUsedPeakMiB,
		&f.Power.Seconds, &f.Power.Weighted, &f.SMActive.Seconds, &f.SMActive.Weighted, &f.TensorActive.Seconds, &f.TensorActive.Weighted,
		&f.MemTotal, &f.JobMemPeak, &f.TempPeak, &f.PowerPeak, &f.PowerLimit, &f.EnergyFromCounter, &f.EnergyIntegrated, &f.EnergyS, &util, &power,
	}, func() {
		// A lone poll stands for no time, but is all there is to show.
		if f.MeasuredS == 0 && util != nil {
			f.UtilS, f.UtilPctS = instant, instant**util
		}
		if f.MeasuredS == 0 && power != nil {
			f.Power = Mean{instant, instant * *power}
		}
		all[key] = f
	})
}

// Host is what a recording's processes used besides GPUs.
type Host struct {
	CPUPct     *float64 `json:"job_cpu_pct"`
	RSSPeakMiB *float64 `json:"job_rss_peak_mib"`
	ReadMBps   *float64 `json:"job_read_mbps"`
	WriteMBps  *float64 `json:"job_write_mbps"`
}

// Hosts is keyed by recording id.
func (db *DB) Hosts() (map[string]Host, error) {
	all := map[string]Host{}
	var id string
	var h Host
	return all, db.each("hosts", nil, []table.Cell{&id, &h.CPUPct, &h.RSSPeakMiB, &h.ReadMBps, &h.WriteMBps}, func() { all[id] = h })
}

// Phase is the GPU time within a phase.
type Phase struct {
	MeasuredGPUSeconds float64  `json:"measured_gpu_seconds"`
	GPUUtilPct         *float64 `json:"gpu_util_pct"`
	SMActivePct        *float64 `json:"sm_active_pct"`
	PowerW             *float64 `json:"power_w"`
	EnergyJ            *float64 `json:"energy_j"`
}

type phaseRow struct {
	RecordingID string `json:"recording_id"`
	From        int64  `json:"from_us"`
	Name        string `json:"name"`
}

// Phases is keyed by name.
func (db *DB) Phases(run *runs.Run) (map[string]Phase, error) {
	var starts []phaseRow
	leaders := run.Leaders()
	for _, m := range run.Members {
		for _, phase := range m.Phases(leaders[m]) {
			row := phaseRow{m.RecordingID, int64(phase.StartedAt - m.Shift), phase.Name}
			if last := len(starts) - 1; last >= 0 && starts[last].RecordingID == row.RecordingID && starts[last].From == row.From {
				starts = starts[:last] // a phase of no length
			}
			starts = append(starts, row)
		}
	}
	if err := db.CreateTable("internal.phases", table.Of(starts)); err != nil {
		return nil, err
	}
	all := map[string]Phase{}
	var name string
	var p Phase
	return all, db.each("phases", nil, []table.Cell{&name, &p.MeasuredGPUSeconds, &p.GPUUtilPct, &p.SMActivePct, &p.PowerW, &p.EnergyJ}, func() { all[name] = p })
}
