package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func importFixture(name string) string {
	return filepath.Join(harness.Root(), "internal", "transfer", "ingest", "testdata", name)
}

func importHasTheJob(t *testing.T, report harness.Report) {
	t.Helper()
	if report.State != "imported" || report.DurationS != 6 || report.GPUSeconds != 12 || len(report.GPUs) != 2 {
		t.Fatalf("%+v", report)
	}
	harness.Near(t, "utilization", report.GPUUtilPct, 50, 1e-9)
	harness.Near(t, "energy", report.EnergyJ, 2100, 1e-9)
}

func importLeftNothing(t *testing.T, lab *harness.Lab) {
	t.Helper()
	left, _ := filepath.Glob(lab.Path("gpureport-*"))
	if _, err := os.Stat(lab.Store); err == nil || len(left) > 0 {
		t.Errorf("the store was made, or these were left: %v", left)
	}
}

func TestReportsReadALogAndStoreNothing(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "")
	importHasTheJob(t, lab.Show(importFixture("dcgmi.txt"), "--interval", "2s"))
	importHasTheJob(t, harness.JSON[harness.Report](lab, "sh", "-c", `gzip <"$0" | gpureport show - --format json`,
		importFixture("smi.csv")))
	harness.Contains(t, lab.Run("gpureport", "compare", importFixture("smi.csv"), importFixture("dcgmi.txt"),
		"--interval", "2").Stdout, "smi", "dcgmi")
	harness.Contains(t, lab.Run("gpureport", "ranks", importFixture("dmon.log")).Stdout, "dmon.log (nvidia-smi dmon)")
	harness.Contains(t, lab.Run("gpureport", "export", importFixture("dmon.log"), "--tz", "+02:00").Stdout,
		"2026-03-14T07:30:06")
	for _, c := range []struct {
		code int
		says string
		args []string
	}{
		{1, "--interval", []string{"show", importFixture("dcgmi.txt")}},
		{1, "no such file", []string{"show", "missing.csv"}},
		{1, "Nothing was imported", []string{"import", importFixture("smi.csv"), importFixture("dcgmi.txt")}},
		{
			2, "did you mean power.draw",
			[]string{"import", importFixture("smi.csv"), "--columns", "timestamp,power.drew"},
		},
		{2, "Europe/Berlin", []string{"import", importFixture("smi.csv"), "--tz", "Mars"}},
	} {
		if result := lab.Try(append([]string{"gpureport"}, c.args...)...); result.Code != c.code ||
			result.Stdout != "" || !strings.Contains(result.Stderr, c.says) {
			t.Errorf("%v: %s", c.args, result)
		}
	}
	importLeftNothing(t, lab)
}

func TestExportsImportAsTheyWere(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "")
	for range 2 {
		lab.Run("gpureport", "import", importFixture("gpu-metrics.json"), "--run", "first")
	}
	if runs := lab.List(); len(runs) != 1 {
		t.Fatalf("%d runs", len(runs))
	}
	for _, format := range []string{"csv", "ndjson", "json", "parquet", "gpu-metrics"} {
		lab.Run("gpureport", "export", "first", "--format", format, "-o", "exported")
		report := lab.Show("./exported")
		importHasTheJob(t, report)
		if report.JobID != "4711" || report.GPUs[1].Node != "n7" || report.EnergyMethod != "integrated" {
			t.Errorf("%s: %+v", format, report)
		}
	}
}

func TestInterruptedImportLeavesNothing(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "")
	command := lab.Command("gpureport", "import", "-")
	in, err := command.StdinPipe()
	harness.Must(t, err)
	process := lab.StartCommand(command)
	// More than a pipe holds, so the import is under way once it is written.
	_, err = io.WriteString(in, "timestamp,gpu,util\n"+strings.Repeat("1773480600,0,1\n", 200_000))
	harness.Must(t, err)
	harness.Must(t, syscall.Kill(process.PID, syscall.SIGINT))
	if result := process.Wait(); result.Code != 130 {
		t.Error(result)
	}
	importLeftNothing(t, lab)
}

// publicLog says, by positions in its rows, what a real log holds. Position 0 is for none.
type publicLog struct {
	name, flags                    string
	time, gpu, util, power, memory int
	utilScale                      float64
}

