package report

import (
	"math"

	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
)

// SelectForExport selects some runs, and gives what Samples and WriteParquet need.
// The rows have each GPU once or, if raw, are as every rank recorded them.
func (r *Reader) SelectForExport(selected []*runs.Run, raw bool) (query.Export, error) {
	export := query.Export{Raw: raw}
	for number, run := range selected {
		for _, m := range run.Members {
			phases := m.Phases(nil)
			for i, phase := range phases {
				if phase.Work == nil {
					continue
				}
				work := query.Work{Run: number, RecordingID: m.RecordingID, To: math.MaxInt64, Amount: *phase.Work}
				if i+1 < len(phases) {
					work.To = int64(phases[i+1].StartedAt)
				}
				export.Work = append(export.Work, work)
			}
		}
	}
	return export, r.Select(selected, runs.NeedRows)
}
