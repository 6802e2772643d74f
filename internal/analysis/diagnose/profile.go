package diagnose

import (
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
)

const (
	minReadings = 8
	// A GPU is usually busy if, outside its lulls, it is at least this busy.
	usuallyBusyPct = 50
	// Making a context keeps even an unused GPU busy for a moment.
	blipS = 30
	// High utilization is work once it lasts this long without a break, or the shorter time if power shows it too.
	burstS, poweredBurstS = 10, 3
	// What a GPU reads, on average, in a lull.
	lullMeanPct = 5
)

// profile is a GPU's track with what the rules have made of it.
type profile struct {
	*series.Track
	// seconds is the time with a reading of activity, and left the part of it, by bucket, that no cause has taken.
	seconds float64
	left    []float32
	// entries have the rest of the held time.
	entries []*entry
	// quiet is the share of each bucket in which the GPU did no work.
	quiet []float64
	// spun is set for the quiet buckets in which it read as busy.
	spun []bool
	// bursts are its unbroken stretches of real work, however short.
	bursts                      []stretch
	judged, unused, usuallyBusy bool
	// held runs from the first reading of activity to the last, and work from the end of start-up to the idle tail.
	held, work stretch
	// hung is the hang that the GPU was in, if any.
	hung stretch
	// pauses is much quiet time between start-up and the idle tail that did not recur.
	pauses Loss
	// bursty is set if it is idle most of the time, and works at no period that the readings show.
	bursty bool
	// spared is the share of its working time that a smaller allocation would have saved.
	spared float64
	// underfed is set if imbalance has explained its low activity.
	underfed bool
	// slowed is set once the card is known to have been throttled.
	slowed bool
	hotC   float64
}

func newProfile(s *series.Series, track *series.Track, limits Thresholds) *profile {
	p := &profile{Track: track, left: make([]float32, s.Len), quiet: make([]float64, s.Len), hotC: hotC(track.GPU)}
	p.spun = make([]bool, s.Len)
	for b := range s.Len {
		if series.Known(p.at(series.Util, b)) && p.Measured[b] > 0 {
			if p.seconds == 0 {
				p.held.from = b
			}
			p.left[b] = p.Measured[b]
			p.seconds = p.seconds + float64(p.Measured[b])
			p.held.to = b + 1
		}
	}
	p.setAsideUnknown()
	p.judged = p.seconds > 0 && p.seconds >= max(limits.MinRun, minReadings*s.Interval).Seconds()
	util := p.Mean(series.Util, 0, s.Len)
	lull := p.Mean(series.Lull, 0, s.Len)
	busyS := (1 - lull) * p.seconds
	awake := 1 - p.Mean(series.Idle, 0, s.Len)
	p.bursts = p.findBursts(s)
	onlyBlips := len(p.bursts) == 0 && busyS <= min(max(blipS, 1.5*s.Interval.Seconds()), 0.1*p.seconds)
	p.unused = onlyBlips &&
		(util-100*(1-lull) < limits.UnusedPct || util < 2.5*limits.UnusedPct && awake < 0.1 && p.memoryShare() < 0.02)
	p.unused = p.unused && p.StuckUtil.Seconds == 0
	p.usuallyBusy = !onlyBlips && p.levelOutsideLulls() >= usuallyBusyPct && (1-lull) >= 0.15*awake
	quiet := series.Idle
	if p.usuallyBusy {
		quiet = series.Lull
	}
	// A GPU whose work reads only a few percent is not quiet at that level.
	var level mean
	for b := range p.quiet {
		level.add(p.at(series.Util, b), p.at(series.Util, b))
	}
	for b := range p.quiet {
		if p.usuallyBusy || level.value() >= series.LullPct || !(p.at(series.Util, b) > level.value()/4) {
			p.quiet[b] = clamp(p.at(quiet, b))
		}
	}
	return p
}

