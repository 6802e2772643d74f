package html

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// clock lays a run's attempts end to end.
type clock []runs.Attempt

func (c clock) elapsed(t record.Time) float64 {
	attempt := c[0]
	for _, later := range c[1:] {
		if later.Span.From <= t {
			attempt = later
		}
	}
	return (attempt.Elapsed + min(max(t, attempt.Span.From), attempt.Span.To).Sub(attempt.Span.From)).Seconds()
}

// clockSpan is a stretch of the axis in which the clock does not jump. It lasts until the next one.
// The scripts get offsets and not a zone's rules, so a page reads the same wherever it is opened.
type clockSpan struct {
	From    float64 `json:"from_s"`
	Unix    float64 `json:"unix_s"` // at From
	Offset  int     `json:"offset_s"`
	Zone    string  `json:"zone"`
	Attempt int     `json:"attempt"`
}

// spans has one for each attempt, and another wherever the zone's offset changes within it.
func (c clock) spans(zone *time.Location) (spans []clockSpan) {
	for _, attempt := range c {
		start, end := attempt.Span.From.UTC().In(zone), attempt.Span.To.UTC()
		for at := start; ; {
			name, offset := at.Zone()
			spans = append(spans, clockSpan{
				From: (attempt.Elapsed + at.Sub(start)).Seconds(), Unix: float64(at.UnixMicro()) / 1e6,
				Offset: offset, Zone: name, Attempt: attempt.Number,
			})
			_, next := at.ZoneBounds()
			if !next.After(at) || !next.Before(end) {
				break
			}
			at = next
		}
	}
	return spans
}

func moment(t record.Time) string { return text.Moment(t.UTC()) }
