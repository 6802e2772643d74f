// Package synth writes generated runs into a store, for tests of reports on runs that are too long to record.
package synth

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// Card is a model of GPU.
type Card struct {
	Name                               string
	MemoryMiB, LimitW, IdleW, ClockMHz float64
}

// Cards begin with those that have MIG.
var Cards = []Card{
	{"Simulated NVIDIA H100 80GB HBM3", 81559, 700, 70, 1980},
	{"Simulated NVIDIA A100-SXM4-40GB", 40960, 400, 55, 1410}, {"Simulated NVIDIA B200", 183359, 1000, 140, 1965},
	{"Simulated Tesla V100-SXM2-32GB", 32768, 300, 40, 1530}, {"Simulated NVIDIA L40S", 46068, 350, 35, 2520},
	{"Simulated Tesla T4", 15360, 70, 10, 1590},
}

// Columns says how much of a load is written. Each has those before it.
type Columns int

// From what the barest log has to what a wrapper records on a recent card.
const (
	UtilOnly Columns = iota
	WithPower
	WithMemory
	WithClocks
	WithHost
	WithActivity
)

// Load is what a GPU does at a moment. Draw is the share of the way from idle power to the default limit,
// Memory a share of the card's, and ClockDrop and LimitDrop the shares by which those are lowered.
type Load struct {
	Util, SM, MemUtil, Link, Draw, Memory, ClockDrop, LimitDrop, Temp float64
	Tensor, PCIe, CPU, Read, Write, ECCErrors                         float64
	Mask                                                              int
	Unread                                                            bool
}

// Run is one attempt of a job, with a recording for each node.
type Run struct {
	record.Task
	Source           string
	Labels           map[string]string
	Card             Card
	Columns          Columns
	Nodes            []string
	GPUsPerNode      int
	Start            time.Time
	Length, Interval time.Duration
	// Noise is the relative standard deviation of a reading, and Jitter that of the time between ticks.
	Noise, Jitter float64
	// Load is given the GPU's number in the run, and seconds since the start.
	Load func(gpu int, t float64) Load
	End  record.End
	Work float64
	// Marks, if set, says whether the last rank marks work in the tick that ends at a time.
	Marks  func(t float64) bool
	Events []record.Event
	// Describe may change a GPU's facts.
	Describe func(gpu int, facts *record.GPU)
}

// Steady is a plain, healthy run of one node, for a test to vary.
func Steady(id string, gpus int, length time.Duration) Run {
	return Run{
		Task: record.Task{RunID: id, Orchestrator: record.Slurm, User: "ada", JobID: "4711"}, Source: record.SourceWrap,
		Card: Cards[0], Columns: WithActivity,
		Nodes: []string{"n1"}, GPUsPerNode: gpus, Start: time.Date(2026, 3, 2, 9, 0, 0, 0,
			time.UTC), Length: length, Interval: 10 * time.Second,
		Load: func(int, float64) Load { return Busy }, End: record.End{ExitCode: new(0)},
	}
}

// Some loads.
var (
	Busy     = Load{Util: 96, SM: 85, MemUtil: 50, Link: 40000, Draw: 0.8, Memory: 0.7, Temp: 66, CPU: 400, Read: 20}
	Idle     = Load{Memory: 0.7, Temp: 40, Mask: 1, CPU: 5}
	Spinning = Load{Util: 100, SM: 8, Draw: 0.1, Memory: 0.7, Temp: 45, CPU: 100}
)

// UUID names a GPU of a node.
func UUID(node string, index int) string { return fmt.Sprintf("GPU-%s-%d", node, index) }

// Write stores the run. The same run always gives the same readings.
func (r Run) Write(dir string) error {
	for rank := range r.Nodes {
		if _, err := store.WriteSealed(dir, r.facts(rank), func(add func(*record.Tick) error) error {
			return r.ticks(rank, add)
		}); err != nil {
			return err
		}
	}
	return nil
}

