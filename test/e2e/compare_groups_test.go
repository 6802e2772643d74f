package e2e

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

type groupComparison struct {
	Groups []struct {
		Key     string
		Figures []struct {
			Metric       string
			Mean         *float64
			ChangePct    *float64 `json:"change_pct"`
			ExceedsNoise *bool    `json:"exceeds_noise"`
		}
	}
	Setup []struct{ Name string }
}

// groupRuns are three repeats under Slurm, and three under Flux that take 300 s longer to start, on another driver.
func groupRuns() (all []synth.Run) {
	for i := range 6 {
		wait := float64(300 * (i / 3))
		run := synth.Steady(fmt.Sprint("r", i), 2, time.Duration(1490+10*(i%3)+int(wait))*time.Second)
		run.Start = run.Start.Add(time.Duration(i) * time.Hour)
		run.Load = findingsBusy(wait, 1e9, synth.Idle)
		run.Work = 3000
		run.JobID = strconv.Itoa(100 + i)
		run.Labels = map[string]string{"batch": strconv.Itoa(i % 3)}
		if i < 3 {
			run.ArrayJobID, run.ArrayTaskID = "102", strconv.Itoa(i)
		} else {
			run.Orchestrator, run.RunName = record.Flux, "<b>|[x](y)"
			run.Describe = func(_ int, gpu *record.GPU) { gpu.DriverVersion = "570.1" }
		}
		all = append(all, run)
	}
	return all
}

func TestCompareGroups(t *testing.T) {
	lab := findingsLab(t, groupRuns()...)
	compare := func(args ...string) groupComparison {
		return harness.JSON[groupComparison](lab,
			append([]string{"gpureport", "compare", "--format", "json"}, args...)...)
	}
	whole, steady := compare("--by", "orchestrator"), compare("--by", "orchestrator", "--steady", "--baseline", "flux")
	if f := whole.Groups[1].Figures; whole.Groups[1].Key != "flux" || !*f[0].ExceedsNoise ||
		f[7].Metric != "work_per_s" || len(whole.Setup) != 1 || whole.Setup[0].Name != "driver" {
		t.Errorf("by orchestrator: %+v", whole)
	}
	harness.Near(t, "change in time", whole.Groups[1].Figures[0].ChangePct, 20, 1e-6)
	harness.Near(t, "work per joule", whole.Groups[0].Figures[8].Mean, 3000/(2*574*1500.0), 1e-3)
	harness.Near(t, "steady time", steady.Groups[0].Figures[0].Mean, 1500, 1e-3)
	if steady.Groups[0].Key != "flux" || *steady.Groups[1].Figures[0].ExceedsNoise {
		t.Errorf("in the steady state: %+v", steady)
	}
	if byLabel := compare("--by", "label:batch"); len(byLabel.Groups) != 3 ||
		*byLabel.Groups[2].Figures[0].ExceedsNoise {
		t.Errorf("by label: %+v", byLabel)
	}
	if array := compare("102"); len(array.Groups) != 3 || array.Groups[1].Figures[0].ExceedsNoise != nil {
		t.Errorf("an array: %+v", array)
	}
	harness.Contains(t, findingsText(t, lab, "compare", "--by", "orchestrator"), "+20% *",
		"The driver differed too: 560.35.03 in slurm; 570.1 in flux.")
	harness.Contains(t, findingsText(t, lab, "compare", "r0", "r1", "r2", "r3", "r4", "r5"), "One run each cannot tell")
	harness.Contains(t, lab.Run("gpureport", "compare", "r0", "r3", "--format", "markdown").Stdout,
		"| Run | r0 | r3 |\n|---|---|---|\n", `&lt;b&gt;\|\[x\](y)`)
	harness.Contains(t, lab.Run("gpureport", "compare", "--by", "orchestrator", "--format", "csv").Stdout,
		"group,metric,count,mean,", "flux,duration_s,3,1800,10,300,20,")
}

func TestCompareFailIf(t *testing.T) {
	bare := synth.Steady("bare", 2, time.Hour)
	bare.Columns = synth.UtilOnly
	lab := findingsLab(t, append(groupRuns(), bare)...)
	for condition, want := range map[string]int{
		"duration_s>+5%": 1, "duration_s > +25%": 0, "energy_j>+5%": 0, "work_per_s<-10%": 1, "duration_s>=+300": 1,
		"duration_s>+300": 0, "gpu_util_pct<85": 1, "gpu_util_pct<70%": 0, "energy>+5%": 2, "energy_j": 2,
	} {
		if result := lab.Try("gpureport", "compare", "r0", "r3", "--fail-if", condition); result.Code != want ||
			(result.Stdout == "") != (want == 2) {
			t.Errorf("%s: want status %d, got %v", condition, want, result)
		}
	}
	if result := lab.Try("gpureport", "compare", "r0", "bare", "--fail-if", "energy_j>+5%"); result.Code != 1 {
		t.Errorf("an unknown figure passed: %v", result)
	}
	harness.Contains(t, lab.Try("gpureport", "compare", "--by", "user").Stderr, "1 group")
}
