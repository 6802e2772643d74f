package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// The scorer is a program of its own, since the race detector would slow it tenfold.
func TestFindingsScoreAsPublished(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "findings.md"))
	harness.Must(t, err)
	for set, want := range map[string]struct{ causes, healthy int }{"tuning": {216, 108}, "second": {240, 120}} {
		var misses strings.Builder
		command := exec.Command("go", "run", "./test/score", "-generated", set)
		command.Dir, command.Stderr = harness.Root(), &misses
		table, err := command.Output()
		if err != nil || misses.Len() > 0 {
			t.Errorf("on the %s set: %v\n%s%s", set, err, table, misses.String())
		}
		causes := 0
		for _, match := range regexp.MustCompile(`(\d+) \| 100.0%`).FindAllSubmatch(table, -1) {
			found, _ := strconv.Atoi(string(match[1]))
			causes += found
		}
		harness.Contains(t, string(table), fmt.Sprintf("\n0 of %d healthy", want.healthy))
		harness.Contains(t, string(page), fmt.Sprintf("| %d of %d | 0 of %d |", causes, want.causes, want.healthy))
	}
}
