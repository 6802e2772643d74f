package report

import (
	"github.com/gpuwrap/gpuwrap/internal/query"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/series"
)

// Steady is a run without its start-up, its idle tail and a hang that ended it.
type Steady struct {
	DurationS      float64  `json:"duration_s"`
	GPUSeconds     float64  `json:"gpu_seconds"`
	GPUUtilPct     *float64 `json:"gpu_util_pct"`
	SMActivePct    *float64 `json:"sm_active_pct"`
	MemUsedPeakMiB *float64 `json:"mem_used_peak_mib"`
	PowerW         *float64 `json:"power_w"`
	EnergyJ        *float64 `json:"energy_j"`
}

type steadyState struct {
	Steady
	util, sm, power query.Mean
}

func (s *steadyState) add(readings *series.Series, from, to int) {
	end := readings.Time(from)
	for _, t := range readings.Tracks {
		end = max(end, min(readings.Time(to), t.Spans[len(t.Spans)-1].To))
		for b := from; b < to; b++ {
			s.GPUSeconds += float64(t.Held[b])
			take := func(m *query.Mean, signal series.Signal) {
				if value := t.Values[signal].At(b); series.Known(value) {
					m.Seconds, m.Weighted = m.Seconds+float64(t.Measured[b]), m.Weighted+value*float64(t.Measured[b])
				}
			}
			if t.ParentUUID == "" { // a slice's Util is its SM activity
				take(&s.util, series.Util)
			}
			take(&s.sm, series.SMActive)
			take(&s.power, series.Power)
			if joules := t.Values[series.Energy].At(b); series.Known(joules) {
				s.EnergyJ = record.AddKnown(s.EnergyJ, &joules)
			}
			if used := t.Values[series.MemUsed].At(b); series.Known(used) {
				s.MemUsedPeakMiB = record.MaxKnown(s.MemUsedPeakMiB, &used)
			}
		}
	}
	s.DurationS += end.Sub(readings.Time(from)).Seconds()
}

// figures is nil for a run that did no work.
func (s *steadyState) figures() *Steady {
	if s.DurationS <= 0 {
		return nil
	}
	s.GPUUtilPct, s.SMActivePct, s.PowerW = s.util.Value(), s.sm.Value(), s.power.Value()
	return &s.Steady
}
