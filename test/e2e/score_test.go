package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// The scorer is a program of its own, since the race detector would slow it tenfold.
func TestFindingsScoreAsPublished(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "findings.md"))
	harness.Must(t, err)
	score := func(args ...string) (table, misses string) {
		var stderr strings.Builder
		command := exec.Command("go", append([]string{"run", "./test/score"}, args...)...)
		command.Dir, command.Stderr = harness.Root(), &stderr
		output, err := command.Output()
		if err != nil {
			t.Fatalf("%v: %s", err, stderr.String())
		}
		return string(output), stderr.String()
	}
	if table, misses := score(); strings.Count(table, "| 18 | 18 |") != 12 ||
		!strings.Contains(table, "\n0 of 108 healthy") {
		t.Errorf("on the tuning set:\n%s%s", table, misses)
	}
	if table, _ := score("-held-out"); !strings.Contains(table, "healthy runs") ||
		!strings.Contains(string(page), table) {
		t.Errorf("docs/findings.md does not have the held-out score:\n%s", table)
	}
}
