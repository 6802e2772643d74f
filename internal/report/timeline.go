package report

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// addTimelines resamples each GPU's activity for a sparkline, with the attempts end to end.
func (r *Run) addTimelines(run *runs.Run, readings []*series.Series, points int) {
	// A point needs more than a tick's worth of time, or jitter would leave some empty.
	for _, m := range run.Members {
		if m.IntervalS > 0 {
			points = max(1, min(points, int(r.DurationS/m.IntervalS/1.2)))
		}
	}
	type point struct{ seconds, weighted float64 }
	width := time.Duration(r.DurationS*float64(time.Second))/time.Duration(points) + time.Microsecond
	lines := map[string][]point{}
	for i, attempt := range run.Attempts() {
		for _, track := range readings[i].Tracks {
			if lines[track.UUID] == nil {
				lines[track.UUID] = make([]point, points)
			}
			for at := range points {
				from, p := attempt.Span.From.Add(time.Duration(at)*width-attempt.Elapsed), &lines[track.UUID][at]
				span := record.Span{From: from, To: min(from.Add(width), attempt.Span.To)}
				readings[i].Overlap(span, func(b int, seconds float64) {
					if activity := track.Values[series.Util].At(b); series.Known(activity) {
						p.seconds += seconds
						p.weighted += activity * seconds
					}
				})
			}
		}
	}
	for i := range r.GPUs {
		for _, p := range lines[r.GPUs[i].UUID] {
			r.GPUs[i].Timeline = append(r.GPUs[i].Timeline, ratio(&p.weighted, &p.seconds))
		}
	}
}
