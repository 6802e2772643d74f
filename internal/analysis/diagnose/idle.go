package diagnose

import (
	"fmt"
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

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
			if peak := p.Peak(series.MemUsed); series.Known(peak) {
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
	if needed := len(d.gpus) - len(unused); needed > 0 {
		f.Advice = fmt.Sprintf(
			"Ask for %s (%s), or start a worker on each GPU and check that each picks its own device.",
			text.Plural(needed, "GPU"), d.request(needed))
	} else {
		f.Advice = "Check that the program was built for GPUs and finds one. If it needs none, " +
			d.byScheduler("drop #SBATCH --gres and --gpus.",
				"drop --gpus-per-task from flux run.", "drop "+d.resource()+" from the pod's resources.limits.",
				"run it on a machine without one.")
	}
	d.report(f)
}

// idleEnd gives one end of each GPU's time to a cause, and gathers the GPUs for which that was long.
// The bucket in which work begins or ends is split.
func (d *diagnosis) idleEnd(
	f *Finding, part string, end func(*profile) (idle stretch, edge int),
) (gpus []*profile, seconds float64) {
	var lengths []float64
	for _, p := range d.gpus {
		if p.unused || p.seconds == 0 {
			continue
		}
		idle, edge := end(p)
		edgeShare := 0.0
		if p.work.has(edge) {
			// Stalls may go on in that bucket, and are no part of this.
			usual := median(slices.Clone(p.quiet[p.work.from:p.work.to]))
			edgeShare = (p.quiet[edge] - usual) / (1 - usual)
			p.quiet[edge] = min(p.quiet[edge], usual)
		}
		loss := p.takeAs(part, p.held, func(b int) float64 {
			switch {
			case idle.has(b):
				return 1
			case b == edge:
				return edgeShare
			default:
				return 0
			}
		})
		length := lostIn(loss)
		if p.judged && d.limits.notableIdle(length, p.seconds) && length >= 2*d.Interval.Seconds() {
			gpus, lengths, f.Losses = append(gpus, p), append(lengths, length), append(f.Losses, loss)
			f.Evidence = append(f.Evidence, d.evidence(p, idle.from, "idle for "+text.Duration(length)))
		}
	}
	return gpus, median(lengths)
}

// slowStart finds a long wait before the first work.
func (d *diagnosis) slowStart() {
	f := Finding{Kind: SlowStart}
	gpus, seconds := d.idleEnd(&f, PartStartup, func(p *profile) (stretch, int) {
		return stretch{p.held.from, p.work.from}, p.work.from
	})
	if len(gpus) == 0 {
		return
	}
	f.Figures = map[string]float64{"idle_s": seconds}
	f.Message = fmt.Sprintf("%s waited %s before the first work, %s of the time held.%s", d.who(gpus),
		text.Duration(seconds), percent(min(1, seconds/gpus[0].seconds)),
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
	gpus, seconds := d.idleEnd(&f, PartIdle, func(p *profile) (stretch, int) {
		return stretch{p.work.to, p.held.to}, p.work.to - 1
	})
	if len(gpus) == 0 {
		return
	}
	first := gpus[0]
	f.Figures = map[string]float64{"idle_s": seconds}
	f.Message = fmt.Sprintf("%s sat idle for the last %s, from %s.%s", d.who(gpus), text.Duration(seconds),
		d.offset(first.work.to), meanwhile(first, stretch{first.work.to, first.held.to}))
	// A fifth more than the work took leaves room for a slower day.
	minutes := int(math.Ceil(1.2 * d.Seconds(d.result.SteadyTo) / 60))
	switch {
	case 2*len(gpus) <= len(d.used):
		f.Advice = "The other GPUs worked on. See whether those workers died, " +
			"or else share out the work so that all finish together."
	case d.job.State == record.Running:
		f.Advice = "If the work is done, end the job" + d.cancel() + "."
	default:
		f.Advice = "Exit when the GPU work ends, and do what follows it without GPUs." + d.byScheduler(
			fmt.Sprintf(" #SBATCH --time=%d:%02d:00 would cover the work.", minutes/60, minutes%60),
			fmt.Sprintf(" flux run --time-limit=%dm would cover the work.", minutes),
			fmt.Sprintf(" activeDeadlineSeconds: %d would cover the work.", minutes*60), "")
	}
	d.report(f)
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
