//go:build integration

package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// fourCards gives each card a load of its own, so that a report on the wrong card cannot pass.
const fourCards = `cards 4 h100
phase 0 1 util=10 power=100
phase 1 1 util=20 power=200
phase 2 1 util=30 power=300
phase 3 1 util=40 power=400
`

func onBothSlurms(t *testing.T, test func(*testing.T, *harness.Slurm)) {
	t.Parallel()
	for name, constrain := range map[string]bool{"linuxproc": false, "cgroup": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			slurm := harness.StartSlurm(t, fourCards, harness.SlurmOptions{ConstrainDevices: constrain})
			slurm.Lab = slurm.With("GPUWRAP_INTERVAL=100ms")
			test(t, slurm)
		})
	}
}

func wantCards(t *testing.T, report harness.Report, cards string) {
	t.Helper()
	if got := report.Cards(); !slices.Equal(got, strings.Fields(cards)) {
		t.Fatalf("run %s has cards %v, want %s", report.RunID, got, cards)
	}
	var energy, slack float64
	for _, gpu := range report.GPUs {
		harness.Near(t, gpu.UUID+" utilization", gpu.GPUUtilPct, float64(10*(gpu.Card()+1)), 0.001)
		joules := float64(100*(gpu.Card()+1)) * gpu.MeasuredGPUSeconds
		energy, slack = energy+joules, slack+joules*harness.CounterError(1, gpu.MeasuredGPUSeconds)
	}
	harness.Near(t, "energy", report.EnergyJ, energy, 0.15+slack/energy)
}

func requeue(slurm *harness.Slurm, job string) {
	slurm.Admin.Run("scontrol", "requeue", job)
	slurm.Await("the requeue", func() bool {
		return strings.Contains(slurm.Run("squeue", "-h", "-j", job, "-o", "%T").Stdout, "PENDING")
	})
	slurm.Admin.Run("sleep", "2") // a wait between attempts, which must not count
	slurm.Admin.Run("scontrol", "update", "jobid="+job, "StartTime=now")
}

const allCards = "n1:0 n1:1 n1:2 n1:3 n2:0 n2:1 n2:2 n2:3"

func TestSlurmLayouts(t *testing.T) {
	onBothSlurms(t, func(t *testing.T, slurm *harness.Slurm) {
		result := slurm.Run("srun", "-N2", "-n8", "--gpus-per-task=1", "gpuwrap", "--", "sleep", "2")
		if files := slurm.Files(""); len(files) != 8 || len(slurm.Files(".parquet")) != 8 {
			t.Errorf("want 8 Parquet files and nothing else, got %v", files)
		}
		if strings.Count(result.Stderr, "gpureport show") != 1 || strings.Contains(result.Stderr, "warning") {
			t.Errorf("want one summary and no warning, got:\n%s", result.Stderr)
		}
		report := slurm.Show("1")
		wantCards(t, report, allCards)
		for rank, gpu := range report.GPUs {
			if !slices.Equal(gpu.Ranks, []int{rank}) {
				t.Errorf("%s:%d has ranks %v, want %d", gpu.Node, gpu.Card(), gpu.Ranks, rank)
			}
		}
		harness.Contains(t, slurm.Run("gpureport", "show", "1").Stdout, "8 of 8 allocated GPUs",
			"8 of 8 ranks", "user nobody")

		slurm.Run("srun", "-N1", "-w", "n1", "-n4", "--gpus-per-node=4", "gpuwrap", "--", "sleep", "2")
		shared := slurm.Show("2")
		wantCards(t, shared, "n1:0 n1:1 n1:2 n1:3")
		harness.Near(t, "GPU-seconds of four ranks on four GPUs", &shared.GPUSeconds, 4*shared.DurationS, 0.02)
		if shared.RankCount != 4 || *shared.GPUCount != 4 || shared.MeasuredGPUSeconds > shared.GPUSeconds {
			t.Errorf("four ranks on four GPUs: %+v", shared)
		}
		harness.Near(t, "the time in their raw rows",
			new(slurm.Number("sum(duration_s) FROM samples WHERE job_id = '2'")),
			shared.MeasuredGPUSeconds, 1e-6)

		slurm.Run("srun", "-N2", "--ntasks-per-node=1", "--gpus-per-node=4", "gpuwrap", "--", "sleep", "2")
		wantCards(t, slurm.Show("3"), allCards)

		slurm.Submit("-w", "n1", "--gres=gpu:2", "--wrap", "echo up > holder; sleep 60")
		slurm.AwaitFile("holder")
		slurm.Run("srun", "-w", "n1", "--gres=gpu:2", "gpuwrap", "--", "sleep", "2")
		wantCards(t, slurm.Show("5"), "n1:2 n1:3")

		result = slurm.Run("srun", "-w", "n2", "gpuwrap", "--", "true")
		if none := slurm.Show("6"); len(none.GPUs) != 0 || strings.Count(result.Stderr, "warning") != 1 {
			t.Errorf("a job with no GPUs recorded %v, and said:\n%s", none.Cards(), result.Stderr)
		}
	})
}

