package ingest

import (
	"math"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// energyCheck adds up a log's energy and power, to tell whether the energy is in the unit that it was read in.
type energyCheck struct {
	amountSum, amountGain, counterGain float64
	powerSum, powerCount               float64
	energyTooSmall                     bool
}

// observeEnergy comes before the stream keeps a reading's values.
func (s *stream) observeEnergy(v *values) {
	if amount, ok := v.get(record.Energy); ok {
		s.amountSum += amount
		if s.seen.has(record.Energy) {
			s.amountGain += math.Abs(amount - s.amount)
		}
	}
	if counter, ok := v.get(energyCounter); ok && s.seen.has(energyCounter) {
		s.counterGain += math.Abs(counter - s.counter)
	}
	if watts, ok := v.get(record.Power); ok {
		s.powerSum, s.powerCount = s.powerSum+watts, s.powerCount+1
	}
}

// checkEnergy gives up an energy that is far less than any GPU uses, or than the log's power: kWh, Wh or kJ.
func (s *stream) checkEnergy() {
	joules, seconds, leastWatts := s.counterGain, 0.0, 1.0
	if s.countsEnergyUp() {
		joules = s.amountGain
	} else if s.seen.has(record.Energy) {
		joules = s.amountSum
	}
	for _, part := range s.stretches {
		seconds += part.Duration().Seconds()
	}
	if s.powerCount > 0 {
		leastWatts = s.powerSum / s.powerCount / 50
	}
	s.energyTooSmall = joules > 0 && joules < leastWatts*seconds && !s.seen.has(givenDurationMS)
	if s.energyTooSmall {
		s.origin.log.assume("The energy is far too small to be in joules, and was left out. " +
			"If it is in kWh or Wh, end its column's name in the unit, as in energy_kwh.")
	}
}

func (s *stream) countsEnergyUp() bool {
	return s.amountRises && !s.amountFalls && !s.origin.exported && !s.seen.has(givenDurationMS) && s.rows > 3
}

// fillEnergy prefers the log's own figure, then its counter, then the power.
func (m *rowMaker) fillEnergy(row *record.Row) {
	row.Values.Clear(record.Energy)
	seconds := row.Duration.Seconds()
	hasAmount := m.now.has(record.Energy) && !m.countsEnergyUp() && !m.energyTooSmall
	if !hasAmount && (m.origin.exported || !m.ownsEnergy) {
		return
	}
	joules, method := m.countedEnergy(seconds)
	if hasAmount {
		joules, method = m.givenEnergy(seconds)
	}
	if joules > record.MaxJoules(m.screen.LimitW, seconds) {
		m.screen.Found = append(m.screen.Found, record.Impossible{Metric: record.Energy, Value: joules})
		method = record.NoEnergy
	}
	if method == record.NoEnergy {
		joules, method = m.integratedEnergy(seconds)
	}
	if method != record.NoEnergy {
		row.Values.Set(record.Energy, joules)
		row.EnergyMethod = method
	}
}

func (m *rowMaker) givenEnergy(seconds float64) (float64, record.EnergyMethod) {
	switch {
	case m.now.has(givenMethod):
		return m.now.of[record.Energy], record.EnergyIntegrated
	case seconds == 0:
		return 0, record.EnergyFromCounter
	default:
		return m.now.of[record.Energy], record.EnergyFromCounter
	}
}

func (m *rowMaker) countedEnergy(seconds float64) (float64, record.EnergyMethod) {
	counter, moves := energyCounter, m.counterMoves
	if m.countsEnergyUp() {
		counter, moves = record.Energy, true
	}
	gained := m.now.of[counter] - m.before.of[counter]
	switch {
	case !moves || m.energyTooSmall || !m.now.has(counter):
		return 0, record.NoEnergy
	case seconds == 0:
		return 0, record.EnergyFromCounter
	case m.before.has(counter) && gained >= 0:
		return gained, record.EnergyFromCounter
	default:
		return 0, record.NoEnergy
	}
}

// integratedEnergy goes by the power at both ends of the row. Where the log has an impossible reading at one end,
// or none at the start, the other end stands for the row.
func (m *rowMaker) integratedEnergy(seconds float64) (float64, record.EnergyMethod) {
	now, hasNow := m.now.get(record.Power)
	before, hasBefore := m.before.get(record.Power)
	switch {
	case hasNow && hasBefore:
		return (before + now) / 2 * seconds, record.EnergyIntegrated
	case hasNow:
		return now * seconds, record.EnergyIntegrated
	case hasBefore && m.now.has(powerMisread):
		return before * seconds, record.EnergyIntegrated
	default:
		return 0, record.NoEnergy
	}
}
