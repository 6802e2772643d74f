package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestWatchPrintsPlainLinesUntilTheRunEnds(t *testing.T) {
	lab := guardLab(t, "cards 4 h100\nphase 0-2 1 "+guardWorking).With("CUDA_VISIBLE_DEVICES=0,1,2,3",
		"GPUWRAP_REPORT_CONFIG=report.conf")
	lab.Write("report.conf", "min_run = 1s\n")
	lab.Start("gpuwrap", "--run", "a\x1b[2Jb", "--", "sh", "-c", harness.Until("stop")+"; exit 3")
	lab.AwaitRows(4, "true")
	watcher := lab.Start("sh", "-c", "exec gpureport watch --refresh 200ms >out")
	lab.Await("a finding", func() bool { return strings.Contains(lab.Read("out"), "unused_gpu: ") })
	lab.Write("stop", "")
	result, out := watcher.Wait(), lab.Read("out")
	harness.Contains(t, out, "4 GPUs", ":3 low utilization", "has ended: failed (3)", "report: gpureport show run-")
	if result.Code != 0 || strings.Contains(out, "\x1b") || strings.Count(out, "unused_gpu: ") != 1 {
		t.Errorf("%v\n%s", result, out)
	}
	harness.Contains(t, lab.Run("gpureport", "watch").Stdout, "has ended: failed (3)")
	if result := lab.Try("gpureport", "watch", "--refresh", "0"); result.Code != 2 {
		t.Errorf("a bad --refresh: %v", result)
	}
}

func TestWatchEndsWhenTheJobIsKilled(t *testing.T) {
	lab := guardLab(t, guardIdle)
	job := lab.Start("gpuwrap", "--", "sleep", "200")
	lab.AwaitRows(2, "true")
	watcher := lab.Start("sh", "-c", "exec gpureport watch --refresh 200ms >out")
	lab.AwaitFile("out")
	harness.Must(t, syscall.Kill(lab.AwaitRecorder(job.PID), syscall.SIGKILL))
	harness.Must(t, syscall.Kill(job.PID, syscall.SIGKILL))
	watcher.Wait()
	harness.Contains(t, lab.Read("out"), "has ended: killed")
}
