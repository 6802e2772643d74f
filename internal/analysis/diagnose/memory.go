package diagnose

import (
	"fmt"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Memory that is still growing is reported this many points sooner.
const growthMarginPct = 10

// memoryPressure finds GPUs that were nearly full. A short run counts only if it failed, as it may have failed of that.
func (d *diagnosis) memoryPressure() {
	f := Finding{Kind: MemoryPressure}
	var gpus []*profile
	var fullest *profile
	for _, p := range d.gpus {
		limit := d.limits.MemoryPct
		if p.memoryGrowth(d.Series) > 0 {
			limit -= growthMarginPct
		}
		if !(100*p.memoryShare() >= limit) ||
			sum(p.Measured) < d.limits.MinRun.Seconds() && d.job.State != record.Failed {
			continue
		}
		total, since := p.Peak(series.MemTotal), 0
		for since < d.Len-1 && !(100*p.at(series.MemUsed, since)/total >= limit) {
			since++
		}
		gpus = append(gpus, p)
		f.Evidence = append(f.Evidence,
			d.evidence(p, since, text.Memory(p.Peak(series.MemUsed))+" of "+text.Memory(total)))
		if fullest == nil || p.memoryShare() > fullest.memoryShare() {
			fullest = p
		}
	}
	if fullest == nil {
		return
	}
	f.Figures = map[string]float64{"memory_pct": 100 * fullest.memoryShare()}
	f.Message = fmt.Sprintf("%s came close to running out of memory: up to %s of %s (%s).", d.who(gpus),
		text.Memory(fullest.Peak(series.MemUsed)), text.Memory(fullest.Peak(series.MemTotal)),
		percent(fullest.memoryShare()))
	f.Advice = "Unless the framework reserves that much on purpose, lower the batch size" + d.moreMemory()
	growth := fullest.memoryGrowth(d.Series)
	if growth > 0 {
		f.Figures["growth_mib_per_h"] = growth
		f.Message += " It grew steadily, by " + text.Memory(growth) + " an hour."
		f.Advice = "Look for a leak, such as tensors kept from one step to the next, or a cache with no bound."
	}
	d.report(f)
}

// moreMemory ends the advice. More GPUs are no cure for a job that does not use those that it has.
func (d *diagnosis) moreMemory() string {
	switch {
	case d.finding(UnusedGPU) != nil && len(d.used) > 0:
		return ", checkpoint activations, or shard over the GPUs that were unused."
	case d.finding(UnusedGPU) != nil || d.finding(LowUtilization) != nil || d.finding(Oversized) != nil:
		return " or checkpoint activations."
	default:
		twice := 2 * max(len(d.gpus), d.job.AllocatedGPUs)
		return ", checkpoint activations, or shard over more GPUs" + d.byScheduler(
			fmt.Sprintf(" (#SBATCH --gpus=%d).", twice), fmt.Sprintf(" (flux run -n%d --gpus-per-task=1).", twice),
			" (resources.limits "+d.resource()+").", ".")
	}
}

// memoryGrowth is in MiB an hour. It is 0 unless use rose from each fifth of the working time to the next.
func (p *profile) memoryGrowth(s *series.Series) float64 {
	const parts = 5
	var levels [parts]float64
	for i := range levels {
		levels[i] = p.Mean(series.MemUsed, p.work.from+i*p.work.len()/parts, p.work.from+(i+1)*p.work.len()/parts)
		if !p.judged || i > 0 && !(levels[i]-levels[i-1] > 0.02*p.Peak(series.MemTotal)) {
			return 0
		}
	}
	return (levels[parts-1] - levels[0]) / (s.Seconds(p.work.len()) * (parts - 1) / parts / 3600)
}
