package sampler

import (
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Handover is where another sampler left a GPU. With the zero value, the next row is a first row.
type Handover struct {
	At              record.Time
	Watts, CounterJ *float64
}

func (s *Sampler) probeAt(position int) *probe {
	return s.probes[slices.IndexFunc(s.probes, func(p *probe) bool { return p.position == position })]
}

// OwnsEnergy reports whether a GPU's rows carry its card's energy.
func (s *Sampler) OwnsEnergy(position int) bool { return s.probeAt(position).ownsEnergy }

// CounterJ is the energy counter up to which a GPU's rows account exactly, or NaN.
func (s *Sampler) CounterJ(position int) float64 {
	m := &s.probeAt(position).meter
	if m.counter == nil || !m.trusted || m.sinceS > 0 || m.credited != 0 {
		return math.NaN()
	}
	return *m.counter
}

// Pause leaves a GPU to another sampler, which ends any gap in its readings.
func (s *Sampler) Pause(position int) (notices []Notice) {
	p := s.probeAt(position)
	p.paused = true
	if p.inGap {
		notices = append(notices, p.closeGap(s.now()))
	}
	return notices
}

// Resume takes a GPU over. What its counters gained meanwhile is in the other sampler's rows.
func (s *Sampler) Resume(position int, from Handover) {
	p := s.probeAt(position)
	p.paused, p.lastRow, p.addedAt = false, from.At, s.now()
	if from.At != 0 {
		p.addedAt = from.At
	}
	if p.answered {
		p.asked, p.answered = false, false
	}
	for _, sensor := range p.fast {
		clear(sensor.counters)
	}
	p.meter.lastWatts, p.meter.trusted = from.Watts, from.CounterJ != nil
	p.meter.rebase(from.CounterJ)
}
