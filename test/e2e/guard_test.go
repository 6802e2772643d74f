package e2e

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const (
	guardStatus  = 123
	guardIdle    = "cards 2 h100\ncall DecoderUtilization all error=3\n" // or its reading outlasts the work
	guardWorking = "util=97 mem_util=54 power=640 sm=88 noise=3\n"
)

func guardLab(t *testing.T, scenario string) *harness.Lab {
	return newLab(t, scenario).With("GPUWRAP_INTERVAL=100ms")
}

// guardRank starts one of two ranks, each on a card of its own.
func guardRank(lab *harness.Lab, rank int, args ...string) *harness.Process {
	return lab.With(fmt.Sprint("GPUWRAP_RANK=", rank), "GPUWRAP_WORLD_SIZE=2", "GPUWRAP_RUN=pair",
		fmt.Sprint("CUDA_VISIBLE_DEVICES=", rank)).Start(append([]string{"gpuwrap"}, args...)...)
}

func wantGuardStop(t *testing.T, result harness.Result) {
	t.Helper()
	if !result.Status.Exited() || result.Code != guardStatus {
		t.Fatalf("want status %d, got %v", guardStatus, result)
	}
}

func TestGuardWarnsSignalsTerminatesAndKills(t *testing.T) {
	lab := guardLab(t, guardIdle).Racing()
	counter := lab.Compile("count-signals")
	result := lab.Try("gpuwrap", "--quiet", "--on-idle", "1s:warn,2s:usr1,3s:term", "--guard-grace", "1s", "--notify",
		"cat >>notices", "--", counter, "log")
	wantGuardStop(t, result)
	harness.Contains(t, result.Stderr, "it will be stopped at 3", "sending SIGUSR1", "stopping it")
	if usr1, term := lab.SignalCount("log", syscall.SIGUSR1),
		lab.SignalCount("log", syscall.SIGTERM); usr1 == 0 || term != 1 {
		t.Errorf("the job got USR1 %d times and TERM %d times", usr1, term)
	}
	lab.Await("the last notice", func() bool { return strings.Contains(lab.Read("notices"), `"action":"term"`) })
	var notice struct {
		Kind, Trigger, Action, Message string
		GPUs                           []string
		RunID                          string `json:"run_id"`
	}
	harness.Must(t, json.NewDecoder(strings.NewReader(lab.Read("notices"))).Decode(&notice))
	report := lab.Show()
	if notice.Kind != "idle_tail" || notice.Trigger != "idle" || notice.Action != "warn" || len(notice.GPUs) != 2 ||
		notice.RunID != report.RunID {
		t.Errorf("the first notice is %+v", notice)
	}
	if report.State != "killed" || *report.ExitCode != guardStatus {
		t.Errorf("the run is %s with status %d", report.State, *report.ExitCode)
	}
	harness.Contains(t, lab.Run("gpureport", "show").Stdout, "stopped by the guard", "stopping it")
	harness.Contains(t, lab.Run("gpureport", "show", "--format", "json").Stdout, `"end_reason": "guard_idle"`)
}

func TestGuardStopsAllThatTheJobStarted(t *testing.T) {
	lab := guardLab(t, guardIdle).With("GPUWRAP_CONFIG=site.conf")
	lab.Write("site.conf", "on_idle = 2s:term\nguard_grace = 1s\n")
	counter := lab.Compile("count-signals")
	wantGuardStop(t, lab.Try("gpuwrap", "--", "sh", "-c", "trap 'exit 0' TERM; "+counter+" log session & wait"))
	if state := harness.State(lab.AwaitPID("log.pid")); state != "" || lab.SignalCount("log", syscall.SIGTERM) != 1 {
		t.Errorf("the worker is in state %q, and got %q", state, lab.Read("log"))
	}
}

func TestGuardOwnsADeathByItsCheckpointSignal(t *testing.T) {
	wantGuardStop(t, guardLab(t, guardIdle).Try("gpuwrap", "--on-idle", "1s:usr1", "--", "sleep", "200"))
}

func TestGuardDryRunSendsNothing(t *testing.T) {
	// A garbled variable must not turn a dry run into a real one.
	lab := guardLab(t, guardIdle).With("GPUWRAP_ON_IDLE=1s:usr1,2s:term", "GPUWRAP_GUARD_DRY_RUN=yes please",
		"GPUWRAP_NOTIFY=grep '\"dry_run\":true' | grep '\"term\"' && touch told")
	result := lab.Run("gpuwrap", "--", "sh", "-c", harness.Until("told")+"; sleep 2")
	harness.Contains(t, result.Stderr, "would get SIGUSR1", "would be stopped", "this is a dry run")
}

