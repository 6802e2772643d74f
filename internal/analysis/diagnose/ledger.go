package diagnose

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
)

// Spent divides the time for which GPUs were held. Its parts add up to that time.
// Work includes work that came to nothing, as in a failed job, which a Breakdown has as lost.
type Spent struct {
	Startup float64 `json:"startup_gpu_seconds"`
	Work    float64 `json:"work_gpu_seconds"`
	// Stalls lies between start-up and the idle tail: idle time, and the share of work that a finding counts as lost.
	Stalls   float64 `json:"stall_gpu_seconds"`
	Hang     float64 `json:"hang_gpu_seconds"`
	IdleTail float64 `json:"idle_tail_gpu_seconds"`
	Unused   float64 `json:"unused_gpu_seconds"`
	// Unknown has no reading of activity.
	Unknown float64 `json:"unknown_gpu_seconds"`
}

// Add takes in other's time.
func (s *Spent) Add(other Spent) {
	s.Startup += other.Startup
	s.Work += other.Work
	s.Stalls += other.Stalls
	s.Hang += other.Hang
	s.IdleTail += other.IdleTail
	s.Unused += other.Unused
	s.Unknown += other.Unknown
}

// The names of the parts of a Breakdown that are not lost. A lost part has the name of its finding's kind.
const (
	PartWork       = "work"
	PartStartup    = "startup"
	PartStalls     = "stalls"
	PartIdle       = "idle"
	PartUnused     = "unused"
	PartUnknown    = "unknown"
	PartUnrecorded = "unrecorded"
	// partHang is always in a finding.
	partHang = string(Hang)
)

// Part is one way in which GPU time was spent.
type Part struct {
	Name       string  `json:"name"`
	GPUSeconds float64 `json:"gpu_seconds"`
	Lost       bool    `json:"lost"`
}

// Breakdown has each second of GPU time once: work, then the losses from the largest down, then the rest.
type Breakdown []Part

// Add takes in a part, if it has any time.
func (b *Breakdown) Add(part Part) {
	if !(part.GPUSeconds > 0) {
		return
	}
	at := slices.IndexFunc(*b, func(p Part) bool { return p.Name == part.Name })
	if at < 0 {
		*b = append(*b, part)
	} else {
		(*b)[at].GPUSeconds += part.GPUSeconds
	}
	order := []string{PartWork, "", PartStartup, PartStalls, PartIdle, PartUnused, PartUnknown, PartUnrecorded}
	position := func(p Part) int {
		if p.Lost {
			return slices.Index(order, "")
		}
		return slices.Index(order, p.Name)
	}
	slices.SortStableFunc(*b, func(x, y Part) int {
		return cmp.Or(cmp.Compare(position(x), position(y)), cmp.Compare(y.GPUSeconds, x.GPUSeconds))
	})
}

// Loss is the seconds that a GPU lost in each bucket.
type Loss struct {
	Track   *series.Track
	Seconds []float32
	entry   *entry
}

func lostIn(losses ...Loss) (seconds float64) {
	for _, loss := range losses {
		seconds += sum(loss.Seconds)
	}
	return seconds
}

// entry is some of a GPU's time that was not work.
type entry struct {
	part  string
	total float64
	// unreported is what no finding has of it, by bucket.
	unreported []float32
}

// take gives a cause its share of the working time that is left in some buckets.
func (p *profile) take(within stretch, share func(bucket int) float64) Loss {
	return p.takeAs(PartStalls, within, share)
}

// takeAs is take for time that belongs to another part of Spent.
func (p *profile) takeAs(part string, within stretch, share func(bucket int) float64) Loss {
	seconds := make([]float32, len(p.left))
	for b := within.from; b < within.to; b++ {
		seconds[b] = p.left[b] * float32(clamp(share(b)))
		p.left[b] -= seconds[b]
	}
	taken := &entry{part: part, total: sum(seconds), unreported: seconds}
	p.entries = append(p.entries, taken)
	return Loss{Track: p.Track, Seconds: seconds, entry: taken}
}

// takeRest gives a cause all the held time in some buckets that is in no finding yet, be it work, idle or unknown.
func (p *profile) takeRest(within stretch) Loss {
	earlier := p.entries
	loss := p.takeAs(PartWork, within, all)
	for _, taken := range earlier {
		for b := within.from; b < min(within.to, len(taken.unreported)); b++ {
			loss.Seconds[b] += taken.unreported[b]
			taken.unreported[b] = 0
		}
	}
	return loss
}

// setAsideUnknown opens the GPU's entries with the held time that has no reading of activity.
func (p *profile) setAsideUnknown() {
	seconds := make([]float32, len(p.left))
	for b, held := range p.Held {
		seconds[b] = max(0, held-p.left[b])
	}
	p.entries = append(p.entries, &entry{part: PartUnknown, total: sum(seconds), unreported: seconds})
}

// addUp fills in the result's account of time, once every rule has run.
func (d *diagnosis) addUp() {
	spent := &d.result.Spent
	totals := map[string]*float64{
		PartStartup: &spent.Startup, PartStalls: &spent.Stalls, partHang: &spent.Hang, PartIdle: &spent.IdleTail,
		PartUnused: &spent.Unused, PartUnknown: &spent.Unknown, PartWork: &spent.Work,
	}
	unreported := map[string]float64{}
	for _, p := range d.gpus {
		spent.Work += sum(p.left)
		unreported[PartWork] += sum(p.left)
		for _, taken := range p.entries {
			*totals[taken.part] += taken.total
			unreported[taken.part] += sum(taken.unreported)
		}
	}
	for name, seconds := range unreported {
		d.result.Breakdown.Add(Part{Name: name, GPUSeconds: seconds})
	}
	for _, f := range d.result.Findings {
		d.result.Breakdown.Add(Part{Name: string(f.Kind), GPUSeconds: lostIn(f.Losses...), Lost: true})
	}
}
