package sampler

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// remindPeriod is how often a sensor that goes on lying is noticed again, for recordings that began meanwhile.
const remindPeriod = 30 * time.Second

// lie is a sensor's history of impossible readings. The message stays the first one, so a recording keeps it once.
type lie struct {
	message   string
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
		event := record.Event{At: at, Kind: record.EventSensor, UUID: p.device.UUID, Message: earlier.message}
		notice := Notice{Event: event}
		if !known {
			notice.Message, notice.Cause = found.Message(), "impossible "+record.Metrics[found.Metric].Name
		}
		p.lies[found.Metric] = lie{notice.Message, at}
		notices = append(notices, notice)
	}
	p.screen.Found = p.screen.Found[:0]
	return notices
}
