package query

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// viewer is a recording's time with a GPU, on the run's timeline.
type viewer struct {
	Run  int    `json:"run"`
	ID   string `json:"recording_id"`
	UUID string `json:"uuid"`
	From int64  `json:"from_us"`
	To   int64  `json:"to_us"`
}

// AddSeenThroughPeers completes the level SeenBy, after a Scan of all rows, for the recordings that left GPUs to
// other ranks. Their samples stay their own.
func (db *DB) AddSeenThroughPeers(figures map[Part]Figures) error {
	var viewers []viewer
	for _, r := range db.data.Recordings {
		if !slices.ContainsFunc(r.Facts.GPUs, func(gpu record.GPU) bool { return gpu.SampledByPeer }) {
			continue
		}
		for _, gpu := range r.Facts.GPUs {
			viewers = append(viewers,
				viewer{r.Run, r.ID, gpu.UUID, int64(r.Span.From + r.Shift), int64(r.Span.To + r.Shift)})
		}
	}
	if len(viewers) == 0 {
		return nil
	}
	if err := db.CreateTable("internal.viewers", table.Of(viewers)); err != nil {
		return err
	}
	rows, err := collect[struct {
		Part
		Figures
	}](db, statement("seen_through_peers", ""))
	for _, row := range rows {
		row.Samples = figures[row.Part].Samples
		figures[row.Part] = row.Figures
	}
	return err
}
