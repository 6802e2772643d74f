// Package sampler turns sensors into rows: it keeps deadlines, converts counters, and notes gaps.
package sampler

import (
	"errors"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// longestWait bounds what one stuck GPU can cost a tick.
	longestWait = 500 * time.Millisecond
	// shortestGap keeps a busy CPU at short intervals from counting as a gap.
	shortestGap = time.Second
)

var errNoAnswer = errors.New("the driver does not answer")

// Sampler reads some GPUs. Use it from one goroutine.
type Sampler struct {
	interval     time.Duration
	now          func() record.Time
	probes       []*probe
	answers      chan *probe
	slowCallLock slowCallLock
}

// Sample is one tick, and what was noticed in it.
type Sample struct {
	Tick    *record.Tick
	Notices []Notice
}

// Notice is an event. One with a Topic deserves a warning, once for each topic.
type Notice struct {
	record.Event
	Topic string
}

// New makes a sampler whose Sample will be called about once per interval.
func New(interval time.Duration, now func() record.Time) *Sampler {
	return &Sampler{interval: interval, now: now, answers: make(chan *probe, 1024), slowCallLock: make(slowCallLock, 1)}
}

// Add starts to sample a device, whose rows will carry the given position.
func (s *Sampler) Add(position int, device gpu.Device) {
	p := newProbe(position, device, s.now())
	// A card's energy goes on one slice only, so that a plain sum is right.
	p.ownsEnergy = !slices.ContainsFunc(s.probes, func(other *probe) bool {
		return other.device.Card() == device.Card()
	})
	s.probes = append(s.probes, p)
	go p.serve(s.answers)
}

// Remove stops sampling a device. If it had its card's energy, another slice of the card takes that over.
func (s *Sampler) Remove(position int) {
	at := slices.IndexFunc(s.probes, func(p *probe) bool { return p.position == position })
	if at < 0 {
		return
	}
	gone := s.probes[at]
	gone.removed = true
	close(gone.requests)
	s.probes = slices.Delete(s.probes, at, at+1)
	heir := slices.IndexFunc(s.probes, func(p *probe) bool { return p.device.Card() == gone.device.Card() })
	if gone.ownsEnergy && heir >= 0 {
		s.probes[heir].ownsEnergy, s.probes[heir].meter = true, gone.meter
	}
}

// Sample reads every GPU that is not stuck in an earlier read. A GPU that answers late joins a later tick.
func (s *Sampler) Sample(last bool) Sample {
	at := s.now()
	sample := Sample{Tick: &record.Tick{At: at}}
	for len(s.answers) > 0 {
		p := <-s.answers
		p.answered = true
		// After a hang, an answer is too old to stand for the present.
		// If the one before was as late, the driver is just slow.
		took := at.Sub(p.askedAt)
		if took > s.gapLimit(p)+p.device.QueueWait {
			p.asked, p.answered = false, false
		}
		p.took = took
	}
	waiting := 0
	for _, p := range s.probes {
		if p.paused {
			continue
		}
		if !p.asked {
			p.ask(at, last)
		}
		if !p.answered && (p.askedAt == at || last) {
			waiting++
		}
	}
	if waiting > 0 {
		sample.Tick.Rows = make([]record.Row, 0, len(s.probes))
		s.await(waiting, at, last)
	}
	for _, p := range s.probes {
		if !p.paused {
			s.collect(p, &sample, last)
		}
	}
	return sample
}

func (s *Sampler) await(waiting int, at record.Time, last bool) {
	wait := longestWait
	if !last && slices.ContainsFunc(s.probes, func(p *probe) bool { return p.lastRow != 0 }) {
		wait = min(wait, s.interval*3/4)
	}
	deadline := time.NewTimer(wait)
	defer deadline.Stop()
	for waiting > 0 {
		select {
		case p := <-s.answers:
			p.answered = true
			if !p.removed && !p.paused && (p.askedAt == at || last) {
				waiting--
			}
			p.took = at.Sub(p.askedAt)
		case <-deadline.C:
			return
		}
	}
}

func (s *Sampler) gapLimit(p *probe) time.Duration { return max(shortestGap, 3*s.interval, 3*p.took) }

func (s *Sampler) collect(p *probe, sample *Sample, last bool) {
	at := sample.Tick.At
	if !p.answered {
		patience := max(min(s.gapLimit(p), 2*shortestGap), 3*p.took) + p.device.QueueWait
		if last && p.took < longestWait || at.Sub(p.askedAt) >= patience {
			sample.Notices = append(sample.Notices, p.openGap(errNoAnswer)...)
		}
		return
	}
	p.asked, p.answered = false, false
	if p.lastRow != 0 && at.Sub(p.lastRow) > s.gapLimit(p) {
		sample.Notices = append(sample.Notices, p.openGap(errors.New("sampling was held up"))...)
	}
	row, ok, notices := p.row(at)
	sample.Notices = append(sample.Notices, notices...)
	if ok {
		sample.Tick.Rows = append(sample.Tick.Rows, row)
		if !last {
			p.startSlowReads(at, s.slowCallLock)
		}
	}
}

// Next is the wait until the next tick on the grid that began at start. Ticks that are already late are skipped.
func Next(start, now record.Time, interval time.Duration) time.Duration {
	wait := interval - now.Sub(start)%interval
	if wait < interval/10 {
		wait += interval
	}
	return wait
}
