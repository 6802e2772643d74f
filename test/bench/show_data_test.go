//go:build bench

package bench

import (
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

const showRunID = "slurm-lab-4711"

// showRun is a generated training job on H100s, sampled every second, with one GPU a rank and every column filled.
// It starts slowly and stops for checkpoints, and one of its cards runs hot. The columns that neither a report nor
// a baseline reads have no noise, which halves the disk that the runs take.
type showRun struct{ ranks, hours, ranksPerGPU int }

func (r showRun) String() string {
	name := fmt.Sprintf("%dx%dh", r.ranks, r.hours)
	if r.ranksPerGPU > 1 {
		name += "-shared"
	}
	return name
}

func (r showRun) gpus() int { return r.ranks / r.ranksPerGPU }

func showDataDir(b *testing.B) string {
	if dir := os.Getenv("GPUWRAP_BENCH_DIR"); dir != "" {
		return filepath.Join(dir, "show")
	}
	return b.TempDir()
}

// showCached fills a folder once. With GPUWRAP_BENCH_DIR it is used until the writer or the generator changes.
func showCached(b *testing.B, name string, fill func(dir string) error) string {
	b.Helper()
	path, err := showRun{1, 1, 1}.writeRank(b.TempDir(), 0)
	harness.Must(b, err)
	sample, err := os.ReadFile(path)
	harness.Must(b, err)
	dir := filepath.Join(showDataDir(b), name, fmt.Sprintf("%.4x", sha256.Sum256(sample)))
	harness.Must(b, os.MkdirAll(filepath.Dir(dir), 0o755))
	lock, err := os.Open(filepath.Dir(dir))
	harness.Must(b, err)
	defer func() { _ = lock.Close() }()
	harness.Must(b, unix.Flock(int(lock.Fd()), unix.LOCK_EX)) // another run may be filling it
	if _, err := os.Stat(dir); err != nil {
		harness.Must(b, os.RemoveAll(dir+".part"))
		harness.Must(b, os.MkdirAll(dir+".part", 0o755))
		harness.Must(b, fill(dir+".part"))
		harness.Must(b, os.Rename(dir+".part", dir))
	}
	return dir
}

// store holds the run alone.
func (r showRun) store(b *testing.B) string {
	b.Helper()
	return showCached(b, r.String(), func(dir string) error {
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		for rank := range r.ranks {
			group.Go(func() error {
				_, err := r.writeRank(dir, rank)
				return err
			})
		}
		return group.Wait()
	})
}

func (r showRun) writeRank(dir string, rank int) (string, error) {
	random, gpu := rand.New(rand.NewPCG(1, uint64(rank))), rank/r.ranksPerGPU
	jobStart := record.TimeOf(time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC))
	start := jobStart.Add(time.Second + time.Duration(random.Int64N(2e9)))
	identity := sha256.Sum256(fmt.Append(nil, gpu))
	facts := &record.Facts{
		FormatVersion: record.FormatVersion, RecordingID: fmt.Sprintf("%016x", random.Uint64()),
		Source: record.SourceWrap,
		Task: record.Task{
			RunID: showRunID, Orchestrator: record.Slurm, Cluster: "lab", User: "ada", Account: "vision",
			Node: fmt.Sprintf("gpu%04d", gpu/8), JobID: "4711",
			JobName: "pretrain", JobStartedAt: jobStart, StepID: "0", TaskRank: rank,
			LocalRank: rank % (8 * r.ranksPerGPU), WorldSize: r.ranks, NodeCount: (r.gpus() + 7) / 8,
			GPUsOnNode: 8, Partition: "h100",
		},
		Command: []string{"python", "train.py", "--config", "configs/70b.yaml"}, IntervalS: 1, StartedAt: start,
		End: &record.End{ExitCode: new(0)},
		Host: record.Host{
			BootID: fmt.Sprintf("%032x", gpu/8), MonotonicUS: int64(start - jobStart), PID: 10000 + rank,
		},
		Choice: record.Choice{
			Reason: "CUDA_VISIBLE_DEVICES", Settled: true,
			Variables: map[string]string{"CUDA_VISIBLE_DEVICES": fmt.Sprint(gpu % 8)},
		},
		GPUs: []record.GPU{
			{
				UUID: fmt.Sprintf("GPU-%x-%x-%x-%x-%x", identity[:4], identity[4:6], identity[6:8], identity[8:10],
					identity[10:16]), Index: gpu % 8,
				Name: "Simulated NVIDIA H100 80GB HBM3", Vendor: "nvidia", DriverVersion: "560.35.03",
				PCIBusID: fmt.Sprintf("00000000:%02X:00.0", 0x18+gpu%8*0x10),
				Minor:    new(gpu % 8), DefaultPowerLimitW: new(700.0), Allocated: true, Use: record.UsedByJob,
			},
		},
	}
	return store.WriteSealed(dir, facts, func(add func(*record.Tick) error) error {
		tick := record.Tick{At: start, Rows: make([]record.Row, 1)}
		for second := range r.hours*3600 + 1 {
			// a timer wakes late
			at := start.Add(time.Duration(second)*time.Second + time.Duration(150e3*random.ExpFloat64()))
			tick.Rows[0] = (record.Row{})
			if second > 0 {
				tick.Rows[0].Duration = at.Sub(tick.At)
			}
			showFillRow(&tick.Rows[0], second, gpu == 5, random)
			tick.At, facts.End.At = at, at
			if err := add(&tick); err != nil {
				return err
			}
		}
		return nil
	})
}

