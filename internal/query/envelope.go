package query

import (
	"database/sql"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/series"
	"github.com/gpuwrap/gpuwrap/internal/table"
)

// EnvelopeMetrics are those that an envelope has.
var EnvelopeMetrics = [...]record.Metric{record.GPUUtil, record.SMActive, record.Power, record.MemUsed, record.Temp, record.SMClock,
	record.NVLinkTx, record.PCIeRx, record.JobCPU, record.JobRead}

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

type envelopeRow struct {
	RecordingID string `json:"recording_id"`
	UUID        string `json:"uuid"`
	Track       int    `json:"track"`
	Origin      int64  `json:"origin_us"`
}

// Envelope has one track for all of a run's GPUs, in at most so many buckets.
func (db *DB) Envelope(run *runs.Run, buckets int) (*Envelope, error) {
	return db.envelope(run, buckets, func(series.GPU) string { return "" })
}

// GPUEnvelopes has a track for each GPU, in the order of the nodes' own.
func (db *DB) GPUEnvelopes(run *runs.Run, buckets int) (*Envelope, error) {
	return db.envelope(run, buckets, func(gpu series.GPU) string { return gpu.UUID })
}

func (db *DB) envelope(run *runs.Run, buckets int, trackOf func(series.GPU) string) (*Envelope, error) {
	holdings, attempts := holdingsOf(run), run.Attempts()
	last := attempts[len(attempts)-1]
	length := last.Elapsed + last.Span.Duration()
	grid := series.New(record.Span{To: record.Time(0).Add(length)}, intervalOf(slices.Concat(slices.Collect(maps.Values(holdings))...)), buckets)
	e := &Envelope{StepS: grid.Step.Seconds(), Len: grid.Len}
	var rows []envelopeRow
	positions := map[string]int{}
	for _, attempt := range attempts {
		for _, h := range holdings[attempt.Number] {
			key := trackOf(h.gpu)
			if _, known := positions[key]; !known {
				positions[key] = len(e.Tracks)
				e.Tracks = append(e.Tracks, EnvelopeTrack{GPU: h.gpu, Seconds: make([]float32, e.Len), Bands: map[record.Metric]Band{}})
			}
			for _, share := range h.shares {
				origin := attempt.Span.From - share.Member.Shift - record.Time(attempt.Elapsed/time.Microsecond)
				rows = append(rows, envelopeRow{share.Member.RecordingID, h.gpu.UUID, positions[key], int64(origin)})
			}
		}
	}
	if err := db.CreateTable("internal.envelope_tracks", table.Of(rows)); err != nil {
		return nil, err
	}
	return e, db.fillEnvelope(e)
}

func (db *DB) fillEnvelope(e *Envelope) error {
	var track, bucket int64
	var from, to, seconds float64
	var values [len(EnvelopeMetrics)][3]reading
	targets := []table.Cell{&track, &bucket, &from, &to, &seconds}
	for i := range values {
		targets = append(targets, &values[i][0], &values[i][1], &values[i][2])
	}
	return db.each("envelope", []table.Cell{e.StepS, int64(e.Len)}, targets, func() {
		t, own := &e.Tracks[track], int(bucket)
		// Jitter or a long row leaves buckets with no row's middle in them. The rows that cover them stand in.
		first, last := max(0, min(own, int(math.Ceil(from/e.StepS-0.5)))), min(e.Len-1, max(own, int(math.Floor(to/e.StepS-0.5))))
		for b := first; b <= last; b++ {
			if b == own {
				t.Seconds[b] = float32(seconds)
			} else if t.Seconds[b] == 0 {
				t.Seconds[b] = float32(e.StepS)
			}
		}
		for i, v := range values {
			if !v[1].known {
				continue
			}
			band, exists := t.Bands[EnvelopeMetrics[i]]
			if !exists {
				unknown := func() series.Values { return slices.Repeat(series.Values{float32(math.NaN())}, e.Len) }
				band = Band{unknown(), unknown(), unknown()}
				t.Bands[EnvelopeMetrics[i]] = band
			}
			for b := first; b <= last; b++ {
				if b == own || !series.Known(band.Mean.At(b)) {
					band.Low[b], band.Mean[b], band.High[b] = float32(v[0].value), float32(v[1].value), float32(v[2].value)
				}
			}
		}
	})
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
