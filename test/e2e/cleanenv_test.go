package e2e

import (
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestAContainerWithNoJobVariablesRecordsOnlyItsOwnGPUs(t *testing.T) {
	lab := labWithProcesses(t, "cards 4 h100\n"+busyLoad)
	cleared := lab.With("APPTAINER_CONTAINER=a.sif", "USER=", "LOGNAME=")

	idle := cleared.Run("gpuwrap", "--", "sleep", "0.5")
	harness.Contains(t, idle.Stderr, "--cleanenv", "the job's processes are seen")
	if report := lab.Show(); len(report.GPUs)+len(report.IgnoredGPUs) > 0 {
		t.Errorf("a job that used no GPU has %+v", report)
	}
	harness.Contains(t, lab.Run("gpureport", "show", "--format", "json").Stdout, "the container hides")

	wrapper := cleared.Start("gpuwrap", "--", "sh", "-c", onCard(2, 800))
	lab.AwaitRows(3, "index = 2")
	lab.Write("stop", "")
	harness.Contains(t, wrapper.Wait().Stderr, "1 GPU for")
	if report := lab.Show(); len(report.GPUs) != 1 || len(report.IgnoredGPUs) > 0 {
		t.Errorf("a job that used one GPU has %+v", report)
	}

	harness.Contains(t, cleared.With("GPUWRAP_ENV=standalone").Run("gpuwrap", "--", "true").Stderr, "4 GPUs")
}
