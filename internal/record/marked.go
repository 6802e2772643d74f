package record

import (
	"cmp"
	"slices"
	"time"
)

// maxMarked bounds the size of a footer.
const maxMarked = 16

// Marked says when a job made marks, in a bounded number of spans. Every mark lies in a span, and the gaps
// between the spans are the longest times that had none.
type Marked []Span

// AddTick takes in a tick's marks. Work of 0 shows no progress, and is left out.
func (m *Marked) AddTick(tick *Tick) {
	first := slices.IndexFunc(tick.Marks, func(mark Phase) bool {
		return mark.Name != "" || mark.Work != nil && *mark.Work > 0
	})
	if first >= 0 {
		// A tick's marks of work are folded into its first, so the last may be as late as the tick.
		m.Add(Span{min(tick.Marks[first].StartedAt, tick.At), tick.At})
	}
}

// Add takes in spans, in any order.
func (m *Marked) Add(spans ...Span) {
	if len(spans) == 0 {
		return
	}
	all := slices.Concat(*m, Marked(spans)) // a copy, since totals are copied by value
	slices.SortFunc(all, func(a, b Span) int { return cmp.Compare(a.From, b.From) })
	for len(all) > 1 {
		closest := 1
		for i := 2; i < len(all); i++ {
			if all.gapBefore(i) < all.gapBefore(closest) {
				closest = i
			}
		}
		if len(all) <= maxMarked && all.gapBefore(closest) > 0 {
			break
		}
		all[closest-1].To = max(all[closest-1].To, all[closest].To)
		all = slices.Delete(all, closest, closest+1)
	}
	*m = all
}

// AddShifted takes in another recording's marks, whose clock is behind by shift.
func (m *Marked) AddShifted(other Marked, shift Time) {
	shifted := make([]Span, len(other))
	for i, span := range other {
		shifted[i] = Span{span.From + shift, span.To + shift}
	}
	m.Add(shifted...)
}

func (m Marked) gapBefore(i int) Time { return m[i].From - m[i-1].To }

// Last is when the latest mark was made, or 0.
func (m Marked) Last() Time {
	if len(m) == 0 {
		return 0
	}
	return m[len(m)-1].To
}

// UsualGap is how long the job goes without a mark as a matter of routine: the third longest gap, so that
// start-up and one fault do not count. It is 0 for a job that has made too few marks to tell.
func (m Marked) UsualGap() time.Duration {
	if len(m) < 3 {
		return 0
	}
	var gaps []Time
	for i := 1; i < len(m); i++ {
		gaps = append(gaps, m.gapBefore(i))
	}
	slices.Sort(gaps)
	return gaps[max(0, len(gaps)-3)].Sub(0)
}
