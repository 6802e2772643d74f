//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestHungDDPJobsNameTheRankAndTheLine(t *testing.T) {
	t.Parallel()
	cluster := startDDPCluster(t, nil)
	guarded := ddpCluster{new(*cluster.Slurm)}
	guarded.Lab = cluster.With("WRAPPER_FLAGS=--on-hang 6s:term")
	deadlocked, healthy := guarded.submit("--deadlock"), cluster.submit("--sleep 0.2")
	hangOf := func(job string) (message string, gpus []string) {
		for _, finding := range cluster.Show(job).Findings {
			if finding.Kind == "hang" {
				return finding.Message, finding.GPUs
			}
		}
		return "", nil
	}
	waiting := "in `all_reduce`, " + cluster.LineOf("train.py", "dist.all_reduce(votes)")

	if report := cluster.finished(healthy); len(report.Findings) > 0 {
		t.Errorf("the healthy job has findings: %+v", report.Findings)
	}
	cluster.AwaitEnd(deadlocked)
	t.Log(cluster.Run("gpureport", "show", deadlocked).Stdout)
	want := fmt.Sprintf("rank 1 is in `save_checkpoint`, %s; rank 0 waits %s",
		cluster.LineOf("train.py", "checkpoint_lock.acquire()"), waiting)
	message, _ := hangOf(deadlocked)
	harness.Contains(t, message, want)
	if stacks := cluster.Stacks(deadlocked); stacks.Capture.Reason != "guard" || stacks.Summary != want {
		t.Errorf("before the guard's signal: %+v", stacks)
	}

	// With no guard, and nobody asking.
	asleep := cluster.submit("--sleep 600", "--ntasks-per-node=2", "--gpus-per-node=2", "--cpus-per-task=1")
	want = fmt.Sprintf("rank 3 is in `save_checkpoint`, %s; the other 3 wait %s",
		cluster.LineOf("train.py", "time.sleep(args.sleep)"), waiting)
	cluster.Await("a card to spin", func() bool {
		if output := cluster.Read(asleep + ".out"); strings.Contains(output, "Traceback") {
			t.Fatal(output)
		}
		return strings.HasPrefix(cluster.Read("util-"+asleep+"-n1/0"), "100 ")
	})
	var gpus []string
	cluster.Await("the hang", func() bool {
		message, gpus = hangOf(asleep)
		return strings.Contains(message, want) && cluster.Stacks(asleep).Capture.Reason == "stall"
	})
	t.Log(cluster.Run("gpureport", "show", asleep).Stdout, cluster.Run("gpureport", "stacks", asleep).Stdout)
	for _, gpu := range cluster.Show(asleep).GPUs {
		if (gpu.UUID == gpus[0]) != (gpu.Ranks[0] == 3) {
			t.Errorf("the evidence begins with %s, and rank %v has %s", gpus[0], gpu.Ranks, gpu.UUID)
		}
	}
	if stacks := cluster.Stacks(asleep, "--now"); stacks.Capture.Reason != "request" || stacks.Summary != want {
		t.Errorf("on request: %+v", stacks)
	}
	cluster.Run("scancel", asleep)
	cluster.AwaitEnd(asleep)
	message, _ = hangOf(asleep)
	harness.Contains(t, message, want)
}
