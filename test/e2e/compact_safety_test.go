package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// The store as it is before each rename or removal is all that a kill can leave, apart from temporary files.
func TestCompactKilledBeforeEachStep(t *testing.T) {
	wide := laterRun(2, 1)
	wide.Nodes = []string{"n1", "n2"}
	lab := findingsLab(t, laterRun(1, 0))
	compact(lab) // so that a pack is replaced too
	addRuns(lab, wide)
	killedRun(lab.With("SLURM_JOB_ID=9", "SLURM_JOB_USER=ada", "CUDA_VISIBLE_DEVICES=0"), "killed")
	before, rows := goodAnswers(lab, "list --format json", "fleet --format json", "show 2"),
		lab.Number("count(*) FROM samples")

	var states []*harness.Lab
	var last map[string]string
	lab.Trace([]uint64{unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_UNLINKAT}, func() {
		now := lab.Contents()
		maps.DeleteFunc(now, func(path, _ string) bool { return strings.HasSuffix(path, ".tmp") })
		if !maps.Equal(now, last) {
			last, states = now, append(states, lab.Elsewhere(fmt.Sprint("state", len(states))))
			lab.Run("cp", "-a", lab.Store, states[len(states)-1].Store)
		}
	}, "gpureport", "compact")
	if len(states) < 10 {
		t.Fatalf("only %d states", len(states))
	}
	for i, state := range states {
		wantAnswers(state, fmt.Sprint("killed at step ", i), before)
		compact(state)
		wantAnswers(state, fmt.Sprint("finished from step ", i), before)
		summaries, _ := filepath.Glob(filepath.Join(state.Store, "*", "_summaries", "*", "*.parquet"))
		if packed, _ := packedRows(state); packed != rows || len(leftovers(state)) > 0 || len(summaries) != 4 {
			t.Errorf("from step %d: %g rows of %g, summaries %q, left %q", i, packed, rows, summaries, leftovers(state))
		}
	}
}

// Each reader is held at each file that it opens in turn, while a whole compaction replaces what it has seen.
func TestReportsThatRaceCompactCountEachRowOnce(t *testing.T) {
	lab := findingsLab(t, laterRun(1, 0))
	compact(lab)
	step := laterRun(1, 1)
	step.StepID = "1"
	addRuns(lab, step, laterRun(2, 2))
	// Job 2, the latest, is in no manifest until the compaction.
	for _, report := range []string{
		"fleet --format json", "show 1 --format json", "show 2 --format json", "show --format json",
	} {
		want := lab.Run(append([]string{"gpureport"}, strings.Fields(report)...)...).Stdout
		after := lab.Elsewhere("after")
		lab.Run("sh", "-c", "rm -rf after && cp -a store after")
		compact(after)
		for held, opened := 0, 0; held <= opened; held++ {
			racing := lab.Elsewhere("racing")
			lab.Run("sh", "-c", "rm -rf racing && cp -a store racing")
			opened = 0
			racing.TraceOpens(racing.Store, func() {
				opened++
				if opened == held { // as compact would, but sooner
					lab.Run("sh", "-c", "cd racing/ada && cp -a ../../after/ada/_manifest.jsonl new && mv new "+
						"_manifest.jsonl && rm -r date=* slurm-* && cp -a ../../after/ada/date=* .")
				}
			}, "sh", "-c", "exec gpureport "+report+" >out 2>&1")
			if got := lab.Read("out"); got != want || held == 0 && opened < 5 {
				t.Fatalf("%s, held at file %d of %d:\n%s\nwant\n%s", report, held, opened, got, want)
			}
		}
	}
}

