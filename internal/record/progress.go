package record

import (
	"math"
	"slices"
)

// maxProgress bounds the size of a footer.
const maxProgress = 32

// Progress is the course of a job's marked work, in a bounded number of spans. Each runs from the end of the one
// before, so the first has no length. Neighbours are joined where the rate changes least.
type Progress []WorkSpan

// WorkSpan ends at a mark of work.
type WorkSpan struct {
	To    Time    `json:"to"`
	Work  float64 `json:"work"`
	Ticks int     `json:"ticks"` // that had some work
}

// AddTick takes in a tick's work.
func (p *Progress) AddTick(tick *Tick) {
	work := 0.0
	for _, mark := range tick.Marks {
		if mark.Work != nil {
			work += *mark.Work
		}
	}
	if work > 0 {
		p.Add(WorkSpan{To: tick.At, Work: work, Ticks: 1})
	}
}

// Add takes in later spans.
func (p *Progress) Add(spans ...WorkSpan) {
	if len(spans) == 0 {
		return
	}
	all := slices.Concat(*p, Progress(spans)) // a copy, since totals are copied by value
	for len(all) > maxProgress {
		least := 2
		for i := 3; i < len(all); i++ {
			if all.bendBefore(i) < all.bendBefore(least) {
				least = i
			}
		}
		all[least].Work += all[least-1].Work
		all[least].Ticks += all[least-1].Ticks
		all = slices.Delete(all, least-1, least)
	}
	*p = all
}

// bendBefore is how much the curve of work over time would change, by area, if a span took in the one before it.
func (p Progress) bendBefore(i int) float64 {
	return math.Abs(p[i].Work*p.Seconds(i-1) - p[i-1].Work*p.Seconds(i))
}

// Seconds is the length of a span other than the first.
func (p Progress) Seconds(i int) float64 { return p[i].To.Sub(p[i-1].To).Seconds() }
