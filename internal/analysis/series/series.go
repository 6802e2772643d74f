// Package series holds GPU readings in equal buckets of time. It is what the rules in diagnose work on.
// query fills one from a store, and Builder from rows as they come.
package series

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Series is some GPUs over one stretch of time, usually an attempt of a run.
type Series struct {
	Start record.Time
	Step  time.Duration // the width of a bucket
	Len   int           // the number of buckets
	// Interval is the time between readings. Step is never shorter.
	Interval time.Duration
	Tracks   []*Track
	// Hosts are the recordings that have a host stream. Only a report's series has them.
	Hosts []*Host
	// Traced are the GPUs whose kernels were traced, likewise.
	Traced []Traced
	// Detail, if there is one, has a few of the GPUs over a part of the time, in finer buckets.
	Detail *Series
	// Zooms have all the GPUs over short times, in finer buckets.
	Zooms []*Series
}

// GPU says whose readings a track has.
type GPU struct {
	record.GPU
	Node string
	// Number is what the node calls the GPU, which under a device cgroup is not its Index.
	Number int
	Ranks  []int
	// Step is the job step that used it. Only GPUs of one step are peers.
	Step string
}

// Track is one GPU's readings. Each of its slices has an element for each bucket.
type Track struct {
	GPU
	// Spans is when the job held the GPU.
	Spans []record.Span
	// Held is the seconds of each bucket in Spans, and Measured those of them that have readings.
	Held, Measured []float32
	// Values is nil for a signal that was never known.
	Values [SignalCount]Values
	// StuckUtil and StuckSM are what DropStuckReadings dropped.
	StuckUtil, StuckSM Stuck
}

// Values is a signal over time. Unknown is NaN, so that every comparison with it is false.
type Values []float32

// At is NaN where nothing is known, even if v is nil.
func (v Values) At(bucket int) float64 {
	if bucket < 0 || bucket >= len(v) {
		return math.NaN()
	}
	return float64(v[bucket])
}

// Known reports whether a value is a number.
func Known(value float64) bool { return !math.IsNaN(value) }

// New makes a series with no tracks. Its buckets are an interval wide, or wider if that would make more than most.
func New(span record.Span, interval time.Duration, most int) *Series {
	step := max(interval, (span.Duration()+time.Duration(most)*time.Microsecond)/time.Duration(most),
		time.Millisecond).Truncate(time.Microsecond)
	return &Series{Start: span.From, Step: step, Len: max(1, int((span.Duration()+step-1)/step)), Interval: interval}
}

// AddTrack adds a GPU that was held and measured in some spans, of which neither set overlaps itself.
func (s *Series) AddTrack(gpu GPU, held, measured []record.Span) *Track {
	t := &Track{GPU: gpu, Spans: held, Held: s.secondsIn(held), Measured: s.secondsIn(measured)}
	for b := range t.Measured {
		t.Measured[b] = min(t.Measured[b], t.Held[b])
	}
	s.Tracks = append(s.Tracks, t)
	return t
}

// Merge sorts some spans, and joins those that touch.
func Merge(spans []record.Span) (disjoint []record.Span) {
	slices.SortFunc(spans, func(a, b record.Span) int { return cmp.Compare(a.From, b.From) })
	for _, span := range spans {
		if last := len(disjoint) - 1; last >= 0 && span.From <= disjoint[last].To {
			disjoint[last].To = max(disjoint[last].To, span.To)
		} else {
			disjoint = append(disjoint, span)
		}
	}
	return disjoint
}

func (s *Series) secondsIn(spans []record.Span) []float32 {
	seconds := make([]float32, s.Len)
	for _, span := range spans {
		s.Overlap(span, func(bucket int, overlap float64) { seconds[bucket] += float32(overlap) })
	}
	return seconds
}

// Overlap visits the buckets that a span touches, with the seconds that they have in common.
func (s *Series) Overlap(span record.Span, visit func(bucket int, seconds float64)) {
	for b := max(0, int(span.From.Sub(s.Start)/s.Step)); b < s.Len && s.Time(b) < span.To; b++ {
		if overlap := min(span.To, s.Time(b+1)).Sub(max(span.From, s.Time(b))); overlap > 0 {
			visit(b, overlap.Seconds())
		}
	}
}

// Time is when a bucket begins.
func (s *Series) Time(bucket int) record.Time { return s.Start.Add(time.Duration(bucket) * s.Step) }

// Seconds is the length of so many buckets.
func (s *Series) Seconds(buckets int) float64 { return float64(buckets) * s.Step.Seconds() }

// Set stores a value.
func (t *Track) Set(signal Signal, bucket int, value float64) {
	if t.Values[signal] == nil {
		t.Values[signal] = make(Values, len(t.Held))
		for b := range t.Values[signal] {
			t.Values[signal][b] = float32(math.NaN())
		}
	}
	t.Values[signal][bucket] = float32(value)
}

// Spread gives levels to the measured buckets in which no row's middle fell, as jitter or a long row leaves them.
// filled says which buckets got rows. The nearest of those within the same measured stretch stands in.
func (t *Track) Spread(filled []bool) {
	for from := 0; from < len(filled); from++ {
		to := from
		for to < len(filled) && !filled[to] && t.Measured[to] > 0 {
			to++
		}
		before := from > 0 && filled[from-1]
		after := to < len(filled) && filled[to]
		for b := from; b < to && (before || after); b++ {
			source := to
			if !after || before && b-from < to-1-b {
				source = from - 1
			}
			for signal, values := range t.Values {
				if values != nil && !Signals[signal].IsSum() {
					values[b] = values[source]
				}
			}
		}
		from = to
	}
}

// Mean is a signal's mean over the buckets from one up to another, weighted by measured time. It is NaN if unknown.
func (t *Track) Mean(signal Signal, from, to int) float64 {
	var sum, seconds float64
	for b := from; b < min(to, len(t.Values[signal])); b++ {
		if value := t.Values[signal].At(b); Known(value) {
			sum = sum + value*float64(t.Measured[b])
			seconds = seconds + float64(t.Measured[b])
		}
	}
	return sum / seconds
}

// Peak is NaN if the signal is unknown.
func (t *Track) Peak(signal Signal) float64 {
	peak := math.NaN()
	for _, value := range t.Values[signal] {
		if !Known(peak) || float64(value) > peak {
			peak = float64(value)
		}
	}
	return peak
}

// Total adds up a signal's known values.
func (t *Track) Total(signal Signal) (total float64) {
	for _, value := range t.Values[signal] {
		if Known(float64(value)) {
			total += float64(value)
		}
	}
	return total
}
