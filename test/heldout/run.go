package heldout

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Times are seconds from the run's start.
const (
	minute = 60.0
	hour   = 60 * minute
)

const rowsPerRun = 7000

// needs limits the runs that a story can be told of. Zero values limit nothing.
type needs struct {
	card              func(card) bool
	gpus              []int
	shortest, longest float64
	orchestrator      record.Orchestrator
	manyNodes         bool
	layout            layout
}

// layout is how wrappers divide a node's GPUs.
type layout int

const (
	rankPerGPU layout = iota + 1
	rankPerNode
	ranksSeeAll // a rank per GPU, each of which records the whole node
)

// run is a job, as a function from GPU and time to load, and what befell its recordings.
type run struct {
	dice
	seed          uint64
	task          record.Task
	command       []string
	card          card
	gpus, perNode int
	layout        layout
	start         record.Time
	length        float64
	interval      float64
	noise         float64

	work    load    // an ordinary moment of this job
	ready   float64 // when work begins
	done    float64 // when it ends
	changes []func(gpu int, t float64, l *load)

	exitCode, signal int
	incidents        []incident
	outages          []outage
	remarks          []remark
	undiscovered     func(gpu int) bool        // its node's driver never listed it
	lostRank         func(rank, node int) bool // left no recording
	diedAt           map[int]float64           // by node: its wrappers were killed, and stored no end
	slice            bool                      // the one GPU is a MIG slice
	unclaimedFrom    int                       // if not 0, the first GPU that is only visible to the job
}

// incident is a rise in an error counter, with the Xid that announced it, if any.
type incident struct {
	gpu    int
	at     float64
	counts map[record.Metric]float64
	xid    int
}

// outage is a time without readings.
type outage struct {
	gpus     func(gpu int) bool
	from, to float64
	cause    string // empty if no sampler was there to note the gap
}

// remark is an event about a whole recording, in those of the nodes that have the given GPUs.
type remark struct {
	gpus          func(gpu int) bool
	at            float64
	kind, message string
}

func newRun(number int, seed uint64, n needs) *run {
	r := &run{dice: newDice(seed, 0), seed: seed}
	r.chooseHardware(n)
	r.chooseTask(number, n)
	r.chooseTiming(n)
	util := r.between(82, 99.5)
	r.work = load{
		util: util, sm: util * r.between(.65, .92), tensor: r.between(15, 55), dram: r.between(25, 60),
		power: r.between(.55, .88),
		mem:   r.between(.4, .86), link: r.between(.3, 1), cpu: r.between(100, 380), read: r.between(2, 120), write: .1,
	}
	r.noise = r.between(.01, .06)
	r.ready, r.done = r.between(10, min(90, .04*r.length)), r.length-r.between(1, 12)
	return r
}

func (r *run) chooseHardware(n needs) {
	counts := n.gpus
	if counts == nil {
		counts = []int{1, 1, 2, 2, 4, 4, 8, 16}
	}
	for {
		r.card, r.gpus = pick(r.dice, cards...), pick(r.dice, counts...)
		r.perNode = min(r.gpus, pick(r.dice, r.card.perNode...))
		if n.manyNodes {
			r.perNode = min(r.perNode, r.gpus/2)
		}
		oneNodeIfAlone := n.orchestrator != record.Standalone || r.gpus == r.perNode
		if (n.card == nil || n.card(r.card)) && (!r.card.twoDies || r.perNode%2 == 0) && oneNodeIfAlone {
			return
		}
	}
}

func (r *run) chooseTask(number int, n needs) {
	orchestrator := n.orchestrator
	if orchestrator == "" {
		orchestrator = pick(r.dice, record.Slurm, record.Slurm, record.Flux, record.Kubernetes, record.Standalone)
	}
	r.layout = n.layout
	switch {
	case r.layout != 0:
	case orchestrator == record.Kubernetes:
		r.layout = rankPerNode
	case orchestrator == record.Slurm && r.gpus <= 4:
		r.layout = pick(r.dice, rankPerGPU, rankPerNode, ranksSeeAll)
	default:
		r.layout = pick(r.dice, rankPerGPU, rankPerNode)
	}
	r.start = record.TimeOf(time.Date(2025, time.March, 1, 0, 0, 0, 0, time.UTC)).Add(seconds(r.between(0, 60*24*hour)))
	program := pick(r.dice, "train", "finetune", "simulate", "pipeline")
	r.command = []string{"python", program + ".py"}
	id := fmt.Sprintf("%016x", r.Uint64())
	t := record.Task{
		RunID: string(orchestrator) + "-" + id, Orchestrator: orchestrator, User: "user" + strconv.Itoa(r.IntN(6)),
		WorldSize: r.gpus,
	}
	if r.layout == rankPerNode {
		t.WorldSize = r.nodes()
	}
	switch orchestrator {
	case record.Slurm:
		t.Cluster, t.Partition, t.Account, t.StepID = "sim", "gpu", "project"+strconv.Itoa(r.IntN(3)), "0"
		t.JobID = strconv.Itoa(410000 + number)
		t.JobName = program
		t.JobStartedAt = r.start.Add(-seconds(r.between(1, 8)))
		t.RunID, t.NodeCount, t.GPUsOnNode, t.GPUsInJob = "slurm-sim-"+t.JobID, r.nodes(), r.perNode, r.gpus
	case record.Flux:
		t.JobID, t.NodeCount, t.FluxURI = "f"+id[:9], r.nodes(), "local:///run/flux/local"
	case record.Kubernetes:
		t.JobID, t.Namespace = program+"-"+id[:6], "research"
	case record.Standalone:
		if t.WorldSize > 1 {
			t.Launcher = "openmpi"
		}
	}
	r.task = t
}

