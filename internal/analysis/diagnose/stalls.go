package diagnose

import (
	"fmt"
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const (
	minStalls = 3
	// A GPU that is quiet for more of its working time than this, at no period, works in bursts. It does not stall.
	mostlyIdle = 2.0 / 3
)

// stalls takes the quiet time between start-up and the idle tail, and reports it if it is much and recurs.
func (d *diagnosis) stalls() {
	f := Finding{Kind: PeriodicStalls}
	var gpus []*profile
	var shares []float64
	for _, p := range d.gpus {
		if !p.usuallyBusy {
			continue // its idle moments are low utilization
		}
		working := sum(p.left)
		loss := p.take(p.work, func(b int) float64 { return p.quiet[b] })
		share := lostIn(loss) / working
		if !p.judged || !(100*share >= d.limits.StallPct) || working < d.limits.MinRun.Seconds() {
			continue
		}
		stalls := p.stallStretches()
		if !recurs(p, stalls, share) {
			p.pauses = loss
			continue
		}
		gpus = append(gpus, p)
		shares = append(shares, share)
		f.Losses = append(f.Losses, loss)
		f.Evidence = append(f.Evidence,
			d.evidence(p, stalls[0].from, "stalled for "+percent(share)+" of its working time"))
	}
	if len(gpus) == 0 {
		return
	}
	share := median(shares)
	s, p := d.closestLook(gpus)
	period := periodOf(s, p)
	if share > mostlyIdle && !period.regular {
		for i, bursty := range gpus {
			bursty.pauses = f.Losses[i]
			bursty.bursty = true
		}
		return
	}
	f.Figures = map[string]float64{"stalled_pct": 100 * share}
	rhythm := "many times, too briefly for the readings to time"
	if period.regular {
		rhythm = fmt.Sprintf("for about %s every %s", text.Duration(share*period.meanS), text.Duration(period.meanS))
		f.Figures["period_s"] = period.meanS
		f.Figures["stall_s"] = share * period.meanS
	} else if period.meanS >= 6*s.Step.Seconds() && period.longestS > period.shortestS {
		rhythm = fmt.Sprintf("at uneven intervals, of %s to %s", text.Duration(period.shortestS),
			text.Duration(period.longestS))
		f.Figures["period_s"] = period.meanS
	}
	cause, advice := d.explainStalls(p)
	f.Message = fmt.Sprintf("%s stalled %s: %s of the working time. %s", d.who(gpus), rhythm, percent(share), cause)
	f.Advice = advice
	f.guess = " " + cause
	d.report(f)
}

func (p *profile) stallStretches() []stretch {
	return stretches(p.work, 0, func(b int) bool { return p.quiet[b] > 0.05 && !p.hung.has(b) })
}

// recurs tells many stalls from a pause or two. In wide buckets, stalls show as buckets that are partly quiet.
func recurs(p *profile, stalls []stretch, share float64) bool {
	partly, longest := 0, 0
	for _, stall := range stalls {
		for _, whole := range stretches(stall, 0, func(b int) bool { return p.quiet[b] > 0.95 }) {
			longest = max(longest, whole.len())
			partly = partly - whole.len()
		}
		partly += stall.len()
	}
	return (len(stalls) >= minStalls || partly > 2*minStalls) && float64(longest) <= 0.6*share*float64(p.work.len())
}

// closestLook picks a stalled GPU, in the series' detail if its stalls are too short for the wider buckets.
func (d *diagnosis) closestLook(gpus []*profile) (*series.Series, *profile) {
	if d.Detail != nil {
		for _, track := range d.Detail.Tracks {
			if !slices.ContainsFunc(gpus, func(p *profile) bool { return p.UUID == track.UUID }) {
				continue
			}
			p := newProfile(d.Detail, track, d.limits)
			p.work = p.densestWork()
			if len(p.stallStretches()) >= 2*minStalls {
				return d.Detail, p
			}
		}
	}
	return d.Series, gpus[0]
}

// period is the time from one stall to the next. It is regular if most of them keep to it.
type period struct {
	meanS, shortestS, longestS float64
	regular                    bool
}

func periodOf(s *series.Series, p *profile) period {
	var gaps []float64
	stalls := stretches(p.work, 0, func(b int) bool { return p.quiet[b] > 0.3 })
	for i := 1; i < len(stalls); i++ {
		gaps = append(gaps, float64(stalls[i].from-stalls[i-1].from))
	}
	usual := median(gaps)
	var near mean
	for _, gap := range gaps {
		if math.Abs(gap-usual) <= max(1, 0.25*usual) {
			near.add(gap, 1)
		}
	}
	// Stalls that are shorter than a bucket leave none wholly quiet, and beat against the buckets.
	resolved := slices.ContainsFunc(p.quiet[p.work.from:p.work.to], func(quiet float64) bool { return quiet > 0.9 })
	if resolved && near.value() > 2.95 && near.weight >= 0.75*float64(len(gaps)) {
		return period{meanS: near.value() * s.Step.Seconds(), regular: true}
	}
	return period{
		meanS:     s.Seconds(p.work.len()) / float64(max(1, len(stalls))),
		shortestS: quantile(gaps, 0) * s.Step.Seconds(), longestS: quantile(gaps, 1) * s.Step.Seconds(),
	}
}

// explainStalls sets what the job's processes did in the stalls against what they did between them.
func (d *diagnosis) explainStalls(p *profile) (cause, advice string) {
	levels := func(signal series.Signal) (stalled, working float64) {
		var in, out mean
		for b := p.work.from; b < p.work.to; b++ {
			if p.quiet[b] >= 0.5 {
				in.add(p.at(signal, b), 1)
			} else {
				out.add(p.at(signal, b), 1)
			}
		}
		return in.value(), out.value()
	}
	cpu, cpuBetween := levels(series.CPU)
	read, readBetween := levels(series.Read)
	written, writtenBetween := levels(series.Write)
	loaders := "Add data-loader workers and cores for them" + d.moreCores(cpu)
	switch {
	case written >= busyIOMBps && written > 2*writtenBetween && !(read > written):
		return fmt.Sprintf("I/O explains them: the job wrote %s MiB/s in the stalls, and %s between them.",
				text.Number(written), text.Number(writtenBetween)),
			"Write checkpoints less often, in the background, or to a node-local disk."
	case read >= busyIOMBps && read > 2*readBetween:
		return fmt.Sprintf("I/O explains them: the job read %s MiB/s in the stalls, and %s between them.",
				text.Number(read), text.Number(readBetween)),
			"Copy the data to a node-local disk first, and prefetch the next batches."
	case cpu >= busyCPUPct && cpu > 1.3*cpuBetween:
		return fmt.Sprintf("CPU work explains them: the job kept %.1f cores busy in the stalls, and %.1f between them.",
			cpu/100, cpuBetween/100), loaders + ", or overlap that work with the GPU's."
	case cpu >= busyCPUPct:
		return fmt.Sprintf("The job's CPU use (%.1f cores) and I/O were no higher in the stalls.", cpu/100),
			loaders + " if those cores are all that it has; otherwise profile one stall."
	case series.Known(cpu):
		return "Neither CPU work nor I/O explains them: the job was waiting.",
			"Look for what it waits on: a slow file system, the network, a lock or another rank."
	default:
		return "The readings cannot tell whether CPU work or I/O explains them.",
			"The usual causes are data loading and checkpoints. " + loaders + ", and prefetch."
	}
}
