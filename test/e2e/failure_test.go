package e2e

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const oneBusyOfTwo = "cards 2 h100\nphase 0 1000 util=95 mem=9000 power=600\n"

func TestAnExceptionLeadsEveryForm(t *testing.T) {
	lab := guardLab(t, oneBusyOfTwo)
	lab.Write("log", "ValueError: an earlier job's\n")
	lab.Write("job", "#!/bin/sh\nsleep 0.3\n[ -z \"$1\" ] || echo \"$1\" >&2\nexit 1\n")
	const line = "torch.OutOfMemoryError: CUDA out of memory <b> idle_tail, token=abcdefgh12345678"
	for _, c := range []struct{ line, cause, words string }{
		{"", "unknown", "failed with exit status 1; the cause is unknown"},
		{line, "gpu_out_of_memory", "ran out of GPU memory and failed with exit status 1: torch.OutOfMemoryError"},
	} {
		lab.Try("sh", "-c", `exec gpuwrap -- ./job "$0" 2>>log`, c.line)
		f := lab.Show().Failure
		if f == nil || f.Cause != c.cause || f.PID == 0 || strings.Contains(f.Message, "abcdefgh") {
			t.Fatalf("want %s, got %+v", c.cause, f)
		}
		lab.Run("gpureport", "html", "-o", c.cause+".html")
		for _, form := range []string{lab.Verdict(), lab.Read("log"), lab.Read(c.cause + ".html")} {
			harness.Contains(t, form, "Rank 0 on ", c.words)
		}
	}
	report := harness.JSON[struct{ Failure map[string]any }](lab, "gpureport", "show", "--format", "json")
	harness.Contains(t, strings.Join(slices.Sorted(maps.Keys(report.Failure)), " ")+".",
		"at cause exit_code followers message node pid rank signal.")
	lab.Run("gpuwrap", "--", "true")
	harness.Contains(t, lab.Run("gpureport", "show", "--format", "json").Stdout, `"failure": null`)
}

// The launcher waits for no worker until both have ended, so that any kernel still has their statuses.
func TestTheFirstWorkerToFailNeedsNoOutput(t *testing.T) {
	lab := guardLab(t, oneBusyOfTwo)
	lab.Write("launcher", `#!/bin/sh
RANK=0 sh -c '`+harness.Until("second")+`; exit 1' &
RANK=1 sh -c 'echo $$ >first.pid; `+harness.Until("first")+`; kill -SEGV $$' &
echo $$ >launcher.pid
exec sleep 600
`)
	job := lab.Start("gpuwrap", "--", "sh", "-c", "./launcher; exit 1")
	first := lab.AwaitPID("first.pid")
	watched := func() int {
		listing := lab.Try("sh", "-c", `ls -l /proc/$(pgrep -P $0 gpuwrap-record)/fd`, strconv.Itoa(job.PID))
		return strings.Count(listing.Stdout, "pidfd")
	}
	lab.Await("the recorder to hold both workers", func() bool { return watched() == 2 })
	lab.Write("first", "")
	lab.Await("the crash", func() bool { return harness.State(first) == "" })
	lab.Write("second", "")
	lab.Await("the recorder to let go of both", func() bool { return watched() == 0 })
	harness.Must(t, syscall.Kill(lab.AwaitPID("launcher.pid"), syscall.SIGTERM))
	harness.Contains(t, job.Wait().Stderr, "gpuwrap: Rank 1 on ", "failed first with SIGSEGV", "Rank 0 followed")
	if f := lab.Show().Failure; *f.Rank != 1 || f.PID != first || f.Signal != 11 || len(f.Followers) != 1 {
		t.Errorf("%+v", f)
	}
}

func TestAStopIsToldFromTheStatusThatAnswersIt(t *testing.T) {
	lab := guardLab(t, oneBusyOfTwo).Racing()
	job := lab.Start("gpuwrap", "--", "sh", "-c", "trap 'exit 1' TERM; echo up >up; "+harness.Until("never"))
	lab.AwaitFile("up")
	harness.Must(t, syscall.Kill(job.PID, syscall.SIGTERM))
	harness.Contains(t, job.Wait().Stderr, "gpuwrap: The job was stopped from outside by SIGTERM")
	f := lab.Show("--no-findings").Failure
	if f == nil || f.Cause != "signal" || f.Signal != 15 || f.ExitCode != 1 {
		t.Errorf("%+v", f)
	}
}

func TestTheLastLinesGiveTheMainWaste(t *testing.T) {
	lab := guardLab(t, oneBusyOfTwo).With("CUDA_VISIBLE_DEVICES=0,1")
	lab = lab.With("GPUWRAP_REPORT_CONFIG=" + lab.Write("report.conf", "min_run = 500ms\n"))
	result := lab.Start("gpuwrap", "--", "sh", "-c", harness.Until("sampled"))
	lab.AwaitRows(30, "true")
	lab.Write("sampled", "")
	harness.Contains(t, result.Wait().Stderr, "gpuwrap: main waste, about ", "(unused_gpu)", "GPU 1 did no work")
}

func TestGuardStopsAJobWhoseWorkHasStopped(t *testing.T) {
	lab := guardLab(t, oneBusyOfTwo).With("GPUWRAP_ON_NO_PROGRESS=1s:warn,2s:term", "GPUWRAP_NOTIFY=cat >>notices")
	unmarked := lab.With("GPUWRAP_DIR="+lab.Path("other")).Start("gpuwrap", "--", "sh", "-c", harness.Until("over"))
	result := lab.Racing().Try("gpuwrap", "--", "sh", "-c", `echo work 1 >>$GPUWRAP_MARKS; sleep 200`)
	wantGuardStop(t, result)
	harness.Contains(t, result.Stderr, "has reported no work for", "(--on-no-progress)", "as it made no progress")
	harness.Contains(t, lab.AwaitFile("notices"), `"kind":"no_progress"`, `"trigger":"no_progress"`)
	if report := lab.Show(); report.Failure.Cause != "guard" || report.Verdict.EndReason != "guard_no_progress" {
		t.Errorf("%+v %+v", report.Failure, report.Verdict)
	}
	lab.Write("over", "")
	if result := unmarked.Wait(); result.Code != 0 || strings.Contains(result.Stderr, "guard") {
		t.Errorf("a job that never marked work: %v", result)
	}
}
