package diagnose

import (
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const (
	// Work is packed onto GPUs or slices up to this share of their time.
	comfortable = 0.8
	// Under this SM activity, with little memory traffic, kernels are too small for the card whatever its utilization.
	smallKernelsPct, memoryBoundPct = 15, 25
	// Under this SM activity, a smaller card would do as well.
	fewSMsPct = 25
	// Memory, unlike time, can be filled almost to the brim.
	comfortableMemory = 0.9
	// A pause or two are reported once they take this share of the time held.
	longPauses = 0.3
)

// effort is how busy the GPU was, in percent, in its working time less its stalls.
func (p *profile) effort() (pct float64, smallKernels bool) {
	if sm := p.atWork(series.SMActive); sm < smallKernelsPct*(1-clamp(p.atWork(series.Lull))) && p.usuallyBusy &&
		!(p.atWork(series.MemUtil) >= memoryBoundPct) {
		return sm, true
	}
	if p.usuallyBusy {
		return p.levelOutsideLulls(), false
	}
	return p.atWork(series.Util), false
}

// demand is the share of a card that the work needs, in percent. Kernels that fill few SMs can run side by side,
// unless it is memory traffic that holds them back.
func (p *profile) demand() float64 {
	pct, _ := p.effort()
	if sm := p.atWork(series.SMActive) / (1 - clamp(p.atWork(series.Lull))); sm < fewSMsPct &&
		!(p.atWork(series.MemUtil) >= memoryBoundPct) {
		return min(pct, sm)
	}
	return pct
}

// lowUtilization finds GPUs that worked, but little.
func (d *diagnosis) lowUtilization() {
	f := Finding{Kind: LowUtilization}
	var gpus []*profile
	var efforts []float64
	for _, p := range d.used {
		if p.mostlyStuck() {
			continue
		}
		effort, smallKernels := p.effort()
		var detail string
		loss := p.pauses
		switch paused := lostIn(p.pauses); {
		case effort < d.limits.LowUtilizationPct && d.Seconds(p.work.len()) >= d.limits.MinRun.Seconds()/2:
			detail = text.Percent(effort) + " utilization while at work"
			if smallKernels {
				detail = text.Percent(effort) + " of the SMs active, though utilization read " +
					text.Percent(p.atWork(series.Util))
			}
			loss = p.take(p.work, func(int) float64 { return 1 - effort/100/(1-p.spared) })
		case paused >= longPauses*p.seconds && d.limits.notableIdle(paused, p.seconds):
			effort = p.atWork(series.Util)
			detail = text.Percent(effort) + " utilization, with " + text.Duration(paused) +
				" of pauses between spells of work"
		case p.bursty && p.atWork(series.Util) < d.limits.LowUtilizationPct:
			// the stalls have the time between the bursts
			effort = p.atWork(series.Util)
			detail = text.Percent(effort) + " utilization, in bursts"
		default:
			continue
		}
		gpus = append(gpus, p)
		efforts = append(efforts, effort)
		f.Evidence = append(f.Evidence, d.evidence(p, p.work.from, detail))
		if loss.Track != nil {
			f.Losses = append(f.Losses, loss)
		}
	}
	if len(gpus) == 0 {
		return
	}
	typical := gpus[slices.Index(efforts, slices.Sorted(slices.Values(efforts))[len(efforts)/2])]
	f.Figures = map[string]float64{"activity_pct": median(efforts)}
	f.Message = fmt.Sprintf("%s had only %s.", d.who(gpus), f.Evidence[slices.Index(gpus, typical)].Detail)
	f.Advice = "Give the GPU more at a time: larger batches, and more data-loader workers with cores for them" +
		d.moreCores(typical.atWork(series.CPU)) + "."
	if lostIn(typical.pauses) > 0 {
		f.Advice = "Do what happens in the pauses without GPUs, as a job of its own."
	}
	d.report(f)
}

var hasMIG = regexp.MustCompile(`\b(A100|A800|A30|H100|H200|H800|H20|GH200|B200|GB200|B300|GB300)\b`)

// oversized finds work that would fit half of the GPUs or less, in both time and memory.
func (d *diagnosis) oversized() {
	if slices.ContainsFunc(d.gpus, (*profile).mostlyStuck) {
		return
	}
	var effort, memory float64
	for _, p := range d.used {
		pct := p.demand()
		if p.ParentUUID != "" || p.Sharing != "" || d.Seconds(p.work.len()) < d.limits.MinRun.Seconds() {
			return
		}
		effort, memory = effort+pct/100, memory+p.memoryShare()
	}
	count, most := float64(len(d.used)), d.limits.OversizedPct/100
	if !(effort/count <= most && memory/count <= most*comfortableMemory/comfortable) {
		return
	}
	needed, first := max(effort/comfortable, memory/comfortableMemory), d.used[0]
	keep := max(1, math.Ceil(needed))
	f := Finding{
		Kind:    Oversized,
		Figures: map[string]float64{"activity_pct": 100 * effort / count, "memory_pct": 100 * memory / count},
	}
	fits := text.Plural(int(keep), "GPU")
	f.Advice = fmt.Sprintf("Try %s (%s), and compare the run's time.", fits, d.request(int(keep)))
	if profile, share := sliceFor(first, effort, memory); count == 1 && profile != "" {
		keep, fits = share, "a "+profile+" MIG slice"
		f.Advice = "Ask for a MIG slice, if the site has them" + d.byScheduler(" (#SBATCH --gres=gpu:"+profile+":1).",
			", through its queue (flux run --queue).",
			" (resources.limits nvidia.com/mig-"+profile+": 1).", " (CUDA_VISIBLE_DEVICES=MIG-…, from nvidia-smi -L).")
	} else if count == 1 {
		keep = max(needed, 0.25)
		fits = "a smaller card"
		f.Advice = "Ask for a smaller or shared card, or run several such jobs on this one."
	}
	if keep >= count {
		return
	}
	f.Figures["needed_gpus"] = keep
	for _, p := range d.used {
		pct := p.demand()
		f.Evidence = append(f.Evidence, d.evidence(p, p.work.from,
			text.Percent(pct)+" busy, at most "+text.Memory(p.Peak(series.MemUsed))+" in use"))
		f.Losses = append(f.Losses, p.take(p.work, func(int) float64 { return 1 - keep/count }))
		p.spared = 1 - keep/count
	}
	f.Message = fmt.Sprintf("The work would fit %s: it kept %s %s busy, and used at most %s of the memory.", fits,
		text.Plural(len(d.used), "GPU"), percent(effort/count), percent(memory/count))
	d.report(f)
}

// sliceFor names the smallest MIG profile that has room for the work, and its share of the card.
func sliceFor(p *profile, effort, memory float64) (string, float64) {
	if !hasMIG.MatchString(p.Name) {
		return "", 0
	}
	// Profiles have sevenths of the SMs and eighths of the memory, or quarters of both on an A30.
	profiles, units, parts := [][2]float64{{1, 1}, {2, 2}, {3, 4}, {4, 4}}, 7.0, 8.0
	if hasMIG.FindString(p.Name) == "A30" {
		profiles, units, parts = profiles[:2], 4, 4
	}
	for _, profile := range profiles {
		if effort <= comfortable*profile[0]/units && memory <= comfortableMemory*profile[1]/parts {
			gigabytes := math.Ceil(math.Round(p.Peak(series.MemTotal)/1024) * profile[1] / parts)
			return fmt.Sprintf("%.0fg.%.0fgb", profile[0], gigabytes), profile[0] / units
		}
	}
	return "", 0
}