func showFillRow(row *record.Row, second int, hot bool, random *rand.Rand) {
	load, heat := 1.0, 0.0
	if second < 180 || second%1200 >= 1170 {
		load = 0
	} else if hot {
		heat = 1
	}
	noisy := func(mean, deviation float64) float64 { return max(0, mean+deviation*random.NormFloat64()) }
	busy := func(mean, deviation float64) float64 { return load * noisy(mean, deviation) }
	set := func(metric record.Metric, value float64) { // as precise as the journal keeps it
		scale := [...]float64{1, 10, 100, 1000}[record.Metrics[metric].Decimals]
		row.Values.Set(metric, math.Round(value*scale)/scale)
	}
	memory := min(float64(second)*400, 64000+float64(second/1200%3*512))
	power := noisy(110+load*(490-120*heat), 2+23*load)
	set(record.GPUUtil, math.Round(min(100, busy(94, 4))))
	set(record.MemUtil, math.Round(busy(48, 6)))
	set(record.MemUsed, memory)
	set(record.JobGPUMem, memory)
	set(record.MemTotal, 81559)
	set(record.Temp, math.Round(noisy(42+24*load+20*heat, 1)))
	set(record.MemTemp, 48+26*load)
	set(record.Power, power)
	set(record.PowerLimit, 700)
	set(record.Energy, noisy(power, 2+6*load)*row.Duration.Seconds())
	set(record.SMClock, 1980-600*heat-15*math.Round(busy(1, 1.5)))
	set(record.MemClock, 2619)
	set(record.ClockEvents, 1-load+0x20*heat)
	if power > 640 {
		set(record.ClockEvents, 0x4)
	}
	set(record.JobRSS, 9000+math.Round(noisy(40, 10)))
	for _, quiet := range []record.Metric{record.EncoderUtil, record.DecoderUtil, record.OtherProcesses} {
		set(quiet, 0)
	}
	row.EnergyMethod = record.EnergyFromCounter
	if second == 0 {
		return // rates and counts need two readings
	}
	set(record.PCIeTx, 300e3*load)
	set(record.PCIeRx, 900e3*load)
	set(record.NVLinkTx, busy(40e3, 4e3))
	set(record.NVLinkRx, 40e3*load)
	set(record.SMActive, min(100, busy(82, 4)))
	set(record.SMOccupancy, 30*load)
	set(record.TensorActive, busy(52, 5))
	set(record.FP32Active, 6*load)
	set(record.FP16Active, 2*load)
	set(record.DRAMActive, 40*load)
	set(record.JobCPU, noisy(100+300*load, 30))
	set(record.JobRead, busy(20, 6))
	set(record.JobWrite, (1-load)*noisy(800, 100))
	for _, quiet := range []record.Metric{
		record.FP64Active, record.ECCCorrected, record.ECCUncorrected, record.RowsRemapped,
		record.PCIeReplays, record.XidErrors,
	} {
		set(quiet, 0)
	}
}
