package synth

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Case is a generated run with a known cause. A healthy one has no Kind.
type Case struct {
	Run
	Kind, Story string
	// Culprit is the GPU that the finding must name first, if there is one.
	Culprit string
}

// story turns a healthy run into its case.
type story struct {
	kind, name string
	// It needs at least these columns and GPUs.
	columns Columns
	gpus    int
	tell    func(*draft)
}

// draft is a case in the making.
type draft struct {
	*Case
	random *rand.Rand
	// work is the load between start-up and the end, in seconds from the start.
	work              Load
	begin, end, whole float64
	gpus              int
}

const perKind = 18

// Cases is the set on which the rules are tuned: as many runs of each kind, and half as many again that are healthy.
func Cases(seed uint64) (cases []Case) {
	byKind, kinds := map[string][]story{}, []string{}
	for _, s := range slices.Concat(faults, nearMisses) {
		byKind[s.kind] = append(byKind[s.kind], s)
		if !slices.Contains(kinds, s.kind) {
			kinds = append(kinds, s.kind)
		}
	}
	for _, kind := range kinds {
		count := perKind
		if kind == "" {
			count = len(cases) / 2
		}
		for i := range count {
			s := byKind[kind][i%len(byKind[kind])]
			d := newDraft(len(cases), seed, s)
			s.tell(d)
			cases = append(cases, *d.Case)
		}
	}
	return cases
}

func pick[T any](d *draft, choices ...T) T { return choices[d.random.IntN(len(choices))] }

func (d *draft) between(low, high float64) float64 { return low + (high-low)*d.random.Float64() }

func newDraft(number int, seed uint64, s story) *draft {
	d := &draft{random: rand.New(rand.NewPCG(seed, uint64(number)))}
	d.gpus, d.whole = max(s.gpus, pick(d, 1, 1, 2, 4, 4, 8, 16)), 600*math.Pow(144, math.Pow(d.random.Float64(), 1.5))
	d.Case = &Case{
		Kind: s.kind, Story: s.name,
		Run: Steady(fmt.Sprintf("case-%d-%03d", seed, number), min(d.gpus, 8), time.Duration(d.whole)*time.Second),
	}
	if d.gpus > 8 {
		d.Nodes = []string{"n1", "n2"}
	}
	// At least 40 ticks, and not so many rows that scoring is slow.
	d.Interval = pick(d, slices.DeleteFunc([]time.Duration{
		200 * time.Millisecond, time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 15 * time.Second,
		30 * time.Second, time.Minute,
	},
		func(interval time.Duration) bool {
			return d.Length/interval < 39 || interval < time.Minute && int(d.Length/interval)*d.gpus > 12000
		})...)
	d.Card, d.Noise, d.Jitter = pick(d, Cards...), d.between(0.005, 0.08), pick(d, 0, 0.02, 0.2)
	d.Columns, d.Orchestrator = s.columns+Columns(d.random.IntN(int(WithActivity-s.columns)+1)),
		pick(d, record.Slurm, record.Flux, record.Kubernetes, record.Standalone)
	if d.Columns < WithHost {
		d.Source, d.Orchestrator = record.SourceImport, record.Standalone
	}
	d.work = Load{
		Util: d.between(70, 99), SM: d.between(50, 90), MemUtil: d.between(25, 65), Link: d.between(2e3, 9e4),
		Draw:   d.between(0.6, 0.92),
		Memory: d.between(0.3, 0.9), Temp: d.between(55, 78), CPU: d.between(100, 800), Read: d.between(0, 60),
	}
	d.begin, d.end = d.between(0, min(0.1*d.whole, 300)), d.whole-d.between(0, min(0.05*d.whole, 120))
	spread := make([]float64, d.gpus) // no two cards draw alike
	for gpu := range spread {
		spread[gpu] = d.between(0.95, 1.05)
	}
	d.Load = func(gpu int, t float64) Load {
		if t < d.begin || t > d.end {
			return d.idle(t)
		}
		load := d.work
		load.Draw *= spread[gpu]
		return load
	}
	return d
}

// idle has the blips of loading a model.
func (d *draft) idle(t float64) Load {
	load := Load{Memory: d.work.Memory, Temp: 40, Mask: 1, CPU: 100, ClockDrop: 0.8}
	if t < d.begin && math.Mod(t, 97) < 4 {
		load.Util, load.SM, load.Draw = 18, 5, 0.08
	}
	return load
}

// during changes the load at work, where a condition holds.
func (d *draft) during(holds func(gpu int, t float64) bool, change func(l *Load, t float64)) {
	before := d.Load
	d.Load = func(gpu int, t float64) Load {
		load := before(gpu, t)
		if t >= d.begin && t <= d.end && holds(gpu, t) {
			change(&load, t)
		}
		return load
	}
}

// every holds for the last share of each period.
func (d *draft) every(period, share float64) func(int, float64) bool {
	return func(_ int, t float64) bool { return math.Mod(t-d.begin, period) > period*(1-share) }
}

// period is one that fits the run so many times, and that the readings do not beat against.
func (d *draft) period(times float64) float64 {
	return max(4.3*d.Interval.Seconds(), d.whole/times*math.Pow(10, -1.5*d.random.Float64()))
}

// culprit picks the GPU at fault.
func (d *draft) culprit() int {
	gpu := d.random.IntN(d.gpus)
	d.Culprit = UUID(d.Nodes[gpu/d.GPUsPerNode], gpu%d.GPUsPerNode)
	return gpu
}

// only holds for one GPU, from a share of the run on.
func (d *draft) only(one int, from float64) func(int, float64) bool {
	return func(gpu int, t float64) bool { return gpu == one && t >= from*d.whole }
}

// late holds from a share of the run on.
func (d *draft) late(from float64) func(int, float64) bool {
	return func(_ int, t float64) bool { return t >= from*d.whole }
}

func (d *draft) stall(cpu, read, write float64) func(*Load, float64) {
	floor := pick(d, 0, 0, 3, 12.0)
	return func(l *Load, _ float64) {
		*l = Load{
			Util: floor, SM: floor / 3, Draw: 0.06, Memory: l.Memory, Temp: 50, CPU: cpu, Read: read, Write: write,
		}
	}
}

func (d *draft) spin() func(*Load, float64) {
	draw, sm := d.between(0.04, 0.2), d.between(1, 18)
	if d.Columns < WithClocks { // with power alone, only a fall to near idle tells a hang from lighter work
		draw /= 3
	}
	return func(l *Load, _ float64) {
		*l = Load{Util: 100, SM: sm, Draw: draw, Memory: l.Memory, Temp: 45, CPU: 100}
	}
}

func scaled(by float64) func(*Load, float64) {
	return func(l *Load, _ float64) {
		l.Util, l.SM, l.MemUtil, l.Link, l.Draw = l.Util*by, l.SM*by, l.MemUtil*by, l.Link*by, l.Draw*by
	}
}

func always(int, float64) bool { return true }
