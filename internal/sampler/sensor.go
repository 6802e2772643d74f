package sampler

import (
	"errors"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	longestRetry = time.Minute
	// slowDelay spares a very short job the wait for a slow call at its end.
	slowDelay = 200 * time.Millisecond
	// slowPause lets the calls that queued behind a slow one through before the next.
	slowPause = 20 * time.Millisecond
)

// sensor is a gpu.Sensor with its schedule and its last results.
type sensor struct {
	gpu.Sensor
	reading gpu.Reading
	err     error
	fresh   bool // read, and not yet put on a row
	readAt  record.Time
	firstAt record.Time
	worked  bool
	noticed bool

	rates    []gpu.Value // worked out from counters, and repeated like levels
	counters map[record.Metric]counter
}

type counter struct {
	record.Counter
	at record.Time
}

func (s *sensor) due(at record.Time, last bool) bool {
	if s.readAt == 0 {
		return true
	}
	period := s.Period
	switch {
	case !s.worked && s.err != nil: // probably absent, so ask ever more rarely
		period = max(period, min(at.Sub(s.firstAt)/4, longestRetry))
	case last && s.AtEnd:
		return true
	case s.err != nil:
		period = min(period, gpu.DetailPeriod)
	}
	return at.Sub(s.readAt) >= period*19/20 // ticks jitter
}

func (s *sensor) read(at record.Time) {
	if s.firstAt == 0 {
		s.firstAt = at
	}
	s.reading.Reset()
	s.readAt, s.fresh = at, true
	s.err = s.Read(&s.reading)
	if s.err != nil {
		s.reading.Reset()
	} else {
		s.worked = true
	}
}

// faulty tells a sensor that broke from one that the card never had.
func (s *sensor) faulty() bool {
	return s.err != nil && (s.worked || !errors.Is(s.err, gpu.ErrUnsupported))
}

// fill puts the sensor's values on a row, and returns a fresh reading of the energy counter if it has one.
func (s *sensor) fill(values *record.Values, screen *record.Screen) (energy *float64) {
	if s.fresh {
		s.rates = s.rates[:0]
		for _, total := range s.reading.Totals {
			if total.Metric == record.Energy {
				energy = new(total.Value)
			} else {
				s.convert(total, values, screen)
			}
		}
	}
	if s.fresh || !s.Slow {
		for _, levels := range [][]gpu.Value{s.reading.Levels, s.rates} {
			for _, level := range levels {
				screen.Set(values, level.Metric, level.Value)
			}
		}
	}
	s.fresh = false
	return energy
}

func (s *sensor) convert(total gpu.Value, values *record.Values, screen *record.Screen) {
	previous, seen := s.counters[total.Metric]
	gained, known := previous.Gain(total.Value)
	s.counters[total.Metric] = counter{previous.Counter, s.readAt}
	switch isCount := record.Metrics[total.Metric].Kind == record.Count; {
	case isCount && !seen:
		values.Set(total.Metric, 0) // what came before is not the job's
	case !known:
	case isCount:
		screen.Set(values, total.Metric, gained)
	case s.readAt > previous.at:
		s.rates = append(s.rates, gpu.Value{Metric: total.Metric, Value: gained / s.readAt.Sub(previous.at).Seconds()})
	}
}

// slowCallLock lets one blocking call run at a time, since they may hold the driver's lock.
type slowCallLock chan struct{}

// run does not wait for ever behind a call that hangs.
func (lane slowCallLock) run(call func()) {
	select {
	case lane <- struct{}{}:
		defer func() { time.AfterFunc(slowPause, func() { <-lane }) }()
	case <-time.After(2 * time.Second):
	}
	call()
}
