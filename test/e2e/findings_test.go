package e2e

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

type findingsReport struct {
	Verdict struct {
		Startup    *float64 `json:"startup_gpu_seconds"`
		Work       *float64 `json:"work_gpu_seconds"`
		Hang       *float64 `json:"hang_gpu_seconds"`
		IdleTail   *float64 `json:"idle_tail_gpu_seconds"`
		Lost       *float64 `json:"lost_gpu_seconds"`
		Unmeasured *float64 `json:"unmeasured_gpu_seconds"`
		EndReason  string   `json:"end_reason"`
		Inferred   bool     `json:"end_reason_inferred"`
	}
	Findings []struct {
		Kind, Message string
		GPUs          []string
		Attempt       int
		Figures       map[string]*float64
	}
}

func findingsLab(t *testing.T, all ...synth.Run) *harness.Lab {
	t.Parallel()
	lab := harness.New(t, "cards 2 h100\nphase 0 1000 util=95 mem=9000 power=600\n").With(
		"GPUWRAP_REPORT_CONFIG=/dev/null")
	for _, run := range all {
		harness.Must(t, run.Write(lab.Store))
	}
	return lab
}

func findingsOf(lab *harness.Lab) (report findingsReport, kinds string) {
	report = harness.JSON[findingsReport](lab, "gpureport", "show", "--format", "json")
	for _, finding := range report.Findings {
		kinds += fmt.Sprintf("%s@%d ", finding.Kind, finding.Attempt)
	}
	return report, strings.TrimSpace(kinds)
}

// findingsBusy works between two times, and has another load after that.
func findingsBusy(from, to float64, after synth.Load) func(int, float64) synth.Load {
	return func(_ int, t float64) synth.Load {
		switch {
		case t < from:
			return synth.Idle
		case t < to:
			return synth.Busy
		default:
			return after
		}
	}
}

// tableRow matches a line of many columns, which a pipe gets whole.
var tableRow = regexp.MustCompile(`(\S  +\S.*){6}`)

func findingsText(t *testing.T, lab *harness.Lab, args ...string) string {
	t.Helper()
	output := lab.Run(append([]string{"gpureport"}, args...)...).Stdout
	for line := range strings.Lines(output) {
		if text.Width(line) > 80 && !tableRow.MatchString(line) {
			t.Errorf("too wide: %s", line)
		}
	}
	return strings.Join(strings.Fields(output), " ")
}

func TestVerdictOverAttempts(t *testing.T) {
	first, second := synth.Steady("job", 4, time.Hour), synth.Steady("job", 4, time.Hour)
	first.Load = findingsBusy(900, 3600, synth.Idle)
	first.End = record.End{ExitCode: new(143), Signal: 15, Reason: record.EndPreempted}
	second.Attempt = 1
	second.Start = first.Start.Add(5 * time.Hour)
	second.Load = findingsBusy(0, 1200, synth.Spinning)
	second.End = record.End{ExitCode: new(143), Signal: 15}
	second.JobStartedAt = record.TimeOf(second.Start.Add(-10 * time.Minute))
	second.JobEndsAt = record.TimeOf(second.Start.Add(59 * time.Minute))
	lab := findingsLab(t, first, second)
	report, kinds := findingsOf(lab)
	if v := report.Verdict; kinds != "failed@0 hang@1 failed@1 slow_start@0" ||
		v.EndReason != "time_limit" || !v.Inferred {
		t.Errorf("found %q, with the verdict %+v", kinds, v)
	}
	harness.Near(t, "start-up", report.Verdict.Startup, 4*900, 1e-3)
	harness.Near(t, "work", report.Verdict.Work, 4*(2700+1200), 1e-3)
	harness.Near(t, "hang", report.Verdict.Hang, 4*2400, 1e-3)
	harness.Near(t, "lost", report.Verdict.Lost, 4*7200, 1e-3)
	harness.Near(t, "unmeasured", report.Verdict.Unmeasured, 4*600, 1e-3)
	harness.Contains(t, findingsText(t, lab, "show", "--all"),
		"8.00 of 8.67 GPU-hours lost (92%), the most to failed; 0.67 (8%) were allocated but not recorded",
		"Ended at its time limit (inferred)",
		"8.67 held: 50% lost to failed, 31% lost to hang, 11% lost to slow_start, 8% not recorded",
		"(GPUs only", "hang: 2.67 GPU-hours lost attempt 1",
		"n1 GPU 3 (rank 3), from Mar 02 14:20:00")
}

