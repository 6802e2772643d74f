package diagnose

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// A wait that ended is a hang only if it was this many times Thresholds.HangMin, and a tenth of the run or longWait.
const (
	recoveredFactor = 2.5
	longWait        = 15 * time.Minute
)

// Hung gives the finding if the GPUs of a running job are in a hang at the end of the series, with at least some
// confidence. unsure says why it is not certain, if it is not.
func Hung(s *series.Series, job Job, limits Thresholds, least Confidence) (f Finding, unsure string, isHung bool) {
	job.State = record.Running
	d := newDiagnosis(s, job, limits)
	hung := d.findHang(d.spins(), least)
	if len(hung) == 0 {
		return Finding{}, "", false
	}
	unsure = whyUnsure(hung)
	recovered := !d.endsTheWork(hung[0].profile, hung[0].during)
	timeHang(s, hung)
	d.reportHang(hung, powerSigns(hung), recovered)
	return d.result.Findings[0], unsure, !recovered
}

func whyUnsure(hung []hungGPU) string {
	for _, h := range hung {
		_, why := h.judge(h.over(h.during))
		if h.fromStart {
			why = noEarlierWork
		}
		if why != nothingAgainst && !h.idle {
			return h.explain(why, h.during)
		}
	}
	return ""
}

func (d *diagnosis) spins() []*spin {
	spins := make([]*spin, len(d.used))
	for i, p := range d.used {
		spins[i] = newSpin(d.Series, p, d.limits)
	}
	return spins
}

// hangs finds GPUs that stopped working and went on reading as busy. Shorter waits become quiet time.
func (d *diagnosis) hangs() {
	spins := d.spins()
	if !slices.ContainsFunc(d.used, func(p *profile) bool { return p.Values[series.Power] != nil }) {
		d.hangWithoutPower(spins)
		return
	}
	hung := d.findHang(spins, Likely)
	recovered := len(hung) > 0 && !d.endsTheWork(hung[0].profile, hung[0].during)
	timeHang(d.Series, hung)
	if len(hung) == 0 {
		hung, recovered = d.hangInZooms(spins)
	}
	if len(hung) > 0 {
		d.sharpen(hung, func(sp *spin, b int) bool { return sp.confidence[b] >= Possible })
	}
	// Narrower buckets may show that the wait was too short after all.
	longEnough := func(h hungGPU) bool { return !h.idle && h.to.at.Sub(h.from.at) >= d.limits.HangMin }
	if slices.ContainsFunc(hung, longEnough) {
		d.reportHang(hung, powerSigns(hung), recovered)
		return
	}
	d.lookForShortHang(spins)
	if d.job.State != record.Completed {
		d.notePossibleHang(spins)
		d.suspectFreshWait(d.freshWait(spins))
		for _, zoom := range d.Zooms {
			inner, innerSpins := d.zoomed(zoom, spins)
			if zoom.Time(zoom.Len) >= d.Time(d.Len-1) {
				d.suspectFreshWait(inner.freshWait(innerSpins))
			}
		}
	}
}

// notePossibleHang counts nothing as lost.
func (d *diagnosis) notePossibleHang(spins []*spin) {
	var hung []hungGPU
	for _, sp := range spins {
		waits, _ := d.waits(sp, Possible)
		h, found := d.longSpin(sp, waits, Possible)
		if found && h.during.to >= sp.held.to-2 {
			hung = append(hung, h)
		}
	}
	unsure := whyUnsure(hung)
	if unsure != "" && len(hung) == len(spins) {
		began := d.offset(hung[0].during.from)
		d.note("possible hang", "Power fell at %s and stayed flat. That counts as work, though it may be a hang: %s. "+
			"To be sure, have the job report its progress (gpuwrap mark --work).", began, unsure)
		d.suspectHang("power fell at " + began + " and stayed flat, but " + unsure)
	}
}

// freshWait is how long most GPUs have been spinning at the end of the series, unless they often wait that long.
func (d *diagnosis) freshWait(spins []*spin) (seconds float64) {
	return medianOf(spins, func(sp *spin) float64 {
		waits, _ := d.waits(sp, Likely)
		if len(waits) == 0 {
			return 0
		}
		last := waits[len(waits)-1]
		if last.to < sp.held.to-1 || isRoutine(last, waits) {
			return 0
		}
		return d.Seconds(last.len())
	})
}

func (d *diagnosis) suspectFreshWait(seconds float64) {
	if seconds >= max(sustainedS, 3*d.Interval.Seconds()) {
		d.suspectHang("for the last " + text.Duration(seconds) + " the GPUs read as busy and did no work")
	}
}

// isRoutine reports whether a GPU had two more waits of at least half that length.
func isRoutine(wait stretch, all []stretch) bool {
	alike := 0
	for _, other := range all {
		if wait.len() < 2*other.len() {
			alike++
		}
	}
	return alike >= 3
}

func usualStretch(hung []hungGPU) stretch {
	return stretch{
		int(medianOf(hung, func(h hungGPU) float64 { return float64(h.during.from) })),
		int(medianOf(hung, func(h hungGPU) float64 { return float64(h.during.to) })),
	}
}

// quietThrough is the GPU's idle time up to the end of a stretch, if it was idle in most of that.
func (p *profile) quietThrough(within stretch) (stretch, bool) {
	for _, quiet := range stretches(p.held, 1, func(b int) bool { return p.quiet[b] > 0.9 }) {
		if quiet.covers(within) && !p.worksThrough(within) {
			return stretch{quiet.from, min(quiet.to, within.to)}, true
		}
	}
	return stretch{}, false
}

