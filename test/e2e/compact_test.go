package e2e

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

type compacted struct {
	Runs      int `json:"compacted_runs"`
	Files     int `json:"merged_files"`
	Journals  int `json:"sealed_journals"`
	Refreshed int `json:"refreshed_runs"`
	Deleted   int `json:"deleted_runs"`
	Running   int `json:"running_runs"`
	Skipped   int `json:"skipped_runs"`
}

func compact(lab *harness.Lab, flags ...string) compacted {
	lab.T.Helper()
	return harness.JSON[compacted](lab, append([]string{"gpureport", "compact", "--format", "json"}, flags...)...)
}

func wantCompacted(lab *harness.Lab, want compacted, flags ...string) {
	lab.T.Helper()
	if got := compact(lab, flags...); got != want {
		lab.T.Fatalf("compact %q: got %+v, want %+v", flags, got, want)
	}
}

// laterRun is a short job that begins some hours after synth's first, and is idle for its last third.
func laterRun(job, hours int) synth.Run {
	run := synth.Steady(fmt.Sprint("slurm-lab-", job), 2, 30*time.Minute)
	run.JobID = fmt.Sprint(job)
	run.Start = run.Start.Add(time.Duration(hours) * time.Hour)
	run.Interval = 30 * time.Second
	run.Noise = 0.02
	run.Load = findingsBusy(0, 1200, synth.Idle)
	return run
}

func addRuns(lab *harness.Lab, all ...synth.Run) {
	lab.T.Helper()
	for _, run := range all {
		harness.Must(lab.T, run.Write(lab.Store))
	}
}

// answers runs some reports, each given as its words, and keeps their warnings and statuses too.
func answers(lab *harness.Lab, reports ...string) map[string]string {
	all := map[string]string{}
	for _, report := range reports {
		all[report] = lab.Try(append([]string{"gpureport"}, strings.Split(report, " ")...)...).String()
	}
	return all
}

// goodAnswers is answers for reports that must succeed.
func goodAnswers(lab *harness.Lab, reports ...string) map[string]string {
	lab.T.Helper()
	all := answers(lab, reports...)
	for report, answer := range all {
		if !strings.HasPrefix(answer, "status 0\n") {
			lab.T.Fatalf("%s: %s", report, answer)
		}
	}
	return all
}

func wantAnswers(lab *harness.Lab, when string, want map[string]string) {
	lab.T.Helper()
	for report, got := range answers(lab, slices.Collect(maps.Keys(want))...) {
		if at := 0; got != want[report] {
			for at < min(len(got), len(want[report])) && got[at] == want[report][at] {
				at++
			}
			lab.T.Errorf("%s, %s gives\n%.500s\nand not\n%.500s", when, report, got[max(0, at-200):],
				want[report][max(0, at-200):])
		}
	}
}

// allRows prints a hash of both views, and of ranks.
const allRows = "sql --format csv " +
	"FROM\t(SELECT\tcount(*),sum(hash(s))FROM\tsamples\ts)," +
	"(SELECT\tcount(*),sum(hash(g))FROM\tgpu_samples\tg),(SELECT\tsum(hash(r))FROM\tranks\tr)"

// packedRows counts as any reader of Parquet would, with no help from the index.
func packedRows(lab *harness.Lab) (rows float64, packs int) {
	lab.T.Helper()
	paths, _ := filepath.Glob(filepath.Join(lab.Store, "*", "date=*", "*.parquet"))
	for _, path := range paths {
		reader, err := file.OpenParquetFile(path, false)
		harness.Must(lab.T, err)
		rows += float64(reader.NumRows())
		harness.Must(lab.T, reader.Close())
	}
	return rows, len(paths)
}

