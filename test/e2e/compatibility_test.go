package e2e

import (
	"os"
	"path/filepath"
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
	query := `SELECT "` + strings.ReplaceAll(columns, ",", `", "`) + `" FROM samples ORDER BY run_id, task_rank, seq, index`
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
	if sealed.State != "failed" || *sealed.ExitCode != 3 || sealed.RankCount != 2 || sealed.Labels["team"] != "a" || sealed.Phases[1].Name != "train" ||
		killed.State != "killed" || lab.Show("no-gpus").State != "completed" {
		t.Errorf("%+v\n%+v", sealed, killed)
	}
}
