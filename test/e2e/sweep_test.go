package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

func TestShowGivesARowForEachElement(t *testing.T) {
	var all []synth.Run
	for i, job := range []string{"4712", "4713", "4711"} { // the last element has the array's own id
		run := synth.Steady("slurm-"+job, 1, time.Hour)
		run.JobID, run.ArrayJobID, run.ArrayTaskID = job, "4711", fmt.Sprint(8+i)
		run.Labels = map[string]string{"seed": fmt.Sprint(i), "sweep": "s"}
		all = append(all, run)
	}
	all[1].Load = findingsBusy(0, 1800, synth.Idle)
	lab := findingsLab(t, all...)
	elements := harness.JSON[[]struct {
		Element    string   `json:"array_task_id"`
		Lost       *float64 `json:"lost_gpu_seconds"`
		Parameters map[string]string
	}](lab, "gpureport", "show", "4711", "--format", "json")
	if len(elements) != 3 || elements[2].Element != "10" || fmt.Sprint(elements[2].Parameters) != "map[label:seed:2]" {
		t.Fatalf("%+v", elements)
	}
	harness.Near(t, "lost", elements[1].Lost, 1800, 0.01)
	harness.Contains(t, findingsText(t, lab, "4711"), "3 elements", "4711_8", "4711_10", "idle_tail label:seed=1")
	if lab.Show("4711_10").RunID != "slurm-4711" {
		t.Error("an element must still be shown alone")
	}
}

func TestExportHasPhasesAndWorkOfManyRuns(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 2 h100\nphase all 1000 util=95 mem=9000 power=600\n").With("GPUWRAP_INTERVAL=50ms")
	const script = "gpuwrap mark --work 1; gpuwrap mark load; sleep 0.4; gpuwrap mark train; " +
		"gpuwrap mark --work 100; sleep 0.4; gpuwrap mark --work $0; gpuwrap mark eval; sleep 0.3"
	for job, account := range map[string]string{"1": "physics", "2": "physics", "3": "biology"} {
		step := lab.With("SLURM_JOB_ID="+job, "SLURM_STEP_ID=0", "SLURM_NTASKS=2", "SLURM_JOB_ACCOUNT="+account)
		withNoGPU := step.With("SLURM_PROCID=1", "CUDA_VISIBLE_DEVICES=").Start(
			"gpuwrap", "--", "gpuwrap", "mark", "--work", "1000")
		step.With("SLURM_PROCID=0", "CUDA_VISIBLE_DEVICES=0,1").Run("gpuwrap", "--", "sh", "-c", script, job)
		withNoGPU.Wait()
	}
	for _, raw := range []string{"--raw=false", "--raw"} {
		lab.Run("gpureport", "export", "--account", "physics", raw, "-o", "out.parquet")
		got := lab.Numbers("SELECT count(DISTINCT run_id) AS runs, sum(work) AS work, " +
			"sum(duration_s) FILTER (phase = 'train' AND job_id = '1') AS train FROM 'out.parquet'")
		harness.Near(t, "runs", got["runs"], 2, 0)
		harness.Near(t, "work", got["work"], *lab.Show("1").Work+*lab.Show("2").Work, 0)
		for _, phase := range harness.JSON[struct{ Phases []map[string]any }](lab,
			"gpureport", "1", "--format", "json").Phases {
			if phase["name"] == "train" {
				harness.Near(t, "time in train", got["train"], phase["measured_gpu_seconds"].(float64), 1e-6)
			}
		}
	}
	titles, _, _ := strings.Cut(lab.Run("gpureport", "export", "1", "2").Stdout, "\n")
	views := lab.Run("gpureport", "sql", "--format", "csv", "FROM gpu_samples LIMIT 0").Stdout
	if want := strings.TrimSpace(views) + ",phase,work"; titles != want {
		t.Errorf("the columns are %s, want %s", titles, want)
	}
	if result := lab.Try("gpureport", "export", "--account", "none"); result.Code != 1 {
		t.Errorf("with no run: %v", result)
	}
}

func TestCompareShowsWhatDiffersAgainstANamedBaseline(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 1 h100\n")
	for name, rate := range map[string]string{"base": "0.1", "fast": "0.25", "faster": "0.5"} {
		lab.Run("gpuwrap", "--run", name, "--label", "v="+name, "--label", "same=x", "--",
			"true", "--epochs", "3", "--lr", rate)
	}
	for _, args := range []string{"fast base --baseline base", "fast --baseline base"} {
		text := findingsText(t, lab, append([]string{"compare"}, strings.Fields(args)...)...)
		harness.Contains(t, text, "Name base fast", "--lr 0.1 0.25", "label:v base fast")
		if strings.Contains(text, "--epochs") || strings.Contains(text, "label:same") {
			t.Errorf("what is the same must be left out: %s", text)
		}
	}
	harness.Contains(t, lab.Run("gpureport", "html", "fast", "base").Stdout, "Arguments and labels", "label:v")
	harness.Contains(t, lab.Try("gpureport", "compare", "fast", "base", "--baseline", "none").Stderr, "no run matches")
}
