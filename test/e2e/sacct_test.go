package e2e

import (
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestSacctWithNoGPUsNamesTheSetting(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 1 h100")
	lab.Run("gpuwrap", "--", "true")
	sacct := lab.Write("sacct.txt", "JobID|Start|End|AllocTRES\n7|2020-03-02T08:00:00|Unknown|cpu=8,node=1\n")
	output := strings.Join(strings.Fields(lab.Run("gpureport", "fleet", "--sacct", sacct).Stdout), " ")
	harness.Contains(t, output, "Not measured unknown", "AccountingStorageTRES in slurm.conf lists gres/gpu")
}
