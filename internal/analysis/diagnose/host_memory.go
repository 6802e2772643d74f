package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	nearLimitShare = 0.9
	// Steady growth is a finding once it has come to this share of the limit, and to minGrowthMiB.
	growthShare, minGrowthMiB = 0.02, 16
	// A request is too large if it is this many times the peak, and leaves minSpareMiB unused.
	overRequest, minSpareMiB = 8, 3 << 10
	// Advice leaves this much room above the peak.
	headroom = 1.5
	// A job that still runs has shown its need only after this many times the shortest run.
	settledRuns = 10
)

// memoryPool is the ranks on a node that share a memory limit.
type memoryPool struct {
	hosts []*series.Host
	// used is in MiB, for each of the series' buckets. Without inCgroup it is a sum of resident sizes.
	used     series.Values
	inCgroup bool
	limit    float64 // 0 if there is none
	peak     float64
	read     stretch
}

func (p *memoryPool) node() string { return p.hosts[0].Facts.Node }

func (d *diagnosis) memoryPools() (pools []*memoryPool) {
	type key struct {
		node string
		pool int64
	}
	byKey := map[key]*memoryPool{}
	for _, h := range d.Hosts {
		k := key{h.Facts.Node, h.MemPool}
		if byKey[k] == nil {
			byKey[k] = &memoryPool{read: stretch{h.From, h.To}, limit: h.MemMiB}
			pools = append(pools, byKey[k])
		}
		p := byKey[k]
		p.hosts, p.inCgroup = append(p.hosts, h), p.inCgroup || h.Values[series.HostCgroupMem] != nil
		p.read = stretch{min(p.read.from, h.From), max(p.read.to, h.To)}
	}
	for _, p := range pools {
		p.addUp(d.Len)
	}
	return pools
}

func (p *memoryPool) addUp(buckets int) {
	p.used = slices.Repeat(series.Values{float32(math.NaN())}, buckets)
	for b := p.read.from; b < p.read.to; b++ {
		// In a wide bucket, one step may have followed another, so only the ranks of a step add up.
		step, inStep := "", 0.0
		for _, h := range p.hosts {
			used := h.At(series.HostCgroupMem, b)
			if !p.inCgroup {
				if h.Facts.StepID != step {
					step, inStep = h.Facts.StepID, 0
				}
				used = inStep + h.At(series.HostRSS, b)
				inStep = max(inStep, orZero(used))
			}
			if series.Known(used) {
				p.used[b], p.peak = float32(max(orZero(p.used.At(b)), used)), max(p.peak, used)
			}
		}
	}
}

// hostMemory finds memory that grew toward its limit or came near it, or else a request far above the need.
func (d *diagnosis) hostMemory() {
	pools := d.memoryPools()
	if len(pools) == 0 {
		return
	}
	slices.SortStableFunc(pools, func(a, b *memoryPool) int {
		return cmp.Compare(b.peak/b.ceiling(), a.peak/a.ceiling())
	})
	for _, rule := range []func(*memoryPool) (Finding, bool){d.growingMemory, d.fullMemory} {
		for _, p := range pools {
			if f, found := rule(p); found {
				d.reportMemory(p, f)
				return
			}
		}
	}
	if f, found := d.spareMemory(pools[0]); found {
		d.reportMemory(pools[0], f)
	}
}

// ceiling is the limit or, with none, the node's memory.
func (p *memoryPool) ceiling() float64 { return cmp.Or(p.limit, p.hosts[0].NodeMemMiB, math.Inf(1)) }

func (d *diagnosis) reportMemory(p *memoryPool, f Finding) {
	f.Kind, f.Figures["mem_peak_mib"] = HostMemory, p.peak
	if p.limit > 0 {
		f.Figures["mem_limit_mib"] = p.limit
	}
	d.report(f)
}