func TestSlurmArraysAndRequeues(t *testing.T) {
	onBothSlurms(t, func(t *testing.T, slurm *harness.Slurm) {
		array := slurm.Submit("-a", "5-7", "-w", "n1", "--gres=gpu:1", "--wrap",
			"gpuwrap -- sh -c 'echo up > element$SLURM_ARRAY_TASK_ID; until [ -e go ]; do sleep .1; done; sleep 1'")
		for element := 5; element <= 7; element++ {
			slurm.AwaitFile(fmt.Sprint("element", element))
		}
		slurm.Write("go", "")
		slurm.AwaitEnd(array)
		for element := 5; element <= 7; element++ {
			wantCards(t, slurm.Show(fmt.Sprintf("%s_%d", array, element)), fmt.Sprint("n1:", element-5))
		}
		if elements := slurm.List("--array", array); len(elements) != 3 {
			t.Errorf("the array lists %d elements, want 3", len(elements))
		}

		job := slurm.Submit("--requeue", "-w", "n2", "--gres=gpu:2", "--wrap",
			`srun gpuwrap -- sh -c 'sleep 2; echo up > attempt; [ -n "$SLURM_RESTART_COUNT" ] || sleep 60'`)
		slurm.AwaitFile("attempt")
		requeue(slurm, job)
		slurm.AwaitEnd(job)
		report := slurm.Show(job)
		wantCards(t, report, "n2:0 n2:1")
		if len(report.Attempts) != 2 || report.Attempts[0].State != "killed" || report.State != "completed" ||
			*report.GPUCount != 2 {
			t.Fatalf("requeued job: %+v", report)
		}
		harness.Near(t, "duration", &report.DurationS, report.Attempts[0].DurationS+report.Attempts[1].DurationS, 1e-6)
		harness.Contains(t, slurm.Run("gpureport", "show", job).Stdout, "2 attempts", "ATTEMPT")
	})
}

func TestSlurmWrongFormsWarn(t *testing.T) {
	t.Parallel()
	slurm := harness.StartSlurm(t, fourCards, harness.SlurmOptions{})
	harness.Contains(t, slurm.Run("gpuwrap", "--", "srun", "-N2", "true").Stderr, "only this node is measured",
		"srun [OPTIONS] gpuwrap -- COMMAND")

	job := slurm.Submit("-N2", "--gres=gpu:4", "-o", "batch.out", "--wrap", "gpuwrap -- sleep 1")
	slurm.AwaitEnd(job)
	harness.Contains(t, slurm.Read("batch.out"), "only this node is measured", "srun gpuwrap -- COMMAND")
	harness.Contains(t, slurm.Run("gpureport", "show", job).Stdout, "4 of 8 allocated GPUs", "incomplete")
}
