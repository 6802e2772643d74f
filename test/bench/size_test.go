//go:build bench

package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

// noisyH100 has every reading of a card at work:
// its mean, its standard deviation, and the step in which the driver gives it.
var noisyH100 = [record.MetricCount]struct{ mean, deviation, step float64 }{
	record.GPUUtil: {90, 4, 1}, record.MemUtil: {54, 4, 1}, record.MemUsed: {68400, 50, 2},
	record.MemTotal: {81559, 0, 1},
	record.Temp:     {67, 1, 1}, record.MemTemp: {73, 1, 1}, record.Power: {620, 25, 0.001},
	record.PowerLimit: {700, 0, 1},
	record.Energy:     {620, 25, 0.001},
	record.PCIeTx:     {110e3, 10e3, 1}, record.PCIeRx: {430e3, 40e3, 1}, record.NVLinkTx: {96e3, 5e3, 0.1},
	record.NVLinkRx: {96e3, 5e3, 0.1},
	record.SMActive: {85, 3, 0.1}, record.SMOccupancy: {42, 2, 0.1}, record.TensorActive: {57, 3, 0.1},
	record.FP32Active: {8, 1, 0.1},
	record.FP16Active: {4, 0.5, 0.1}, record.DRAMActive: {54, 3, 0.1}, record.SMClock: {1905, 30, 15},
	record.MemClock: {2619, 0, 1}, record.JobGPUMem: {68000, 0, 1},
}

// noisyHost has the host's readings that GPU rows do not repeat, each with its mean and standard deviation.
var noisyHost = map[record.Field][2]float64{
	record.HostCgroupCPU: {400, 20}, record.HostCPUs: {64, 0}, record.HostCPUPool: {0, 0},
	record.HostUsableCPUs: {64, 0}, record.HostCPUWait: {30, 10}, record.HostBusiestThread: {90, 4},
	record.HostThrottled: {5, 3}, record.HostUninterruptible: {0, 0}, record.HostIOWait: {0, 0},
	record.HostJobMemory: {30000, 50}, record.HostMemory: {32000, 50}, record.HostMemoryLimit: {512000, 0},
	record.HostMemoryPool: {4711, 0}, record.HostNodeMemory: {1024000, 0}, record.HostCPUPressure: {10, 3},
	record.HostMemoryPressure: {0, 0}, record.HostIOPressure: {5, 3}, record.HostFabricRx: {20000, 2000},
	record.HostFabricTx: {20000, 2000}, record.HostFabricErrors: {0, 0}, record.HostLinkDowns: {0, 0},
}

// noisyStreams are a tick's host row, with every reading new, and a stack as often as a wrapper samples one.
func noisyStreams(random *rand.Rand, second int, tick *record.Tick) []record.StreamRow {
	host := record.NewHostRow(tick.At, tick.Rows[0].Duration, &tick.Rows[0].Values)
	for field := range record.Field(len(record.HostStream.Columns)) {
		if reading, varies := noisyHost[field]; varies {
			host.Set(field, max(0, reading[0]+reading[1]*random.NormFloat64()))
		}
	}
	blocked := 100 * float64(random.IntN(3))
	host.Set(record.HostUninterruptible, blocked)
	host.Set(record.HostIOWait, blocked)
	if random.Float64()*min(8, float64(second)/60) > 1 {
		return []record.StreamRow{host}
	}
	stack, place := record.StacksStream.NewRow(tick.At, 0), random.IntN(40)
	var frames []string
	for depth := range 25 {
		line := 100 + place*depth%(37+depth)
		frames = append(frames, fmt.Sprintf("forward_%d (torch/nn/modules/module.py:%d)", depth, line))
	}
	stack.SetList(record.StackFrames, frames)
	stack.Set(record.StackPID, float64(4000+random.IntN(8)))
	stack.Set(record.StackGPUsWaiting, 0)
	for field, text := range map[record.Field]string{
		record.StackReason: "sample", record.StackProcess: "python", record.StackRole: "worker", record.StackState: "R",
		record.StackPython: "3.12", record.StackFunction: "forward",
		record.StackLocation: fmt.Sprint("train.py:", place),
	} {
		stack.SetText(field, text)
	}
	return []record.StreamRow{host, stack}
}

const sealedCards, sealedTicks = 8, 3600

// BenchmarkSealedSize is an hour of 8 cards at 1 s, beside the same columns as CSV, and what the other streams add.
func BenchmarkSealedSize(b *testing.B) {
	lab := harness.New(b, "")
	size := sealHour(b, lab, false)
	csv := lab.Run("gpureport", "export", "--raw", "--format", "csv", "4711").Stdout
	reportPair(b, "B/row", size/(sealedCards*sealedTicks), float64(len(csv))/(sealedCards*sealedTicks))
	b.ReportMetric(100*(sealHour(b, harness.New(b, ""), true)/size-1), "%streams")
}

func sealHour(b *testing.B, lab *harness.Lab, withStreams bool) (bytes float64) {
	const cards, ticks = sealedCards, sealedTicks
	random, streamRandom := rand.New(rand.NewPCG(1, 2)), rand.New(rand.NewPCG(3, 4))
	start := record.TimeOf(time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC))
	facts := &record.Facts{
		FormatVersion: record.FormatVersion, RecordingID: "k3jx7q2mfa5tzw4b", Source: record.SourceWrap,
		IntervalS: 1, StartedAt: start,
		Task: record.Task{
			RunID: "slurm-lab-4711", Orchestrator: record.Slurm, Cluster: "lab", User: "user", Node: "gpu017",
			JobID: "4711", StepID: "0", Partition: "gpu",
		},
		End: &record.End{At: start.Add(ticks * time.Second), ExitCode: new(0)},
	}
	for index := range cards {
		facts.GPUs = append(facts.GPUs, record.GPU{
			UUID: "GPU-5c1e0a9b-7d42-4f86-b3a1-92e6d08c47f" + string(rune('0'+index)), Index: index,
			Name: "NVIDIA H100 80GB HBM3", Allocated: true,
		})
	}
	path, err := store.WriteSealed(lab.Store, facts, func(add func(*record.Tick) error) error {
		for second, before := 1, start; second <= ticks; second++ {
			tick := record.Tick{
				At: start.Add(time.Duration(second)*time.Second + time.Duration(random.IntN(1000))*time.Microsecond),
			}
			cpu, read := math.Round(400+20*random.NormFloat64()), math.Round(2000+200*random.NormFloat64())/10
			for index := range cards {
				row := record.Row{GPU: index, Duration: tick.At.Sub(before), EnergyMethod: record.EnergyFromCounter}
				for metric, reading := range noisyH100 {
					perUnit := 1 / max(reading.step, 0.001)
					row.Values.Set(record.Metric(metric),
						math.Round((reading.mean+reading.deviation*random.NormFloat64())*perUnit)/perUnit)
				}
				row.Values.Set(record.JobCPU, cpu)
				row.Values.Set(record.JobRead, read)
				row.Values.Set(record.JobRSS, 41000)
				tick.Rows = append(tick.Rows, row)
			}
			if withStreams {
				tick.Streams = noisyStreams(streamRandom, second, &tick)
			}
			before = tick.At
			if add(&tick) != nil {
				b.Fatal("cannot add a tick")
			}
		}
		return nil
	})
	harness.Must(b, err)
	sealed, err := os.Stat(path)
	harness.Must(b, err)
	return float64(sealed.Size())
}
