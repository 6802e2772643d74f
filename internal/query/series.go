package query

import (
	"database/sql"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/series"
	"github.com/gpuwrap/gpuwrap/internal/table"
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

// trackRow sends a window of one recording's rows to a track. Its times are on the recording's own clock.
type trackRow struct {
	windowRow
	Track  int   `json:"track"`
	Origin int64 `json:"origin_us"`
	Step   int64 `json:"step_us"`
}

type seriesPlan struct {
	tracks []*series.Track
	rows   []trackRow
}

// Series gives, for each of some runs that db was opened on, a series for each attempt. It scans their rows once.
func (db *DB) Series(selected []*runs.Run, resolution Resolution) ([][]*series.Series, error) {
	var plan seriesPlan
	all := make([][]*series.Series, len(selected))
	for i, run := range selected {
		all[i] = plan.addRun(run, resolution)
	}
	if err := db.CreateTable("internal.tracks", table.Of(plan.rows)); err != nil {
		return nil, err
	}
	filled := make([][]bool, len(plan.tracks))
	for i, t := range plan.tracks {
		filled[i] = make([]bool, len(t.Held))
	}
	var track, bucket int64
	var values [series.SignalCount]reading
	targets := []table.Cell{&track, &bucket}
	for signal := range values {
		targets = append(targets, &values[signal])
	}
	err := db.each("series", []table.Cell{series.IdlePct, series.LullPct, series.PowerCapBits, series.ThermalBits, series.SlowdownBits}, targets, func() {
		if bucket < 0 || int(bucket) >= len(filled[track]) {
			return
		}
		filled[track][bucket] = true
		for signal, value := range values {
			if value.known {
				plan.tracks[track].Set(series.Signal(signal), int(bucket), value.value)
			}
		}
	})
	for i, t := range plan.tracks {
		t.Spread(filled[i])
	}
	return all, err
}

// reading is a nullable DOUBLE that scans without reflection.
type reading struct {
	value float64
	known bool
}

var _ sql.Scanner = (*reading)(nil)

func (r *reading) Scan(cell any) error {
	r.value, r.known = cell.(float64)
	return nil
}

func (p *seriesPlan) addRun(run *runs.Run, resolution Resolution) (all []*series.Series) {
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

func (p *seriesPlan) addTrack(s *series.Series, h *holding) {
	for _, share := range h.shares {
		shift := share.Member.Shift
		for _, w := range share.Windows {
			window := windowRow{share.Member.RecordingID, h.gpu.UUID, int64(max(w.From, s.Start-shift)), int64(min(w.To, s.Time(s.Len)-shift)), w.OwnsCard}
			p.rows = append(p.rows, trackRow{window, len(p.tracks), int64(s.Start - shift), s.Step.Microseconds()})
		}
	}
	p.tracks = append(p.tracks, s.AddTrack(h.gpu, h.held, h.measured))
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
