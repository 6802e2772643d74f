package ingest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/bits"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// highestWatts bounds what a believable energy counter gains.
	highestWatts = 3000
	mostEvents   = 200
)

func (v *values) givenDuration() time.Duration {
	if !v.has(givenDurationMS) {
		return 0
	}
	return time.Duration(math.Round(v.of[givenDurationMS]*1e3)) * time.Microsecond
}

// merge takes in other unless the two disagree. That joins a GPU's metrics, and drops a repeated row.
func (v *values) merge(other *values) bool {
	for both := v.known & other.known; both != 0; both &= both - 1 {
		if s := bits.TrailingZeros64(both); v.of[s] != other.of[s] {
			return false
		}
	}
	for rest := other.known; rest != 0; rest &= rest - 1 {
		s := slot(bits.TrailingZeros64(rest))
		v.set(s, other.of[s])
	}
	return true
}

// rowMaker turns one GPU's readings into rows.
type rowMaker struct {
	*stream
	cursor      *cursor
	now, before *values
	spare       values
	lastAt      record.Time // of the last row, or 0
	ownsEnergy  bool
	repeats     int
	ties        int
}

// rowMakers last from one piece of a log to the next.
type rowMakers map[*stream]*rowMaker

func (all rowMakers) of(p *piece, readings *spool) (makers []*rowMaker) {
	for _, s := range p.streams {
		if all[s] == nil {
			all[s] = &rowMaker{stream: s, cursor: readings.read(&s.series), now: &values{}, before: &values{}}
		}
		makers = append(makers, all[s])
	}
	return makers
}

func (m *rowMaker) due(until record.Time) bool { return !m.cursor.done() && m.cursor.at() <= until }

// fill makes the next row, which ends at a tick's time.
func (m *rowMaker) fill(row *record.Row, at record.Time) {
	m.now, m.before = m.before, m.now
	now, read := m.now, m.cursor.at()
	m.cursor.decode(now)
	for m.cursor.advance(); m.due(read); m.cursor.advance() {
		m.cursor.decode(&m.spare)
		repeated := m.spare.known == now.known
		if !now.merge(&m.spare) {
			m.ties++
			break
		} else if repeated {
			m.repeats++
		}
	}
	follows := m.lastAt != 0
	for ; len(m.gaps) > 0 && m.gaps[0] <= read; m.gaps = m.gaps[1:] {
		follows = false
	}
	if now.has(givenDurationMS) {
		if row.Duration = now.givenDuration(); m.lastAt != 0 {
			row.Duration = min(row.Duration, at.Sub(m.lastAt))
		}
	} else if follows {
		row.Duration = at.Sub(m.lastAt)
	}
	if m.lastAt == 0 {
		m.before.known = 0
	}
	m.lastAt = at
	for rest := now.known & (1<<record.MetricCount - 1); rest != 0; rest &= rest - 1 {
		metric := slot(bits.TrailingZeros64(rest))
		row.Values.Set(metric, now.of[metric])
	}
	m.fillEnergy(row)
	if now.known>>record.MetricCount != 0 {
		m.derive(&row.Values)
	}
}

func (s *stream) countsEnergyUp() bool {
	return s.amountRises && !s.amountFalls && !s.origin.exported && s.rows > 3
}

// fillEnergy prefers the log's own figure, then its counter, then the mean of the power at both ends of the row.
func (m *rowMaker) fillEnergy(row *record.Row) {
	now, before, seconds := m.now, m.before, row.Duration.Seconds()
	counter, moves := energyCounter, m.counterMoves
	if m.countsEnergyUp() {
		counter, moves = record.Energy, true
	}
	gained := now.of[counter] - before.of[counter]
	joules, method := 0.0, record.EnergyFromCounter
	switch {
	case m.origin.exported || now.has(record.Energy) && counter != record.Energy:
		if joules = now.of[record.Energy]; !now.has(record.Energy) {
			return
		} else if now.has(givenMethod) {
			method = record.EnergyIntegrated
		} else if seconds == 0 {
			joules = 0
		}
	case !m.ownsEnergy:
		return
	case moves && now.has(counter) && seconds == 0:
	case moves && now.has(counter) && before.has(counter) && gained >= 0 && gained <= highestWatts*(seconds+1):
		joules = gained
	case now.has(record.Power) && before.has(record.Power):
		joules, method = (before.of[record.Power]+now.of[record.Power])/2*seconds, record.EnergyIntegrated
	case now.has(record.Power):
		joules, method = now.of[record.Power]*seconds, record.EnergyIntegrated
	default:
		row.Values.Clear(record.Energy)
		return
	}
	row.Values.Set(record.Energy, joules)
	row.EnergyMethod = method
}

