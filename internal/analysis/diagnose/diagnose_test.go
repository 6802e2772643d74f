package diagnose_test

import (
	"encoding/csv"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

func examine(run synth.Run) diagnose.Result {
	job := diagnose.Job{
		Orchestrator: run.Orchestrator, JobID: run.JobID, State: run.End.State(), Events: run.Events,
		Ranks: len(run.Nodes),
	}
	job.Marked = run.Marked()
	return diagnose.Examine(run.Series(4096), job, diagnose.Defaults())
}

func kinds(result diagnose.Result) string {
	var names []string
	for _, finding := range result.Findings {
		names = append(names, string(finding.Kind))
	}
	return strings.Join(names, " ")
}

func hour(gpus int, load func(gpu int, t float64) synth.Load) synth.Run {
	run := synth.Steady("r", gpus, time.Hour)
	run.Load, run.Noise, run.End = load, 0.02, record.End{ExitCode: new(143), Signal: 15}
	return run
}

// when is one load if something holds, and otherwise work.
func when(holds bool, load synth.Load) synth.Load {
	if holds {
		return load
	}
	return synth.Busy
}

func changed(load synth.Load, change func(*synth.Load)) synth.Load {
	change(&load)
	return load
}

func TestFindings(t *testing.T) {
	t.Parallel()
	hot := changed(synth.Busy, func(l *synth.Load) { l.Mask, l.Temp, l.ClockDrop, l.Draw = 0x20, 89, 0.4, 0.45 })
	waiting := changed(synth.Busy, func(l *synth.Load) {
		l.Util, l.SM, l.MemUtil, l.Link, l.Draw = 100,
			20, 10, 9000, 0.2
	})
	light := synth.Load{Util: 12, SM: 9, MemUtil: 3, Draw: 0.1, Memory: 0.05}
	for name, c := range map[string]struct {
		run   synth.Run
		kinds string
		lostS float64
		words []string
	}{
		"unused": {
			hour(4, func(gpu int, _ float64) synth.Load { return when(gpu == 3, synth.Load{}) }), "unused_gpu", 3600,
			[]string{"n1 GPU 3 (rank 3)", "#SBATCH --gres=gpu:3"},
		},
		"start": {
			hour(2, func(_ int, t float64) synth.Load { return when(t < 900, synth.Idle) }), "slow_start", 1800,
			[]string{"15m00s", "--dependency"},
		},
		"tail": {
			hour(2, func(_ int, t float64) synth.Load { return when(t > 2400, synth.Idle) }), "idle_tail", 2400,
			[]string{"+40m00s", "#SBATCH --time=0:48:00"},
		},
		"hang": {
			hour(4, func(gpu int, t float64) synth.Load {
				return when(t > 1800 || gpu == 2 && t > 1770, synth.Spinning)
			}), "hang", 7230,
			[]string{"n1 GPU 2 (rank 2) changed first, about 30", "--exclude=n1"},
		},
		"hang that ends": {
			hour(2, func(_ int, t float64) synth.Load { return when(t > 1200 && t < 2400, synth.Spinning) }), "hang",
			2400, []string{"No GPU changed before", "Then work went on"},
		},
		"lone hang": {
			hour(4, func(gpu int, t float64) synth.Load { return when(gpu == 1 && t > 1800, synth.Spinning) }), "hang",
			1800, []string{"n1 GPU 1 (rank 1) hung"},
		},
		"stalls on reads": {hour(1, func(_ int, t float64) synth.Load {
			return when(math.Mod(t+100, 120) > 90, synth.Load{Read: 400, CPU: 20})
		}), "periodic_stalls", 870,
			[]string{"every 2m00s", "I/O explains them"}},
		"stalls on the CPU": {
			hour(1, func(_ int, t float64) synth.Load { return when(math.Mod(t+100, 120) > 90, synth.Load{CPU: 800}) }),
			"periodic_stalls", 870,
			[]string{"CPU work explains them", "--cpus-per-task=16"},
		},
		"straggler": {
			hour(4, func(gpu int, t float64) synth.Load { return when(gpu != 2 && t > 1800, waiting) }), "imbalance",
			3 * 1800 * 65 / 85.0,
			[]string{"n1 GPU 2 (rank 2)", "Nothing points to the hardware"},
		},
		"hot card": {
			hour(4, func(gpu int, _ float64) synth.Load { return when(gpu == 1, hot) }), "imbalance throttled",
			3 * 3600 * 0.4, []string{"The card itself", "--exclude=n1"},
		},
		"small": {
			hour(1, func(int, float64) synth.Load { return light }), "oversized", 3600 * 5 / 7.0,
			[]string{"--gres=gpu:2g.20gb:1"},
		},
	} {
		result := examine(c.run)
		if kinds(result) != c.kinds {
			t.Errorf("%s: found %q, want %q", name, kinds(result), c.kinds)
			continue
		}
		harness.Near(t, name+": lost", result.Findings[0].LostGPUSeconds, c.lostS, 0.03)
		harness.Contains(t, result.Findings[0].Message+result.Findings[0].Advice, c.words...)
	}
}

func TestAdviceIsInTheRunsOwnTerms(t *testing.T) {
	t.Parallel()
	run := hour(4, func(gpu int, _ float64) synth.Load { return when(gpu%2 == 0, synth.Load{}) })
	for orchestrator, want := range map[record.Orchestrator]string{
		record.Slurm: "#SBATCH --gres=gpu:2", record.Flux: "flux run -n2 --gpus-per-task=1",
		record.Kubernetes: "nvidia.com/gpu: 2", record.Standalone: "CUDA_VISIBLE_DEVICES=1,3",
	} {
		run.Orchestrator = orchestrator
		harness.Contains(t, examine(run).Findings[0].Advice, want)
	}
}

func TestEachSecondHasOneCause(t *testing.T) {
	t.Parallel()
	for i, c := range synth.Cases(2) {
		if i%6 != 0 {
			continue
		}
		s := c.Series(256)
		result := diagnose.Examine(s, diagnose.Job{State: c.End.State()}, diagnose.Defaults())
		spent, lost := result.Spent, map[*series.Track][]float32{}
		harness.Near(t, c.Story, new(spent.Startup+spent.Work+spent.Stalls+spent.Hang+spent.IdleTail+spent.Unused+
			spent.Unknown), c.Length.Seconds()*float64(len(s.Tracks)), 1e-4)
		for _, finding := range result.Findings {
			for _, loss := range finding.Losses {
				if lost[loss.Track] == nil {
					lost[loss.Track] = make([]float32, s.Len)
				}
				for b, seconds := range loss.Seconds {
					lost[loss.Track][b] += seconds
					if !(seconds >= 0 && lost[loss.Track][b] <= loss.Track.Held[b]*1.0001) {
						t.Fatalf("%s: bucket %d lost %g of %g seconds", c.Story, b, lost[loss.Track][b],
							loss.Track.Held[b])
					}
				}
			}
		}
	}
}

func TestSilentWithoutEvidence(t *testing.T) {
	t.Parallel()
	hang := hour(2, func(_ int, t float64) synth.Load { return when(t > 1800, synth.Spinning) })
	hang.Columns = synth.UtilOnly
	short := hour(2, func(gpu int, _ float64) synth.Load { return when(gpu == 1, synth.Load{}) })
	short.Length, short.Interval = 30*time.Second, time.Second
	for name, run := range map[string]synth.Run{"a hang with only utilization": hang, "a short run": short} {
		if found := kinds(examine(run)); found != "" {
			t.Errorf("%s: found %s", name, found)
		}
	}
	if result := diagnose.Examine(series.NewBuilder(0, time.Second, 8).Series(), diagnose.Job{},
		diagnose.Defaults()); result.Judged || len(result.Findings) > 0 {
		t.Errorf("an empty series gave %+v", result)
	}
}

func TestWatchingARunningJob(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		from, to float64
		hung     bool
	}{{3400, 4000, true}, {3540, 4000, false}, {1000, 2000, false}} {
		s := hour(2, func(_ int, t float64) synth.Load { return when(t > c.from && t < c.to, synth.Spinning) }).Series(
			128)
		finding, _, hung := diagnose.Hung(s, diagnose.Job{Orchestrator: record.Slurm, JobID: "7"},
			diagnose.Defaults(), diagnose.Certain)
		if hung != c.hung || hung && !strings.Contains(finding.Advice, "scancel 7") {
			t.Errorf("spinning from %g to %g: hung is %v, with %q", c.from, c.to, hung, finding.Advice)
		}
	}
	s := hour(2, func(gpu int, t float64) synth.Load { return when(gpu == 1 && t > 3000, synth.Idle) }).Series(4096)
	if busy, idle := diagnose.IdleFor(s, s.Tracks[0]),
		diagnose.IdleFor(s, s.Tracks[1]); busy != 0 || idle != 10*time.Minute {
		t.Errorf("idle for %v and %v, want 0 and 10m", busy, idle)
	}
}

