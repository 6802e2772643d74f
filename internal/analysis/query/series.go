package query

import (
	"database/sql/driver"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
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
	minBuckets   = 32
	detailedGPUs = 3
)

// ScanSeries is Scan that also gives, for each run, a series for each attempt.
func (db *DB) ScanSeries(resolution Resolution, phases bool) ([][]*series.Series, error) {
	all := make([][]*series.Series, len(db.data.Runs))
	var coarse, detailed []track
	for number, run := range db.data.Runs {
		count := 0
		for _, attempt := range run.Attempts {
			count += len(attempt.Holdings)
		}
		buckets := resolution.bucketsFor(count)
		for position, attempt := range run.Attempts {
			s := series.New(attempt.Span, intervalOf(attempt.Holdings), buckets)
			for _, h := range attempt.Holdings {
				coarse = append(coarse, track{number, position, h, s, s.AddTrack(h.GPU, h.Held, h.Measured)})
			}
			detailed = append(detailed, addDetail(s, attempt, resolution.Detail)...)
			all[number] = append(all[number], s)
		}
	}
	if err := db.scanDetail(detailed); err != nil {
		return nil, err
	}
	db.tracks = coarse
	options := scanOptions{Table: "internal.cells", Signals: true, Phases: phases}
	if err := db.scanAll(db.trackRows(coarse), options); err != nil {
		return nil, err
	}
	return all, db.fillSeries(coarse, options)
}

// addDetail gives a long attempt a few GPUs at full resolution, over its middle.
func addDetail(s *series.Series, attempt dataset.Attempt, buckets int) (tracks []track) {
	step, held := max(s.Interval, 100*time.Millisecond), attempt.Holdings
	if buckets == 0 || s.Step <= 2*step || len(held) == 0 {
		return nil
	}
	margin := max(0, attempt.Span.Duration()-step*time.Duration(buckets)) / 2
	middle := record.Span{From: attempt.Span.From.Add(margin), To: attempt.Span.To.Add(-margin)}
	s.Detail = series.New(middle, step, buckets+1)
	count := min(detailedGPUs, len(held))
	for i := range count {
		h := held[i*len(held)/count]
		tracks = append(tracks,
			track{holding: h, series: s.Detail, values: s.Detail.AddTrack(h.GPU, h.Held, h.Measured)})
	}
	return tracks
}

func (db *DB) scanDetail(tracks []track) error {
	if len(tracks) == 0 {
		return nil
	}
	rows := db.trackRows(tracks)
	between := record.Span{From: record.Time(rows[0].Origin)}
	for _, row := range rows {
		between.From = min(between.From, record.Time(row.Origin))
		between.To = max(between.To, record.Time(row.Origin+row.Step*int64(row.Buckets+1)))
	}
	options := scanOptions{Table: "internal.detail_cells", Signals: true, Between: &between}
	if err := db.scan(rows, options); err != nil {
		return err
	}
	return db.fillSeries(tracks, options)
}

func (db *DB) fillSeries(tracks []track, options scanOptions) error {
	filled := make([][]bool, len(tracks))
	for i, t := range tracks {
		filled[i] = make([]bool, t.series.Len)
	}
	err := db.each(statement("series", options), func(_ []string, row []driver.Value) error {
		number, bucket := row[0].(int64), int(row[1].(int64))
		filled[number][bucket] = true
		for signal, cell := range row[2:] {
			if value, known := cell.(float32); known {
				tracks[number].values.Set(series.Signal(signal), bucket, float64(value))
			}
		}
		return nil
	})
	for i, t := range tracks {
		t.values.Spread(filled[i])
	}
	return err
}

// intervalOf is the median of the GPUs' intervals.
func intervalOf(held []*dataset.Holding) time.Duration {
	var intervals []time.Duration
	for _, h := range held {
		if h.Interval > 0 {
			intervals = append(intervals, h.Interval)
		}
	}
	if len(intervals) == 0 {
		return time.Second
	}
	slices.Sort(intervals)
	return intervals[len(intervals)/2]
}

// Amounts are what a GPU used in a bucket. They add up to its figures.
type Amounts struct {
	MeasuredS float64
	// UtilS is the time with a reading of utilization, and UtilPctS utilization × time.
	UtilS, UtilPctS float64
	EnergyJ         float64
	HasEnergy       bool
}

// Amounts has an element for each bucket of each track of the last ScanSeries.
func (db *DB) Amounts() (map[*series.Track][]Amounts, error) {
	all := map[*series.Track][]Amounts{}
	for _, t := range db.tracks {
		all[t.values] = make([]Amounts, t.series.Len)
	}
	err := db.each(statement("amounts", ""), func(_ []string, row []driver.Value) error {
		a := &all[db.tracks[row[0].(int64)].values][row[1].(int64)]
		a.MeasuredS, _ = row[2].(float64)
		a.UtilS, _ = row[3].(float64)
		a.UtilPctS, _ = row[4].(float64)
		a.EnergyJ, a.HasEnergy = row[5].(float64)
		return nil
	})
	return all, err
}
