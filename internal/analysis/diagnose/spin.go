package diagnose

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// Confidence is how well the readings tell a GPU that spins from one that does lighter work.
type Confidence uint8

// A report needs Likely, and the guard Certain before it sends a signal.
const (
	notSpinning Confidence = iota
	// Possible is a fall in power, with no sensor that shows work.
	Possible
	// Likely adds evidence that the work has ceased.
	Likely
	// Certain adds that every sensor agrees.
	Certain
)

const (
	pinnedPct = 90
	// A level of power counts as the working one if it was kept up for this long.
	sustainedS = 20
	// Power has fallen when it is at most this share of the working level.
	confirmedPower = 0.8
	// With no other evidence, a hang is possible up to this many times Thresholds.HangPowerPct.
	possiblePower = 1.3
	// Power is evidence by itself under these shares of the working level, of what the card drew while idle,
	// and of series.RestingW.
	deepPower     = 0.28
	nearIdlePower = 1.3
	deepOfResting = 0.75
	// On a card whose limit is unknown, this share of the working power stands in for series.RestingW.
	restingOfWorking = 0.4
	// Power is low up to this many times series.RestingW.
	lowOfResting = 1.2
	// SM activity has fallen when under this share of its working level.
	fallen = 0.4
	// A collective's kernel takes no more of the SMs than this.
	collectiveSMPct = 40
)

// activity is a signal that shows work from some level, and from a fainter one keeps a hang from being certain.
type activity struct {
	signal      series.Signal
	faint, work float64
}

var activities = []activity{
	{series.MemUtil, 1.5, series.MemoryWorkPct},
	{series.Link, 10, series.LinkWorkMiBps},
	{series.Tensor, 0.3, series.TensorWorkPct},
	{series.PCIe, series.PCIeWorkKiBps / 2, series.PCIeWorkKiBps},
}

// spin tells when a GPU reads as busy and does nothing, as it does while it waits in a collective.
type spin struct {
	*profile
	limits Thresholds
	// working is each signal's level at work, and firstWork the first bucket of that.
	working   [series.SignalCount]float64
	firstWork int
	// A card that does no work draws at most restingW, and one that may be doing none at most lowW.
	// This card drew idleW while it read as idle.
	restingW, lowW, idleW float64
	// confidence is that of each bucket.
	confidence []Confidence
}

func newSpin(s *series.Series, p *profile, limits Thresholds) *spin {
	sp := &spin{profile: p, limits: limits, firstWork: s.Len}
	sp.findWorkingLevels(s)
	sp.restingW = series.RestingW(p.LimitW())
	sp.lowW = lowOfResting * sp.restingW
	if !series.Known(sp.restingW) {
		sp.lowW = limits.HangPowerPct / 100 * sp.working[series.Power]
		sp.restingW = min(sp.lowW, restingOfWorking*sp.working[series.Power])
	}
	var idle []float64
	for b := p.held.from; b < p.held.to; b++ {
		power := p.at(series.Power, b)
		if p.at(series.Util, b) < 1 && power <= sp.restingW {
			idle = append(idle, power)
		}
	}
	sp.idleW = median(idle)
	sp.judgeBuckets(s)
	return sp
}

func (sp *spin) judgeBuckets(s *series.Series) {
	sp.confidence = make([]Confidence, s.Len)
	for b := sp.held.from; b < sp.held.to; b++ {
		sp.confidence[b], _ = sp.judge(func(signal series.Signal) float64 { return sp.at(signal, b) })
	}
}

func (sp *spin) findWorkingLevels(s *series.Series) {
	busy := func(b int) bool { return sp.at(series.Util, b) >= series.LullPct }
	var powers []float64
	for b := sp.held.from; b < sp.held.to; b++ {
		power := sp.at(series.Power, b)
		if busy(b) && power > 0 {
			powers = append(powers, power)
		}
	}
	slices.Sort(powers)
	var levels [series.SignalCount]mean
	if len(powers) > 0 {
		top := powers[max(0, len(powers)-max(2, int(sustainedS/s.Step.Seconds())))]
		for b := sp.held.to - 1; b >= sp.held.from; b-- {
			if busy(b) && sp.at(series.Power, b) >= 0.7*top {
				sp.firstWork = b
				for _, signal := range []series.Signal{series.Power, series.SMActive, series.MemUtil, series.Link} {
					levels[signal].add(sp.at(signal, b), 1)
				}
			}
		}
	}
	for signal, level := range levels {
		sp.working[signal] = level.value()
	}
}

