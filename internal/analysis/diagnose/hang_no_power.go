package diagnose

import (
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// With no readings of power, temperature stands in for it. It is slow and says less, so only a wait that ends the work
// is judged, and the guard does not use this rule.

const (
	// Work leaves gaps between kernels, so that some readings are under 100%. One kernel that never ends leaves none.
	fullPct = 99.95
	// A card's temperature wanders by a few degrees with the room and its fan.
	cooledC = 8
	// Memory that moves by less than this is frozen. A desktop's other programs move it a little.
	frozenMiB = 32
)

func (p *profile) readsFull(b int) bool { return p.at(series.Util, b) >= fullPct }

// lastFullStretch is the end of the GPU's work, if every reading in it is 100% and nothing else shows work.
func (d *diagnosis) lastFullStretch(p *profile) (wait stretch, found bool) {
	full := stretches(p.held, 0, func(b int) bool { return p.readsFull(b) || p.left[b] == 0 })
	if len(full) == 0 {
		return wait, false
	}
	wait = d.unmarked(slices.MaxFunc(full, func(a, b stretch) int { return a.len() - b.len() }))
	long := d.Seconds(wait.len()) >= max(d.limits.HangMin, minReadings*d.Interval).Seconds()
	if !long || !d.endsTheWork(p, wait) || !(p.over(wait)(series.Util) >= fullPct) {
		return wait, false
	}
	memory := known(p.Values[series.MemUsed], wait)
	frozen := !(quantile(memory, 0.95)-quantile(memory, 0.05) > frozenMiB)
	return wait, frozen && !showsWork(p.over(wait)) && !p.writesThrough(wait)
}

// coolingSigns words what the temperature shows of a wait. It is empty unless that is a hang.
func (d *diagnosis) coolingSigns(p *profile, wait stretch) string {
	settled := median(known(p.Values[series.Temp], stretch{wait.to - wait.len()/4, wait.to}))
	var idle, working []float64
	var util mean
	for b := p.held.from; b < wait.from; b++ {
		temp := p.at(series.Temp, b)
		switch {
		case !series.Known(temp):
		case p.at(series.Idle, b) == 1:
			idle = append(idle, temp)
		case p.at(series.Util, b) >= usuallyBusyPct:
			working = append(working, temp)
			util.add(p.at(series.Util, b), 1)
		}
	}
	// Any work warms a card. One that began hot from an earlier job is judged by the coolest that it was.
	coolestIdle := quantile(idle, 0)
	if len(working) == 0 && settled <= coolestIdle {
		return fmt.Sprintf("the card cooled to %.0f °C, no warmer than when it was idle", settled)
	}
	// Lighter work cools a card too, so this needs a longer wait, and work that did not read 100% itself.
	warmest := quantile(working[max(0, len(working)-max(2, int(sustainedS/d.Step.Seconds()))):], 0.5)
	long := d.Seconds(wait.len()) >= recoveredFactor*d.limits.HangMin.Seconds()
	if long && util.value() < fullPct-1 && settled <= warmest-cooledC {
		return fmt.Sprintf("the card cooled from %.0f to %.0f °C", warmest, settled)
	}
	return ""
}

// hangWithoutPower finds GPUs of which each ends in a wait, or else has gone idle.
func (d *diagnosis) hangWithoutPower(spins []*spin) {
	if d.job.State == record.Completed {
		return
	}
	var hung []hungGPU
	var rest []*spin
	signs, cooled := "", 0
	for _, sp := range spins {
		wait, found := d.lastFullStretch(sp.profile)
		if !found {
			rest = append(rest, sp)
			continue
		}
		hung = append(hung, hungGPU{spin: sp, during: wait})
		own := d.coolingSigns(sp.profile, wait)
		if own != "" {
			signs = own
			cooled++
		}
	}
	if len(hung) == 0 {
		return
	}
	common := usualStretch(hung)
	spinning := len(hung)
	for _, sp := range rest {
		quiet, found := sp.quietThrough(common)
		if !found {
			return
		}
		hung = append(hung, hungGPU{spin: sp, during: quiet, idle: true})
	}
	if 2*cooled <= spinning {
		d.suspectFullStretch(hung[0].profile, common)
		return
	}
	if hung[0].Values[series.MemUsed] != nil {
		signs = "memory use froze and " + signs
	}
	timeHang(d.Series, hung)
	d.sharpen(hung, func(sp *spin, b int) bool { return sp.readsFull(b) })
	d.reportHang(hung, signs+" (power was not logged)", false)
}

// suspectFullStretch speaks up if the GPU had worked, and read differently then.
func (d *diagnosis) suspectFullStretch(p *profile, wait stretch) {
	var before mean
	for b := p.held.from; b < wait.from; b++ {
		if p.at(series.Lull, b) == 0 {
			before.add(p.at(series.Util, b), float64(p.Measured[b]))
		}
	}
	if before.weight >= sustainedS && before.value() < fullPct-1 {
		d.suspectHang(fmt.Sprintf("utilization read exactly 100%% for the last %s, from %s, "+
			"and there are no readings of power to tell a hang from work",
			text.Duration(d.Seconds(wait.len())), d.offset(wait.from)))
	}
}
