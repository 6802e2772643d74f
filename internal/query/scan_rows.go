package query

import (
	"cmp"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/parquetscan"
	"github.com/gpuwrap/gpuwrap/internal/progress"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
)

// numbers has NaN for NULL. One alone stands for every row.
type numbers = parquetscan.Numbers

var unknown = numbers{math.NaN()}

func isUnknown(values numbers) bool { return len(values) == 1 && math.IsNaN(values[0]) }

// column is a metric, or one of these.
type column = record.Metric

const (
	columnAt = record.MetricCount + iota
	columnDuration
	columnUUID
	columnEnergyMethod
	columnCount
)

var scannedColumns = func() (columns []parquetscan.Column) {
	for _, metric := range record.Metrics {
		columns = append(columns, parquetscan.Column{Name: metric.Name})
	}
	return append(columns, parquetscan.Column{Name: "collected_at", Kind: parquetscan.Time, Required: true}, parquetscan.Column{Name: "duration_s", Required: true},
		parquetscan.Column{Name: "uuid", Kind: parquetscan.Text, Required: true}, parquetscan.Column{Name: "energy_method", Kind: parquetscan.Text})
}()

// longestRowS is thirty years, which in microseconds is still exact.
const longestRowS = 1e9

var (
	errStrangeGPU = errors.New("some are of a GPU that its footer does not list")
	errDuration   = errors.New("column duration_s has a value that is no length of time")
)

// scanner is one thread's part in a scan.
type scanner struct {
	group *parquetscan.Group
	task  *progress.Task
	fault error // in the group's values

	// Reused from group to group.
	floats  arena[float64]
	indexes arena[int32]
	buckets []bucketRows
	byCode  [][]int32
}

// arena lends memory, and takes it all back at once.
type arena[T any] struct {
	memory []T
	used   int
}

func (a *arena[T]) take(count int) []T {
	if a.used+count > len(a.memory) {
		a.memory, a.used = make([]T, 2*max(count, len(a.memory))), 0
	}
	a.used += count
	return a.memory[a.used-count : a.used : a.used]
}

func (s *scanner) scanGroup(recording *recordingPlan) error {
	s.fault = nil
	uuids, codes := s.group.Texts(int(columnUUID))
	for _, uuid := range uuids {
		if recording.shares[uuid] == nil && !slices.ContainsFunc(recording.gpus, func(gpu record.GPU) bool { return gpu.UUID == uuid }) {
			return errStrangeGPU
		}
	}
	for code, positions := range s.split(codes, len(uuids)) {
		s.floats.used, s.indexes.used = 0, 0
		all := &rows{scanner: s, count: cmp.Or(len(positions), s.group.Rows), positions: positions}
		if recording.host != nil {
			recording.host.take(all)
		}
		if share := recording.shares[uuids[code]]; share != nil {
			for _, window := range share.windows {
				scanWindow(all, window, share, recording.phases)
			}
		}
	}
	return s.fault
}

// split yields the rows that have each code, or nil where that is all of them.
func (s *scanner) split(codes numbers, distinct int) iter.Seq2[int, []int32] {
	return func(yield func(int, []int32) bool) {
		if len(codes) == 1 {
			_ = math.IsNaN(codes[0]) || yield(int(codes[0]), nil)
			return
		}
		s.byCode = slices.Grow(s.byCode[:0], distinct)[:distinct]
		for code := range s.byCode {
			s.byCode[code] = s.byCode[code][:0]
		}
		for row, code := range codes {
			if !math.IsNaN(code) {
				s.byCode[int(code)] = append(s.byCode[int(code)], int32(row))
			}
		}
		for code, positions := range s.byCode {
			if len(positions) > 0 && !yield(code, positions) {
				return
			}
		}
	}
}

func scanWindow(all *rows, window runs.Window, share *sharePlan, phases []phaseStart) {
	owned := all.within(window.Span)
	if owned == nil {
		return
	}
	if !window.OwnsCard {
		owned = new(*owned)
		owned.columns[record.Power], owned.columns[record.Energy], owned.columns[columnEnergyMethod] = unknown, unknown, unknown
	}
	if share.tally != nil {
		share.tally.takeAll(owned)
	}
	takePhases(owned, phases)
	for _, track := range share.tracks {
		track.take(owned, share.shift)
	}
}

// rows are some of a row group's. Their columns are fetched when first asked for.
type rows struct {
	*scanner
	count     int
	positions []int32 // in the group, rising; nil for all
	columns   [columnCount]numbers
	lengths   []float64   // see micros
	times     *[2]float64 // see extent
	// kept is the share of each row's time that clipping left, or nil.
	kept []float64
}

