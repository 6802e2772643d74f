package ingest

import "github.com/gpuwrap/gpuwrap/internal/record"

func (s *stream) countsEnergyUp() bool {
	return s.amountRises && !s.amountFalls && !s.origin.exported && s.rows > 3
}

// fillEnergy prefers the log's own figure, then its counter, then the power.
func (m *rowMaker) fillEnergy(row *record.Row) {
	row.Values.Clear(record.Energy)
	seconds := row.Duration.Seconds()
	hasAmount := m.now.has(record.Energy) && !m.countsEnergyUp()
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
	case !moves || !m.now.has(counter):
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