func TestGPUsHeldBeforeSrunAreInTheHeadline(t *testing.T) {
	run := synth.Steady("job", 2, 30*time.Minute)
	run.JobStartedAt = record.TimeOf(run.Start.Add(-90 * time.Minute))
	harness.Contains(t, findingsText(t, findingsLab(t, run), "show"),
		"Verdict 3.00 of 4.00 GPU-hours (75%) were allocated but not recorded", "4.00 held: 25% work, 75% not recorded")
}

func TestRepeatsOverAttemptsAreOneFinding(t *testing.T) {
	attempts := make([]synth.Run, 3)
	for i := range attempts {
		attempts[i] = synth.Steady("job", 1, time.Hour)
		attempts[i].Attempt = i
		attempts[i].Start = attempts[i].Start.Add(time.Duration(2*i) * time.Hour)
		attempts[i].Columns = synth.UtilOnly
		attempts[i].Load = findingsBusy(float64(1200+600*i), 3600, synth.Idle)
	}
	lab := findingsLab(t, attempts...)
	if _, kinds := findingsOf(lab); kinds != "slow_start@2" {
		t.Errorf("found %q", kinds)
	}
	harness.Contains(t, findingsText(t, lab, "show"), "slow_start: 1.50 GPU-hours lost attempts 0-2",
		"3.00 held: 50% work, 50% lost to slow_start", "Not checked hang (no power), throttled (no clocks)")
}

func TestVerdictCountsAHookedGPUOnce(t *testing.T) {
	hook, step := synth.Steady("job", 2, time.Hour), synth.Steady("job", 2, 30*time.Minute)
	hook.Source, hook.Interval, hook.Load = record.SourceHook, 30*time.Second, findingsBusy(60, 1860, synth.Idle)
	step.StepID, step.Start, step.Interval = "0", hook.Start.Add(time.Minute), time.Second
	report, kinds := findingsOf(findingsLab(t, hook, step))
	if kinds != "idle_tail@0" {
		t.Errorf("found %q", kinds)
	}
	harness.Near(t, "work", report.Verdict.Work, 2*1800, 1e-3)
	harness.Near(t, "idle tail", report.Verdict.IdleTail, 2*1740, 1e-3)
}

func TestShortStallsInALongRun(t *testing.T) {
	run := synth.Steady("job", 1, 18*time.Hour)
	run.Interval = time.Second
	run.Load = func(gpu int, t float64) synth.Load { return findingsBusy(0, 7, synth.Idle)(gpu, math.Mod(t, 10)) }
	report, kinds := findingsOf(findingsLab(t, run))
	if kinds != "periodic_stalls@0" {
		t.Fatalf("found %q", kinds)
	}
	harness.Near(t, "period", report.Findings[0].Figures["period_s"], 10, 0.01)
	harness.Near(t, "stalled", report.Findings[0].Figures["stalled_pct"], 30, 0.01)
}

func TestVerdictOnManyGPUs(t *testing.T) {
	run := synth.Steady("job", 8, 40*time.Minute)
	run.Nodes, run.Interval, run.End = nil, time.Minute, record.End{ExitCode: new(137), Signal: 9}
	for node := range 32 {
		run.Nodes = append(run.Nodes, fmt.Sprintf("node%03d", node))
	}
	run.Load = func(gpu int, t float64) synth.Load {
		if gpu == 203 {
			t += 120
		}
		return findingsBusy(0, 1200, synth.Spinning)(gpu, t)
	}
	harness.Contains(t, findingsText(t, findingsLab(t, run), "show"), "All 256 GPUs hung for 20m00s",
		"node025 GPU 3 (rank 203) changed first", "--exclude=node025")
}

func TestSiteThresholdsOnARecordedRun(t *testing.T) {
	lab := findingsLab(t)
	lab.Run("gpuwrap", "--interval", "50ms", "--", "sleep", "4")
	if report, _ := findingsOf(lab); strings.Contains(fmt.Sprint(report.Findings), "unused_gpu") {
		t.Errorf("a short run was judged: %+v", report.Findings)
	}
	config := lab.Write("report.conf", "min_run = 500ms\nstall_pct = lots\n")
	harness.Contains(t, lab.Run("gpureport", "--report-config", config).Stderr, "warning", "line 2")
	if _, kinds := findingsOf(lab.With("GPUWRAP_REPORT_CONFIG=" + config)); !strings.Contains(kinds, "unused_gpu") {
		t.Errorf("found %q", kinds)
	}
}
