package series

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Builder makes a series from rows as they come, in bounded memory: when it is full, it doubles its step.
// It drops the time that it has of a GPU already, so ranks may share one, and their rows may come in any order.
type Builder struct {
	start          record.Time
	interval, step time.Duration
	most           int
	end            record.Time
	tracks         []*growingTrack
	byUUID         map[string]*growingTrack
}

type growingTrack struct {
	gpu      GPU
	measured []record.Span
	buckets  []bucket
}

type bucket [SignalCount]struct{ total, weight float32 }

// NewBuilder begins a series of at most so many buckets. Each takes under 200 bytes for each GPU.
func NewBuilder(start record.Time, interval time.Duration, most int) *Builder {
	return &Builder{
		start: start, end: start, interval: interval, step: max(interval, time.Millisecond).Truncate(time.Microsecond),
		most: max(most, 2), byUUID: map[string]*growingTrack{},
	}
}

// Add takes in a row that ended at a time.
func (b *Builder) Add(gpu GPU, at record.Time, row *record.Row) {
	t := b.byUUID[gpu.UUID]
	if t == nil {
		t = &growingTrack{}
		b.byUUID[gpu.UUID] = t
		b.tracks = append(b.tracks, t)
	}
	t.gpu = gpu
	span := t.measure(record.Span{From: max(at.Add(-row.Duration), b.start), To: at})
	if span.Duration() <= 0 {
		return
	}
	for b.end = max(b.end, at); b.end.Sub(b.start) > b.step*time.Duration(b.most); {
		b.coarsen()
	}
	position := int((span.From.Sub(b.start) + span.Duration()/2) / b.step)
	for len(t.buckets) <= position {
		t.buckets = append(t.buckets, bucket{})
	}
	for signal, info := range Signals {
		value, weight := info.of(&row.Values), 1.0
		if info.aggregate == mean {
			weight = span.Duration().Seconds()
		}
		if Known(value) {
			t.buckets[position].take(Signal(signal), float32(value*weight), float32(weight))
		}
	}
}

// measure adds the first part of a span that is not yet measured, and returns it.
func (t *growingTrack) measure(span record.Span) record.Span {
	next := len(t.measured)
	for next > 0 && t.measured[next-1].From > span.From {
		next--
	}
	if next > 0 {
		span.From = max(span.From, t.measured[next-1].To)
	}
	if next < len(t.measured) {
		span.To = min(span.To, t.measured[next].From)
	}
	if span.Duration() <= 0 {
		return span
	}
	joined, from, to := span, next, next
	if next > 0 && t.measured[next-1].To == span.From {
		joined.From, from = t.measured[next-1].From, next-1
	}
	if next < len(t.measured) && t.measured[next].From == span.To {
		joined.To, to = t.measured[next].To, next+1
	}
	t.measured = slices.Replace(t.measured, from, to, joined)
	return span
}

func (k *bucket) take(signal Signal, total, weight float32) {
	cell := &k[signal]
	if Signals[signal].IsPeak() {
		cell.total = max(cell.total, total)
		cell.weight = max(cell.weight, weight)
	} else {
		cell.total = cell.total + total
		cell.weight = cell.weight + weight
	}
}

func (b *Builder) coarsen() {
	b.step *= 2
	for _, t := range b.tracks {
		merged := make([]bucket, (len(t.buckets)+1)/2)
		for i := range t.buckets {
			for signal, cell := range t.buckets[i] {
				merged[i/2].take(Signal(signal), cell.total, cell.weight)
			}
		}
		t.buckets = merged
	}
}

// Series is a copy of what has come so far. A GPU counts as held from its first row to the last row of any.
func (b *Builder) Series() *Series {
	s := &Series{
		Start: b.start, Step: b.step, Len: max(1, int((b.end.Sub(b.start)+b.step-1)/b.step)), Interval: b.interval,
	}
	for _, growing := range b.tracks {
		if len(growing.measured) == 0 {
			continue
		}
		t, filled := s.AddTrack(growing.gpu, []record.Span{{From: growing.measured[0].From, To: b.end}},
			growing.measured), make([]bool, s.Len)
		for position := range growing.buckets {
			for signal, cell := range growing.buckets[position] {
				if cell.weight == 0 {
					continue
				}
				filled[position] = true
				if !Signals[signal].IsSum() {
					cell.total /= cell.weight
				}
				t.Set(Signal(signal), position, float64(cell.total))
			}
		}
		t.Spread(filled)
	}
	return s
}
