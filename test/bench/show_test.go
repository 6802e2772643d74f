//go:build bench

package bench

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	_ "github.com/duckdb/duckdb-go/v2" // the release that gpureport links
	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

var (
	showRuns   = []showRun{{1024, 1, 1}, {256, 24, 1}}
	showShared = []showRun{{1024, 1, 8}, {256, 24, 8}}
)

// BenchmarkShow sets the whole command, from start to exit, against a GROUP BY in a process that is already running.
func BenchmarkShow(b *testing.B) {
	for _, run := range slices.Concat(showRuns, showShared) {
		b.Run(run.String(), func(b *testing.B) {
			dir := run.store(b)
			showCheck(b, run, dir)
			for name, flags := range showKinds {
				b.Run(name, func(b *testing.B) {
					costs := showCosts(5, func() { showReport(b, dir, flags...) }, func() { showGroupBy(b, run, dir) })
					costs[0].reportAgainst(b, costs[1])
					b.ReportMetric(peakMB(b, showCommand(b, dir, flags...)), "peak-MB")
				})
			}
		})
	}
}

// BenchmarkShowSmall is the everyday case, in which starting DuckDB and planning its queries take the time.
func BenchmarkShowSmall(b *testing.B) {
	run := showRun{8, 1, 1}
	dir := run.store(b)
	showCheck(b, run, dir)
	costs := showCosts(41, func() { showReport(b, dir) }, centreTask(b, b.TempDir(), "sql", "SELECT 1"))
	costs[0].reportAgainst(b, costs[1])
}

// BenchmarkExport sorts and writes ten days of eight GPUs.
func BenchmarkExport(b *testing.B) {
	dir := showRun{8, 240, 1}.store(b)
	for _, format := range []string{"parquet", "csv"} {
		b.Run(format, func(b *testing.B) {
			command := centreCommand(b, dir, "export", showRunID, "--format", format)
			b.ResetTimer()
			b.ReportMetric(peakMB(b, command), "peak-MB")
		})
	}
}

func showKinds(yield func(name string, flags []string) bool) {
	_ = yield("figures", []string{"--no-findings"}) && yield("findings", nil)
}

// BenchmarkShowPandas asks pandas for figures only. It is slow enough that one run of it will do.
func BenchmarkShowPandas(b *testing.B) {
	python := harness.Tool(b, "pandas", "python")
	if exec.Command(python, "-c", "import pandas").Run() != nil {
		harness.Missing(b, "pandas (scripts/install-tools bench/pandas installs it)")
	}
	for _, run := range showRuns {
		b.Run(run.String(), func(b *testing.B) {
			dir := run.store(b)
			csvDir := showAsCSV(b, dir)
			theirs := showCosts(1, func() {
				output, err := exec.Command(python, filepath.Join("testdata", "show_pandas.py"),
					csvDir).CombinedOutput()
				if err != nil || bytes.Count(output, []byte("\n")) != run.gpus() {
					b.Fatalf("pandas: %v\n%.2000s", err, output)
				}
			})
			for name, flags := range showKinds {
				b.Run(name, func(b *testing.B) {
					showCosts(5, func() { showReport(b, dir, flags...) })[0].reportAgainst(b, theirs[0])
				})
			}
		})
	}
}

// showAsCSV copies a store's rows. The copy is over ten times as large, so it is not kept.
func showAsCSV(b *testing.B, dir string) string {
	csvDir, err := os.MkdirTemp(showDataDir(b), "csv-")
	harness.Must(b, err)
	b.Cleanup(func() { _ = os.RemoveAll(csvDir) })
	db := showDuckDB(b)
	defer func() { _ = db.Close() }()
	_, err = db.Exec(fmt.Sprintf("SET preserve_insertion_order = false; SET TimeZone = 'UTC'; "+
		"COPY (FROM %s) TO %s (FORMAT csv, FILE_SIZE_BYTES '256MB')",
		showFiles(dir), showQuote(csvDir)))
	harness.Must(b, err)
	unix.Sync() // or writing it back would slow what is timed
	return csvDir
}

// BenchmarkShowTenfold has ten times the ranks, and findings. Its baseline is the same report on the smaller run.
func BenchmarkShowTenfold(b *testing.B) {
	for _, run := range showRuns {
		b.Run(run.String(), func(b *testing.B) {
			large := showRun{10 * run.ranks, run.hours, 1}
			dir, largeDir := run.store(b), large.store(b)
			showCheck(b, large, largeDir)
			b.ReportMetric(peakMB(b, showCommand(b, largeDir)), "peak-MB")
			costs := showCosts(1, func() { showReport(b, largeDir) }, func() { showReport(b, dir) })
			costs[0].reportAgainst(b, costs[1])
		})
	}
}

// showCost is in seconds. The CPU time includes children's.
type showCost struct{ wall, cpu float64 }

func (c showCost) reportAgainst(b *testing.B, baseline showCost) {
	reportPair(b, "s", c.wall, baseline.wall)
	reportPair(b, "cpu-s", c.cpu, baseline.cpu)
}

