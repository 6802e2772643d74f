package sampler

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// remindPeriod is how often a sensor that goes on lying is noticed again, for recordings that began meanwhile.
const remindPeriod = 30 * time.Second

// lie is a sensor's history of impossible readings. The event stays the first one, so a recording keeps it once.
type lie struct {
	first     record.Event
	noticedAt record.Time
}

func (p *probe) powerWasImpossible() bool {
	isPower := func(found record.Impossible) bool { return found.Metric == record.Power }
	return slices.ContainsFunc(p.screen.Found, isPower)
}

// impossibleReadings empties the screen into notices.
func (p *probe) impossibleReadings(at record.Time) (notices []Notice) {
	for _, found := range p.screen.Found {
		earlier, known := p.lies[found.Metric]
		if known && at.Sub(earlier.noticedAt) < remindPeriod {
			continue
		}
		event, topic := earlier.first, ""
		if !known {
			event, topic = found.Event(at, p.device.UUID), "impossible "+record.Metrics[found.Metric].Name
		}
		p.lies[found.Metric] = lie{event, at}
		notices = append(notices, p.notice(at, event, topic))
	}
	p.screen.Found = p.screen.Found[:0]
	return notices
}
