package html

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

const (
	maxPhaseSpans, maxEvents   = 1500, 300
	longestPhase, longestLabel = 60, 160
)

type phaseSpan struct {
	Name string  `json:"name"`
	From float64 `json:"from_s"`
	To   float64 `json:"to_s"`
}

// mark is a moment on the timelines.
type mark struct {
	At    float64 `json:"at_s"`
	Tone  string  `json:"tone"`
	Text  string  `json:"text"`
	Clock string  `json:"clock"`
}

func label(s string) string { return text.Truncate(text.Printable(s), longestLabel) }

// phaseSpans follows each step's lowest rank that marks phases. Where two overlap, the later mark wins.
func (c *Charted) phaseSpans(run *runs.Run, most int) (spans []phaseSpan) {
	leaders := run.Leaders()
	for _, m := range run.Members {
		if leaders[m] != m {
			continue
		}
		for _, phase := range m.Phases(nil) {
			if phase.Name != "" {
				spans = append(spans, phaseSpan{
					text.Truncate(label(phase.Name), longestPhase), c.clock.elapsed(phase.StartedAt),
					c.clock.elapsed(m.Span().To),
				})
			}
		}
	}
	slices.SortStableFunc(spans, func(a, b phaseSpan) int { return cmp.Compare(a.From, b.From) })
	for i := 1; i < len(spans); i++ {
		spans[i-1].To = min(spans[i-1].To, spans[i].From)
	}
	return thin(spans, most, c.report.DurationS)
}

// thin gives each of so many equal parts of the run the phase at its middle, if there are more spans than that.
func thin(spans []phaseSpan, most int, duration float64) (kept []phaseSpan) {
	if len(spans) <= most {
		return spans
	}
	width := duration / float64(most)
	for part := range most {
		from, to := float64(part)*width, float64(part+1)*width
		at := sort.Search(len(spans), func(i int) bool { return spans[i].To > from+width/2 })
		if at == len(spans) || spans[at].From > from+width/2 {
			continue
		}
		if last := len(kept) - 1; last >= 0 && kept[last].Name == spans[at].Name && kept[last].To == from {
			kept[last].To = to
		} else {
			kept = append(kept, phaseSpan{spans[at].Name, from, to})
		}
	}
	return kept
}

// foldedEvent stands for those that ranks reported alike at about one time.
type foldedEvent struct {
	report.Event
	where string
	times int
}

// events keeps Xids before all else, if there are too many.
func (c *Charted) events() (kept []foldedEvent, leftOut int) {
	places, latest := map[string]string{}, map[string]int{}
	for _, row := range c.chart.GPUs {
		places[row.UUID] = row.Label
	}
	for _, e := range c.report.Events {
		if at, seen := latest[e.Message]; seen && e.Kind != record.EventXid &&
			e.At.Sub(kept[at].At).Seconds() < max(5, c.report.DurationS/200) {
			kept[at].times++
			continue
		}
		latest[e.Message] = len(kept)
		kept = append(kept,
			foldedEvent{e, cmp.Or(places[valueOf(e.UUID)], fmt.Sprintf("%s rank %d", e.Node, e.TaskRank)), 1})
	}
	if len(kept) <= maxEvents {
		return kept, 0
	}
	slices.SortStableFunc(kept, func(a, b foldedEvent) int { return cmp.Compare(b.weight(), a.weight()) })
	leftOut, kept = len(kept)-maxEvents, kept[:maxEvents]
	slices.SortStableFunc(kept, func(a, b foldedEvent) int { return cmp.Compare(a.At, b.At) })
	return kept, leftOut
}

func (e foldedEvent) weight() int {
	if e.Kind == record.EventXid {
		return 1
	}
	return 0
}

func (e foldedEvent) tone() string { return []string{muted, bad}[e.weight()] }

func (c *Charted) marks() (marks []mark) {
	add := func(at record.Time, tone, words string) {
		marks = append(marks, mark{c.clock.elapsed(at), tone, words, moment(at)})
	}
	for _, attempt := range c.clock[1:] {
		add(attempt.Span.From, active, fmt.Sprintf("attempt %d begins", attempt.Number))
	}
	for _, attempt := range c.report.Attempts {
		if attempt.Failure != nil && attempt.Failure.At != nil {
			add(*attempt.Failure.At, bad, label(attempt.Failure.Summary))
		}
	}
	for _, f := range c.report.Findings {
		if f.Since != nil && c.clock.elapsed(*f.Since) > c.chart.StepS {
			add(*f.Since, warning, words(f.Kind)+" from here")
		}
	}
	events, _ := c.events()
	for _, e := range events {
		add(e.At, e.tone(), label(e.where+": "+e.Message))
	}
	return marks
}