// showCosts runs some tasks by turns, and gives each one's median.
func showCosts(rounds int, tasks ...func()) (medians []showCost) {
	walls, cpus := make([][]float64, len(tasks)), make([][]float64, len(tasks))
	for range rounds {
		for i, task := range tasks {
			start, used := time.Now(), showCPUTime()
			task()
			walls[i] = append(walls[i], time.Since(start).Seconds())
			cpus[i] = append(cpus[i], (showCPUTime() - used).Seconds())
		}
	}
	for i := range tasks {
		slices.Sort(walls[i])
		slices.Sort(cpus[i])
		medians = append(medians, showCost{walls[i][rounds/2], cpus[i][rounds/2]})
	}
	return medians
}

// showMedians is showCosts for the time on the clock alone.
func showMedians(rounds int, tasks ...func()) (seconds []float64) {
	for _, cost := range showCosts(rounds, tasks...) {
		seconds = append(seconds, cost.wall)
	}
	return seconds
}

func showMetrics(b *testing.B, seconds []float64, unit, baselineUnit string) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(seconds[0], unit)
	b.ReportMetric(seconds[1], baselineUnit)
	b.ReportMetric(seconds[0]/seconds[1], "ratio")
}

func showCPUTime() (total time.Duration) {
	for _, who := range []int{unix.RUSAGE_SELF, unix.RUSAGE_CHILDREN} {
		var usage unix.Rusage
		_ = unix.Getrusage(who, &usage) // it fails only for a bad argument
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}

func showCommand(b *testing.B, dir string, flags ...string) *exec.Cmd {
	return exec.Command(filepath.Join(harness.BinDir(b), "gpureport"),
		append([]string{"show", showRunID, "--dir", dir}, flags...)...)
}

func showReport(b *testing.B, dir string, flags ...string) []byte {
	command, warnings := showCommand(b, dir, flags...), &bytes.Buffer{}
	command.Stderr = warnings
	output, err := command.Output()
	if err != nil || warnings.Len() > 0 {
		b.Fatalf("%v: %v\n%s", command, err, warnings)
	}
	return output
}

// peakMB polls, since the peak that wait4 gives starts from this process's own.
func peakMB(b *testing.B, command *exec.Cmd) float64 {
	ended, kilobytes := make(chan error), 0
	harness.Must(b, command.Start())
	go func() { ended <- command.Wait() }()
	for {
		select {
		case err := <-ended:
			harness.Must(b, err)
			return float64(kilobytes) * 1024 / 1e6
		case <-time.After(2 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid))
			if _, peak, found := strings.Cut(string(status), "VmHWM:"); found {
				_, _ = fmt.Sscan(peak, &kilobytes)
			}
		}
	}
}

// showCheck makes sure that what is timed is a true report.
func showCheck(b *testing.B, run showRun, dir string) {
	var report struct {
		GPUs     int     `json:"gpu_count"`
		EnergyJ  float64 `json:"energy_j"`
		Findings []struct{ Kind string }
	}
	harness.Must(b, json.Unmarshal(showReport(b, dir, "--format", "json"), &report))
	want := showGroupBy(b, run, dir) / float64(run.ranksPerGPU)
	if report.GPUs != run.gpus() || report.EnergyJ < 0.999*want || report.EnergyJ > 1.001*want ||
		!slices.Contains(report.Findings, struct{ Kind string }{"throttled"}) {
		b.Fatalf("got %+v, want %d GPUs, %g J and a throttled card", report, run.gpus(), want)
	}
}

func showDuckDB(b *testing.B) *sql.DB {
	db, err := sql.Open("duckdb", fmt.Sprint("?threads=", min(runtime.GOMAXPROCS(0), 8))) // as many as gpureport takes
	harness.Must(b, err)
	return db
}

func showQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func showFiles(dir string) string {
	return "read_parquet(" + showQuote(filepath.Join(dir, "*", showRunID, "*.parquet")) + ")"
}

// showGroupBy is the baseline. It weights nothing, and counts a shared GPU once for each rank.
func showGroupBy(b *testing.B, run showRun, dir string) (joules float64) {
	db := showDuckDB(b)
	defer func() { _ = db.Close() }()
	rows, err := db.Query(
		"SELECT uuid, count(*), avg(gpu_util_pct), max(mem_used_mib), avg(power_w), sum(energy_j) FROM " +
			showFiles(dir) + " GROUP BY uuid")
	harness.Must(b, err)
	defer func() { _ = rows.Close() }()
	gpus := 0
	for ; rows.Next(); gpus++ {
		var uuid string
		var samples, util, memory, power, energy float64
		harness.Must(b, rows.Scan(&uuid, &samples, &util, &memory, &power, &energy))
		joules += energy
	}
	harness.Must(b, rows.Err())
	if gpus != run.gpus() {
		b.Fatalf("the baseline found %d GPUs", gpus)
	}
	return joules
}