func (d *diagnosis) growingMemory(p *memoryPool) (Finding, bool) {
	window := stretch{p.read.from + p.read.len()/6, p.read.to} // less its start-up
	if len(d.used) > 0 {
		window = stretch{max(p.read.from, d.result.SteadyFrom), min(p.read.to, d.result.SteadyTo)}
	}
	perBucket, last := steadyGrowth(p.used, window)
	grown := perBucket * float64(window.len())
	tooShort := d.Seconds(window.len()) < d.limits.MinRun.Seconds()/2
	overcounted := p.limit == 0 && last > p.ceiling()
	if tooShort || overcounted || !(grown >= max(minGrowthMiB, growthShare*p.ceiling())) {
		return Finding{}, false
	}
	perHour := perBucket / d.Step.Hours()
	left := max(0, p.ceiling()-last) / perHour * 3600
	ceiling := "its limit of " + text.Memory(p.ceiling())
	if p.limit == 0 {
		ceiling = "the node's " + text.Memory(p.ceiling())
	}
	when := fmt.Sprintf("At that rate it reaches %s in another %s, %s into the run.", ceiling, text.Duration(left),
		text.Duration(d.Seconds(window.to)+left))
	if last >= 0.98*p.ceiling() {
		when = "It reached " + ceiling + "."
	}
	return Finding{
		Since: new(d.Time(window.from)),
		Message: fmt.Sprintf("The job's memory on %s grew steadily, by %s an hour, to %s. %s", p.node(),
			text.Memory(perHour), text.Memory(p.peak), when),
		Advice: "Look for a leak, such as a list that keeps every loss or batch, or a cache with no bound. " +
			"If the growth is meant, " + d.askForMemory(p, 2*p.ceiling()) + ".",
		Figures: map[string]float64{"growth_mib_per_h": perHour, "limit_in_s": left},
	}, true
}

// steadyGrowth is the gain for each bucket, and the level at the window's end. The gain is 0 unless the level rose
// from each fifth of the window to the next, at no less than a third of the mean pace: a cache that fills levels off.
func steadyGrowth(values series.Values, window stretch) (perBucket, last float64) {
	const parts = 5
	var levels [parts]float64
	for i := range levels {
		part := stretch{window.from + i*window.len()/parts, window.from + (i+1)*window.len()/parts}
		levels[i] = median(known(values, part))
	}
	perPart := (levels[parts-1] - levels[0]) / (parts - 1)
	for i := 1; i < parts; i++ {
		if !(perPart > 0 && levels[i]-levels[i-1] >= perPart/3) {
			return 0, 0
		}
	}
	return perPart * parts / float64(window.len()), levels[parts-1] + perPart/2
}

func (d *diagnosis) fullMemory(p *memoryPool) (Finding, bool) {
	endedBadly := d.job.State == record.Failed || d.job.State == record.Killed
	if p.limit == 0 || p.peak < nearLimitShare*p.limit ||
		d.Seconds(p.read.len()) < d.limits.MinRun.Seconds() && !endedBadly {
		return Finding{}, false
	}
	method := "page cache aside"
	if !p.inCgroup {
		method = "as estimated from its processes' resident sizes"
	}
	since := slices.IndexFunc(p.used, func(used float32) bool { return float64(used) >= nearLimitShare*p.limit })
	return Finding{
		Since: new(d.Time(max(0, since))),
		Message: fmt.Sprintf("The job's memory on %s came to %s of its limit: %s of %s, %s.", p.node(),
			percent(p.peak/p.limit), text.Memory(p.peak), text.Memory(p.limit), method),
		Advice:  capitalized(d.askForMemory(p, headroom*p.peak)) + ", or use fewer data-loader workers.",
		Figures: map[string]float64{"memory_pct": 100 * p.peak / p.limit},
	}, true
}

// spareMemory takes the fullest pool. A job that failed may not have got to its peak.
func (d *diagnosis) spareMemory(p *memoryPool) (Finding, bool) {
	shortest := d.limits.MinRun.Seconds()
	if d.job.State == record.Running {
		shortest *= settledRuns
	}
	isRequest := p.inCgroup || d.job.Orchestrator == record.Slurm
	if !isRequest || d.job.State == record.Failed || d.Seconds(p.read.len()) < shortest ||
		p.peak == 0 || p.limit < overRequest*p.peak || p.limit-p.peak < minSpareMiB {
		return Finding{}, false
	}
	return Finding{
		Since: new(d.Time(p.read.from)),
		Message: fmt.Sprintf("The job had %s of memory on %s, %s times the %s that it used at most.",
			text.Memory(p.limit), p.node(), text.Number(p.limit/p.peak), text.Memory(p.peak)),
		Advice: capitalized(d.askForMemory(p, headroom*p.peak)) +
			", and more only if the data should stay in the page cache. A smaller request starts sooner.",
		Figures: map[string]float64{"memory_pct": 100 * p.peak / p.limit},
	}, true
}

func (d *diagnosis) askForMemory(p *memoryPool, mib float64) string {
	gib := math.Ceil(mib / 1024)
	if p.limit == 0 {
		return "run it where there is more"
	}
	return fmt.Sprintf("ask for %.0f GiB", gib) + d.byScheduler(fmt.Sprintf(" (#SBATCH --mem=%.0fG)", gib), "",
		fmt.Sprintf(" (resources.limits memory: %.0fGi)", gib), fmt.Sprintf(" (a container's --memory=%.0fg)", gib))
}