func (r Run) facts(rank int) *record.Facts {
	facts := &record.Facts{
		FormatVersion: record.FormatVersion, Source: r.Source, Task: r.Task,
		Command: []string{"train"}, Labels: r.Labels,
		RecordingID: fmt.Sprintf("%s-%s%s-%d-%d", r.RunID, r.Source, r.StepID, r.Attempt,
			rank), IntervalS: r.Interval.Seconds(), StartedAt: record.TimeOf(r.Start),
		End: &r.End, Choice: record.Choice{Reason: "generated", Settled: true},
	}
	facts.Node = r.Nodes[rank]
	facts.TaskRank = rank
	facts.WorldSize = cmp.Or(r.WorldSize, len(r.Nodes))
	facts.End.At = record.TimeOf(r.Start.Add(r.Length))
	if rank == 0 {
		facts.Events = r.Events
	}
	for index := range r.GPUsPerNode {
		gpu := record.GPU{
			UUID: UUID(facts.Node, index), Index: index, Name: r.Card.Name, Vendor: "nvidia",
			DriverVersion: "560.35.03", Allocated: true,
		}
		if r.Source != record.SourceImport {
			gpu.DefaultPowerLimitW, gpu.WorkerRank = &r.Card.LimitW, new(rank*r.GPUsPerNode+index)
		}
		if r.Describe != nil {
			r.Describe(rank*r.GPUsPerNode+index, &gpu)
		}
		facts.GPUs = append(facts.GPUs, gpu)
	}
	return facts
}

func (r Run) ticks(rank int, add func(*record.Tick) error) error {
	seed := fnv.New64()
	_, _ = seed.Write([]byte(r.RunID))
	random := rand.New(rand.NewPCG(seed.Sum64(), uint64(rank)))
	var tick record.Tick
	for elapsed, step := time.Duration(0), time.Duration(0); ; elapsed += step {
		tick.At, tick.Rows, tick.Marks = record.TimeOf(r.Start.Add(elapsed)), tick.Rows[:0], nil
		for index := range r.GPUsPerNode {
			if load := r.Load(rank*r.GPUsPerNode+index,
				(elapsed - min(step/2, time.Second/2)).Seconds()); !load.Unread {
				tick.Rows = append(tick.Rows, r.row(index, step, load, random))
			}
		}
		if r.Marks != nil && rank == len(r.Nodes)-1 && r.Marks(elapsed.Seconds()) {
			tick.Marks = []record.Phase{{StartedAt: tick.At, Work: new(1.0)}}
		}
		if elapsed == r.Length && rank == 0 && r.Work > 0 {
			tick.Marks = []record.Phase{{StartedAt: tick.At, Work: &r.Work}}
		}
		if err := add(&tick); err != nil || elapsed == r.Length {
			return err
		}
		step = min(r.Length-elapsed,
			time.Duration(float64(r.Interval)*(1+r.Jitter*(2*random.Float64()-1))).Truncate(time.Microsecond))
	}
}

func (r Run) row(index int, duration time.Duration, l Load, random *rand.Rand) record.Row {
	row := record.Row{GPU: index, Duration: duration}
	set := func(from Columns, metric record.Metric, value float64) float64 {
		if r.Columns >= from {
			row.Values.Set(metric, value)
		}
		return value
	}
	noisy := func(value float64) float64 { return max(0, value*(1+r.Noise*random.NormFloat64())) }
	if l.Util < 100 { // a pinned GPU reads exactly 100
		l.Util = min(100, noisy(l.Util))
	}
	set(UtilOnly, record.GPUUtil, l.Util)
	limit := set(WithClocks, record.PowerLimit, r.Card.LimitW*(1-l.LimitDrop))
	power := set(WithPower, record.Power, min(1.03*limit, noisy(r.Card.IdleW+l.Draw*(r.Card.LimitW-r.Card.IdleW))))
	set(WithPower, record.Energy, power*duration.Seconds())
	if r.Columns >= WithPower {
		row.EnergyMethod = record.EnergyIntegrated
	}
	set(WithMemory, record.MemUsed, l.Memory*r.Card.MemoryMiB)
	set(WithMemory, record.MemTotal, r.Card.MemoryMiB)
	set(WithClocks, record.MemUtil, min(100, noisy(l.MemUtil)))
	set(WithClocks, record.Temp, l.Temp+random.NormFloat64())
	set(WithClocks, record.SMClock, r.Card.ClockMHz*(1-l.ClockDrop)*(1-0.01*random.Float64()))
	set(WithHost, record.ClockEvents, float64(l.Mask))
	set(WithHost, record.ECCUncorrected, l.ECCErrors)
	set(WithHost, record.NVLinkTx, noisy(l.Link))
	set(WithHost, record.JobCPU, noisy(l.CPU))
	set(WithHost, record.JobRead, noisy(l.Read))
	set(WithHost, record.JobWrite, noisy(l.Write))
	set(WithActivity, record.SMActive, min(100, noisy(l.SM)))
	set(WithActivity, record.TensorActive, l.Tensor)
	set(WithActivity, record.PCIeRx, l.PCIe)
	return row
}