func TestGuardSparesASuspendedJob(t *testing.T) {
	lab := guardLab(t, guardIdle)
	lab.Run("gpuwrap", "--on-idle", "3s:term", "--", "sh", "-c", "(sleep 5; kill -CONT $$) & kill -STOP $$; sleep 0.5")
}

func TestGuardSettings(t *testing.T) {
	lab := guardLab(t, guardIdle)
	for _, flag := range []string{
		"--on-idle=30m", "--on-hang=soon:term", "--on-idle=", "--guard-grace=-1s", "--notify=",
	} {
		if result := lab.Try("gpuwrap", flag, "--", "touch", "ran"); result.Code != 125 ||
			!strings.Contains(result.Stderr, strings.Split(flag, "=")[0]) {
			t.Errorf("%s: %v", flag, result)
		}
	}
	lab.Run("test", "!", "-e", "ran")
	harness.Contains(t, lab.With("GPUWRAP_ON_HANG=1s:explode").Run("gpuwrap", "--", "true").Stderr,
		"ignoring GPUWRAP_ON_HANG")
	lab.With("GPUWRAP_ON_IDLE=1s:term").Run("gpuwrap", "--on-idle", "off", "--", "sleep", "3")
}

func TestNotifyHoldsNothingAndDelaysNothing(t *testing.T) {
	lab := guardLab(t, guardIdle)
	hook := lab.Write("hook", "#!/bin/sh\nls -l /proc/self/fd/ >fds\ngrep SigIgn /proc/self/status >ignored\n"+
		"echo $$ >hook.pid\nuntil [ -e release ] || [ ! -e fds ]; do sleep 0.1; done\n")
	wantGuardStop(t, lab.Try("sh", "-c", `exec gpuwrap --on-idle 1s:term --notify "$0" -- sleep 200 7>job-file`, hook))
	if harness.State(lab.AwaitPID("hook.pid")) == "" {
		t.Error("the wrapper outlasted the command")
	}
	lab.Write("release", "")
	for _, held := range []string{"socket:", "pipe:", "job-file", "marks", "journal"} {
		if strings.Contains(lab.Read("fds"), held) {
			t.Errorf("the command holds a %s\n%s", held, lab.Read("fds"))
		}
	}
	const keptByGlibc = 1<<31 | 1<<32 // make leaves these two ignored
	if ignored, err := strconv.ParseUint(strings.Fields(lab.Read("ignored"))[1], 16, 64); err != nil ||
		ignored&^keptByGlibc != 0 {
		t.Errorf("the command ignores the signals %#x (%v)", ignored, err)
	}
}

func TestGuardStopsEveryRankOnlyWhenNoneWorks(t *testing.T) {
	lab := guardLab(t, guardIdle+"phase 1 6 "+guardWorking+"phase 1 1\n").StartingNow().Racing()
	args := []string{"--on-idle", "1s:term", "--notify", "cat >>notices", "--", "sleep", "200"}
	first, second := guardRank(lab, 0, args...), guardRank(lab, 1, args...)
	wantGuardStop(t, first.Wait())
	wantGuardStop(t, second.Wait())
	if rested := lab.Number(
		"epoch(max(collected_at)) - coalesce(epoch(max(collected_at) FILTER (gpu_util_pct > 0)), 0) " +
			"FROM samples"); rested < 1 {
		t.Errorf("the job was stopped %g s after its last work", rested)
	}
	if notices := strings.Count(lab.AwaitFile("notices"), `"action"`); notices != 1 {
		t.Errorf("%d notices", notices)
	}
}

func TestTheNextRankDecidesWhenTheFirstHasFailed(t *testing.T) {
	lab := guardLab(t, guardIdle)
	second := guardRank(lab, 1, "--on-idle", "2s:term", "--", "sh", "-c", "touch began; sleep 200")
	guardRank(lab, 0, "--on-idle", "2s:term", "--", "sh", "-c", harness.Until("began")+"; exit 1")
	wantGuardStop(t, second.Wait())
}

func TestGuardHoldsOnMissingData(t *testing.T) {
	for name, c := range map[string]struct{ fault, variable, why string }{
		"a missing rank": {"", "GPUWRAP_WORLD_SIZE=2", "rank 1 has no running recording"},
		"a hung driver":  {"call * 1 from=0.3 hang", "A=", "no reading of activity from GPU 1"},
		"a lost card":    {"call GetHandle 1 error=15", "A=", "a GPU that cannot be read"},
		"no store":       {"", "GPUWRAP_DIR=/dev/null/store", "not a directory"},
	} {
		t.Run(name, func(t *testing.T) {
			lab := guardLab(t, guardIdle+c.fault).With(c.variable)
			lab.Run("sh", "-c", `exec gpuwrap --on-idle 2s:term -- sh -c 'until grep -q "guard does nothing" log; `+
				`do sleep 0.2; done' 2>log`)
			harness.Contains(t, lab.Read("log"), c.why)
		})
	}
}
