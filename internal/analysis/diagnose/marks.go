package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Marks have stopped once the job has been silent for this many times as long as it otherwise is.
const overdueFactor = 2

// unmarked is the part of a wait in which the job's marks had stopped. It is empty if they went on.
func (d *diagnosis) unmarked(wait stretch) stretch {
	whole := record.Span{From: d.Time(wait.from), To: d.Time(wait.to)}
	silences := silencesIn(whole, d.job.Marked)
	if len(silences) == 0 {
		return stretch{}
	}
	longest := silences[0]
	if longest == whole {
		return wait
	}
	var usual time.Duration
	if len(silences) > 1 {
		usual = silences[1].Duration()
	}
	// A mark at the very edge of a wait belongs to the work beside it.
	if whole.Duration()-longest.Duration() > max(2*d.Step, sustainedS*time.Second) {
		usual = max(usual, d.job.Marked.UsualGap())
	}
	if longest.Duration() <= overdueFactor*usual {
		return stretch{}
	}
	nearest := func(at record.Time) int { return int((at.Sub(d.Start) + d.Step/2) / d.Step) }
	return stretch{nearest(longest.From), nearest(longest.To)}
}

// silencesIn lists the parts of a span that have no mark, the longest first.
func silencesIn(whole record.Span, marked record.Marked) (silences []record.Span) {
	from := whole.From
	for _, span := range marked {
		if span.From > from && span.From < whole.To {
			silences = append(silences, record.Span{From: from, To: span.From})
		}
		if span.From < whole.To {
			from = max(from, span.To)
		}
	}
	if from < whole.To {
		silences = append(silences, record.Span{From: from, To: whole.To})
	}
	slices.SortStableFunc(silences, func(a, b record.Span) int { return cmp.Compare(b.Duration(), a.Duration()) })
	return silences
}