// publicLog reads a CSV log whose first two columns are the time and the GPU's index.
func publicLog(
	t *testing.T, name, layout string, interval time.Duration, columns map[record.Metric]int,
) *series.Series {
	file, err := os.Open(harness.PublicLog(t, name))
	harness.Must(t, err)
	defer func() { _ = file.Close() }()
	lines, err := csv.NewReader(file).ReadAll()
	harness.Must(t, err)
	var builder *series.Builder
	last := map[string]time.Time{}
	for _, line := range lines[1:] {
		at, err := time.Parse(layout, line[0])
		harness.Must(t, err)
		if builder == nil {
			builder = series.NewBuilder(record.TimeOf(at), interval, 4096)
		}
		var row record.Row
		for metric, column := range columns {
			value, err := strconv.ParseFloat(strings.Fields(line[column])[0], 64)
			harness.Must(t, err)
			row.Values.Set(metric, value)
		}
		index := strings.TrimSpace(line[1])
		if before, seen := last[index]; seen {
			row.Duration = at.Sub(before)
		}
		last[index] = at
		builder.Add(series.GPU{GPU: record.GPU{UUID: index}}, record.TimeOf(at), &row)
	}
	return builder.Series()
}

func TestRealLogs(t *testing.T) {
	t.Parallel()
	job := diagnose.Job{State: record.Imported}
	oneIdle := diagnose.Examine(publicLog(t, "smi-03-a6000-index.csv", "2006/01/02 15:04:05.000", time.Second,
		map[record.Metric]int{record.GPUUtil: 3, record.MemUtil: 4, record.MemTotal: 5, record.MemUsed: 6}), job,
		diagnose.Defaults())
	if kinds(oneIdle) != "unused_gpu" || !slices.Equal(oneIdle.Findings[0].GPUs, []string{"1"}) {
		t.Errorf("a log with an idle GPU gave %+v", oneIdle.Findings)
	}
	busy := diagnose.Examine(publicLog(t, "multi-01-nanogpt.csv", time.RFC3339, 250*time.Millisecond,
		map[record.Metric]int{record.Temp: 2, record.GPUUtil: 3, record.Power: 4}), job, diagnose.Defaults())
	if !busy.Judged || len(busy.Findings) > 0 {
		t.Errorf("a log of 8 busy GPUs gave %+v", busy)
	}
}
