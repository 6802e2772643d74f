//go:build integration

package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestAJobAtItsLimitOnProcessesGoesOn(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	lab := harness.New(t, "cards 1 h100\n")
	lab.Run("cp", filepath.Join(harness.BinDir(t), "gpuwrap"), ".")
	job := lab.Compile("use-all-threads", "-pthread")
	const idleUser = "54321" // the limit counts all of a user's processes
	for limit, recorded := range map[string]bool{"100": true, "8": false} {
		result := lab.Try(asUserID(idleUser, "prlimit", "--nproc="+limit, "./gpuwrap", "--", job)...)
		if result.Code != 7 || strings.Contains(result.Stderr, "gpuwrap needs") == recorded {
			t.Errorf("with a limit of %s: %v", limit, result)
		}
	}
}
