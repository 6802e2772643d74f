package diagnose

import (
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
)

// stretch is the buckets from one up to, and not including, another.
type stretch struct{ from, to int }

func (s stretch) len() int { return s.to - s.from }

func (s stretch) has(bucket int) bool { return s.from <= bucket && bucket < s.to }

// covers reports whether s has most of another stretch in it.
func (s stretch) covers(other stretch) bool {
	return 2*(min(s.to, other.to)-max(s.from, other.from)) > other.len()
}

// mostly reports whether something holds in more than half of the buckets.
func (s stretch) mostly(holds func(bucket int) bool) bool {
	count := 0
	for b := s.from; b < s.to; b++ {
		if holds(b) {
			count++
		}
	}
	return 2*count > s.len()
}

// stretches finds where something holds, and bridges breaks of up to so many buckets.
func stretches(within stretch, bridge int, holds func(bucket int) bool) (found []stretch) {
	for b := within.from; b < within.to; b++ {
		if !holds(b) {
			continue
		}
		last := len(found) - 1
		if last >= 0 && b-found[last].to <= bridge {
			found[last].to = b + 1
		} else {
			found = append(found, stretch{b, b + 1})
		}
	}
	return found
}

// mean is a weighted mean that passes over unknown values. With none, it is NaN.
type mean struct{ total, weight float64 }

func (m *mean) add(value, weight float64) {
	if series.Known(value) && weight > 0 {
		m.total = m.total + value*weight
		m.weight = m.weight + weight
	}
}

func (m mean) value() float64 { return m.total / m.weight }

// known lists a signal's known values in a stretch.
func known(values series.Values, within stretch) (list []float64) {
	for b := within.from; b < within.to; b++ {
		value := values.At(b)
		if series.Known(value) {
			list = append(list, value)
		}
	}
	return list
}

// quantile sorts its values. It is NaN if there are none.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	slices.Sort(values)
	at := q * float64(len(values)-1)
	low := int(at)
	return values[low] + (values[min(low+1, len(values)-1)]-values[low])*(at-float64(low))
}

func median(values []float64) float64 { return quantile(values, 0.5) }

func medianOf[T any](items []T, get func(T) float64) float64 {
	var values []float64
	for _, item := range items {
		value := get(item)
		if series.Known(value) {
			values = append(values, value)
		}
	}
	return median(values)
}

func sum(values []float32) (total float64) {
	for _, value := range values {
		total += float64(value)
	}
	return total
}

// clamp keeps a share between 0 and 1, and takes an unknown one as 0.
func clamp(share float64) float64 {
	if share > 0 {
		return min(share, 1)
	}
	return 0
}

func finite(value float64) bool { return series.Known(value) && !math.IsInf(value, 0) }

func all(int) float64 { return 1 }
