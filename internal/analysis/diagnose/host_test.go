package diagnose_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

type readings = map[series.HostSignal]float64

// hostCase is an hour of two ranks, each with a GPU unless load is nil.
type hostCase struct {
	name      string
	scheduler record.Orchestrator
	state     record.State
	oneNode   bool
	// fineOnly is set where buckets that are longer than a stall cannot tell.
	fineOnly bool
	given    series.Allocation
	load     func(gpu int, t float64) synth.Load
	host     func(rank int, t float64) readings
	// want has the kinds that must be found. The first has all of says.
	want, says string
}

func inStall(t float64) bool { return math.Mod(t, 60) > 40 }

func stalling(_ int, t float64) synth.Load { return when(inStall(t), synth.Idle) }

func working(int, float64) synth.Load { return synth.Busy }

func trickling(int, float64) synth.Load {
	load := synth.Busy
	load.Util = 20
	return load
}

func always(r readings) func(int, float64) readings {
	return func(int, float64) readings { return r }
}

func inStalls(r readings) func(int, float64) readings {
	return func(_ int, t float64) readings {
		if inStall(t) {
			return r
		}
		between := readings{}
		for signal := range r {
			between[signal] = 0
		}
		return between
	}
}

func memory(mib func(t float64) float64) func(int, float64) readings {
	return func(_ int, t float64) readings { return readings{series.HostCgroupMem: mib(t)} }
}

func (c hostCase) examine(buckets int) diagnose.Result {
	s := series.New(record.Span{To: 3600e6}, time.Second, buckets)
	if c.load != nil {
		s = hour(2, c.load).Series(buckets)
	}
	for rank := range 2 {
		h := &series.Host{Allocation: c.given, To: s.Len, Width: 1, Facts: &record.Facts{
			Task: record.Task{TaskRank: rank, Node: fmt.Sprint("n", rank)},
		}}
		if c.oneNode {
			h.Facts.Node = "n0"
		}
		if c.load != nil {
			h.Facts.GPUs = []record.GPU{s.Tracks[rank].GPU.GPU}
		}
		perBucket := int(math.Round(s.Step.Seconds()))
		for i := range perBucket * s.Len {
			for signal, value := range c.host(rank, (float64(i)+0.5)*s.Step.Seconds()/float64(perBucket)) {
				if h.Values[signal] == nil {
					h.Values[signal] = make(series.Values, s.Len)
				}
				if !series.HostSignals[signal].IsSum() {
					value /= float64(perBucket)
				}
				h.Values[signal][i/perBucket] += float32(value)
			}
		}
		s.Hosts = append(s.Hosts, h)
	}
	job := diagnose.Job{Orchestrator: c.scheduler, State: c.state, Ranks: 2}
	if c.scheduler == "" {
		job.Orchestrator = record.Slurm
	}
	return diagnose.Examine(s, job, diagnose.Defaults())
}

var (
	twoCores   = series.Allocation{CPUs: 2, UsableCPUs: 2}
	eightCores = series.Allocation{CPUs: 8, UsableCPUs: 8}
	tenGiB     = series.Allocation{MemMiB: 10240}
	crowded    = readings{series.HostCPU: 2, series.HostCPUWait: 6, series.HostBusiest: 1}
	oneThread  = readings{series.HostCPU: 1.1, series.HostCPUWait: 0, series.HostBusiest: 0.99}
	slowReads  = readings{series.HostCPU: 0.1, series.HostIOWait: 1, series.HostRead: 12}
)

func trafficUntil(first, second float64) func(int, float64) readings {
	return func(rank int, t float64) readings {
		if t > []float64{second, first}[rank] {
			return readings{series.HostFabric: 0.01}
		}
		return readings{series.HostFabric: 9000 + math.Mod(t, 7)}
	}
}

func linkErrors(signal series.HostSignal, every float64) func(int, float64) readings {
	return func(rank int, t float64) readings {
		if rank == 1 && t > 600 && math.Mod(t, every) < 1 {
			return readings{series.HostFabric: 100, series.HostLinkErrors: 0, signal: 1}
		}
		return readings{series.HostFabric: 100}
	}
}

