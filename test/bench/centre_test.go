//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func centreCommand(b *testing.B, dir string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(harness.BinDir(b), "gpureport"), append(args, "--dir", dir)...)
	command.Stderr = os.Stderr
	return command
}

func centreOutput(b *testing.B, dir string, args ...string) []byte {
	output, err := centreCommand(b, dir, args...).Output()
	harness.Must(b, err)
	return output
}

// centreTask prints to /dev/null, as the baselines do.
func centreTask(b *testing.B, dir string, args ...string) func() {
	return func() { harness.Must(b, centreCommand(b, dir, args...).Run()) }
}

// BenchmarkCentre makes its stores once, which takes most of its time.
func BenchmarkCentre(b *testing.B) {
	alone := centreShown.store(b)
	loose := centreLoose(b, alone)
	compacted := centreCompacted(b, loose)
	b.Run("show", func(b *testing.B) { centreShow(b, alone, loose, compacted) })
	b.Run("reports", func(b *testing.B) { centreReports(b, compacted) })
	b.Run("size", func(b *testing.B) { centreSize(b, loose, compacted) })
}

// centreShow sets a run among 100,000 against the same run alone, asked for in the same way.
func centreShow(b *testing.B, alone, loose, compacted string) {
	for _, way := range []struct{ name, dir, run string }{
		{"loose/id", loose, showRunID}, {"loose/job", loose, "4711"},
		{"compacted/id", compacted, showRunID}, {"compacted/job", compacted, "4711"},
		{"compacted/name", compacted, "pretrain"},
	} {
		b.Run(way.name, func(b *testing.B) {
			if !bytes.Equal(centreOutput(b, way.dir, "show", way.run), centreOutput(b, alone, "show", way.run)) {
				b.Fatal("the reports differ")
			}
			showMetrics(b, showMedians(41, centreTask(b, way.dir, "show", way.run),
				centreTask(b, alone, "show", way.run)), "show-s", "alone-s")
		})
	}
}

// centreReports sets each whole command, less the start-up of one that asks DuckDB for SELECT 1, against two
// queries in a running DuckDB. Both read every column of a Parquet table with list's rows; the second also prints them.
func centreReports(b *testing.B, dir string) {
	empty, db := b.TempDir(), showDuckDB(b)
	defer func() { _ = db.Close() }()
	query := func(statement string) func() {
		return func() {
			_, err := db.Exec(statement)
			harness.Must(b, err)
		}
	}
	table := showQuote(filepath.Join(b.TempDir(), "runs.parquet"))
	query("COPY (FROM read_parquet(" + showQuote(dir+"/*/_summaries/*/runs.parquet") +
		", hive_partitioning = false)) TO " + table)()
	var rows int
	var held float64
	harness.Must(b, db.QueryRow("SELECT count(*), sum(gpu_seconds) FROM "+table).Scan(&rows, &held))
	centreCheck(b, dir, rows, held)
	for _, report := range []string{"list", "list --format csv", "list --format json", "fleet", "fleet --by account"} {
		b.Run(strings.NewReplacer(" --format ", "-", " --", "-", " ", "-").Replace(report), func(b *testing.B) {
			format := map[bool]string{true: "json", false: "csv"}[strings.HasSuffix(report, "json")]
			seconds := showMedians(11, centreTask(b, dir, strings.Fields(report)...),
				centreTask(b, empty, "sql", "SELECT 1"),
				query("SELECT max(COLUMNS(*)) FROM "+table),
				query(fmt.Sprintf("COPY (FROM %s) TO '/dev/null' (FORMAT %s, USE_TMP_FILE false)", table, format)))
			b.ReportMetric(0, "ns/op")
			for i, unit := range []string{"command-s", "startup-s", "scan-s", "print-s"} {
				b.ReportMetric(seconds[i], unit)
			}
			b.ReportMetric((seconds[0]-seconds[1])/seconds[2], "ratio-scan")
			b.ReportMetric((seconds[0]-seconds[1])/seconds[3], "ratio-print")
		})
	}
}

// centreCheck makes sure that what is timed is a true report.
func centreCheck(b *testing.B, dir string, rows int, held float64) {
	var fleet struct {
		Total struct {
			Runs int     `json:"run_count"`
			Held float64 `json:"gpu_seconds"`
			Lost float64 `json:"lost_gpu_seconds"`
		}
	}
	harness.Must(b, json.Unmarshal(centreOutput(b, dir, "fleet", "--format", "json"), &fleet))
	listed := bytes.Count(centreOutput(b, dir, "list"), []byte("\n")) - 1
	if rows != *centreRuns || listed != rows || fleet.Total.Runs != rows || math.Abs(fleet.Total.Held/held-1) > 1e-6 ||
		fleet.Total.Lost == 0 {
		b.Fatalf("%d summaries with %g GPU-seconds, %d runs listed, and in fleet %+v", rows, held, listed, fleet.Total)
	}
}

func centreSize(b *testing.B, loose, compacted string) {
	b.ReportMetric(0, "ns/op")
	for name, store := range map[string]string{"loose": loose, "compacted": compacted} {
		var inodes, size float64
		harness.Must(b, filepath.WalkDir(store, func(_ string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			info, err := entry.Info()
			inodes++
			if err == nil && !info.IsDir() {
				size += float64(info.Size())
			}
			return err
		}))
		b.ReportMetric(inodes, "inodes-"+name)
		b.ReportMetric(size/1e6, "MB-"+name)
	}
}
