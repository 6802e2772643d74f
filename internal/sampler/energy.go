package sampler

import (
	"math"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// counterLagS is how far a healthy counter can trail the present: it moves in steps, and is not read every tick.
	counterLagS = 0.3
	// After auditS seconds and auditRows rows, counter and integrated power should agree within auditTolerance.
	auditS, auditRows, auditTolerance = 30, 30, 0.25
)

// energyMeter gives each row its energy. A row is first credited with power × time; whenever the counter moves
// believably, the credits since it last moved are corrected to match it. So the total follows a healthy counter,
// and follows integrated power while the counter is absent, frozen or reset.
type energyMeter struct {
	limitW    float64 // the highest so far, or 0
	misread   bool    // the row at hand has lost its power reading as impossible
	lastWatts *float64

	counter    *float64 // as of the last correction
	sinceS     float64
	credited   float64 // since then, with any excess that is still to be taken back
	integrated float64 // since then
	peakWatts  float64 // since then
	powerKnown bool    // all the time since then
	trusted    bool

	audit   struct{ counter, integrated, seconds, rows float64 }
	doubted bool
}

// fill sets a row's energy. The first time that the counter is doubted, it says why.
func (m *energyMeter) fill(row *record.Row, counter *float64) (doubt record.Event) {
	seconds := row.Duration.Seconds()
	estimate, estimated := m.integrate(row, seconds)
	if seconds == 0 {
		m.rebase(counter)
		m.trusted = counter != nil
		if counter != nil || m.lastWatts != nil {
			setEnergy(row, 0, m.trusted)
		}
		return doubt
	}
	m.sinceS += seconds
	m.integrated += estimate
	m.powerKnown = m.powerKnown && estimated

	switch {
	case counter == nil:
	case m.counter == nil:
		m.rebase(counter)
		m.trusted, m.credited = false, -estimate
	case *counter == *m.counter:
		if m.sinceS > 2 {
			doubt.Cause = record.CauseEnergyFrozen
		}
	default:
		gained := *counter - *m.counter
		doubt.Cause = m.disbelief(gained, estimate, row)
		if doubt.Cause == "" {
			return m.once(m.correct(row, gained, counter))
		}
		m.rebase(counter)
		m.trusted, m.credited = false, -estimate
	}
	m.credited += estimate
	if estimated {
		setEnergy(row, estimate, m.trusted && m.sinceS <= counterLagS)
	}
	return m.once(doubt)
}

func (m *energyMeter) integrate(row *record.Row, seconds float64) (joules float64, known bool) {
	before := m.lastWatts
	m.lastWatts = nil
	watts, known := row.Values.Get(record.Power)
	if !known && m.misread && before != nil { // for this one row, the power before it stands in
		return *before * seconds, true
	}
	if !known {
		return 0, false
	}
	m.lastWatts, m.peakWatts = &watts, max(m.peakWatts, watts)
	if before == nil {
		return watts * seconds, true
	}
	return (*before + watts) / 2 * seconds, true
}

func (m *energyMeter) rebase(counter *float64) {
	m.counter, m.sinceS, m.credited, m.integrated, m.peakWatts, m.powerKnown = counter, 0, 0, 0, 0, true
	if m.lastWatts != nil {
		m.peakWatts = *m.lastWatts
	}
}

// disbelief rejects only the impossible: between two samples, power may have been anything the card allows.
func (m *energyMeter) disbelief(gained, estimate float64, row *record.Row) record.Cause {
	slack := counterLagS * m.peakWatts
	switch {
	case gained < 0:
		return record.CauseEnergyReset
	case gained > record.MaxWatts(m.limitW)*(m.sinceS+counterLagS):
		return record.CauseEnergyJumped
	case m.powerKnown && gained < (m.integrated-slack)/12, m.sinceS > counterLagS+row.Duration.Seconds() &&
		gained < (m.credited+estimate)*3/4-slack/3:
		return record.CauseEnergyBehind
	default:
		return ""
	}
}

func (m *energyMeter) correct(row *record.Row, gained float64, counter *float64) (doubt record.Event) {
	owed := gained - m.credited
	if m.powerKnown && !m.doubted {
		a := &m.audit
		a.counter = a.counter + gained
		a.integrated = a.integrated + m.integrated
		a.seconds = a.seconds + m.sinceS
		a.rows = a.rows + 1
		if a.seconds >= auditS && a.rows >= auditRows &&
			math.Abs(a.counter-a.integrated) > auditTolerance*a.integrated {
			doubt = record.Event{Cause: record.CauseEnergyDisagrees, Value: a.counter, Expected: a.integrated}
		}
	}
	m.rebase(counter)
	m.trusted, m.credited = true, max(0, -owed)
	setEnergy(row, max(0, owed), true)
	return doubt
}

func (m *energyMeter) once(doubt record.Event) record.Event {
	if doubt.Cause == "" || m.doubted {
		return record.Event{}
	}
	m.doubted = true
	return doubt
}

func setEnergy(row *record.Row, joules float64, fromCounter bool) {
	row.Values.Set(record.Energy, joules)
	row.EnergyMethod = record.EnergyIntegrated
	if fromCounter {
		row.EnergyMethod = record.EnergyFromCounter
	}
}
