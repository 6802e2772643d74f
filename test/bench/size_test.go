//go:build bench

package bench

import (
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

// BenchmarkSealedSize is an hour of 8 cards at 1 s, beside the same columns as CSV.
func BenchmarkSealedSize(b *testing.B) {
	const cards, ticks = 8, 3600
	lab, random := harness.New(b, ""), rand.New(rand.NewPCG(1, 2))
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
			tick.Streams = []record.StreamRow{record.NewHostRow(tick.At, tick.At.Sub(before), &tick.Rows[0].Values)}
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
	csv := lab.Run("gpureport", "export", "--raw", "--format", "csv", facts.RunID).Stdout
	reportPair(b, "B/row", float64(sealed.Size())/(cards*ticks), float64(len(csv))/(cards*ticks))
}
