package diagnose

import (
	"fmt"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// stuckSensors says which readings were not believed. It blames no GPU, and counts no time as lost.
func (d *diagnosis) stuckSensors() {
	notable := func(p *profile, stuck series.Stuck) bool {
		return stuck.Seconds > 0 && stuck.Seconds >= min(notableGapShare*sum(p.Measured), d.limits.MinRun.Seconds())
	}
	f := Finding{Kind: Incomplete}
	var noUtil, noSM []*profile
	for _, p := range d.gpus {
		// A kernel that only waits may be too small for the sensor, so the SMs' 0 is worth a word only beside work.
		stuckSM := stretch{p.StuckSM.From, p.StuckSM.To}
		if p.StuckSM.Seconds >= d.limits.MinRun.Seconds() && p.work.covers(stuckSM) && !p.hung.covers(stuckSM) {
			noSM = append(noSM, p)
		}
		stuck := p.StuckUtil
		if notable(p, stuck) {
			d.result.StuckUtil = append(d.result.StuckUtil, p.UUID)
			detail := "utilization read 0 for " + text.Duration(stuck.Seconds)
			power := p.Mean(series.Power, stuck.From, stuck.To)
			if series.Known(power) {
				detail += ", at " + text.Watts(power)
			}
			noUtil = append(noUtil, p)
			f.Evidence = append(f.Evidence, d.evidence(p, stuck.From, detail))
		}
	}
	if len(noSM) > 0 {
		d.note("stuck sensor", "%s read 0 for SM activity while busy. That sensor is ignored, "+
			"so no finding uses it.", d.who(noSM))
	}
	if len(noUtil) == 0 {
		return
	}
	seconds := medianOf(noUtil, func(p *profile) float64 { return p.StuckUtil.Seconds })
	f.Figures = map[string]float64{"stuck_s": seconds}
	f.Message = fmt.Sprintf("%s read 0 for utilization for %s, while power or activity showed work. "+
		"The sensor looks stuck: the time counts as unknown, and any mean utilization for it is too low.",
		d.who(noUtil), text.Duration(seconds))
	f.Advice = "Judge this run by its power, and tell the admins that the driver's utilization is stuck."
	d.report(f)
}
