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
	// Above this share of memory, larger batches would not fit.
	roomForBatches = 0.75
)

// effort is how busy the GPU was, in percent, in its working time less its stalls.
func (p *profile) effort() (pct float64, smallKernels bool) {
	sm := p.atWork(series.SMActive)
	if p.usuallyBusy && sm < smallKernelsPct*(1-clamp(p.atWork(series.Lull))) && !p.memoryBound() {
		return sm, true
	}
	if p.usuallyBusy {
		return p.levelOutsideLulls(), false
	}
	return p.atWork(series.Util), false
}

func (p *profile) memoryBound() bool { return p.atWork(series.MemUtil) >= memoryBoundPct }

// demand is the share of a card that the work needs, in percent, and whether SM activity gave it.
// Kernels that fill few SMs can run side by side, unless it is memory traffic that holds them back.
func (p *profile) demand() (pct float64, ofSMs bool) {
	pct, ofSMs = p.effort()
	sm := p.atWork(series.SMActive) / (1 - clamp(p.atWork(series.Lull)))
	if sm < fewSMsPct && sm < pct && !p.memoryBound() {
		return sm, true
	}
	return pct, ofSMs
}

// lowUtilization finds GPUs that worked, but little.
func (d *diagnosis) lowUtilization() {
	f := Finding{Kind: LowUtilization}
	var gpus []*profile
	var efforts []float64
	for _, p := range d.used {
		if p.mostlyStuck() || p.underfed {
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
		case p.bursty:
			effort = p.atWork(series.Util)
			detail = text.Percent(effort) + " utilization, in short bursts at uneven intervals"
		case paused >= longPauses*p.seconds && d.limits.notableIdle(paused, p.seconds):
			effort = p.atWork(series.Util)
			detail = text.Percent(effort) + " utilization, with " + text.Duration(paused) + " of long pauses"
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
	loaders := "more data-loader workers with cores for them" + d.moreCores(typical.atWork(series.CPU)) + "."
	f.Advice = "Give the GPU more at a time: larger batches, and " + loaders
	if slices.ContainsFunc(d.gpus, func(p *profile) bool { return p.memoryShare() > roomForBatches }) {
		f.Advice = "Memory has no room for larger batches, so feed the GPU faster: " + loaders
	}
	if lostIn(typical.pauses) > 0 && !typical.bursty {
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
	bySMs := 0
	for _, p := range d.used {
		pct, ofSMs := p.demand()
		if ofSMs {
			bySMs++
		}
		if p.ParentUUID != "" || p.Sharing != "" || d.Seconds(p.work.len()) < d.limits.MinRun.Seconds() {
			return
		}
		effort = effort + pct/100
		memory = memory + p.memoryShare()
	}
	count := float64(len(d.used))
	most := d.limits.OversizedPct / 100
	if !(effort/count <= most && memory/count <= most*comfortableMemory/comfortable) {
		return
	}
	needed := max(effort/comfortable, memory/comfortableMemory)
	first := d.used[0]
	keep := max(1, math.Ceil(needed))
	f := Finding{
		Kind:    Oversized,
		Figures: map[string]float64{"activity_pct": 100 * effort / count, "memory_pct": 100 * memory / count},
	}
	fits := text.Plural(int(keep), "GPU")
	f.Advice = fmt.Sprintf("Try %s (%s), and compare the run's time.", fits, d.request(int(keep)))
	profile, share := sliceFor(first, effort, memory)
	if count == 1 && profile != "" {
		keep = share
		fits = "a " + profile + " MIG slice"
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
	measure := "utilization"
	if 2*bySMs >= len(d.used) {
		measure = "SM activity"
	}
	for _, p := range d.used {
		pct, _ := p.demand()
		f.Evidence = append(f.Evidence, d.evidence(p, p.work.from,
			text.Percent(pct)+" "+measure+", at most "+text.Memory(p.Peak(series.MemUsed))+" in use"))
		f.Losses = append(f.Losses, p.take(p.work, func(int) float64 { return 1 - keep/count }))
		p.spared = 1 - keep/count
	}
	f.Message = fmt.Sprintf("The work would fit %s: on %s it had %s %s, and used at most %s of the memory.", fits,
		text.Plural(len(d.used), "GPU"), percent(effort/count), measure, percent(memory/count))
	d.report(f)
}

// sliceFor names the smallest MIG profile that has room for the work, and its share of the card.
func sliceFor(p *profile, effort, memory float64) (string, float64) {
	if !hasMIG.MatchString(p.Name) {
		return "", 0
	}
	// Profiles have sevenths of the SMs and eighths of the memory, or quarters of both on an A30.
	profiles := [][2]float64{{1, 1}, {2, 2}, {3, 4}, {4, 4}}
	units := 7.0
	parts := 8.0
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
