package query

import (
	"database/sql/driver"
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// EnvelopeMetrics are those that an envelope has.
var EnvelopeMetrics = [...]record.Metric{
	record.GPUUtil, record.SMActive, record.Power, record.MemUsed, record.Temp, record.SMClock,
	record.NVLinkTx, record.PCIeRx, record.JobCPU, record.JobRead,
}

// Envelope is a run's readings in buckets of elapsed time, with its attempts end to end.
// Unlike a series, it keeps each bucket's extremes, so that one odd reading shows however long the run.
type Envelope struct {
	StepS  float64
	Len    int
	Tracks []EnvelopeTrack
}

// EnvelopeTrack is one GPU, or all of them together.
type EnvelopeTrack struct {
	GPU series.GPU
	// Seconds is the weight of each bucket.
	Seconds []float32
	// Bands lacks the metrics that were never known.
	Bands map[record.Metric]Band
}

// Band is a metric over time.
type Band struct{ Low, Mean, High series.Values }

// Envelope has one track for all the GPUs of the dataset's first run, in at most so many buckets.
func (db *DB) Envelope(buckets int) (*Envelope, error) {
	return db.envelope(buckets, func(series.GPU) string { return "" })
}

// GPUEnvelopes has a track for each GPU, in the order of the nodes' own.
func (db *DB) GPUEnvelopes(buckets int) (*Envelope, error) {
	return db.envelope(buckets, func(gpu series.GPU) string { return gpu.UUID })
}

func (db *DB) envelope(buckets int, trackOf func(series.GPU) string) (*Envelope, error) {
	attempts := db.data.Runs[0].Attempts
	var held []*dataset.Holding
	for _, attempt := range attempts {
		held = append(held, attempt.Holdings...)
	}
	last := attempts[len(attempts)-1]
	grid := series.New(record.Span{To: record.Time(0).Add(last.Elapsed + last.Span.Duration())},
		intervalOf(held), buckets)
	e := &Envelope{StepS: grid.Step.Seconds(), Len: grid.Len}
	var rows []trackRow
	positions := map[string]int{}
	for _, attempt := range attempts {
		for _, h := range attempt.Holdings {
			key := trackOf(h.GPU)
			if _, known := positions[key]; !known {
				positions[key] = len(e.Tracks)
				e.Tracks = append(e.Tracks,
					EnvelopeTrack{GPU: h.GPU, Seconds: make([]float32, e.Len), Bands: map[record.Metric]Band{}})
			}
			for _, share := range h.Shares {
				row := db.trackRow(share)
				row.Track, row.Origin = positions[key], int64(attempt.Span.From.Add(-attempt.Elapsed))-row.Shift
				row.Step, row.Buckets = grid.Step.Microseconds(), grid.Len
				rows = append(rows, row)
			}
		}
	}
	if err := db.useTracks(rows); err != nil {
		return nil, err
	}
	var columns []string
	for _, metric := range EnvelopeMetrics {
		columns = append(columns, record.Metrics[metric].Name)
	}
	return e, db.each(statement("envelope", columns), func(_ []string, row []driver.Value) error {
		e.fill(row)
		return nil
	})
}

// fill takes a row of envelope.sql.
func (e *Envelope) fill(row []driver.Value) {
	t, own := &e.Tracks[row[0].(int64)], int(row[1].(int64))
	// Jitter or a long row leaves buckets with no row's middle in them. The rows that cover them stand in.
	first := max(0, min(own, int(math.Ceil(row[2].(float64)/e.StepS-0.5))))
	last := min(e.Len-1, max(own, int(math.Floor(row[3].(float64)/e.StepS-0.5))))
	for b := first; b <= last; b++ {
		if t.Seconds[b] == 0 {
			t.Seconds[b] = float32(e.StepS)
		}
	}
	t.Seconds[own] = float32(row[4].(float64))
	for i, metric := range EnvelopeMetrics {
		cells := row[5+3*i:]
		mean, known := cells[1].(float64)
		if !known {
			continue
		}
		band := e.bandOf(t, metric)
		for b := first; b <= last; b++ {
			if b == own || !series.Known(band.Mean.At(b)) {
				band.Low[b] = float32(cells[0].(float64))
				band.Mean[b] = float32(mean)
				band.High[b] = float32(cells[2].(float64))
			}
		}
	}
}

func (e *Envelope) bandOf(t *EnvelopeTrack, metric record.Metric) Band {
	if _, exists := t.Bands[metric]; !exists {
		unknown := func() series.Values { return slices.Repeat(series.Values{float32(math.NaN())}, e.Len) }
		t.Bands[metric] = Band{unknown(), unknown(), unknown()}
	}
	return t.Bands[metric]
}
