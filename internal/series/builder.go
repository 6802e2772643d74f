package series

import (
	"math"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Builder makes a series from rows as they come, in bounded memory: when it is full, it doubles its step.
// It expects each GPU's rows in order of time, and drops what it has of that GPU already, so ranks may share one.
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

type bucket [SignalCount]struct{ total, rows float32 }

// NewBuilder begins a series of at most so many buckets. Each takes under 200 bytes for each GPU.
func NewBuilder(start record.Time, interval time.Duration, most int) *Builder {
	return &Builder{start: start, end: start, interval: interval, step: max(interval, time.Millisecond).Truncate(time.Microsecond), most: max(most, 2), byUUID: map[string]*growingTrack{}}
}

// Add takes in a row that ended at a time.
func (b *Builder) Add(gpu GPU, at record.Time, row *record.Row) {
	t := b.byUUID[gpu.UUID]
	if t == nil {
		t = &growingTrack{}
		b.byUUID[gpu.UUID], b.tracks = t, append(b.tracks, t)
	}
	t.gpu = gpu
	span, last := record.Span{From: max(at.Add(-row.Duration), b.start), To: at}, len(t.measured)-1
	if last >= 0 {
		span.From = max(span.From, t.measured[last].To)
	}
	if span.Duration() <= 0 || row.Duration <= 0 {
		return
	}
	if last >= 0 && span.From == t.measured[last].To {
		t.measured[last].To = at
	} else {
		t.measured = append(t.measured, span)
	}
	for b.end = max(b.end, at); b.end.Sub(b.start) > b.step*time.Duration(b.most); {
		b.coarsen()
	}
	position := int((span.From.Sub(b.start) + span.Duration()/2) / b.step)
	for len(t.buckets) <= position {
		t.buckets = append(t.buckets, bucket{})
	}
	values := signalsOf(&row.Values)
	values[Energy] *= span.Duration().Seconds() / row.Duration.Seconds()
	for signal, value := range values {
		if Known(value) {
			t.buckets[position].take(Signal(signal), float32(value), 1)
		}
	}
}

func (k *bucket) take(signal Signal, total, rows float32) {
	if cell := &k[signal]; signal == MemUsed || signal == MemTotal {
		cell.total, cell.rows = max(cell.total, total), max(cell.rows, rows)
	} else {
		cell.total, cell.rows = cell.total+total, cell.rows+rows
	}
}

func (b *Builder) coarsen() {
	b.step *= 2
	for _, t := range b.tracks {
		merged := make([]bucket, (len(t.buckets)+1)/2)
		for i := range t.buckets {
			for signal, cell := range t.buckets[i] {
				merged[i/2].take(Signal(signal), cell.total, cell.rows)
			}
		}
		t.buckets = merged
	}
}

// Series is a copy of what has come so far. A GPU counts as held from its first row to the last row of any.
func (b *Builder) Series() *Series {
	s := &Series{Start: b.start, Step: b.step, Len: max(1, int((b.end.Sub(b.start)+b.step-1)/b.step)), Interval: b.interval}
	for _, growing := range b.tracks {
		if len(growing.measured) == 0 {
			continue
		}
		t, filled := s.AddTrack(growing.gpu, []record.Span{{From: growing.measured[0].From, To: b.end}}, growing.measured), make([]bool, s.Len)
		for position := range growing.buckets {
			for signal, cell := range growing.buckets[position] {
				if cell.rows == 0 {
					continue
				}
				if filled[position] = true; !Signal(signal).IsSum() {
					cell.total /= cell.rows
				}
				t.Set(Signal(signal), position, float64(cell.total))
			}
		}
		t.Spread(filled)
	}
	return s
}

// signalsOf must agree with signals in package query.
func signalsOf(v *record.Values) (signals [SignalCount]float64) {
	first := func(metrics ...record.Metric) float64 {
		for _, metric := range metrics {
			if value, known := v.Get(metric); known {
				return value
			}
		}
		return math.NaN()
	}
	share := func(of float64, holds bool) float64 {
		if holds {
			return 1
		}
		return 0 * of // unknown stays unknown
	}
	encoder, _ := v.Get(record.EncoderUtil)
	decoder, _ := v.Get(record.DecoderUtil)
	util := max(first(record.GPUUtil, record.SMActive), encoder, decoder)
	sm, sent, received := first(record.SMActive), first(record.PCIeTx, record.PCIeRx), first(record.PCIeRx, record.PCIeTx)
	if sm == 0 && first(record.GPUUtil) >= LullPct {
		sm = math.NaN()
	}
	mask, _ := v.Get(record.ClockEvents)
	bits := func(wanted int64) float64 { return share(first(record.ClockEvents), int64(mask)&wanted != 0) }
	return [SignalCount]float64{
		Util: util, Idle: share(util, util < IdlePct), Lull: share(util, util < LullPct),
		Power: first(record.Power), PowerLimit: first(record.PowerLimit), SMActive: sm,
		Tensor: first(record.TensorActive), PCIe: max(sent, received),
		MemUtil: first(record.MemUtil, record.DRAMActive), Link: first(record.NVLinkTx), Clock: first(record.SMClock), Temp: first(record.Temp),
		PowerCap: bits(PowerCapBits), Thermal: bits(ThermalBits), Slowdown: bits(SlowdownBits),
		CPU: first(record.JobCPU), Read: first(record.JobRead), Write: first(record.JobWrite),
		MemUsed: first(record.MemUsed), MemTotal: first(record.MemTotal), Energy: first(record.Energy),
		ECCErrors: first(record.ECCUncorrected), Remaps: first(record.RowsRemapped), Xids: first(record.XidErrors),
	}
}