// findBursts tells short work from a blip. Making a context or copying in a model reads as busy for a moment, or at a
// low level. Work keeps utilization high for longer, or raises power above that of an idle card.
func (p *profile) findBursts(s *series.Series) (bursts []stretch) {
	workingW := series.WorkingW(&p.GPU.GPU, p.LimitW(), p.Peak(series.MemTotal))
	for _, busy := range stretches(p.held, 0, func(b int) bool { return p.at(series.Lull, b) < 1 }) {
		var level mean
		drewPower := false
		for b := busy.from; b < busy.to; b++ {
			share := 1 - p.at(series.Lull, b)
			level.add(min(100, p.at(series.Util, b)/share), share*float64(p.Measured[b]))
			drewPower = drewPower || p.at(series.Power, b) > workingW
		}
		least := max(burstS, 1.5*s.Interval.Seconds())
		if drewPower {
			least = max(poweredBurstS, 1.5*s.Interval.Seconds())
		}
		if level.weight >= least && level.value() >= usuallyBusyPct {
			bursts = append(bursts, busy)
		}
	}
	return bursts
}

func (p *profile) at(signal series.Signal, bucket int) float64 { return p.Values[signal].At(bucket) }

func (p *profile) levelOutsideLulls() float64 {
	var level mean
	for b := p.held.from; b < p.held.to; b++ {
		lull := p.at(series.Lull, b)
		if lull < 1 {
			level.add(min(100, (p.at(series.Util, b)-lull*lullMeanPct)/(1-lull)), (1-lull)*float64(p.Measured[b]))
		}
	}
	return level.value()
}

// mostlyStuck is true of a GPU whose believable readings are too few to stand for its work.
func (p *profile) mostlyStuck() bool { return p.StuckUtil.Seconds > p.seconds }

// memoryShare is the fullest that the GPU's memory was, from 0 to 1, or NaN.
func (p *profile) memoryShare() float64 {
	total := p.Peak(series.MemTotal)
	if total > 0 {
		return p.Peak(series.MemUsed) / total
	}
	return math.NaN()
}

// atWork is a signal's mean between start-up and the idle tail, outside a hang.
func (p *profile) atWork(signal series.Signal) float64 {
	var m mean
	for b := p.work.from; b < p.work.to; b++ {
		if !p.hung.has(b) {
			m.add(p.at(signal, b), float64(p.Measured[b]))
		}
	}
	return m.value()
}

// densestWork drops the quiet ends of the track, with any blips in them: it is the stretch whose activity most
// exceeds a quarter of the usual.
func (p *profile) densestWork() (best stretch) {
	activeS := func(b int) float64 { return (1 - p.quiet[b]) * float64(p.left[b]) }
	active := stretches(p.held, len(p.left), func(b int) bool { return activeS(b) > 0 })
	if len(active) == 0 {
		return stretch{p.held.from, p.held.from}
	}
	var usual mean
	for b := active[0].from; b < active[0].to; b++ {
		usual.add(1-p.quiet[b], float64(p.left[b]))
	}
	from := active[0].from
	gain := 0.0
	bestGain := 0.0
	for b := active[0].from; b < active[0].to; b++ {
		if gain <= 0 {
			from, gain = b, 0
		}
		gain += activeS(b) - usual.value()/4*float64(p.left[b])
		if gain > bestGain {
			best, bestGain = stretch{from, b + 1}, gain
		}
	}
	return best
}

// findWork runs once hangs have taken their time.
func (d *diagnosis) findWork() {
	working := slices.DeleteFunc(slices.Clone(d.gpus), func(p *profile) bool { return p.unused || p.seconds == 0 })
	for _, p := range working {
		p.work = p.densestWork()
		if p.work.len() == 0 && p.hung.len() > 0 { // it hung in its first kernel
			p.work = stretch{p.hung.from, p.hung.from}
		}
		stuck := p.StuckUtil
		if stuck.Seconds > 0 { // the GPU worked then, so idle time beside it is no start or tail
			p.work = stretch{min(p.work.from, stuck.From), max(p.work.to, stuck.To)}
		}
	}
	if len(working) > 0 {
		d.result.SteadyFrom = int(medianOf(working, func(p *profile) float64 { return float64(p.work.from) }))
		d.result.SteadyTo = int(medianOf(working, func(p *profile) float64 { return float64(p.work.to) }))
	}
}

// IdleFor is how long a GPU has read as idle without a break, up to the end of the series.
// It is 0 if the last bucket that was measured has no reading of activity.
func IdleFor(s *series.Series, track *series.Track) time.Duration {
	seconds := 0.0
	for b := s.Len - 1; b >= 0 && (track.Measured[b] == 0 || track.Values[series.Idle].At(b) >= 0.99); b-- {
		seconds += float64(track.Measured[b])
	}
	return time.Duration(seconds * float64(time.Second))
}
