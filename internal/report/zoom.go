package report

import (
	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
)

// Diagnose runs the rules on each attempt of a run, given its series from the last scan.
// Where the rules want narrower buckets to time a hang, it reads that time again.
func (r *Reader) Diagnose(
	run *runs.Run, readings []*series.Series, limits diagnose.Thresholds,
) ([]diagnose.Result, error) {
	results := make([]diagnose.Result, len(readings))
	for i, attempt := range run.Attempts() {
		results[i] = Examine(run, attempt, readings[i], limits)
		for results[i].LookAt != nil {
			if err := r.Zoom(readings[i], *results[i].LookAt, query.Fine); err != nil {
				return nil, err
			}
			results[i] = Examine(run, attempt, readings[i], limits)
		}
	}
	return results, nil
}