var hostCases = []hostCase{
	{name: "eight workers on two cores", given: twoCores, load: stalling, host: always(crowded),
		want: "cpu_starved periodic_stalls", says: "8.0 threads ready to run on 2 cores|-per-task=8|2 of 2 ranks"},
	{name: "the same, and the GPUs are fed", given: twoCores, load: working, host: always(crowded)},
	{name: "the same, with no GPU", given: twoCores, host: always(crowded), want: "cpu_starved", says: "Rank 0 on n0"},
	{name: "a job with no GPU that fills its cores", given: twoCores,
		host: always(readings{series.HostCPU: 2, series.HostCPUWait: 0.2, series.HostBusiest: 1})},
	{name: "ranks that share their cores", given: series.Allocation{CPUs: 4, UsableCPUs: 4}, oneNode: true,
		host: always(readings{series.HostCPU: 2, series.HostCPUWait: 2}), want: "cpu_starved", says: "per-task=4"},
	{name: "bound to one core of eight", given: series.Allocation{CPUs: 8, UsableCPUs: 1}, load: trickling,
		host: always(readings{series.HostCPU: 1, series.HostCPUWait: 4}),
		want: "cpu_starved low_utilization", says: "bound to 1 of its 8 cores|--cpu-bind"},
	{name: "a throttled pod", scheduler: record.Kubernetes, given: series.Allocation{CPUs: 1.5, UsableCPUs: 64},
		load: trickling, host: always(readings{series.HostCPU: 1.5, series.HostThrottled: 0.9}),
		want: "cpu_starved low_utilization", says: "throttled in 90%|1.5 cores|resources.limits cpu: 3"},
	{name: "one saturated thread", given: eightCores, load: trickling, host: always(oneThread),
		want: "cpu_starved low_utilization", says: "one saturated thread|num_workers"},
	{name: "one thread that feeds its GPU", given: eightCores, load: working, host: always(oneThread)},
	{name: "one thread on a workstation", scheduler: record.Standalone, given: eightCores, host: always(oneThread)},
	{name: "one thread in an allocation", given: eightCores, host: always(oneThread),
		want: "cpu_starved", says: "--cpus-per-task=1"},
	{name: "noisy neighbours", given: eightCores, load: trickling,
		host: always(readings{series.HostCPU: 1, series.HostCPUWait: 3, series.HostBusiest: 1}),
		want: "cpu_starved low_utilization", says: "other processes|--exclusive"},
	{name: "stalls with an idle host", given: twoCores, load: stalling, want: "periodic_stalls",
		host: always(readings{series.HostCPU: 0.1, series.HostCPUWait: 0, series.HostIOWait: 0})},

	{name: "slow reads", given: eightCores, load: stalling, host: inStalls(slowReads),
		want: "io_bound periodic_stalls", says: "waited for storage|reading|MiB/s|node-local"},
	{name: "slow reads, in a job so large that it is read every 17 s", given: eightCores, load: stalling,
		want: "io_bound periodic_stalls", host: func(rank int, t float64) readings {
			readAt := 17 * math.Floor(t/17)
			blocked := inStalls(slowReads)(rank, readAt+20)[series.HostIOWait] // out of step with the stalls at hand
			if math.Mod(readAt, 51) == 0 {
				blocked = inStalls(slowReads)(rank, readAt)[series.HostIOWait]
			}
			return readings{series.HostIOWait: blocked, series.HostBusiest: 0.1 + math.Mod(readAt, 7)/100}
		}},
	{name: "slow reads between stalls of another cause", given: eightCores, load: stalling, want: "periodic_stalls",
		fineOnly: true, host: func(rank int, t float64) readings { return inStalls(slowReads)(rank, t+30) }},
	{name: "slow reads that are prefetched in time", given: eightCores, load: working, host: always(slowReads)},
	{name: "slow reads with no GPU", given: eightCores, host: always(slowReads), want: "io_bound", says: "12.0 MiB/s"},
	{name: "slow checkpoints", given: eightCores, load: stalling, want: "io_bound periodic_stalls", says: "writing",
		host: inStalls(readings{series.HostIOWait: 1, series.HostRead: 0, series.HostWrite: 80})},
	{name: "one reader beside many that compute", given: eightCores,
		host: always(readings{series.HostCPU: 7, series.HostIOWait: 1})},

	{name: "a leak", given: tenGiB, load: working, host: memory(func(t float64) float64 { return 2048 + 2048*t/3600 }),
		want: "host_memory", says: "2.0 GiB an hour|limit of 10.0 GiB in another 3h00m|leak"},
	{name: "a cache that fills", given: tenGiB, host: memory(func(t float64) float64 { return 2048 + min(t, 1800) })},
	{name: "a creep", given: tenGiB, host: memory(func(t float64) float64 { return 4096 + t/100 })},
	{name: "near the limit", given: tenGiB, host: memory(func(float64) float64 { return 9800 }),
		want: "host_memory", says: "96% of its limit|--mem=15G"},
	{name: "ranks that fill it together", given: tenGiB, oneNode: true, host: always(readings{series.HostRSS: 4900}),
		want: "host_memory", says: "96% of its limit|estimated"},
	{name: "far too much", given: tenGiB, host: memory(func(float64) float64 { return 512 }),
		want: "host_memory", says: "20.0 times|--mem=1G"},
	{name: "far too much, for a job that failed", given: tenGiB, state: record.Failed,
		host: memory(func(float64) float64 { return 512 })},
	{name: "a login node's limit", scheduler: record.Standalone, given: tenGiB,
		host: always(readings{series.HostRSS: 100})},

	{name: "link errors", host: linkErrors(series.HostLinkErrors, 10),
		want: "fabric", says: "n1 counted 300 link errors, from +10m00s|--exclude=n1"},
	{name: "a rare link error", host: linkErrors(series.HostLinkErrors, 200)},
	{name: "a link that went down", host: linkErrors(series.HostLinkDowns, 2000), want: "fabric", says: "went down"},
	{name: "one node falls silent first", state: record.Killed, host: trafficUntil(2400, 2700),
		want: "fabric", says: "stopped on n1 at +40m00s, 5m00s before|--exclude=n1"},
	{name: "both fall silent together", state: record.Killed, host: trafficUntil(2400, 2401)},
}

