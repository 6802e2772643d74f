package e2e

import (
	"slices"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// torchrun turns "gpuwrap -- COMMAND" into "gpuwrap COMMAND".
func TestTorchrunDropsTheSeparator(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 1 h100\n")
	command := []string{"sh", "-c", `echo "$@"; exit 7`, "sh", "--", "--quiet"}
	if result := lab.Try(append([]string{"gpuwrap"}, command...)...); result.Code != 125 {
		t.Fatalf("with no torchrun: %v", result)
	}
	worker := lab.With("TORCHELASTIC_RUN_ID=7", "RANK=0", "WORLD_SIZE=1")
	if result := worker.Try(append([]string{"gpuwrap"}, command...)...); result.Code != 7 ||
		result.Stdout != "-- --quiet\n" {
		t.Fatal(result)
	}
	if got := lab.Show().Command; !slices.Equal(got, command) {
		t.Errorf("recorded %q", got)
	}
	harness.Contains(t, worker.Run("gpuwrap", "doctor").Stdout, "torchrun")
	harness.Contains(t, worker.Try("gpuwrap", "--", "gpuwrap", "marc").Stderr, "did you mean mark?")
}
