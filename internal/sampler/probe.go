package sampler

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// probe reads one GPU on a goroutine of its own, so that a call that hangs stops no other.
// From ask until the answer, that goroutine owns the fast sensors.
type probe struct {
	position   int
	device     gpu.Device
	ownsEnergy bool
	fast       []*sensor
	slowIdle   []*sensor
	slowDone   chan *sensor
	requests   chan request

	asked, answered bool
	askedAt         record.Time
	took            time.Duration // for the last answer, in whole ticks
	addedAt         record.Time
	lastRow         record.Time // 0 before the first row
	removed, paused bool
	inGap           bool
	meter           energyMeter
	screen          record.Screen
	lies            map[record.Metric]lie
}

type request struct {
	at   record.Time
	last bool
}

func newProbe(position int, device gpu.Device, at record.Time) *probe {
	p := &probe{
		position: position, device: device, addedAt: at, requests: make(chan request, 1),
		slowDone: make(chan *sensor, len(device.Sensors)),
	}
	p.lies = map[record.Metric]lie{}
	p.screen.LimitW = device.KnownPowerLimitW()
	for _, definition := range device.Sensors {
		s := &sensor{Sensor: definition, counters: map[record.Metric]counter{}}
		if s.Slow {
			p.slowIdle = append(p.slowIdle, s)
		} else {
			p.fast = append(p.fast, s)
		}
	}
	return p
}

func (p *probe) ask(at record.Time, last bool) {
	p.asked, p.askedAt = true, at
	p.requests <- request{at: at, last: last}
}

func (p *probe) serve(answers chan<- *probe) {
	for r := range p.requests {
		changed := false
		for _, s := range p.fast {
			if s.due(r.at, r.last) {
				wasFaulty := s.faulty()
				s.read(r.at)
				changed = changed || s.faulty() != wasFaulty
			}
		}
		// A GPU may have gone or come back, so the levels that rows repeat are in doubt.
		for _, s := range p.fast {
			if changed && s.readAt != r.at && !s.Delicate && (s.worked || s.faulty()) {
				s.read(r.at)
			}
		}
		answers <- p
	}
}

func (p *probe) startSlowReads(at record.Time, lane slowCallLock) {
	idle := p.slowIdle[:0]
	for _, s := range p.slowIdle {
		if !s.due(at, false) {
			idle = append(idle, s)
			continue
		}
		time.AfterFunc(slowDelay-at.Sub(p.addedAt), func() {
			lane.run(func() { s.read(at) })
			p.slowDone <- s
		})
	}
	p.slowIdle = idle
}

// row builds the row for an answer. There is none if the GPU told nothing.
func (p *probe) row(at record.Time) (row record.Row, ok bool, notices []Notice) {
	row.GPU = p.position
	var counter *float64
	var fault error
	alive := false
	for len(p.slowDone) > 0 {
		s := <-p.slowDone
		s.fill(&row.Values, &p.screen)
		p.slowIdle = append(p.slowIdle, s)
	}
	for _, s := range p.fast {
		for _, event := range s.reading.Events {
			notices = append(notices, p.notice(at, event, topicOf(event)))
		}
		s.reading.Events = nil
		if s.faulty() {
			fault = cmp.Or(fault, s.err)
		}
		// The others are read afresh when a fault begins, so only a delicate sensor's old levels prove nothing.
		alive = alive || len(s.reading.Levels) > 0 && (s.fresh || !s.Delicate || fault == nil)
		counter = cmp.Or(s.fill(&row.Values, &p.screen), counter)
	}
	p.screen.Compare(&row.Values)
	p.meter.limitW, p.meter.misread = p.screen.LimitW, p.powerWasImpossible()
	notices = append(notices, p.impossibleReadings(at)...)
	if !alive {
		return row, false, append(notices, p.openGap(cmp.Or(fault, errors.New("it has no sensor that works")))...)
	}
	notices = append(notices, p.sensorFaults(at)...)
	if p.inGap {
		notices = append(notices, p.closeGap(at))
	} else if p.lastRow != 0 {
		row.Duration = at.Sub(p.lastRow)
	}
	p.lastRow = at
	if p.ownsEnergy {
		if doubt := p.meter.fill(&row, counter); doubt.Cause != "" {
			notices = append(notices, p.notice(at, doubt, ""))
		}
	}
	return row, true, notices
}

func (p *probe) notice(at record.Time, event record.Event, topic string) Notice {
	event.At, event.UUID = at, p.device.UUID
	return Notice{event.Worded(), topic}
}

// topicOf is for a sensor's own events, of which only an Xid deserves a warning.
func topicOf(event record.Event) string {
	if event.Cause != record.CauseXid {
		return ""
	}
	return fmt.Sprint("Xid ", event.Code)
}

func (p *probe) sensorFaults(at record.Time) (notices []Notice) {
	for _, s := range p.fast {
		if s.faulty() && !s.noticed {
			s.noticed = true
			event := record.Event{Cause: record.CauseSensorFailed, Subject: s.Name, Detail: s.err.Error()}
			notices = append(notices, p.notice(at, event, event.Detail))
		}
	}
	return notices
}

func (p *probe) openGap(cause error) []Notice {
	if p.inGap {
		return nil
	}
	p.inGap = true
	event := record.Event{Cause: record.CauseNoReadings, Detail: cause.Error()}
	if errors.Is(cause, gpu.ErrLost) {
		event.Cause = record.CauseGPULost
	}
	return []Notice{p.notice(max(p.lastRow, p.addedAt), event, event.Detail)}
}

func (p *probe) closeGap(at record.Time) Notice {
	p.inGap = false
	length := at.Sub(max(p.lastRow, p.addedAt))
	return p.notice(at, record.Event{Cause: record.CauseReadingsResumed, Seconds: length.Seconds()}, "")
}