// chooseTiming samples a long or wide run less often, to keep the set small.
func (r *run) chooseTiming(n needs) {
	rowsPerTick := float64(r.gpus)
	if r.layout == ranksSeeAll {
		rowsPerTick *= float64(r.perNode)
	}
	shortest, longest := max(15*minute, n.shortest), min(20*hour, rowsPerRun/rowsPerTick*minute)
	if n.longest > 0 {
		longest = min(longest, n.longest)
	}
	r.length = shortest * math.Pow(max(1, longest/shortest), r.Float64())
	intervals := []float64{1, 2, 5, 10, 15, 30, 60}
	finest := slices.IndexFunc(intervals, func(interval float64) bool {
		return r.length/interval*rowsPerTick <= rowsPerRun
	})
	if finest < 0 {
		finest = len(intervals) - 1
	}
	r.interval = intervals[min(finest+pick(r.dice, 0, 0, 1), len(intervals)-1)]
}

func (r *run) String() string {
	return fmt.Sprintf("%d × %s, %s", r.gpus, r.card.name, r.task.Orchestrator)
}

func (r *run) nodes() int         { return r.gpus / r.perNode }
func (r *run) nodeOf(gpu int) int { return gpu / r.perNode }
func (r *run) anyGPU() int        { return r.IntN(r.gpus) }

// share is a random part of the run's length.
func (r *run) share(low, high float64) float64 { return r.length * r.between(low, high) }

// atLeast is share with a floor, for faults that are worth reporting only when they last.
func (r *run) atLeast(floor, low, high float64) float64 { return max(floor, r.share(low, high)) }

// change alters the load while the job works. Later changes see the result of earlier ones.
func (r *run) change(f func(gpu int, t float64, l *load)) { r.changes = append(r.changes, f) }

// during replaces every GPU's load for a time.
func (r *run) during(from, to float64, with load) {
	r.change(func(_ int, t float64, l *load) {
		if t >= from && t < to {
			*l = with
		}
	})
}

// every replaces every GPU's load for the end of each period. Periods vary in length by the given share.
func (r *run) every(period, length, jitter float64, with load) {
	var starts []float64
	for t := r.ready + period - length; t+length < r.done; t += period * r.between(1-jitter, 1+jitter) {
		starts = append(starts, t)
	}
	r.change(func(_ int, t float64, l *load) {
		if next, _ := slices.BinarySearch(starts, t); next > 0 && t < starts[next-1]+length {
			*l = with
		}
	})
}

// fail and kill end the job with no orderly shutdown.
func (r *run) fail(code int) { r.exitCode, r.done = code, r.length }

func (r *run) kill(signal syscall.Signal) {
	r.signal = int(signal)
	r.fail(128 + r.signal)
}

func (r *run) loadAt(gpu int, t float64) load {
	switch {
	case r.unclaimed(gpu):
		return load{cpu: r.loadAt(0, t).cpu}
	case t < r.ready/2:
		return load{cpu: 95, read: 60}
	case t < r.ready:
		return load{mem: r.work.mem * .3, cpu: 100, read: 300}
	case t > r.done:
		return load{mem: r.work.mem, cpu: 60, write: 200}
	}
	l := r.work
	for _, change := range r.changes {
		change(gpu, t, &l)
	}
	return l
}

func (r *run) unclaimed(gpu int) bool { return r.unclaimedFrom > 0 && gpu >= r.unclaimedFrom }

func seconds(s float64) time.Duration { return time.Duration(s*1e6) * time.Microsecond }