var countersOfMetrics = [...][2]slot{{correctedCounter, record.ECCCorrected}, {uncorrectedCounter, record.ECCUncorrected}, {replayCounter, record.PCIeReplays},
	{remapCorrectedCounter, record.RowsRemapped}, {remapUncorrectedCounter, record.RowsRemapped}}

func (m *rowMaker) derive(into *record.Values) {
	now, before := m.now, m.before
	if now.has(engineActive) && m.seen&(1<<record.GPUUtil) == 0 {
		into.Set(record.GPUUtil, now.of[engineActive])
	}
	if free, ok := now.get(memFree); ok {
		if now.has(memReserved) {
			free += now.of[memReserved]
		}
		if now.has(record.MemTotal) && m.seen&(1<<record.MemUsed) == 0 {
			into.Set(record.MemUsed, max(0, now.of[record.MemTotal]-free))
		} else if now.has(record.MemUsed) && m.seen&(1<<record.MemTotal) == 0 {
			into.Set(record.MemTotal, now.of[record.MemUsed]+free)
		}
	}
	for _, pair := range countersOfMetrics {
		if counter, metric := pair[0], pair[1]; now.has(counter) && before.has(counter) {
			sum, _ := into.Get(metric)
			into.Set(metric, sum+max(0, now.of[counter]-before.of[counter]))
		}
	}
	if now.has(lastXid) && before.has(lastXid) {
		if into.Set(record.XidErrors, 0); now.of[lastXid] != before.of[lastXid] && now.of[lastXid] != 0 {
			into.Set(record.XidErrors, 1)
		}
	}
}

// explain says what derive and fillEnergy will assume of a stream.
func (s *stream) explain() {
	l, saw := s.origin.log, func(wanted slot) bool { return s.seen&(1<<wanted) != 0 }
	if saw(engineActive) && !saw(record.GPUUtil) {
		l.assume("The log has no GPU utilization, so the graphics engine's activity stands for it.")
	}
	if saw(memFree) && saw(record.MemUsed) != saw(record.MemTotal) {
		l.assume("Memory used and memory free were taken to add up to the total.")
	}
	if s.countsEnergyUp() {
		l.assume("The energy never falls, so it was read as a running total.")
	}
	if saw(energyCounter) && !s.counterMoves && s.rows > 1 && s.stretches[0].interval > 0 {
		l.assume("The energy counter never moves, so energy is integrated from power.")
	}
}

// produce hands over a piece's ticks. The rows of one poll share a tick, at the first of their stamps.
func (p *piece) produce(ctx context.Context, makers []*rowMaker, facts *record.Facts, add func(*record.Tick) error) error {
	window := min(cmp.Or(p.interval, 2*time.Second)/2, time.Second) - time.Microsecond
	if p.origin.exported {
		window = 0
	}
	cards := map[string]bool{}
	for _, m := range makers {
		m.lastAt, m.ownsEnergy = 0, !cards[m.Card()]
		cards[m.Card()] = cards[m.Card()] || m.seen&(1<<record.Power|1<<energyCounter) != 0
	}
	tick, shift := &record.Tick{}, p.origin.log.shift
	for count := 0; ; count++ {
		first := p.To + 1
		for _, m := range makers {
			if m.due(first) {
				first = m.cursor.at()
			}
		}
		if first > p.To || count%1024 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		tick.At, tick.Rows = first+shift, tick.Rows[:0]
		for position, m := range makers {
			if !m.due(min(p.To, first.Add(max(0, window)))) {
				continue
			}
			tick.Rows = append(tick.Rows, record.Row{GPU: position})
			row := &tick.Rows[len(tick.Rows)-1]
			if m.fill(row, tick.At); m.now.has(lastXid) && len(facts.Events) < mostEvents {
				if count, _ := row.Values.Get(record.XidErrors); count > 0 {
					code := int(m.now.of[lastXid])
					facts.Events = append(facts.Events, record.Event{At: tick.At, Kind: record.EventXid, UUID: m.UUID, Code: code, Message: fmt.Sprintf("Xid %d", code)})
				}
			}
		}
		facts.End.At = tick.At
		if err := add(tick); err != nil {
			return err
		}
	}
}
