package e2e

import (
	"fmt"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestAttachedTracesTravelAndGoWithTheirRun(t *testing.T) {
	for _, compacted := range []bool{false, true} {
		t.Run(fmt.Sprint("compacted=", compacted), func(t *testing.T) {
			l := newPushLab(t)
			want := func(lab *harness.Lab, when string, kernels float64) {
				t.Helper()
				if got := lab.Number("coalesce(sum(count), 0) FROM kernels"); got != kernels {
					t.Fatalf("%s: %g kernels, want %g", when, got, kernels)
				}
			}
			l.With("SLURM_JOB_ID=7", "CUDA_VISIBLE_DEVICES=0").Run("gpuwrap", "--", "sleep", "0.1")
			// The second comes after the run has been sent.
			for rank := range 2 {
				l.Run("gpureport", "import", l.Write("trace.json", trainingTrace(rank, 4000)), "--run", "7")
				if compacted {
					compact(l.Lab)
				}
				l.Run(l.push()...)
				want(l.pulled("desk"), "after a pull", float64(30*(rank+1)))
			}
			desk := l.pulled("desk")
			desk.Run("gpureport", "compact", "--delete-older-than", "0s", "--yes")
			want(desk, "after the copy was deleted", 0)
			l.Run(l.push("--delete-after", "0", "--yes")...)
			if !compacted {
				want(l.Lab, "on the node", 0)
			}
			want(l.pulled("later"), "after --delete-after", 60)
		})
	}
}
