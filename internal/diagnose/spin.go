package diagnose

import (
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/series"
)

const (
	pinnedPct = 90
	// A level of power counts as the working one if it was kept up for this long.
	sustainedS = 20
	// Where activity confirms that a GPU only spins, its power need fall no further than to this share.
	confirmedPower = 0.8
	// Where it has also become much flatter, it may stay this many times higher than Thresholds.HangPowerPct.
	flatterPower = 1.3
	// No real work draws under this share of the working power, whatever else the card reads.
	deepPower = 0.33
	// A spinning card draws at most this share of its limit.
	spinOfLimit = 0.5
	// Activity has fallen when under this share of its working level.
	fallen = 0.4
)

// activitySignals tell work from spinning, with the least working level at which each can.
var activitySignals = []struct {
	signal series.Signal
	least  float64
}{{series.SMActive, 15}, {series.MemUtil, 8}, {series.Link, 100}}

// spin tells when a GPU reads as busy and does nothing, as it does while it waits in a collective.
type spin struct {
	*profile
	limits Thresholds
	// working is each signal's level at work, and firstWork the first bucket of that.
	working   [series.SignalCount]float64
	firstWork int
	// sure marks the buckets in which it certainly only spun.
	sure []bool
}

func newSpin(s *series.Series, p *profile, limits Thresholds) spin {
	sp := spin{profile: p, limits: limits, firstWork: s.Len}
	busy := func(b int) bool { return p.at(series.Util, b) >= series.LullPct }
	var powers []float64
	for b := p.held.from; b < p.held.to; b++ {
		if power := p.at(series.Power, b); busy(b) && power > 0 {
			powers = append(powers, power)
		}
	}
	slices.Sort(powers)
	var levels [series.SignalCount]mean
	if len(powers) > 0 {
		top := powers[max(0, len(powers)-max(2, int(sustainedS/s.Step.Seconds())))]
		for b := p.held.to - 1; b >= p.held.from; b-- {
			if busy(b) && p.at(series.Power, b) >= 0.7*top {
				sp.firstWork = b
				for _, signal := range []series.Signal{series.Power, series.SMActive, series.MemUtil, series.Link} {
					levels[signal].add(p.at(signal, b), 1)
				}
			}
		}
	}
	for signal, level := range levels {
		sp.working[signal] = level.value()
	}
	return sp
}

// activity counts the signals that fell in a bucket, and those that show work going on.
func (sp *spin) activity(b int) (fell, goesOn int) {
	for _, a := range activitySignals {
		switch value, working := sp.at(a.signal, b), sp.working[a.signal]; {
		case working >= a.least && value <= fallen*working:
			fell++
		case value >= a.least:
			goesOn++
		}
	}
	return fell, goesOn
}

// spinning is true of a bucket whose utilization is pinned while power has fallen. Memory-bound work does that too,
// so it is sure only if activity fell as well, or power fell very far.
func (sp *spin) spinning(b int) (likely, sure bool) {
	power := sp.at(series.Power, b)
	share := power / sp.working[series.Power]
	if !(sp.at(series.Util, b) >= pinnedPct && share <= confirmedPower) || sp.at(series.Thermal, b) > 0.5 || sp.at(series.Slowdown, b) > 0.5 {
		return false, false
	}
	limit := sp.at(series.PowerLimit, b)
	low := share <= sp.limits.HangPowerPct/100 && !(limit > 0 && power > spinOfLimit*limit)
	switch fell, goesOn := sp.activity(b); {
	case fell > 0 && goesOn == 0:
		return true, true
	case fell > 0: // a spinning kernel keeps some SMs busy, but not the memory
		likely = low && !(sp.at(series.MemUtil, b) > fallen*sp.working[series.MemUtil] && sp.working[series.MemUtil] >= 8)
		return likely || low && share <= deepPower, likely
	case goesOn > 0:
		return low && share <= deepPower, false
	default:
		return low || share <= flatterPower*sp.limits.HangPowerPct/100, low && share <= deepPower
	}
}

// flatter reports whether power wavered much less in a stretch than in the work before it, each for its level.
func (sp *spin) flatter(within stretch) bool {
	wavering := func(within stretch) float64 {
		var steps []float64
		powers := known(sp.Values[series.Power], within)
		for i := 1; i < len(powers); i++ {
			steps = append(steps, math.Abs(powers[i]-powers[i-1]))
		}
		return median(steps) / median(powers)
	}
	return within.len() >= fewestReadings && wavering(within) < 0.4*wavering(stretch{sp.firstWork, within.from})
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
	level := func(signal series.Signal) float64 { return sp.Mean(signal, pinned[0].from, pinned[0].to) }
	return pinned[0], level(series.MemUtil) < 1 && level(series.Power) <= 0.3*level(series.PowerLimit) &&
		!(level(series.SMActive) > 20) && !(level(series.Link) > 1) && sp.flat(pinned[0])
}
