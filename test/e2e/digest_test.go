package e2e

import (
	"io"
	"net/mail"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

// digestMessages runs a digest, and gives the body of each message by its To.
func digestMessages(lab *harness.Lab, dir string) map[string]string {
	bodies := map[string]string{}
	written := lab.Run("gpureport", "digest", "-o", dir, "--domain", "example.org", "--from", "HPC <hpc@example.org>")
	for _, path := range strings.Fields(written.Stdout) {
		message, err := mail.ReadMessage(strings.NewReader(lab.Read(path)))
		harness.Must(lab.T, err)
		body, _ := io.ReadAll(message.Body)
		if message.Header.Get("Bcc") != "" || !strings.Contains(message.Header.Get("Subject"), "GPU-hours") {
			lab.T.Errorf("headers: %v", message.Header)
		}
		bodies[message.Header.Get("To")] = strings.Join(strings.Fields(string(body)), " ")
	}
	return bodies
}

func TestADigestTellsOfARunOnce(t *testing.T) {
	all := monthRuns()
	all[1].User, all[2].JobName = "bo\nBcc: eve@example.org", "train\n\n.\nBcc: eve@example.org"
	all[1].GPUsPerNode = 4
	lab := findingsLab(t, all...)
	harness.Contains(t, lab.Run("gpureport", "digest", "--dry-run").Stdout, "To: ada\n")
	first := digestMessages(lab, "first")
	if _, unaddressed := first[""]; len(first) != 2 || !unaddressed {
		t.Errorf("got %q", first)
	}
	advice := strings.Join(strings.Fields(lab.Show("c").Findings[0].Advice), " ")
	harness.Contains(t, first["ada@example.org"], "3 GPU jobs", "8.00 GPU-hours", "gpureport show c", advice)

	harness.Must(t, os.RemoveAll(lab.Path("first")))
	compact(lab)
	if again := digestMessages(lab, "second"); len(again) != 0 {
		t.Errorf("told again: %q", again)
	}
	later := synth.Steady("later", 4, time.Hour)
	later.Start, later.Load = later.Start.AddDate(0, 2, 0), findingsBusy(0, 1200, synth.Idle)
	harness.Must(t, later.Write(lab.Store))
	compact(lab)
	third := digestMessages(lab, "third")["ada@example.org"]
	if !strings.Contains(third, "show later") || strings.Contains(third, "show c") {
		t.Errorf("got %q", third)
	}
	lab.Write(".local/state/gpuwrap/digest.json", "{")
	harness.Contains(t, lab.Try("gpureport", "digest", "-o", "fourth").Stderr, "cannot read the history")
}
