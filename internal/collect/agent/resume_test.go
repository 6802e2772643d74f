package agent

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/collect/agent/kube"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

func mustResume(t *testing.T, dir string) (*resumeState, []resumeEntry) {
	t.Helper()
	state, left, err := openResumeState(dir, "n1", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return state, left
}

func TestTheNextAgentResumesOnlyOpenRecordings(t *testing.T) {
	dir := t.TempDir()
	first, _ := mustResume(t, dir)
	first.note(&recording{facts: record.Facts{RecordingID: "open"}, heldUntil: 7})
	first.note(&recording{facts: record.Facts{RecordingID: "ended", End: &record.End{}}})
	first.note(&recording{facts: record.Facts{RecordingID: "sealed"}})
	first.forget("sealed")
	if _, _, err := openResumeState(dir, "n1", first.log); !errors.Is(err, errTaken) {
		t.Errorf("a second agent on the node got %v", err)
	}
	first.close()
	next, left := mustResume(t, dir)
	defer next.close()
	if len(left) != 1 || left[0].Facts.RecordingID != "open" || left[0].HeldUntil != 7 {
		t.Errorf("resumed %+v", left)
	}
}

func TestADamagedStateDoesNotStopTheAgent(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, ".agent-n1.json"), []byte(`[{"facts":`), 0o600); err != nil {
		t.Fatal(err)
	}
	state, left := mustResume(t, dir)
	state.close()
	if len(left) > 0 || state.fault() != nil {
		t.Errorf("resumed %+v, with the fault %v", left, state.fault())
	}
}

func TestAClaimOnAPartitionIsNewOnlyOnce(t *testing.T) {
	n := &nodeState{claims: []kube.Claim{{ID: "GPU-whole"}, {ID: "nvidia0/gi1"}}}
	if !n.trackPartitions(1) || n.trackPartitions(2) || len(n.partitions) != 1 {
		t.Errorf("partitions are %v", n.partitions)
	}
	n.claims = nil
	if n.trackPartitions(3) || len(n.partitions) != 0 {
		t.Errorf("with no claims, partitions are %v", n.partitions)
	}
}