// reader gives a signal's level in a bucket, or over a stretch.
type reader func(series.Signal) float64

func (p *profile) over(within stretch) reader {
	return func(signal series.Signal) float64 { return p.Mean(signal, within.from, within.to) }
}

func showsWork(read reader) bool {
	return slices.ContainsFunc(activities, func(a activity) bool { return read(a.signal) >= a.work })
}

// objection is what keeps a hang from being certain.
type objection uint8

const (
	nothingAgainst objection = iota
	onlyPower
	highPower
	busySMs
	faintActivity
	noEarlierWork
)

// judge weighs one set of readings. A fall is not a stop: lighter work lowers power and activity too.
func (sp *spin) judge(read reader) (Confidence, objection) {
	power := read(series.Power)
	share := power / sp.working[series.Power]
	throttled := read(series.Thermal) > 0.5 || read(series.Slowdown) > 0.5
	if !(read(series.Util) >= pinnedPct && share <= confirmedPower) || throttled || showsWork(read) {
		return notSpinning, nothingAgainst
	}
	// A sensor that showed nothing while the GPU worked cannot show that the work has ceased.
	sm := read(series.SMActive)
	memoryStopped := sp.working[series.MemUtil] >= series.MemoryWorkPct && series.Known(read(series.MemUtil))
	smFell := sp.working[series.SMActive] >= series.BusyPct && sm <= fallen*sp.working[series.SMActive]
	faint := slices.ContainsFunc(activities, func(a activity) bool { return read(a.signal) >= a.faint })
	resting := power <= sp.restingW
	switch {
	case !memoryStopped && !smFell && sp.nearIdle(power):
		return Likely, onlyPower
	case power > sp.lowW && share > possiblePower*sp.limits.HangPowerPct/100:
		return notSpinning, nothingAgainst
	case !memoryStopped && !smFell:
		return Possible, onlyPower
	case power > sp.lowW:
		return Possible, highPower
	case sm > collectiveSMPct && !resting:
		return Possible, busySMs
	case sm > collectiveSMPct:
		return Likely, busySMs
	case !resting:
		return Likely, highPower
	case faint:
		return Likely, faintActivity
	default:
		return Certain, nothingAgainst
	}
}

// nearIdle reports whether a level of power is too low for any work.
func (sp *spin) nearIdle(power float64) bool {
	share := power / sp.working[series.Power]
	lowForCard := power <= deepOfResting*sp.restingW && share <= sp.limits.HangPowerPct/100
	return power <= sp.restingW && (share <= deepPower || power <= nearIdlePower*sp.idleW || lowForCard)
}

// explain words an objection about a stretch.
func (sp *spin) explain(why objection, within stretch) string {
	read := sp.over(within)
	switch why {
	case onlyPower:
		return "only power shows a change, and lighter work would lower that too"
	case highPower:
		return "a GPU draws " + text.Watts(read(series.Power)) + ", which is enough for light work"
	case busySMs:
		return text.Percent(read(series.SMActive)) + " of a GPU's SMs are still active"
	case noEarlierWork:
		return "the GPUs have read the same since their first kernel, as they would with very small kernels"
	default:
		return "a GPU still shows a little activity"
	}
}

// mostly reports whether most of a stretch has at least some confidence.
func (sp *spin) mostly(least Confidence, within stretch) bool {
	count := 0
	for _, confidence := range sp.confidence[within.from:within.to] {
		if confidence >= least {
			count++
		}
	}
	return 4*count >= 3*within.len()
}

// flat reports whether power stayed level through a stretch.
func (sp *spin) flat(within stretch) bool {
	powers := known(sp.Values[series.Power], within)
	return quantile(powers, 0.9)-quantile(powers, 0.1) <= 0.3*median(powers)
}

// neverWorked finds a GPU that spun from its first kernel on. With no fall to go by, it needs every sign of that.
func (sp *spin) neverWorked() (stretch, bool) {
	pinned := stretches(sp.held, 2, func(b int) bool { return sp.at(series.Util, b) >= pinnedPct })
	if len(pinned) != 1 || pinned[0].to < sp.held.to-1 {
		return stretch{}, false
	}
	read := sp.over(pinned[0])
	still := read(series.MemUtil) < 1 && !(read(series.SMActive) > 20) && !(read(series.Link) > 1) && !showsWork(read)
	return pinned[0], still && read(series.Power) <= 0.3*sp.LimitW() && sp.flat(pinned[0])
}