func TestCompactsAtOnceBesideARunningJob(t *testing.T) {
	lab := findingsLab(t, laterRun(1, 0), laterRun(2, 1), laterRun(3, 30))
	job := lab.With("SLURM_JOB_ID=9", "SLURM_JOB_USER=ada", "CUDA_VISIBLE_DEVICES=0").Start("gpuwrap", "--interval",
		"50ms", "--", "sh", "-c", harness.Until("stop"))
	lab.AwaitRows(2, "job_id = '9'")
	const old = " --until 2026-04-01"
	before := goodAnswers(lab, "list"+old, "fleet --format json"+old)
	both := []*harness.Process{lab.Start("gpureport", "compact"), lab.Start("gpureport", "compact")}
	wantAnswers(lab, "meanwhile", before)
	printed := both[0].Wait().String() + both[1].Wait().String()
	harness.Contains(t, printed, "compacted 3 runs", "nothing to compact")
	if strings.Count(printed, "status 0") != 2 || strings.Count(printed, "left 1 running job") != 2 {
		t.Error(printed)
	}
	wantAnswers(lab, "afterwards", before)
	wantCompacted(lab, compacted{Deleted: 3, Running: 1}, "--delete-older-than", "0s", "--yes")
	if lab.Show("9").State != "running" {
		t.Error("the job is not running")
	}
	lab.Write("stop", "")
	if result := job.Wait(); result.Code != 0 || warningCount(result) > 0 {
		t.Error(result)
	}
	wantCompacted(lab, compacted{Runs: 1, Files: 1})
	harness.WantEveryTickOnce(lab)
}

// From another node, a suspended job cannot be told from a dead one.
func TestASuspendedJobOutlivesCompact(t *testing.T) {
	lab := newLab(t, steadyCard)
	job := lab.Start("gpuwrap", "--interval", "20ms", "--", "sh", "-c", harness.Until("stop"))
	recorder := lab.AwaitRecorder(job.PID)
	lab.AwaitRows(3, "true")
	sendTo(syscall.SIGSTOP, recorder)
	lab.Await("the recorder to stop", func() bool { return harness.State(recorder) == "T" })
	harness.Must(t, os.Chtimes(lab.Files(".journal")[0], time.Time{}, time.Now().Add(-time.Hour)))
	wantCompacted(lab, compacted{Running: 1})
	elsewhere := *lab
	elsewhere.Prefix = []string{"unshare", "--map-current-user", "--pid", "--fork"}
	if result := elsewhere.Try("true"); result.Code != 0 {
		harness.Missing(t, "user namespaces: "+result.Stderr)
	}
	wantCompacted(&elsewhere, compacted{Runs: 1, Files: 1, Journals: 1})
	rows := lab.Number("count(*) FROM samples")
	sendTo(syscall.SIGCONT, recorder)
	time.Sleep(200 * time.Millisecond)
	lab.Write("stop", "")
	job.Wait()
	for range 2 {
		harness.WantEveryTickOnce(lab)
		if lab.Show().State != "completed" || lab.Number("count(*) FROM samples") <= rows {
			t.Errorf("%+v", lab.Show())
		}
		compact(lab)
	}
	if packed, _ := packedRows(lab); packed != lab.Number("count(*) FROM samples") || len(leftovers(lab)) > 0 {
		t.Errorf("%g rows; left: %q", packed, leftovers(lab))
	}
}

func TestCompactKeepsPrivateRunsPrivate(t *testing.T) {
	lab := findingsLab(t, laterRun(1, 0), laterRun(2, 1), laterRun(3, 2))
	lab.Run("sh", "-c", "chmod -R g+rX store && chmod g+s store store/ada && chmod go= store/ada/slurm-lab-3")
	lab.Prefix = []string{"sh", "-c", `umask 077; exec "$@"`, "sh"}
	wantCompacted(lab, compacted{Runs: 2, Files: 2, Skipped: 1})
	if left := leftovers(lab); len(left) != 1 || !strings.Contains(left[0], "slurm-lab-3") {
		t.Errorf("left: %q", left)
	}
	modes := func(store string) []string {
		return slices.Compact(
			strings.Fields(lab.Run("find", store, "-type", "f", "-not", "-path", "*/slurm-*", "-printf", "%m ").Stdout))
	}
	// One run is open to all, as earlier releases left them.
	private := lab.Elsewhere("private")
	addRuns(private, laterRun(1, 0), laterRun(2, 1))
	lab.Run("sh", "-c", "chmod go+rX private/ada && chmod -R go+rX private/ada/slurm-lab-1")
	wantCompacted(private, compacted{Runs: 2, Files: 2})
	if !slices.Equal(modes("store"), []string{"640"}) || !slices.Equal(modes("private"), []string{"600"}) {
		t.Errorf("the modes are %q, and in private %q", modes("store"), modes("private"))
	}
}