// The figures are worked out here with none of the importer's code.
func TestPublicLogsMatchAPlainCalculation(t *testing.T) {
	t.Parallel()
	for _, log := range []publicLog{
		{
			"smi-02-noheader.csv",
			"--columns timestamp,utilization.gpu,utilization.memory,memory.used,memory.total," +
				"temperature.gpu,power.draw",
			1, 0, 2, 7, 4, 1,
		},
		{"smi-03-a6000-index.csv", "", 1, 2, 4, 0, 7, 1},
		{"smi-04-header-every-sample.csv", "", 1, 2, 5, 0, 7, 1},
		{"smi-06-unknown-error.csv", "", 1, 0, 0, 2, 0, 1},
		{"smi-07-a100-nounits-fast.csv", "", 1, 0, 2, 6, 0, 1},
		{"smi-08-3090-avg-vs-instant.csv", "", 1, 0, 2, 6, 0, 1},
		{"smi-09-h200.log", "", 1, 0, 3, 0, 0, 1},
		{"smi-12-noheader-no-time.log", "--columns utilization.gpu,memory.used --interval 1s", 0, 0, 1, 0, 2, 1},
		{"smi-13-t4-na.csv", "", 1, 2, 9, 21, 20, 1},
		{"smi-14-8xh100.csv", "", 1, 2, 9, 13, 20, 1},
		{
			"smi-16-noheader-nounits-one-row.log",
			"--columns timestamp,name,utilization.gpu,utilization.memory,memory.total,memory.free,memory.used", 1, 0, 3,
			0, 7, 1,
		},
		{"multi-01-nanogpt.csv", "", 1, 2, 4, 5, 0, 1},
		{"dmon-02-k520.dmon", "--interval 1s", 0, 1, 4, 2, 0, 1},
		{"dmon-03-v100.dmon", "--interval 1s", 0, 1, 4, 2, 0, 1},
		{"dmon-04-util-only.log", "--interval 1s", 0, 1, 2, 0, 0, 1},
		{"dcgmi-01.txt", "--interval 1s", 0, 1, 2, 0, 0, 100},
	} {
		t.Run(log.name, func(t *testing.T) {
			t.Parallel()
			path, lab, flags := harness.PublicLog(t, log.name), harness.New(t, ""), strings.Fields(log.flags)
			if len(flags) > 0 {
				refusal := lab.Try("gpureport", "import", path)
				for i := 0; i < len(flags); i += 2 {
					harness.Contains(t, refusal.Stderr, flags[i])
				}
				importLeftNothing(t, lab)
			}
			want, got := log.calculate(t, path), lab.Show(append(flags, path)...).GPUs
			if len(got) != len(want) {
				t.Fatalf("%d GPUs, want %d", len(got), len(want))
			}
			for _, gpu := range got {
				w := want[float64(gpu.Index)]
				if gpu.Samples != w.rows || (gpu.GPUUtilPct != nil) != (log.util > 0 && (w.utilS > 0 || w.rows == 1)) ||
					(gpu.EnergyJ != nil) != (log.power > 0 && w.rows > 1) {
					t.Fatalf("%+v, want %+v", gpu, w)
				}
				harness.Near(t, "seconds", &gpu.MeasuredGPUSeconds, w.seconds, 1e-4)
				if w.utilS > 0 {
					harness.Near(t, "utilization", gpu.GPUUtilPct, w.utilPctS/w.utilS, 1e-4)
				}
				if gpu.EnergyJ != nil {
					harness.Near(t, "energy", gpu.EnergyJ, w.joules, 1e-4)
				}
				if log.memory > 0 {
					harness.Near(t, "memory", gpu.MemUsedPeakMiB, w.peak, 0)
				}
			}
		})
	}
}

type publicFigures struct {
	rows                                              int
	at, watts, seconds, utilS, utilPctS, joules, peak float64
}

func (log publicLog) calculate(t *testing.T, path string) map[float64]*publicFigures {
	data, err := os.ReadFile(path)
	harness.Must(t, err)
	gpus := map[float64]*publicFigures{}
	for line := range strings.Lines(string(data)) {
		line = strings.TrimPrefix(strings.TrimSpace(line), "GPU ")
		if line == "" || line[0] < '0' || line[0] > '9' {
			continue
		}
		cells := strings.Split(line, ",")
		if len(cells) == 1 {
			cells = strings.Fields(line)
		}
		cells = slices.Insert(cells, 0, "0")
		number := func(at int) (float64, bool) {
			value, err := strconv.ParseFloat(strings.Fields(cells[at])[0], 64)
			return value, err == nil && at > 0
		}
		index, _ := number(log.gpu)
		if gpus[index] == nil {
			gpus[index] = &publicFigures{}
		}
		g := gpus[index]
		at := float64(g.rows)
		if log.time > 0 {
			stamp, err := time.Parse("2006-01-02 15:04:05.000",
				strings.NewReplacer("/", "-", "T", " ", "Z", "").Replace(cells[log.time]))
			harness.Must(t, err)
			at = float64(stamp.UnixMilli()) / 1e3
		}
		step := (at - g.at) * float64(min(g.rows, 1))
		if util, known := number(log.util); known {
			g.utilS, g.utilPctS = g.utilS+step, g.utilPctS+util*log.utilScale*step
		}
		watts, _ := number(log.power)
		used, _ := number(log.memory)
		g.rows, g.at, g.watts, g.seconds, g.joules, g.peak = g.rows+1, at, watts, g.seconds+step,
			g.joules+(g.watts+watts)/2*step, max(g.peak, used)
	}
	return gpus
}

func TestPublicScrapesAndGPUFlight(t *testing.T) {
	t.Parallel()
	lab, flight := harness.New(t, ""), harness.PublicLog(t, "gpufl-01-system.ndjson")
	lab.Run("gpureport", "import", flight, harness.PublicLog(t, "prom-01-a100-mig.prom"),
		harness.PublicLog(t, "prom-02-sentinel.prom"))
	data, err := os.ReadFile(flight)
	harness.Must(t, err)
	var joules, lastNS, lastMW float64
	samples := regexp.MustCompile(`"ts_ns":(\d+).*"power_mw":(\d+)`).FindAllStringSubmatch(string(data), -1)
	for i, sample := range samples {
		var ns, mw float64
		_, err := fmt.Sscan(sample[1]+" "+sample[2], &ns, &mw)
		harness.Must(t, err)
		joules, lastNS, lastMW = joules+float64(min(i, 1))*(mw+lastMW)/2e3*(ns-lastNS)/1e9, ns, mw
	}
	got := lab.Numbers(
		`SELECT count(*) FILTER (run_name LIKE 'gpufl%') AS flights, sum(energy_j) AS joules,
		count(*) FILTER (run_name LIKE 'prom%') AS scrapes,
		max(tensor_active_pct) AS tensor, max(power_w) AS watts, count(mem_temp_c) AS temperatures,
		max(pcie_tx_kbps) AS tx FROM gpu_samples`)
	for name, want := range map[string]float64{
		"flights": float64(len(samples)), "joules": joules, "scrapes": 2, "tensor": 92.926, "watts": 409.692,
		"temperatures": 1, "tx": 33011804.0 / 1024,
	} {
		harness.Near(t, name, got[name], want, 1e-4)
	}
}
