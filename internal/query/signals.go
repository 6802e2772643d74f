package query

import (
	"math"
	"sync"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/series"
)

// trackSums gathers a track's signals from several threads.
type trackSums struct {
	sync.Mutex
	series *series.Series
	track  *series.Track
	filled []bool
	cells  [series.SignalCount][]cell
}

// cell is a signal in a bucket: the sum or peak of the rows that have it.
type cell struct{ value, rows float64 }

// bucketRows are neighbouring rows whose middles lie in one bucket.
type bucketRows struct{ bucket, from, to int }

// take adds rows whose times are on the series' clock once shifted.
func (t *trackSums) take(r *rows, shift record.Time) {
	s := t.series
	if r = r.within(record.Span{From: s.Start - shift, To: s.Time(s.Len) - shift}); r == nil {
		return
	}
	buckets, signals := r.inBuckets(s.Start-shift, s.Step.Microseconds()), r.signals()
	t.Lock()
	defer t.Unlock()
	if t.filled == nil {
		t.filled = make([]bool, s.Len)
	}
	for _, b := range buckets {
		t.filled[b.bucket] = true
	}
	for signal, values := range signals {
		if isUnknown(values) {
			continue
		}
		if t.cells[signal] == nil {
			t.cells[signal] = make([]cell, s.Len)
		}
		if signal := series.Signal(signal); signal == series.MemUsed || signal == series.MemTotal {
			raiseCells(t.cells[signal], values, buckets)
		} else {
			addToCells(t.cells[signal], values, buckets)
		}
	}
}

// inBuckets leaves out the rows that stand for no time.
func (r *rows) inBuckets(origin record.Time, step int64) []bucketRows {
	buckets, micros := r.buckets[:0], r.micros()
	var began, ended int64
	for row, end := range r.each(columnAt) {
		if micros[row] == 0 {
			ended = began
			continue
		}
		if middle := (2*(int64(end)-int64(origin)) - int64(micros[row])) >> 1; middle < began || middle >= ended {
			bucket := middle / step
			buckets, began, ended = append(buckets, bucketRows{bucket: int(bucket), from: row}), bucket*step, (bucket+1)*step
		}
		buckets[len(buckets)-1].to = row + 1
	}
	r.buckets = buckets
	return buckets
}

func addToCells(cells []cell, values numbers, buckets []bucketRows) {
	for _, b := range buckets {
		sum, count := values[0]*float64(b.to-b.from), b.to-b.from
		if len(values) > 1 {
			sum, count = sumKnown(values[b.from:b.to])
		}
		cells[b.bucket].value += sum
		cells[b.bucket].rows += float64(count)
	}
}

func sumKnown(values []float64) (sum float64, count int) {
	// Four sums do not wait for each other, and NULL is rare enough to be worth a second pass.
	var a, b, c, d float64
	rest := values
	for ; len(rest) >= 4; rest = rest[4:] {
		a, b, c, d = a+rest[0], b+rest[1], c+rest[2], d+rest[3]
	}
	for _, value := range rest {
		a += value
	}
	if all := (a + b) + (c + d); !math.IsNaN(all) {
		return all, len(values)
	}
	for _, value := range values {
		if !math.IsNaN(value) {
			sum, count = sum+value, count+1
		}
	}
	return sum, count
}

func raiseCells(cells []cell, values numbers, buckets []bucketRows) {
	for _, b := range buckets {
		peak := values[0]
		if len(values) > 1 {
			peak = peakOf(values[b.from:b.to])
		}
		if c := &cells[b.bucket]; !math.IsNaN(peak) && (c.rows == 0 || peak > c.value) {
			*c = cell{peak, 1}
		}
	}
}

func (t *trackSums) finish() {
	for signal, cells := range t.cells {
		for bucket, c := range cells {
			if c.rows == 0 {
				continue
			}
			if !series.Signal(signal).IsSum() {
				c.value /= c.rows
			}
			t.track.Set(series.Signal(signal), bucket, c.value)
		}
	}
	t.track.Spread(t.filled)
}

// signals must agree with signalsOf in package series.
func (r *rows) signals() [series.SignalCount]numbers {
	util := r.raised(r.raised(r.either(record.GPUUtil, record.SMActive), record.EncoderUtil), record.DecoderUtil)
	return [series.SignalCount]numbers{
		series.Util: util, series.Idle: r.below(util, series.IdlePct), series.Lull: r.below(util, series.LullPct),
		series.Power: r.column(record.Power), series.PowerLimit: r.column(record.PowerLimit), series.SMActive: r.believedSM(),
		series.Tensor: r.column(record.TensorActive), series.PCIe: r.raised(r.either(record.PCIeTx, record.PCIeRx), record.PCIeRx),
		series.MemUtil: r.either(record.MemUtil, record.DRAMActive), series.Link: r.column(record.NVLinkTx),
		series.Clock: r.column(record.SMClock), series.Temp: r.column(record.Temp),
		series.PowerCap: r.flagged(series.PowerCapBits), series.Thermal: r.flagged(series.ThermalBits), series.Slowdown: r.flagged(series.SlowdownBits),
		series.CPU: r.column(record.JobCPU), series.Read: r.column(record.JobRead), series.Write: r.column(record.JobWrite),
		series.MemUsed: r.column(record.MemUsed), series.MemTotal: r.column(record.MemTotal), series.Energy: r.column(record.Energy),
		series.ECCErrors: r.column(record.ECCUncorrected), series.Remaps: r.column(record.RowsRemapped), series.Xids: r.column(record.XidErrors),
	}
}

// either is a metric or, where that is unknown, another.
func (r *rows) either(first, second record.Metric) numbers {
	values := r.column(first)
	if isUnknown(values) {
		return r.column(second)
	}
	if _, known := sumKnown(values); known == len(values) {
		return values
	}
	merged, others := r.floats.take(r.count), r.column(second)
	for i, value := range values {
		if merged[i] = value; math.IsNaN(value) {
			merged[i] = others.At(i)
		}
	}
	return merged
}

// raised has a metric in place of a known value that is lower.
func (r *rows) raised(values numbers, metric record.Metric) numbers {
	if isUnknown(values) || !(r.peak(metric) > 0) {
		return values
	}
	merged, others := r.floats.take(r.count), r.column(metric)
	for i := range merged {
		if merged[i] = values.At(i); others.At(i) > merged[i] {
			merged[i] = others.At(i)
		}
	}
	return merged
}

func (r *rows) below(values numbers, level float64) numbers {
	shares := r.floats.take(len(values))
	for i, value := range values {
		if shares[i] = 0 * value; value < level { // unknown stays unknown
			shares[i] = 1
		}
	}
	return shares
}

func (r *rows) flagged(bits int64) numbers {
	masks := r.column(record.ClockEvents)
	shares := r.floats.take(len(masks))
	for i, mask := range masks {
		shares[i] = 0*mask + float64(int64(min(uint64(int64(mask)&bits), 1)))
	}
	return shares
}

func (r *rows) believedSM() numbers {
	believed, util := r.floats.take(r.count), r.column(record.GPUUtil)
	for i, sm := range r.each(record.SMActive) {
		if believed[i] = sm; sm == 0 && util.At(i) >= series.LullPct {
			believed[i] = math.NaN()
		}
	}
	return believed
}
