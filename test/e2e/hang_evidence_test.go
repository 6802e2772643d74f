package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

const (
	h100Trains = "cards 2 h100\nphase all 4 util=97 mem_util=54 power=642 sm=88 tensor=57 nvlink=96000 noise=2\n"
	a100Trains = "cards 2 a100\nphase all 4 util=99 mem_util=60 power=380 noise=2\n"
	a100Spins  = "phase all 1 util=100 power=85 noise=1\n"
	// marksWork marks for longer than the first phase and the guard's step together.
	marksWork    = `for i in $(seq 45); do echo work 1000 >>"$GPUWRAP_MARKS"; sleep 0.2; done`
	untilWarning = `until grep -q "$0" log; do sleep 0.2; done; sleep 2`
)

// evidenceLab has rules that judge a run of seconds.
func evidenceLab(t *testing.T, scenario string) *harness.Lab {
	lab := guardLab(t, scenario)
	return lab.With("GPUWRAP_REPORT_CONFIG=" + lab.Write("report.conf", "min_run = 2s\nhang_min = 1s\nidle_min = 1s\n"))
}

func TestLighterWorkIsNeitherStoppedNorCalledAHang(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ scenario, job string }{
		"decoding": {
			h100Trains + "phase all 1 util=100 mem_util=90 power=205 sm=60 nvlink=96000 noise=3", "sleep 9",
		},
		"evaluation":    {a100Trains + "phase all 1 util=99 mem_util=22 power=240 noise=2", "sleep 9"},
		"compute-bound": {a100Trains + "phase all 1 util=100 mem_util=5 power=255 noise=2", "sleep 9"},
		"only marks":    {a100Trains + a100Spins, marksWork},
	} {
		t.Run(name, func(t *testing.T) {
			lab := evidenceLab(t, c.scenario)
			result := lab.Run("gpuwrap", "--on-hang", "3s:term", "--", "sh", "-c", c.job)
			if report, kinds := findingsOf(lab); kinds != "" || *report.Verdict.Hang > 0 ||
				strings.Contains(result.Stderr, "hung") {
				t.Errorf("found %q, with the verdict %+v\n%s", kinds, report.Verdict, result.Stderr)
			}
		})
	}
}

func TestAHangIsStoppedWithAndWithoutGPM(t *testing.T) {
	t.Parallel()
	for name, scenario := range map[string]string{
		"h100": h100Trains + "phase all 1 util=100 power=125 sm=2 noise=2",
		"a100": a100Trains + a100Spins,
	} {
		t.Run(name, func(t *testing.T) {
			lab := evidenceLab(t, scenario)
			wantGuardStop(t,
				lab.Try("gpuwrap", "--on-hang", "2s:term", "--", "sh", "-c", "gpuwrap mark --work 1; sleep 200"))
			if _, kinds := findingsOf(lab); kinds != "failed@0 hang@0" {
				t.Errorf("found %q", kinds)
			}
		})
	}
}

func TestGuardOnlyWarnsWhenItCannotTell(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ scenario, why, kinds string }{
		"only power": {
			"cards 2 a100\nphase all 4 util=99 power=380\nphase all 1 util=99 power=170", "only power", "",
		},
		"stuck utilization": {"cards 2 a100\nphase all 1 power=300 mem=9000", "looks stuck", "incomplete@0"},
	} {
		t.Run(name, func(t *testing.T) {
			lab := evidenceLab(t, c.scenario)
			lab.Run("sh", "-c", `exec gpuwrap --on-hang 1s:usr1,2s:term --on-idle 2s:term -- sh -c "$0" "$1" 2>log`,
				untilWarning, c.why)
			if report, kinds := findingsOf(lab); kinds != c.kinds || *report.Verdict.Lost > 0 {
				t.Errorf("found %q, with the verdict %+v", kinds, report.Verdict)
			}
		})
	}
}

func TestStuckUtilizationInAnImportedLog(t *testing.T) {
	for watts, want := range map[int]string{122: "unused_gpu@0", 520: "incomplete@0"} {
		t.Run(fmt.Sprint(watts, " W"), func(t *testing.T) {
			lab := findingsLab(t)
			log := "timestamp, name, utilization.gpu [%], power.draw [W]\n"
			for minute := range 30 {
				log += fmt.Sprintf("2026/03/02 09:%02d:00.000, NVIDIA H100 80GB HBM3, 0 %%, %d.%02d W\n",
					minute, watts, minute)
			}
			lab.Run("gpureport", "import", lab.Write("gpu.csv", log))
			if _, kinds := findingsOf(lab); kinds != want {
				t.Errorf("found %q, want %q", kinds, want)
			}
			for command, words := range map[string]string{
				"show": "unreliable", "list": "stuck", "ranks": "stuck", "fleet --since 2026-03": "stuck at 0",
			} {
				output := findingsText(t, lab, strings.Fields(command)...)
				if strings.Contains(output, words) != (want == "incomplete@0") {
					t.Errorf("%s gave %s", command, output)
				}
			}
		})
	}
}

func TestGuardSendsNothingToOneNodeOfSeveral(t *testing.T) {
	lab := guardLab(t, guardIdle)
	lab.Run("sh", "-c", `exec gpuwrap --on-idle 1s:term -- sh -c "$0" "would be stopped" --nnodes 2 2>log`,
		untilWarning)
	harness.Contains(t, lab.Read("log"), "ranks on other nodes")
}

func TestMarksStillRuleOutAHangInAPack(t *testing.T) {
	run := synth.Steady("job", 2, time.Hour)
	run.Load, run.Marks = findingsBusy(0, 600, synth.Spinning), func(float64) bool { return true }
	lab := findingsLab(t, run)
	lab.Run("gpureport", "compact")
	if _, kinds := findingsOf(lab); kinds != "" {
		t.Errorf("found %q", kinds)
	}
	fleet := lab.Run("gpureport", "fleet", "--since", "2026-03-01").Stdout
	if !strings.Contains(fleet, "2.00") || strings.Contains(fleet, "hang") {
		t.Errorf("fleet says:\n%s", fleet)
	}
}
