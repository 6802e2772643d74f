package query

import (
	"errors"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Zoom reads a part of the time of one of the last ScanSeries' series again, and adds it to that series' Zooms.
func (db *DB) Zoom(s *series.Series, span record.Span, resolution Resolution) error {
	zoom := series.New(span, s.Interval, resolution.bucketsFor(len(s.Tracks)))
	var tracks []track
	for _, t := range db.tracks {
		if t.series == s {
			values := zoom.AddTrack(t.holding.GPU, t.holding.Held, t.holding.Measured)
			tracks = append(tracks, track{holding: t.holding, series: zoom, values: values})
		}
	}
	s.Zooms = append(s.Zooms, zoom)
	// The figures join the cells of the whole scan to its tracks, so those are put back.
	return errors.Join(db.scanDetail(tracks), db.useTracks(db.trackRows(db.tracks)))
}

func (r Resolution) bucketsFor(tracks int) int {
	return max(minBuckets, min(r.Buckets, r.Cells/max(tracks, 1)))
}
