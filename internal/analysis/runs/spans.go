package runs

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// spans is a set of times: its spans are in order, and do not touch.
type spans []record.Span

// always is wider than any recording, and safe to shift.
var always = record.Span{From: -1 << 60, To: 1 << 60}

func (s spans) union(other spans) spans { return series.Merge(slices.Concat(s, other)) }

// minus keeps a single instant, such as a lone first row, only if other does not hold it.
func (s spans) minus(other spans) (rest spans) {
	for _, span := range s {
		for len(other) > 0 && other[0].To < span.From {
			other = other[1:]
		}
		cut := false
		for _, taken := range other {
			if taken.From > span.To {
				break
			}
			if taken.From == taken.To && span.From < span.To {
				continue
			}
			if taken.From > span.From {
				rest = append(rest, record.Span{From: span.From, To: taken.From})
			}
			span.From, cut = max(span.From, taken.To), true
		}
		if span.From < span.To || !cut {
			rest = append(rest, span)
		}
	}
	return rest
}

func (s spans) shifted(by record.Time) spans {
	moved := make(spans, len(s))
	for i, span := range s {
		moved[i] = record.Span{From: span.From + by, To: span.To + by}
	}
	return moved
}

func (s spans) duration() (total time.Duration) {
	for _, span := range s {
		total += span.Duration()
	}
	return total
}
