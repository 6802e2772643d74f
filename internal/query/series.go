package query

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/series"
)

// Resolution bounds the size of a run's series.
type Resolution struct {
	// Buckets is the most for one attempt, and Cells the most buckets over all GPUs and attempts.
	Buckets, Cells int
	// Detail is the most buckets, each an interval wide, for a close look at the middle of a long attempt.
	Detail int
}

// Fine is the resolution of a report on one run: at most 25 MB.
var Fine = Resolution{Buckets: 4096, Cells: 1 << 18, Detail: 4096}

const (
	fewestBuckets = 32
	detailedGPUs  = 3
)

func (p *plan) addSeries(run *runs.Run, resolution Resolution) (all []*series.Series) {
	attempts, holdings, tracks := run.Attempts(), holdingsOf(run), 0
	for _, held := range holdings {
		tracks += len(held)
	}
	for _, attempt := range attempts {
		held := holdings[attempt.Number]
		s := series.New(attempt.Span, intervalOf(held), max(fewestBuckets, min(resolution.Buckets, resolution.Cells/max(tracks, 1))))
		for _, h := range held {
			p.addTrack(s, h)
		}
		if fine := max(s.Interval, 100*time.Millisecond); resolution.Detail > 0 && s.Step > 2*fine && len(held) > 0 {
			margin := max(0, attempt.Span.Duration()-fine*time.Duration(resolution.Detail)) / 2
			s.Detail = series.New(record.Span{From: attempt.Span.From.Add(margin), To: attempt.Span.To.Add(-margin)}, fine, resolution.Detail+1)
			for i := range min(detailedGPUs, len(held)) {
				p.addTrack(s.Detail, held[i*len(held)/min(detailedGPUs, len(held))])
			}
		}
		all = append(all, s)
	}
	return all
}

func (p *plan) addTrack(s *series.Series, h *holding) {
	sums := &trackSums{series: s, track: s.AddTrack(h.gpu, h.held, h.measured)}
	for _, share := range h.shares {
		if from := p.recordings[share.Member.RecordingID].shares[h.gpu.UUID]; !slices.Contains(from.tracks, sums) {
			from.tracks = append(from.tracks, sums)
		}
	}
	p.tracks = append(p.tracks, sums)
}

// intervalOf is the time between the rows that count most. An imported log's rows may not keep to its interval.
func intervalOf(held []*holding) time.Duration {
	var intervals []time.Duration
	for _, h := range held {
		var longest record.Sums
		for _, share := range h.shares {
			if sums := share.Totals().Sums; len(share.Windows) > 0 && sums.MeasuredS > longest.MeasuredS {
				longest = sums
			}
		}
		if longest.Samples > 1 {
			intervals = append(intervals, time.Duration(longest.MeasuredS/float64(longest.Samples-1)*float64(time.Second)).Round(time.Millisecond))
		}
	}
	if slices.Sort(intervals); len(intervals) == 0 {
		return time.Second
	}
	return intervals[len(intervals)/2]
}
