package report

import (
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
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

// steady sums up some buckets of the attempts that were scanned last. It is nil for a run that did no work.
func (r *Reader) steady(attempts []*series.Series, ranges []query.Buckets) (*Steady, error) {
	var steady Steady
	for _, buckets := range ranges {
		s := attempts[buckets.Attempt]
		start := s.Time(buckets.From)
		end := start
		for _, track := range s.Tracks {
			end = max(end, min(s.Time(buckets.To), track.Spans[len(track.Spans)-1].To))
			for b := buckets.From; b < buckets.To; b++ {
				steady.GPUSeconds += float64(track.Held[b])
			}
		}
		steady.DurationS += end.Sub(start).Seconds()
	}
	if steady.DurationS <= 0 {
		return nil, nil
	}
	f, err := r.FiguresIn(ranges)
	steady.GPUUtilPct, steady.SMActivePct, steady.MemUsedPeakMiB = f.GPUUtilPct, f.SMActivePct, f.MemUsedPeakMiB
	steady.PowerW, steady.EnergyJ = f.PowerW, f.EnergyJ
	return &steady, err
}
