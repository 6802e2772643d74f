package compact

import (
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

// twoRuns stores ada's runs "old" and "new", and gives options whose cut-off lies between them.
func twoRuns(t *testing.T) (dir string, options Options) {
	dir = t.TempDir()
	old, later := synth.Steady("old", 1, time.Minute), synth.Steady("new", 1, time.Minute)
	later.JobID, later.Start = "4712", old.Start.Add(time.Hour)
	harness.Must(t, old.Write(dir))
	harness.Must(t, later.Write(dir))
	return dir, Options{
		DeleteBefore: later.Start, Thresholds: diagnose.Defaults(), Threads: 1, Memory: "500MB",
		Warn: func(message string) { t.Error(message) }, Progress: func(string, int, int) {},
	}
}

func runsIn(dir string) []*runs.Run { return (&runs.Catalog{Dirs: []string{dir}}).All() }

func TestRunsAreCompactedOnceAndNoneIsDeleted(t *testing.T) {
	dir, options := twoRuns(t)
	for _, want := range []int{2, 0} {
		result, err := User(t.Context(), dir+"/ada", options)
		if err != nil || result.CompactedRuns != want || result.MergedFiles != want || len(runsIn(dir)) != 2 {
			t.Fatalf("got %+v (%v), want %d compacted and 2 left", result, err, want)
		}
	}
}

func TestDeleteTakesOnlyOldRunsThatAreNotKept(t *testing.T) {
	dir, options := twoRuns(t)
	dry, kept := options, options
	dry.DryRun, kept.Keep = true, []string{"old"}
	for i, step := range []struct {
		options       Options
		deleted, left int
	}{{dry, 1, 2}, {kept, 0, 2}, {options, 1, 1}} {
		result, err := Delete(t.Context(), dir+"/ada", step.options)
		if err != nil || result.DeletedRuns != step.deleted || len(runsIn(dir)) != step.left {
			t.Fatalf("step %d gave %+v (%v), and left %d", i, result, err, len(runsIn(dir)))
		}
	}
	if left := runsIn(dir)[0].ID; left != "new" {
		t.Errorf("left %s", left)
	}
}