func TestHostFindings(t *testing.T) {
	for _, c := range hostCases {
		for _, buckets := range []int{3600, 120} {
			if c.fineOnly && buckets < 3600 {
				continue
			}
			result := c.examine(buckets)
			got := strings.Fields(kinds(result))
			got = slices.DeleteFunc(got, func(kind string) bool { return kind == "failed" })
			if strings.Join(got, " ") != c.want {
				t.Errorf("%s, in %d buckets: got %q, want %q: %+v", c.name, buckets, got, c.want, result.Findings)
			} else if c.says != "" && buckets == 3600 {
				f := result.Findings[0]
				t.Log(f.Message, f.Advice)
				harness.Contains(t, f.Message+" "+f.Advice, strings.Split(c.says, "|")...)
			}
		}
	}
}

func TestACauseTakesItsSymptomsTimeAndAddsNone(t *testing.T) {
	lost := func(result diagnose.Result) (all float64, byKind map[diagnose.Kind]float64) {
		byKind = map[diagnose.Kind]float64{}
		for _, f := range result.Findings {
			if f.LostGPUSeconds != nil {
				all, byKind[f.Kind] = all+*f.LostGPUSeconds, *f.LostGPUSeconds
			}
		}
		return all, byKind
	}
	c := hostCase{given: twoCores, load: stalling, host: always(readings{series.HostCPU: 0.1})}
	unexplained, _ := lost(c.examine(3600))
	c.host = func(rank int, _ float64) readings { return []readings{crowded, slowReads}[rank] }
	result := c.examine(3600)
	explained, byKind := lost(result)
	harness.Near(t, "all lost time", &explained, unexplained, 1e-6)
	for _, kind := range []diagnose.Kind{diagnose.CPUStarved, diagnose.IOBound} {
		harness.Near(t, string(kind), new(byKind[kind]), 1200, 0.05)
	}
	stalls := result.Findings[len(result.Findings)-1]
	harness.Contains(t, stalls.Message, "stalled", "see io_bound", "see cpu_starved")
	if stalls.LostGPUSeconds != nil {
		t.Errorf("the stalls still have %g s", *stalls.LostGPUSeconds)
	}
}