// findHang gives the GPUs that were in a hang, if there was one. The first is one that spun.
func (d *diagnosis) findHang(spins []*spin, least Confidence) (hung []hungGPU) {
	var others []*spin
	for _, sp := range spins {
		waits, marked := d.waits(sp, least)
		sp.markQuiet(least, marked)
		h, found := d.longSpin(sp, waits, least)
		if found {
			hung = append(hung, h)
		} else {
			others = append(others, sp)
		}
	}
	if len(hung) == 0 {
		return nil
	}
	common := usualStretch(hung)
	if slices.ContainsFunc(d.gpus, func(p *profile) bool { return p.writesThrough(common) }) {
		return nil
	}
	first, spinning := hung[0], len(hung)
	working, lighter := 0, 0
	for _, sp := range others {
		during, wasQuiet := sp.quietThrough(common)
		switch {
		case wasQuiet:
			hung = append(hung, hungGPU{spin: sp, during: during, idle: sp.over(during)(series.Util) < pinnedPct/2})
		case sp.Step != first.Step:
		case sp.over(common)(series.Power) > confirmedPower*sp.working[series.Power]:
			working++
		case sp.worksThrough(common):
			lighter++
		}
	}
	// GPUs that spin while a few work, or while any turns to other work such as an evaluation, are waiting for those.
	whole := working == 0 && 2*len(hung) >= len(d.used)
	few := spinning <= max(working, len(d.used)-len(hung)) && d.job.State != record.Completed
	if lighter == 0 && (whole || few && !first.fromStart && d.endsTheWork(first.profile, first.during)) {
		return hung
	}
	for _, s := range hung[:spinning] {
		clear(s.quiet[s.during.from:s.during.to])
		clear(s.spun[s.during.from:s.during.to])
	}
	return nil
}

// worksThrough reports whether a GPU showed activity in most of a stretch.
func (p *profile) worksThrough(within stretch) bool {
	return within.mostly(func(b int) bool {
		return showsWork(func(signal series.Signal) float64 { return p.at(signal, b) })
	})
}

// writesThrough reports whether the job wrote in earnest in most of a stretch, as it does a checkpoint.
func (p *profile) writesThrough(within stretch) bool {
	return within.mostly(func(b int) bool { return p.at(series.Write, b) >= busyIOMBps })
}

// waits lists the stretches in which a GPU spun, and apart from them those in which the job's marks showed
// that it did not.
func (d *diagnosis) waits(sp *spin, least Confidence) (waits, marked []stretch) {
	afterWork := stretch{min(sp.firstWork, sp.held.to), sp.held.to}
	for _, wait := range stretches(afterWork, 2, func(b int) bool { return sp.confidence[b] >= least }) {
		// Marks are kept too coarsely to speak of a short wait in the midst of work.
		if d.Seconds(wait.len()) < d.limits.HangMin.Seconds() && wait.to < sp.held.to {
			waits = append(waits, wait)
			continue
		}
		silent := d.unmarked(wait)
		if silent.len() == 0 {
			marked = append(marked, wait)
			continue
		}
		waits = append(waits, silent)
		marked = append(marked, stretch{wait.from, silent.from}, stretch{silent.to, wait.to})
	}
	return waits, marked
}

// markQuiet counts spinning as time without work.
func (sp *spin) markQuiet(least Confidence, except []stretch) {
	for b, confidence := range sp.confidence {
		if confidence >= least && !slices.ContainsFunc(except, func(s stretch) bool { return s.has(b) }) {
			sp.quiet[b] = 1
			sp.spun[b] = true
		}
	}
}

// longSpin gives the GPU's last wait that is too long to be a part of its routine.
func (d *diagnosis) longSpin(sp *spin, waits []stretch, least Confidence) (hang hungGPU, found bool) {
	never, spunFromStart := sp.neverWorked()
	if spunFromStart && len(waits) == 0 {
		never = d.unmarked(never)
		long := d.Seconds(never.len()) >= recoveredFactor*d.limits.HangMin.Seconds()
		return hungGPU{spin: sp, during: never, fromStart: true},
			long && least < Certain && d.job.State != record.Completed
	}
	for _, wait := range waits {
		if d.isHang(sp, wait) && sp.mostly(least, wait) && !isRoutine(wait, waits) {
			hang = hungGPU{spin: sp, during: wait}
			found = true
		}
	}
	return hang, found
}

// isHang asks more of a wait that the job came out of.
func (d *diagnosis) isHang(sp *spin, wait stretch) bool {
	seconds := d.Seconds(wait.len())
	notable := min(0.1*sp.seconds, longWait.Seconds())
	switch {
	case seconds < max(d.limits.HangMin, 3*d.Interval).Seconds() || !sp.flat(wait):
		return false
	case !d.endsTheWork(sp.profile, wait):
		return seconds >= max(recoveredFactor*d.limits.HangMin.Seconds(), notable)
	default:
		return d.job.State != record.Completed || seconds >= notable
	}
}

// endsTheWork reports whether the GPU did next to nothing after a stretch.
func (d *diagnosis) endsTheWork(p *profile, wait stretch) bool {
	after := 0.0
	for b := wait.to + 1; b < p.held.to; b++ {
		after += (1 - p.quiet[b]) * float64(p.left[b])
	}
	return after <= max(sustainedS, d.Step.Seconds())
}
