package diagnose

import (
	"fmt"
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// A context takes up to about this much memory. More is a model or its data.
const contextMiB = 1024

// unusedGPUs finds the GPUs that never worked.
func (d *diagnosis) unusedGPUs() {
	f := Finding{Kind: UnusedGPU}
	var unused []*profile
	for _, p := range d.gpus {
		if !p.unused {
			continue
		}
		loss := p.takeAs(PartUnused, p.held, all)
		if p.judged {
			detail := text.Percent(p.Mean(series.Util, 0, d.Len)) + " utilization"
			peak := p.Peak(series.MemUsed)
			if series.Known(peak) {
				detail += ", at most " + text.Memory(peak) + " in use"
			}
			unused = append(unused, p)
			f.Losses = append(f.Losses, loss)
			f.Evidence = append(f.Evidence, d.evidence(p, p.held.from, detail))
		}
	}
	if len(unused) == 0 {
		return
	}
	f.Message = fmt.Sprintf("%s did no work in %s.", d.who(unused),
		text.Duration(medianOf(unused, func(p *profile) float64 { return p.seconds })))
	needed := len(d.gpus) - len(unused)
	memory := medianOf(unused, func(p *profile) float64 { return p.Peak(series.MemUsed) })
	switch {
	case needed > 0:
		f.Advice = fmt.Sprintf(
			"Ask for %s (%s), or start a worker on each GPU and check that each picks its own device.",
			text.Plural(needed, "GPU"), d.request(needed))
	case memory > contextMiB:
		f.Message += " The program did find the GPUs: it held " + text.Memory(memory) + " of a GPU's memory."
		f.Advice = "See what it was waiting for, such as requests, input or a lock, " +
			"and end it when it has nothing to do."
	default:
		f.Advice = "Check that the program was built for GPUs and finds one. If it needs none, " +
			d.byScheduler("drop #SBATCH --gres and --gpus.",
				"drop --gpus-per-task from flux run.", "drop "+d.resource()+" from the pod's resources.limits.",
				"run it on a machine without one.")
	}
	d.report(f)
}

// idleEnd gives one end of each GPU's time to a cause, and gathers the GPUs for which that was long.
// It returns their usual idle time, and a phrase on any work that broke into it.
func (d *diagnosis) idleEnd(
	f *Finding, part string, end func(*profile) (idle stretch, edge int),
) (gpus []*profile, seconds float64, apart string) {
	var lengths, worked []float64
	for _, p := range d.gpus {
		if p.unused || p.seconds == 0 {
			continue
		}
		idle, edge := end(p)
		loss := p.takeIdleEnd(part, idle, edge)
		length := lostIn(loss)
		if p.judged && d.limits.notableIdle(length, p.seconds) && length >= 2*d.Interval.Seconds() {
			gpus = append(gpus, p)
			lengths = append(lengths, length)
			worked = append(worked, sum(p.left[idle.from:idle.to]))
			f.Losses = append(f.Losses, loss)
			f.Evidence = append(f.Evidence, d.evidence(p, idle.from, "idle for "+text.Duration(length)))
		}
	}
	if median(worked) > 0 {
		apart = ", apart from " + text.Duration(median(worked)) + " of work"
	}
	return gpus, median(lengths), apart
}

// takeIdleEnd splits the bucket in which work begins or ends, and leaves bursts of work as work.
func (p *profile) takeIdleEnd(part string, idle stretch, edge int) Loss {
	// A GPU that spins is waiting for something, and is not idle.
	p.take(idle, func(b int) float64 {
		if p.spun[b] {
			return 1
		}
		return 0
	})
	shares := make([]float64, len(p.left))
	for b := idle.from; b < idle.to; b++ {
		shares[b] = 1
	}
	for _, burst := range p.bursts {
		for b := max(burst.from, idle.from); b < min(burst.to, idle.to); b++ {
			shares[b] = p.quiet[b]
		}
	}
	if p.work.has(edge) {
		// Stalls may go on in that bucket, and are no part of this.
		usual := median(slices.Clone(p.quiet[p.work.from:p.work.to]))
		shares[edge] = (p.quiet[edge] - usual) / (1 - usual)
		p.quiet[edge] = min(p.quiet[edge], usual)
	}
	return p.takeAs(part, p.held, func(b int) float64 { return shares[b] })
}

// slowStart finds a long wait before the first work.
func (d *diagnosis) slowStart() {
	f := Finding{Kind: SlowStart}
	gpus, seconds, apart := d.idleEnd(&f, PartStartup, func(p *profile) (stretch, int) {
		return stretch{p.held.from, p.work.from}, p.work.from
	})
	if len(gpus) == 0 {
		return
	}
	f.Figures = map[string]float64{"idle_s": seconds}
	which := "first"
	if apart != "" {
		which = "main"
	}
	f.Message = fmt.Sprintf("%s waited %s before the %s work%s: %s of the time held.%s", d.who(gpus),
		text.Duration(seconds), which, apart, percent(min(1, seconds/sum(gpus[0].Held))),
		meanwhile(gpus[0], stretch{gpus[0].held.from, gpus[0].work.from}))
	f.Advice = "Stage data, build and preprocess before taking GPUs" +
		d.byScheduler(": in a CPU job that this one follows (#SBATCH --dependency=afterok:JOBID).",
			": in a CPU job that this one follows (flux run --dependency=afterok:JOBID).", ": in a Job with no "+
				d.resource()+" limit, as an init container holds the GPUs too.", ", and cache the result.")
	d.report(f)
}

// idleTail finds GPUs that were held long after their last work.
func (d *diagnosis) idleTail() {
	f := Finding{Kind: IdleTail}
	gpus, seconds, apart := d.idleEnd(&f, PartIdle, func(p *profile) (stretch, int) {
		return stretch{p.work.to, p.held.to}, p.work.to - 1
	})
	if len(gpus) == 0 {
		return
	}
	first := gpus[0]
	f.Figures = map[string]float64{"idle_s": seconds}
	f.Message = fmt.Sprintf("%s sat idle for the last %s, from %s%s.%s", d.who(gpus), text.Duration(seconds),
		d.offset(first.work.to), apart, meanwhile(first, stretch{first.work.to, first.held.to}))
	switch {
	case 2*len(gpus) <= len(d.used):
		f.Advice = "The other GPUs worked on. See whether those workers died, " +
			"or else share out the work so that all finish together."
	case d.job.State == record.Running:
		f.Advice = "If the work is done, end the job" + d.cancel() + ". If it is not, the job is stuck: " +
			"gpureport stacks --now shows where."
	case d.finding(Hang) != nil && d.finding(Hang).Figures["recovered"] == 0:
		f.Advice = "The job kept running after its hang. Make it exit when a rank fails."
	default:
		f.Advice = "Exit when the GPU work ends, and do what follows it without GPUs." + d.timeLimitAdvice()
	}
	d.report(f)
}

// timeLimitAdvice gives a limit that covers the last work of any GPU, if that is shorter than the job was.
func (d *diagnosis) timeLimitAdvice() string {
	last := 0
	for _, p := range d.gpus {
		last = max(last, p.work.to)
		if len(p.bursts) > 0 {
			last = max(last, p.bursts[len(p.bursts)-1].to)
		}
	}
	before := d.job.HeldBefore.Seconds()
	// A fifth more than the work took leaves room for a slower day.
	minutes := int(math.Ceil(1.2 * (before + d.Seconds(last)) / 60))
	if float64(60*minutes) >= before+d.Seconds(d.Len) || d.job.State == record.Failed {
		return ""
	}
	return d.byScheduler(fmt.Sprintf(" #SBATCH --time=%d:%02d:00 would cover the work.", minutes/60, minutes%60),
		fmt.Sprintf(" flux run --time-limit=%dm would cover the work.", minutes),
		fmt.Sprintf(" activeDeadlineSeconds: %d would cover the work.", minutes*60), "")
}

// Below these, the job's processes are taken to be doing nothing of the kind.
const (
	busyCPUPct = 70
	busyIOMBps = 10
)

// meanwhile is a sentence on what the job's processes did in a stretch, if that is known.
func meanwhile(p *profile, during stretch) string {
	cpu, read, written := p.Mean(series.CPU, during.from, during.to), p.Mean(series.Read, during.from, during.to),
		p.Mean(series.Write, during.from, during.to)
	switch {
	case written >= busyIOMBps && !(read > written):
		return " Meanwhile the job wrote " + text.Number(written) + " MiB/s."
	case read >= busyIOMBps:
		return " Meanwhile the job read " + text.Number(read) + " MiB/s."
	case cpu >= busyCPUPct:
		return fmt.Sprintf(" Meanwhile the job kept %.1f cores busy.", cpu/100)
	case series.Known(cpu):
		return " Its processes were idle too."
	default:
		return ""
	}
}
