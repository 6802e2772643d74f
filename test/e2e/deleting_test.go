package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestAnAmbiguousAgeDeletesNothing(t *testing.T) {
	lab := newPushLab(t)
	addRuns(lab.Lab, laterRun(1, 0))
	before := lab.Contents()
	for age, advice := range map[string]string{
		"3m": "90d for months, or 3min", "1M": "30d", "1.5m": "45d", "30": "30d", "6mo": "90d", "1y": "365d",
	} {
		harness.Contains(t, lab.Try("gpureport", "compact", "--yes", "--delete-older-than", age).String(),
			"status 2", advice)
		pushed := lab.Try("gpuagent", "push", "--yes", "--delete-after", age, lab.url)
		harness.Contains(t, pushed.String(), "status 2", advice)
	}
	harness.Contains(t, lab.Try("gpureport", "compact", "--yes", "--delete-older-than", "0").String(), "status 2", "0s")
	if !maps.Equal(before, lab.Contents()) {
		t.Error("the store changed")
	}
}

func TestDeletingNearlyAllNeedsAConfirmation(t *testing.T) {
	lab := findingsLab(t, laterRun(1, 0), laterRun(2, 1)).With("TZ=UTC")
	compact(lab)
	lab.Run("rm", "store/ada/_manifest.jsonl") // the count must not depend on it
	deleteAll := []string{"gpureport", "compact", "--delete-older-than", "2026-06-01"}
	const cutOff = "ended before 2026-06-01 00:00:00 UTC"
	harness.Contains(t, lab.Try(deleteAll...).String(), "status 1", "2 of 2 finished runs "+cutOff, "--yes")
	harness.Contains(t, lab.Run(append(deleteAll, "--dry-run")...).Stdout, "would delete 2 runs that "+cutOff)
	answering := func(answer string) string {
		command := lab.Command(deleteAll...)
		master, terminal, err := pty.Open()
		harness.Must(t, err)
		defer func() { _, _ = master.Close(), terminal.Close() }()
		_, err = master.WriteString(answer + "\n")
		harness.Must(t, err)
		command.Stdin, command.Stderr = terminal, terminal
		printed, _ := command.Output()
		return string(printed)
	}
	answering("")
	if len(lab.List()) != 2 {
		t.Fatal("runs went unconfirmed")
	}
	harness.Contains(t, answering("y"), "deleted 2 runs that "+cutOff)
	if len(lab.List()) != 0 {
		t.Error("runs are left")
	}
}

func TestCompactRemovesOnlyItsOwnFiles(t *testing.T) {
	lab := findingsLab(t, laterRun(1, 0))
	compact(lab)
	addRuns(lab, laterRun(2, 1))
	lab.Run("sh", "-c", `cd store/ada; mkdir empty notes; cp slurm-lab-2/*.parquet slurm-lab-2/backup.parquet
		for day in date=*; do cp $day/*.parquet $day/backup.parquet; done
		for name in .draft.tmp notes/x.orders slurm-lab-2/x.orders slurm-lab-2/.draft.tmp slurm-lab-2/a.parquet;
			do echo mine >$name; done
		find . -exec touch -d '3 days ago' {} +`)
	foreign := func() string {
		return lab.Run("sh", "-c",
			`find store -name empty -o -name '*.orders' -o -name .draft.tmp -o -name '[ab]*.parquet' | sort`).Stdout
	}
	before := foreign()
	wantCompacted(lab, compacted{Runs: 1, Files: 1})
	wantCompacted(lab, compacted{Deleted: 2}, "--delete-older-than", "0s", "--yes")
	if after := foreign(); after != before || strings.Count(after, "\n") != 8 {
		t.Errorf("there were\n%s\nand now are\n%s", before, after)
	}
}

func TestARunInTwoStoresIsJudgedByItsLastPart(t *testing.T) {
	first, last := laterRun(1, 0), laterRun(1, 0)
	last.StepID, last.Length, last.Interval = "1", 72*time.Hour, time.Hour
	lab := findingsLab(t, first, laterRun(2, 0))
	site := lab.Elsewhere("site")
	addRuns(site, last)
	lab = lab.With("GPUWRAP_SITE_DIR=" + site.Store)
	before := goodAnswers(lab, "show 1 --format json")
	wantCompacted(lab, compacted{Deleted: 1, Runs: 1, Files: 1}, "--delete-older-than", "2026-03-04")
	wantCompacted(lab, compacted{}, "--delete-older-than", "2026-03-04")
	wantAnswers(lab, "after deleting", before)
}

func TestPullLeavesOutWhatWasDeletedHere(t *testing.T) {
	node := findingsLab(t, laterRun(1, 0), laterRun(2, 24*40))
	desk, source := node.Elsewhere("desk"), "file://"+node.Store
	desk.Run("gpureport", "pull", source)
	compact(desk, "--delete-older-than", "2026-03-20")
	addRuns(node, laterRun(3, 0))
	harness.Contains(t, desk.Run("gpureport", "pull", source).Stdout, "copied 1 file", "left out 1 file deleted here")
	desk.Run("gpureport", "pull", "--restore", source)
	if len(desk.List()) != 3 {
		t.Errorf("%+v", desk.List())
	}
}

func TestPushDeletesWholeRunsAndAsksBeforeTakingAll(t *testing.T) {
	l := newPushLab(t)
	wide := laterRun(1, 0)
	wide.Nodes = []string{"n1", "n2"}
	addRuns(l.Lab, wide)
	files, old := l.Files(".parquet"), time.Now().Add(-49*time.Hour)
	harness.Must(t, os.Chtimes(files[0], old, old))
	harness.Contains(t, l.Run(l.push("--delete-after", "2d", "--yes")...).Stdout, "deleted 0 uploaded files")

	harness.Must(t, os.Chtimes(files[1], old, old))
	backup := filepath.Join(filepath.Dir(files[0]), "zz-backup.parquet")
	l.Run("cp", "-p", files[0], backup)
	l.fails(l.Lab, 1, l.push("--delete-after", "2d"), "1 of 1 finished run here (2 files)", "--yes")
	if len(l.Files(".parquet")) != 3 || len(l.Keys()) != 2 {
		t.Fatalf("the store has %q, and the receiver %q", l.Files(""), l.Keys())
	}
	harness.Contains(t, l.Run(l.push("--delete-after", "2d", "--yes")...).Stdout,
		"deleted 2 uploaded files here from before 20")
	if left := l.Files(".parquet"); len(left) != 1 || left[0] != backup {
		t.Errorf("left: %q", left)
	}
}