// leftovers lists what is neither a pack, a summary nor an index.
func leftovers(lab *harness.Lab) (paths []string) {
	_ = filepath.WalkDir(lab.Store, func(path string, entry fs.DirEntry, _ error) error {
		kept := strings.HasSuffix(path, ".parquet") && strings.Contains(path, "=") || entry.Name() == "_manifest.jsonl"
		if !entry.IsDir() && !kept {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// killedRun leaves a journal.
func killedRun(lab *harness.Lab, name string) {
	job := lab.Start("gpuwrap", "--run", name, "--interval", "20ms", "--", "sleep", "600")
	lab.Await("a journal", func() bool { return len(lab.Files(".journal")) > 0 })
	lab.AwaitGrowth()
	lab.AwaitGrowth()
	lab.AwaitRows(4, "run_name = '"+name+"'")
	killEverything(job)
}

func TestCompactChangesNoAnswer(t *testing.T) {
	wide, requeued, hooked, reused, sharer, bare := laterRun(1, 0), laterRun(1, 20), laterRun(1, 0), laterRun(1, 24*40),
		laterRun(2, 0), laterRun(3, 2)
	wide.Nodes = []string{"n1", "n2"}
	wide.RunName = "it's=wide"
	wide.Account = "physics"
	wide.Labels = map[string]string{"lr": "0.1"}
	wide.End = record.End{ExitCode: new(1)}
	requeued.Attempt, requeued.Work = 1, 100
	hooked.Source, hooked.Length = record.SourceHook, 40*time.Minute
	sharer.User, sharer.ArrayJobID, sharer.ArrayTaskID = "bo", "90", "7"
	bare.GPUsPerNode, reused.StepID = 0, "0"
	lab := findingsLab(t, wide, requeued, hooked, reused, sharer, bare)
	lab.Run("gpuwrap", "--run", "wrapped", "--", "sh", "-c", "gpuwrap mark train; sleep 0.1")
	lab.Run("gpureport", "import", "--run", "old",
		lab.Write("old.csv", "timestamp, uuid, utilization.gpu [%]\n2026/03/01 10:00:00.000, GPU-1, 50 %\n"+
			"2026/03/01 10:00:01.000, GPU-1, 70 %\n"))
	killedRun(lab, "killed")
	sacct := lab.Write("sacct.txt", "JobID|Start|End|AllocTRES\n1|2026-03-02T08:00:00|2026-03-03T15:00:00|gres/gpu=4\n")
	before := goodAnswers(lab, "list", "list --format json", "list --format csv --label lr=0.1",
		"list --name it* --state completed", "list --array 90 --until 2026-03-03",
		"fleet --format json", "fleet --by account --rate 2 --sacct "+sacct,
		"fleet --format json --by node --since 2026-03-02T09:10 --until 2026-03-02T09:25 --user bo",
		"show", "show slurm-lab-1 --format json", "show slurm-lab-1.2", "show 90_7", "show 3",
		"show wrapped --format json", "show killed --format json", "show old",
		"ranks it's=wide --format json", "compare slurm-lab-1 bo/slurm-lab-2 --format json", "export killed",
		"export slurm-lab-1 --raw", "watch killed", "html slurm-lab-1 -o /dev/stdout", allRows)
	maps.Copy(before, answers(lab, "show 1", "show wraped"))
	rows, stored := lab.Number("count(*) FROM samples"), lab.Contents()

	want := compacted{Runs: 7, Files: 10, Journals: 1}
	wantCompacted(lab, want, "--dry-run")
	if !maps.Equal(stored, lab.Contents()) {
		t.Error("a dry run changed the store")
	}
	wantCompacted(lab, want)
	wantAnswers(lab, "after compact", before)
	if packed, _ := packedRows(lab); packed != rows || len(leftovers(lab)) > 0 {
		t.Errorf("the packs have %g rows of %g; left: %q", packed, rows, leftovers(lab))
	}
	stored = lab.Contents()
	if result := lab.Run("gpureport", "compact"); result.Stdout != "nothing to compact\n" ||
		!maps.Equal(stored, lab.Contents()) {
		t.Errorf("a second compact: %v", result)
	}
}

func TestCompactedRunsCanGrow(t *testing.T) {
	first, step, other := laterRun(1, 0), laterRun(1, 1), laterRun(2, 3)
	step.StepID = "1"
	lab := findingsLab(t, first)
	log := "timestamp, uuid, utilization.gpu [%]\n2026/03/02 10:00:00.000, GPU-1, 50 %\n2026/03/02 10:00:01.000, " +
		"GPU-1, 70 %\n"
	lab.Run("gpureport", "import", lab.Write("a.csv", log))
	loose := lab.Elsewhere("loose")
	lab.Run("cp", "-a", lab.Store, loose.Store)
	compact(lab)
	for _, store := range []*harness.Lab{lab, loose} {
		addRuns(store, step, other)
		store.Run("gpureport", "import", lab.Write("a.csv", log+"2026/03/02 10:00:02.000, GPU-1, 90 %\n"))
	}
	want := goodAnswers(loose, "list --format json", "fleet --format json", "show 1", allRows)
	wantAnswers(lab, "with more files", want)
	wantCompacted(lab, compacted{Runs: 3, Files: 3})
	wantAnswers(lab, "after the second compact", want)
	if rows, packs := packedRows(lab); rows != loose.Number("count(*) FROM samples") || packs != 2 {
		t.Errorf("%g rows in %d packs", rows, packs)
	}

	// The stored verdicts were reached with other thresholds.
	lab, loose = lab.With("GPUWRAP_REPORT_CONFIG="+lab.Write("report.conf", "idle_pct = 99\n")),
		loose.With("GPUWRAP_REPORT_CONFIG="+lab.Path("report.conf"))
	strict := goodAnswers(loose, "fleet --format json")
	if strict["fleet --format json"] == want["fleet --format json"] ||
		!strings.HasSuffix(strict["fleet --format json"], "stderr: ") {
		t.Fatalf("the threshold changed nothing: %s", strict)
	}
	wantAnswers(lab, "with new thresholds", strict)
	wantCompacted(lab, compacted{Refreshed: 3})
	wantAnswers(lab, "after a refresh", strict)
}

func TestCompactKeepsARunInTwoStoresWhole(t *testing.T) {
	wrapped, hooked := laterRun(1, 0), laterRun(1, 0)
	hooked.Source, hooked.Length = record.SourceHook, time.Hour
	lab := findingsLab(t, wrapped)
	site := lab.Elsewhere("site")
	addRuns(site, hooked)
	lab = lab.With("GPUWRAP_SITE_DIR=" + site.Store)
	before := goodAnswers(lab, "list --format json", "fleet --format json", "show")
	for _, store := range []*harness.Lab{lab, site} {
		wantCompacted(store, compacted{Runs: 1, Files: 1})
		wantAnswers(lab, "after compacting "+store.Store, before)
	}
}

func TestCompactKeepsAPodsRecordingsTogether(t *testing.T) {
	pod := func(source, user, id, name, uid string, hours int) synth.Run {
		run := laterRun(0, hours)
		run.Source = source
		run.Task = record.Task{
			Orchestrator: record.Kubernetes, User: user, RunID: "k8s-" + id, StepID: name, PodName: name, PodUID: uid,
		}
		if source == record.SourceAgent {
			run.Namespace, run.JobID = "ml", id
		}
		return run
	}
	lab := findingsLab(t,
		pod("agent", "ml", "uid", "a", "1", 0), pod("wrap", "1000", "w1", "x", "1", 0),
		pod("agent", "ml", "name", "b", "2", 48), pod("wrap", "1000", "w2", "b", "", 48),
		pod("agent", "ml", "alone", "b", "3", 96),
		pod("wrap", "1000", "id", "d", "", 120), pod("wrap", "2000", "id", "e", "", 121),
		pod("agent", "ml", "gpus", "c", "4", 144), pod("wrap", "1000", "w3", "host", "", 144))
	if all := lab.List(); len(all) != 5 {
		t.Fatalf("%d runs: %+v", len(all), all)
	}
	before := goodAnswers(lab, "list --format json", "fleet --format json", "show", "ranks k8s-uid", "ranks k8s-w2",
		"ranks gpus", "ranks k8s-id", "ranks k8s-alone")
	for _, flags := range [][]string{{"--user", "ml"}, nil} {
		compact(lab, flags...)
		wantAnswers(lab, fmt.Sprint("after compact ", flags), before)
	}
}

func TestCompactDeletesOnlyWhenAsked(t *testing.T) {
	old, straddling, reused := laterRun(1, 0), laterRun(2, 2), laterRun(1, 24*40)
	straddling.Length, straddling.Interval, reused.StepID = 20*time.Hour, 10*time.Minute, "0"
	lab := findingsLab(t, old, straddling, reused)
	wantCompacted(lab, compacted{Runs: 3, Files: 3})
	addRuns(lab, laterRun(3, 1))
	for _, bad := range [][]string{
		{"--delete-older-than", ""}, {"--delete-older-than", "30"}, {"--delete-older-than", "2999-01-01"},
		{"--threads", "0"}, {"--memory-limit", "1MB"}, {"slurm-lab-1"},
	} {
		if result := lab.Try(append([]string{"gpureport", "compact"}, bad...)...); result.Code != 2 {
			t.Errorf("%q: %v", bad, result)
		}
	}
	wantCompacted(lab, compacted{Deleted: 2, Refreshed: 1}, "--delete-older-than", "2026-03-03", "--dry-run")
	if len(lab.List()) != 4 {
		t.Fatal("a run went unasked")
	}
	wantCompacted(lab, compacted{Deleted: 2, Refreshed: 1}, "--delete-older-than", "2026-03-03")
	kept := lab.Elsewhere("kept")
	addRuns(kept, straddling, reused)
	wantAnswers(lab, "after deleting", goodAnswers(kept, "list --format json", "fleet --format json"))
	if rows, _ := packedRows(lab); rows != kept.Number("count(*) FROM samples") {
		t.Errorf("the packs still have %g rows", rows)
	}
	if ids := lab.Run("gpureport", "sql", "--format", "csv", "SELECT run_id FROM '"+lab.Store+
		"/*/_summaries/*/runs.parquet' ORDER BY 1").Stdout; ids != "run_id\nslurm-lab-1\nslurm-lab-2\n" {
		t.Errorf("the summaries have %s", ids)
	}
	wantCompacted(lab, compacted{Deleted: 2}, "--delete-older-than", "2026-06-01", "--yes")
	if len(lab.Files(".parquet")) != 0 || len(lab.List()) != 0 {
		t.Errorf("left: %q", slices.Collect(maps.Keys(lab.Contents())))
	}
}

func TestCompactLeavesDamageAndMendsItsIndex(t *testing.T) {
	lab := findingsLab(t, laterRun(1, 0), laterRun(2, 1), laterRun(3, 48))
	damaged, notes := lab.Write("store/ada/slurm-lab-2/r1-n2-cut-000.parquet", "PAR1 cut short"),
		lab.Write("store/ada/slurm-lab-1/notes.txt", "mine")
	before := goodAnswers(lab, "list --format json", "fleet --format json", "show 1")
	result := lab.Run("gpureport", "compact")
	harness.Contains(t, result.Stdout, "compacted 2 runs", "left 1 run with a warning")
	harness.Contains(t, result.Stderr, damaged)
	if left := leftovers(lab); len(left) != 3 || !slices.Contains(left, damaged) || !slices.Contains(left, notes) {
		t.Errorf("left: %q", left)
	}
	index := filepath.Join(lab.Store, "ada", "_manifest.jsonl")
	for name, harm := range map[string]func() error{"lost": func() error {
		return os.Remove(index)
	}, "cut short": func() error { return os.Truncate(index, 400) }} {
		harness.Must(t, harm())
		harness.Contains(t, lab.Run("gpureport", "list").Stderr, "_manifest.jsonl", "gpureport compact makes it again")
		harness.Contains(t, lab.Try("gpureport", "show", "3").Stderr, "gpureport compact makes it again")
		compact(lab)
		wantAnswers(lab, "after the index was "+name, before)
	}
	harness.Must(t, os.RemoveAll(filepath.Join(lab.Store, "ada", "date=2026-03-04")))
	harness.Contains(t, lab.Try("gpureport", "show", "3").Stderr, "its pack is missing")
	compact(lab)
	if len(lab.List()) != 2 {
		t.Errorf("after a day was removed: %+v", lab.List())
	}
}

func TestACompactedStoreIsPulledAndPushedOnce(t *testing.T) {
	l := newPushLab(t)
	addRuns(l.Lab, laterRun(1, 0))
	l.Run(l.push()...)
	addRuns(l.Lab, laterRun(2, 1))
	original := l.pulled("first")
	addRuns(original, laterRun(2, 1))
	compact(l.Lab)
	l.Run(l.push()...)
	if puts, _ := l.Puts(); len(puts) != 2 || slices.Max(slices.Collect(maps.Values(puts))) != 1 {
		t.Errorf("uploads: %v", puts)
	}
	harness.WantSameRuns(original, l.pulled("second"))
	desk := l.Elsewhere("third")
	desk.Run("gpureport", "pull", "file://"+l.Store)
	harness.WantSameRuns(original, desk)
	compact(desk)
	desk.Run("gpureport", "pull", "file://"+l.Store)
	if len(leftovers(desk)) > 0 {
		t.Errorf("pulled again: %q", leftovers(desk))
	}
}
