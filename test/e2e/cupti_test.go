package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func cuptiLab(t *testing.T) *harness.Lab { return newLab(t, "cards 1 h100\n").WithMockCUPTI() }

// traced is a command line that runs cuda-job.
func traced(schedule, job string) []string {
	return append([]string{"gpuwrap", "--trace", schedule, "--", "cuda-job"}, strings.Fields(job)...)
}

func wantTraceEvent(lab *harness.Lab, result harness.Result, cause, words string) {
	lab.T.Helper()
	type event struct{ Kind, Cause, Message string }
	events := harness.JSON[struct{ Events []event }](lab, "gpureport", "show", "--format", "json").Events
	events = slices.DeleteFunc(events, func(e event) bool { return e.Kind != "trace" })
	if len(events) != 1 || events[0].Cause != cause || !strings.Contains(events[0].Message, words) {
		lab.T.Errorf("want one %s with %q, got %v", cause, words, events)
	}
	harness.Contains(lab.T, result.Stderr, words)
}

func TestTraceSumsEachWindowByKernel(t *testing.T) {
	lab := cuptiLab(t)
	result := lab.Try(traced("200ms/600ms", "init device=1 steps=100 steps=100 steps=50 exit=7")...)
	if result.Code != 7 || result.Stdout != "" || warningCount(result) > 0 {
		t.Errorf("got %v", result)
	}
	harness.WantSteps(lab, 250)
	windows := lab.Number("count(DISTINCT collected_at) FROM kernels WHERE device = 1 AND worker_rank IS NULL " +
		"AND uuid = 'GPU-abababab-abab-abab-abab-ababababab01' " +
		"AND abs(epoch(collected_at) - (SELECT max(epoch(collected_at)) FROM samples)) < 120")
	if windows != 3 {
		t.Errorf("got %g windows", windows)
	}
}

func TestTraceChangesOneVariableAndOnlyOnRequest(t *testing.T) {
	lab := cuptiLab(t)
	injection := func(lab *harness.Lab, flags ...string) string {
		command := slices.Concat([]string{"gpuwrap"}, flags, []string{"--", "printenv", "CUDA_INJECTION64_PATH"})
		return strings.TrimSpace(lab.Try(command...).Stdout)
	}
	site := lab.With("GPUWRAP_CONFIG=" + lab.Write("site.conf", "trace = 10s / 10m # for all\n"))
	for _, off := range []string{
		injection(lab), injection(site, "--trace", "off"), injection(site.With("GPUWRAP_TRACE=often")),
	} {
		if off != "" {
			t.Errorf("the job got %s", off)
		}
	}
	for _, library := range []string{injection(site), injection(lab.With("GPUWRAP_TRACE=10s/10m"))} {
		if _, err := os.Stat(library); library == "" || err == nil {
			t.Errorf("the library %q was not given, or was left behind", library)
		}
	}
	descriptors := func(schedule string) string {
		return lab.Run("gpuwrap", "--trace", schedule, "--", "ls", "/proc/self/fd").Stdout
	}
	if descriptors("1s/1m") != descriptors("off") {
		t.Error("the job has other descriptors")
	}
	for _, bad := range []string{"10s", "10m/10s", "1ms/1s", "10/600", "", "-1s/1m", "1h/2h"} {
		result := lab.Try("gpuwrap", "--trace", bad, "--", "echo", "ran")
		if result.Code != 125 || result.Stdout != "" || !strings.Contains(result.Stderr, "10s/10m") {
			t.Errorf("--trace %q: %v", bad, result)
		}
	}
}

func TestTraceFollowsProcessesForksAndExecs(t *testing.T) {
	lab := cuptiLab(t)
	// The window that exec cuts short is lost. The inner wrapper takes over from the outer.
	lab.Run("gpuwrap", "--trace", "10m/10m", "--", "sh", "-c", `
		RANK=4 cuda-job init steps=10 fork &
		RANK=5 cuda-job init steps=1000 exec init steps=20 &
		RANK=6 gpuwrap --trace 10m/10m -- cuda-job init steps=40; wait`)
	harness.WantSteps(lab, 70)
	if got := lab.Number("sum(worker_rank * count) FROM kernels WHERE name = 'Memset'"); got != 4*10+5*20+6*40 {
		t.Errorf("the ranks' sum is %g", got)
	}
}

func TestAKilledJobKeepsItsFinishedWindows(t *testing.T) {
	lab := cuptiLab(t).With("GPUWRAP_INTERVAL=1h")
	wrapper := lab.Start(traced("200ms/500ms", "init steps=100 await=restarted sleep=1000 steps=30 await=never")...)
	awaitSteps := func(steps float64) {
		lab.Await(fmt.Sprint(steps, " steps"), func() bool {
			return len(lab.Files(".journal")) > 0 &&
				lab.Number("coalesce(sum(count), 0) FROM kernels WHERE name = 'Memset'") == steps
		})
	}
	awaitSteps(100)
	first := lab.AwaitRecorder(wrapper.PID)
	harness.Must(t, syscall.Kill(first, syscall.SIGKILL))
	lab.Await("another recorder", func() bool { return lab.AwaitRecorder(wrapper.PID) != first })
	lab.Write("restarted", "")
	awaitSteps(130)
	harness.Must(t, syscall.Kill(lab.AwaitRecorder(wrapper.PID), syscall.SIGKILL))
	harness.Must(t, syscall.Kill(wrapper.PID, syscall.SIGKILL))
	wrapper.Wait()
	harness.WantSteps(lab, 130)
}

