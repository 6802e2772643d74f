package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// testdata/format1 was written by the first release, and format1.csv is every row of it. Change neither.
func TestTheFirstFormatReadsWhole(t *testing.T) {
	lab := newLab(t, "")
	stored := filepath.Join(harness.Root(), "test/e2e/testdata/format1")
	lab.Run("sh", "-c", `cp -r "$0" store && find store -type f -exec touch -d '1 hour ago' {} +`, stored)
	want, err := os.ReadFile(stored + ".csv")
	harness.Must(t, err)
	columns, _, _ := strings.Cut(string(want), "\n")
	query := `SELECT "` + strings.ReplaceAll(columns, ",",
		`", "`) + `" FROM samples ORDER BY run_id, task_rank, seq, index`
	if got := lab.Run("gpureport", "sql", "--format", "csv", query); got.Stdout != string(want) || got.Stderr != "" {
		t.Error(got)
	}

	fromSamples := lab.Run("gpureport", "sql", "--format", "csv",
		"SELECT DISTINCT recording_id, seq, node, job_cpu_pct, job_rss_mib FROM samples ORDER BY ALL")
	host := lab.Run("gpureport", "sql", "--format", "csv",
		"SELECT recording_id, seq, node, job_cpu_pct, job_rss_mib FROM host ORDER BY ALL")
	if host.Stdout != fromSamples.Stdout || lab.Number("count(job_rss_mib) FROM host") == 0 {
		t.Errorf("its host view is %v\nand its GPU rows have %v", host, fromSamples)
	}

	sealed, killed := lab.Show("sealed"), lab.Show("killed")
	harness.Near(t, "the sealed run's energy", sealed.EnergyJ, 3038.779, 1e-6)
	harness.Near(t, "its work", sealed.Work, 100, 0)
	harness.Near(t, "the killed run's energy", killed.EnergyJ, 1205.2, 1e-6)
	if sealed.State != "failed" || *sealed.ExitCode != 3 || sealed.RankCount != 2 || sealed.Labels["team"] != "a" ||
		sealed.Phases[1].Name != "train" ||
		killed.State != "killed" || lab.Show("no-gpus").State != "completed" {
		t.Errorf("%+v\n%+v", sealed, killed)
	}
}

// The first release wrote and compacted testdata/format1-compacted, and gave the figures in format1-compacted.json.
// One killed job's journal is in a pack, and another's is not. Change neither.
// What rests on the rules is left out, and so is fleet's utilization, in which that release disagreed with itself.
func TestAStoreThatTheFirstReleaseCompactedKeepsItsFigures(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "")
	stored := filepath.Join(harness.Root(), "test/e2e/testdata/format1-compacted")
	lab.Run("sh", "-c", `cp -r "$0" store && find store -type f -exec touch -d '1 hour ago' {} +`, stored)
	data, err := os.ReadFile(stored + ".json")
	harness.Must(t, err)
	var questions []struct {
		Args   []string
		Answer any
	}
	harness.Must(t, json.Unmarshal(data, &questions))
	check := func(when string) {
		for _, q := range questions {
			result := lab.Run(slices.Concat([]string{"gpureport"}, q.Args, []string{"--format", "json"})...)
			var got any
			harness.Must(t, json.Unmarshal([]byte(result.Stdout), &got))
			wantWithin(t, fmt.Sprint(when, q.Args), got, q.Answer)
			if result.Stderr != "" {
				t.Errorf("%s%q warned: %s", when, q.Args, result.Stderr)
			}
		}
	}
	check("as it was: ")
	wantCompacted(lab, compacted{Runs: 1, Files: 1, Journals: 1, Refreshed: 5})
	check("compacted again: ")
	if lab.Read("store/ada/_compacted.index") != "" {
		t.Error("the old index is still there")
	}
}

// wantWithin checks that some JSON has all that an earlier answer had.
func wantWithin(t *testing.T, path string, got, want any) {
	t.Helper()
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for key, value := range want {
			if _, kept := object[key]; !kept {
				t.Errorf("%s has lost %s", path, key)
			}
			wantWithin(t, path+"."+key, object[key], value)
		}
	case []any:
		list, _ := got.([]any)
		if len(list) != len(want) {
			t.Fatalf("%s is %v, want %v", path, got, want)
		}
		for i := range want {
			wantWithin(t, fmt.Sprintf("%s[%d]", path, i), list[i], want[i])
		}
	case float64:
		if number, ok := got.(float64); !ok || math.Abs(number-want) > 1e-6*math.Abs(want)+1e-9 {
			t.Errorf("%s is %v, want %v", path, got, want)
		}
	default:
		if got != want {
			t.Errorf("%s is %v, want %v", path, got, want)
		}
	}
}
