package query

import (
	"cmp"
	"database/sql/driver"
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// EnvelopeMetrics are those that an envelope has.
var EnvelopeMetrics = [...]record.Metric{
	record.GPUUtil, record.SMActive, record.Power, record.MemUsed, record.Temp, record.SMClock,
	record.NVLinkTx, record.PCIeRx, record.JobCPU, record.JobRead,
}

// tracedMetrics is how many of EnvelopeMetrics, from the first, have their extremes traced to GPUs.
const tracedMetrics = 6

// maxTraced is how many of the GPUs that tie for an extreme are named.
const maxTraced = 4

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
type Band struct {
	Low, Mean, High series.Values
	// Lowest and Highest say, in a track of several GPUs, which had each bucket's extreme, if it stands out.
	Lowest, Highest []Sources
}

// Sources counts some GPUs, and has the positions of the first few among the tracks of GPUEnvelopes.
type Sources struct {
	Count int
	First []int
}

// Envelope has one track for all the GPUs of the dataset's first run, in at most so many buckets.
func (db *DB) Envelope(buckets int) (*Envelope, error) { return db.envelope(buckets, true) }

// GPUEnvelopes has a track for each GPU, by node and number.
func (db *DB) GPUEnvelopes(buckets int) (*Envelope, error) { return db.envelope(buckets, false) }

// envelopeOptions are those of envelope.sql.
type envelopeOptions struct {
	Columns, Traced []string
	Together        bool
	LastGPU         int
}

func (db *DB) envelope(buckets int, together bool) (*Envelope, error) {
	attempts := db.data.Runs[0].Attempts
	var held []*dataset.Holding
	for _, attempt := range attempts {
		held = append(held, attempt.Holdings...)
	}
	last := attempts[len(attempts)-1]
	grid := series.New(record.Span{To: record.Time(0).Add(last.Elapsed + last.Span.Duration())},
		intervalOf(held), buckets)
	e := &Envelope{StepS: grid.Step.Seconds(), Len: grid.Len}
	gpus, positions := orderedGPUs(held)
	for i, gpu := range gpus {
		if i == 0 || !together {
			e.Tracks = append(e.Tracks,
				EnvelopeTrack{GPU: gpu, Seconds: make([]float32, e.Len), Bands: map[record.Metric]Band{}})
		}
	}
	var rows []trackRow
	for _, attempt := range attempts {
		for _, h := range attempt.Holdings {
			for _, share := range h.Shares {
				row := db.trackRow(share)
				row.Track, row.Origin = positions[h.GPU.UUID], int64(attempt.Span.From.Add(-attempt.Elapsed))-row.Shift
				row.Step, row.Buckets = grid.Step.Microseconds(), grid.Len
				rows = append(rows, row)
			}
		}
	}
	if err := db.useTracks(rows); err != nil {
		return nil, err
	}
	options := envelopeOptions{Together: together, LastGPU: len(gpus) - 1}
	for _, metric := range EnvelopeMetrics {
		options.Columns = append(options.Columns, record.Metrics[metric].Name)
	}
	if together && len(gpus) > 1 {
		options.Traced = options.Columns[:tracedMetrics]
	}
	return e, db.each(statement("envelope", options), func(_ []string, row []driver.Value) error {
		e.fill(row)
		return nil
	})
}

// orderedGPUs has each GPU once, whichever attempts held it, and its position by UUID.
func orderedGPUs(held []*dataset.Holding) (gpus []series.GPU, positions map[string]int) {
	positions = map[string]int{}
	for _, h := range held {
		if _, seen := positions[h.GPU.UUID]; !seen {
			positions[h.GPU.UUID] = len(gpus)
			gpus = append(gpus, h.GPU)
		}
	}
	slices.SortStableFunc(gpus, func(a, b series.GPU) int {
		return cmp.Or(text.CompareNaturally(a.Node, b.Node), cmp.Compare(a.Number, b.Number))
	})
	for i, gpu := range gpus {
		positions[gpu.UUID] = i
	}
	return gpus, positions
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
	traced := row[5+3*len(EnvelopeMetrics):]
	for i, metric := range EnvelopeMetrics {
		cells := row[5+3*i:]
		mean, known := cells[1].(float64)
		if !known {
			continue
		}
		band := e.bandOf(t, metric, 2*i < len(traced))
		for b := first; b <= last; b++ {
			if b == own || !series.Known(band.Mean.At(b)) {
				band.Low[b] = float32(cells[0].(float64))
				band.Mean[b] = float32(mean)
				band.High[b] = float32(cells[2].(float64))
				if band.Lowest != nil {
					band.Lowest[b], band.Highest[b] = sourcesOf(traced[2*i]), sourcesOf(traced[2*i+1])
				}
			}
		}
	}
}

// sourcesOf reads a string with a 0 or 1 for each GPU, or NULL.
func sourcesOf(value driver.Value) (s Sources) {
	bits, _ := value.(string)
	for position, bit := range bits {
		if bit != '1' {
			continue
		}
		s.Count++
		if s.Count <= maxTraced {
			s.First = append(s.First, position)
		}
	}
	return s
}

func (e *Envelope) bandOf(t *EnvelopeTrack, metric record.Metric, traced bool) Band {
	if _, exists := t.Bands[metric]; !exists {
		unknown := func() series.Values { return slices.Repeat(series.Values{float32(math.NaN())}, e.Len) }
		band := Band{Low: unknown(), Mean: unknown(), High: unknown()}
		if traced {
			band.Lowest, band.Highest = make([]Sources, e.Len), make([]Sources, e.Len)
		}
		t.Bands[metric] = band
	}
	return t.Bands[metric]
}