func TestTraceStandsDownAndSaysWhy(t *testing.T) {
	for _, c := range []struct{ variable, job, cause, words string }{
		{"CUPTISIM_VERSION=17", "init alone", "trace_unknown_cupti", "API version 17"},
		{"CUPTISIM_VERSION=140000", "init alone", "trace_unknown_cupti", "API version 140000"},
		{"CUPTISIM_ERROR=35", "init alone", "trace_failed", "error 35"},
		{"CUDA_INJECTION64_PATH=/opt/theirs.so", "", "trace_other_profiler", "(CUDA_INJECTION64_PATH)"},
		{"NSYS_PROFILING_SESSION_ID=1", "init", "trace_other_profiler", "(NSYS_PROFILING_SESSION_ID)"},
		{"A=1", "init subscribe untraced alone", "trace_other_profiler", "torch.profiler"},
		{"A=2", "sleep=1", "trace_empty", "no window"},
	} {
		t.Run(c.variable, func(t *testing.T) {
			lab := cuptiLab(t).With(c.variable)
			wantTraceEvent(lab, lab.Run(traced("500ms/1s", c.job)...), c.cause, c.words)
			if lab.Number("count(*) FROM kernels") > 0 {
				t.Error("it stored kernels")
			}
		})
	}
	t.Run("no CUPTI", func(t *testing.T) {
		lab := newLab(t, "cards 1 h100\n").WithCUDA("/nowhere")
		if _, err := os.Stat("/usr/local/cuda"); err == nil {
			t.Skip("this machine has a CUDA toolkit")
		}
		wantTraceEvent(lab, lab.Run(traced("1s/1m", "init alone")...), "trace_no_cupti", "libcupti")
	})
}

func TestAProfilerThatStartsInAWindowKeepsItsRecords(t *testing.T) {
	lab := cuptiLab(t)
	wrapper := lab.Start(traced("2s/3s", "init steps=5 profile flood=300 sleep=5000 flood=400 count")...)
	result := wrapper.Wait()
	if result.Stdout != "profiled 700\n" {
		t.Errorf("got %v", result)
	}
	wantTraceEvent(lab, result, "trace_other_profiler", "torch.profiler")
}

func TestAStoppedRecorderFillsTheBufferAndBlocksNothing(t *testing.T) {
	lab := cuptiLab(t)
	wrapper := lab.Start(traced("10m/10m", "await=stopped init steps=1 flood=1000000 touch=flooded alone")...)
	recorder := lab.AwaitRecorder(wrapper.PID)
	harness.Must(t, syscall.Kill(recorder, syscall.SIGSTOP))
	lab.Write("stopped", "")
	lab.Await("the flood to end", func() bool {
		_, err := os.Stat(lab.Path("flooded"))
		return err == nil
	})
	harness.Must(t, syscall.Kill(recorder, syscall.SIGCONT))
	wantTraceEvent(lab, wrapper.Wait(), "trace_buffer_full", "buffer")
	if lab.Number("count(*) FROM kernels") > 0 {
		t.Error("a window that lost records was stored")
	}
}

func TestAHungCUPTIDoesNotHoldTheJobsExit(t *testing.T) {
	lab := cuptiLab(t).With("CUPTISIM_HANG=1")
	if result := lab.Try(traced("10m/10m", "init steps=1 exit=3")...); result.Code != 3 {
		t.Errorf("got %v", result)
	}
}

func TestTraceBoundsItsNames(t *testing.T) {
	lab := cuptiLab(t)
	lab.Run(traced("500ms/1s", "init names=20000 steps=1")...)
	got := lab.Numbers("SELECT count(*) AS names, sum(count) AS runs FROM kernels " +
		"WHERE name LIKE 'kernel%' OR name LIKE '%(others)'")
	if *got["names"] != 4097 || *got["runs"] != 20000 {
		t.Errorf("got %g names and %g runs", *got["names"], *got["runs"])
	}
}

func TestTimeInAnUnfinishedKernelIsNotIdle(t *testing.T) {
	for _, word := range []string{"unfinished", "incomplete"} {
		t.Run(word, func(t *testing.T) {
			lab := cuptiLab(t)
			lab.Run(traced("10m/10m", "init sleep=100 steps=10 "+word+" sleep=200")...)
			harness.WantSteps(lab, 10)
			if got := lab.Number("round(max(duration_s) * 1e6) FROM kernels"); got != 9680 {
				t.Errorf("the window lasts %g µs", got)
			}
		})
	}
}