func (r *rows) column(c column) numbers {
	if r.columns[c] != nil {
		return r.columns[c]
	}
	values := r.group.Numbers(int(c))
	if len(values) > 1 && r.positions != nil {
		if first := int(r.positions[0]); int(r.positions[r.count-1]) == first+r.count-1 {
			values = values[first : first+r.count]
		} else {
			gathered := r.floats.take(r.count)
			for i, position := range r.positions {
				gathered[i] = values[position]
			}
			values = gathered
		}
	}
	if c == record.Energy && r.kept != nil && !isUnknown(values) {
		scaled := r.floats.take(r.count)
		for i, kept := range r.kept {
			scaled[i] = values.At(i) * kept
		}
		values = scaled
	}
	r.columns[c] = values
	return values
}

// each has a value for every row.
func (r *rows) each(c column) []float64 {
	values := r.column(c)
	if len(values) == r.count {
		return values
	}
	repeated := r.floats.take(r.count)
	for i := range repeated {
		repeated[i] = values[0]
	}
	return repeated
}

// micros is the time that each row stands for, in whole microseconds, which add up exactly.
func (r *rows) micros() []float64 {
	if r.lengths == nil {
		r.lengths = r.floats.take(r.count)
		for i, seconds := range r.each(columnDuration) {
			if seconds >= 0 && seconds < longestRowS {
				r.lengths[i] = float64(int64(seconds*1e6 + 0.5))
			} else {
				r.lengths[i], r.fault = 0, errDuration
			}
		}
	}
	return r.lengths
}

// peak is NaN if unknown.
func (r *rows) peak(c column) float64 {
	if r.positions == nil && !isUnknown(r.columns[c]) {
		if peak, stated := r.group.Peak(int(c)); stated {
			return peak
		}
	}
	return peakOf(r.column(c))
}

func peakOf(values []float64) float64 {
	peak := math.Inf(-1)
	for _, value := range values {
		if value > peak {
			peak = value
		}
	}
	if math.IsInf(peak, -1) {
		return math.NaN()
	}
	return peak
}

// extent is when the rows begin and end.
func (r *rows) extent() (began, ended float64) {
	if r.times == nil {
		began, ended = math.Inf(1), math.Inf(-1)
		micros := r.micros()
		for i, end := range r.each(columnAt) {
			if start := end - micros[i]; start < began {
				began = start
			} else if math.IsNaN(end) {
				began = math.Inf(-1) // so that within looks at each row, and drops this one
			}
			if end > ended {
				ended = end
			}
		}
		r.times = &[2]float64{began, ended}
	}
	return r.times[0], r.times[1]
}

// within clips the rows to a span, as the view gpu_samples does. It is nil if none is left.
func (r *rows) within(span record.Span) *rows {
	const forever = 1 << 59
	if span.From < -forever && span.To > forever {
		return r
	}
	first, last := float64(span.From), float64(span.To)
	if began, ended := r.extent(); began >= first && ended <= last {
		return r
	} else if ended < first || began > last {
		return nil
	}
	ends, micros := r.each(columnAt), r.micros()
	from, to := r.count, 0
	for i, end := range ends {
		if end >= first && end-micros[i] <= last {
			from, to = min(from, i), i+1
		}
	}
	most := max(0, to-from)
	positions, clippedEnds, lengths, kept := r.indexes.take(most)[:0], r.floats.take(most)[:0], r.floats.take(most)[:0], r.floats.take(most)[:0]
	for i := from; i < to; i++ {
		end := min(ends[i], last)
		length, share := end-max(ends[i]-micros[i], first), 1.0
		if !(length > 0 || length == 0 && micros[i] == 0) {
			continue
		}
		if length < micros[i] {
			share = length / micros[i]
		}
		if r.kept != nil {
			share *= r.kept[i]
		}
		position := int32(i)
		if r.positions != nil {
			position = r.positions[i]
		}
		positions, clippedEnds, lengths, kept = append(positions, position), append(clippedEnds, end), append(lengths, length), append(kept, share)
	}
	if len(positions) == 0 {
		return nil
	}
	clipped := &rows{scanner: r.scanner, count: len(positions), positions: positions, lengths: lengths, kept: kept}
	for c, values := range r.columns {
		if isUnknown(values) {
			clipped.columns[c] = unknown
		}
	}
	clipped.columns[columnAt] = clippedEnds
	return clipped
}
