package ingest

import (
	"cmp"
	"context"
	"math"
	"time"

	cardmodels "github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

func (v *values) givenDuration() time.Duration {
	if !v.has(givenDurationMS) {
		return 0
	}
	return time.Duration(math.Round(v.of[givenDurationMS]*1e3)) * time.Microsecond
}

// merge takes in other unless the two disagree. That joins a GPU's metrics, and drops a repeated row.
func (v *values) merge(other *values) bool {
	for s := range other.known.all() {
		if v.has(s) && v.of[s] != other.of[s] {
			return false
		}
	}
	for s := range other.known.all() {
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
	counts      [len(countersOfMetrics)]record.Counter
	screen      record.Screen
	noted       slotSet // the metrics whose impossible readings have an event in this recording
	impossible  int
}

// highestLimitW is the log's power limit, or else that of the card's model, or 0.
func (s *stream) highestLimitW() float64 {
	usual := cardmodels.UsualLimitW(&s.GPU)
	if s.limitW == 0 && usual > 0 {
		return usual
	}
	return s.limitW
}

// rowMakers last from one piece of a log to the next.
type rowMakers map[*stream]*rowMaker

func (all rowMakers) of(p *piece, readings *spool) (makers []*rowMaker) {
	for _, s := range p.streams {
		if all[s] == nil {
			all[s] = &rowMaker{stream: s, cursor: readings.read(&s.series), now: &values{}, before: &values{}}
			all[s].screen.LimitW = s.highestLimitW()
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
		row.Duration = now.givenDuration()
		if m.lastAt != 0 {
			row.Duration = min(row.Duration, at.Sub(m.lastAt))
		}
	} else if follows {
		row.Duration = at.Sub(m.lastAt)
	}
	if m.lastAt == 0 {
		m.before.known, m.noted = slotSet{}, slotSet{}
		clear(m.counts[:])
	}
	m.lastAt = at
	for s := range now.known.all() {
		if s >= record.MetricCount { // the stored metrics are all set by now
			m.derive(&row.Values)
			break
		}
		row.Values.Set(s, now.of[s])
	}
	m.screen.Compare(&row.Values)
	if now.has(record.Power) && !row.Values.Has(record.Power) {
		now.known.remove(record.Power)
		now.set(powerMisread, 1)
	}
	m.fillEnergy(row)
}

// noteImpossible empties the screen into a recording's events, one for each metric.
func (m *rowMaker) noteImpossible(at record.Time, facts *record.Facts) {
	for _, found := range m.screen.Found {
		m.impossible++
		if !m.noted.has(found.Metric) && len(facts.Events) < record.MaxEvents {
			m.noted.add(found.Metric)
			facts.Events = append(facts.Events, found.Event(at, m.UUID))
		}
	}
	m.screen.Found = m.screen.Found[:0]
}

var countersOfMetrics = [...][2]slot{
	{correctedCounter, record.ECCCorrected}, {uncorrectedCounter, record.ECCUncorrected},
	{replayCounter, record.PCIeReplays},
	{remapCorrectedCounter, record.RowsRemapped}, {remapUncorrectedCounter, record.RowsRemapped},
}

func (m *rowMaker) derive(into *record.Values) {
	now, before := m.now, m.before
	m.deriveShares(into)
	if now.has(engineActive) && !m.seen.has(record.GPUUtil) {
		into.Set(record.GPUUtil, now.of[engineActive])
	}
	if free, ok := now.get(memFree); ok {
		if now.has(memReserved) {
			free += now.of[memReserved]
		}
		if now.has(record.MemTotal) && !m.seen.has(record.MemUsed) {
			into.Set(record.MemUsed, max(0, now.of[record.MemTotal]-free))
		} else if now.has(record.MemUsed) && !m.seen.has(record.MemTotal) {
			into.Set(record.MemTotal, now.of[record.MemUsed]+free)
		}
	}
	for i, pair := range countersOfMetrics {
		counter, metric := pair[0], pair[1]
		if !now.has(counter) {
			continue
		}
		gained, _ := m.counts[i].Gain(now.of[counter])
		if before.has(counter) {
			sum, _ := into.Get(metric)
			m.screen.Set(into, metric, sum+max(0, gained))
		}
	}
	if now.has(lastXid) && before.has(lastXid) {
		into.Set(record.XidErrors, 0)
		if now.of[lastXid] != before.of[lastXid] && now.of[lastXid] != 0 {
			into.Set(record.XidErrors, 1)
		}
	}
}

// explain says what derive and fillEnergy will assume of a stream.
func (s *stream) explain() {
	l, saw := s.origin.log, func(wanted slot) bool { return s.seen.has(wanted) }
	if saw(engineActive) && !saw(record.GPUUtil) {
		l.assume("The log has no GPU utilization, so the graphics engine's activity stands for it.")
	}
	if saw(memFree) && saw(record.MemUsed) != saw(record.MemTotal) {
		l.assume("Memory used and memory free were taken to add up to the total.")
	}
	if l.sharesAreRatios() {
		l.assume("Columns such as sm_active have no unit and stay within 0 to 1, so they were read as ratios.")
	}
	if s.countsEnergyUp() && !s.energyTooSmall {
		l.assume("The energy never falls, so it was read as a running total.")
	}
	if saw(energyCounter) && !s.counterMoves && s.rows > 1 && s.stretches[0].interval > 0 {
		l.assume("The energy counter never moves, so energy is integrated from power.")
	}
}

// produce hands over a piece's ticks. The rows of one poll share a tick, at the first of their stamps.
func (p *piece) produce(
	ctx context.Context, makers []*rowMaker, facts *record.Facts, add func(*record.Tick) error,
) error {
	window := min(cmp.Or(p.interval, 2*time.Second)/2, time.Second) - time.Microsecond
	if p.origin.exported {
		window = 0
	}
	cards := map[string]bool{}
	for _, m := range makers {
		m.lastAt, m.ownsEnergy = 0, !cards[m.Card()]
		cards[m.Card()] = cards[m.Card()] || m.seen.has(record.Power) || m.seen.has(energyCounter)
	}
	tick, shift := &record.Tick{}, p.origin.log.shift
	queue := &makerQueue{makers: makers}
	for position := range makers {
		queue.offer(position, p.To)
	}
	for count := 0; ; count++ {
		if queue.Len() == 0 || count%1024 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		first := queue.first()
		tick.At, tick.Rows = first+shift, tick.Rows[:0]
		for _, position := range queue.takeDue(first.Add(max(0, window))) {
			m := makers[position]
			tick.Rows = append(tick.Rows, record.Row{GPU: position})
			row := &tick.Rows[len(tick.Rows)-1]
			m.fill(row, tick.At)
			m.noteImpossible(tick.At, facts)
			queue.offer(position, p.To)
			if m.now.has(lastXid) && len(facts.Events) < record.MaxEvents {
				if count, _ := row.Values.Get(record.XidErrors); count > 0 {
					xid := record.Event{At: tick.At, Cause: record.CauseXid, UUID: m.UUID, Code: int(m.now.of[lastXid])}
					facts.Events = append(facts.Events, xid.Worded())
				}
			}
		}
		facts.End.At = tick.At
		if err := add(tick); err != nil {
			return err
		}
	}
}
