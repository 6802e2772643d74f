package gpu

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// SteadyTotal takes the impossible jumps out of one running counter, for a caller that passes it on as a total.
type SteadyTotal struct {
	last, removed float64
	movedAt       time.Time
}

// Next takes a reading of the given GPU's counter.
// After a fall, which is a reset or the end of a jump, it is unchanged.
func (s *SteadyTotal) Next(total Value, of record.GPU, now time.Time) float64 {
	most := record.Metrics[total.Metric].Most
	if total.Metric == record.Energy {
		most = record.MaxJoules(of.KnownPowerLimitW(), now.Sub(s.movedAt).Seconds())
	}
	gained := total.Value - s.last
	switch {
	case s.movedAt.IsZero(), gained < 0:
		s.removed = 0
	case gained > most:
		s.removed += gained
	}
	if gained != 0 || s.movedAt.IsZero() {
		s.last, s.movedAt = total.Value, now
	}
	return total.Value - s.removed
}
