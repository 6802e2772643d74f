package ingest

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// emissions has a run of two GPUs with one row, and one of one GPU whose totals were flushed three times.
const emissions = `timestamp,project_name,run_id,duration,emissions,gpu_power,gpu_energy,energy_consumed,gpu_count,pue
2026-03-14T09:00:00,fit,a,3600.5,1,7,0.75,2,2,1.5
2026-03-14T12:00:10,fit,b,10,1,7,0.001,2,1,1.0
2026-03-14T12:00:20,fit,b,20,1,7,0.003,2,1,1.0
2026-03-14T13:00:00,fit,b,3600,1,7,0.2,2,1,1.0
2026-03-14T14:00:00,fit,c,60,1,0,0,2,,1.0
`

func TestCodeCarbon(t *testing.T) {
	check(t, emissions, Options{Zone: time.UTC},
		"1h0m0.5s | 1 rows, 0 %s, 900000 J, no MiB | 1 rows, 0 %s, 900000 J, no MiB | "+
			"1h0m0s | 3 rows, 0 %s, 720000 J, no MiB", "even share", "line 6 (no GPU energy)")
	refused(t, "timestamp,duration,emissions,energy_consumed\n2026-03-14T09:00:00,5,1,1\n", Options{}, "CodeCarbon")
}

func TestCodeCarbonWithSpreadsheetDateNumbers(t *testing.T) {
	const header = "timestamp,run_id,duration,emissions,gpu_energy,energy_consumed,gpu_count\n"
	for number, date := range map[string]string{
		"46095.3756944444": "2026-03-14T09:01:00", "46095": "2026-03-14T00:00:00",
	} {
		got := rowsOf(t, header+number+",a,60,1,0.004,1,1\n", Options{Zone: time.UTC})
		want := rowsOf(t, header+date+",a,60,1,0.004,1,1\n", Options{Zone: time.UTC})
		if len(want) != 1 || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %+v, want %+v", number, got, want)
		}
	}
}

func TestNvitopsRunningMeans(t *testing.T) {
	for durations, want := range map[[2]int]float64{{10, 20}: 100, {10, 10}: 60} {
		rows := rowsOf(t, fmt.Sprintf("a/gpu:0/gpu_utilization (%%)/mean,a/duration (s),a/timestamp\n"+
			"20,%d,1773480600\n60,%d,1773480610\n", durations[0], durations[1]), Options{})
		if got, _ := rows[1].Values.Get(record.GPUUtil); got != want {
			t.Errorf("after %v s: got %g%%, want %g", durations, got, want)
		}
	}
}

func importFiles(t *testing.T, files ...string) (all []string) {
	t.Helper()
	dir := t.TempDir()
	_, err := Import(t.Context(), &Request{Files: files, Dir: dir, User: "ada"})
	must(t, err)
	for _, run := range runsIn(t, dir) {
		all = append(all, run.First().RunName+": "+figures(run))
	}
	return slices.Sorted(slices.Values(all))
}

func TestAChartOfTwoRuns(t *testing.T) {
	chart := `"Relative Time (Process)","a - system/gpu.0.gpu","a - system/gpu.0.gpu__MIN","b - system/gpu.0.gpu"` +
		"\n" + loop(`"#","50","1",""`+"\n"+`"#.5","","","20"`+"\n")
	got := importFiles(t, save(t, t.TempDir(), "chart.csv", chart))
	if !slices.Equal(got, []string{"a: 6s | 4 rows, 300 %s, no J, no MiB", "b: 6s | 4 rows, 120 %s, no J, no MiB"}) {
		t.Error(got)
	}
}

func TestMLflowsFilesAreOneLog(t *testing.T) {
	run, contents := filepath.Join(t.TempDir(), "a1"), map[string]string{}
	for _, line := range strings.Fields(strings.ReplaceAll(fixture(t, "tracker-mlflow.csv"), " ", ""))[1:] {
		cells := strings.Split(line, ",")
		contents[cells[2]] += cells[4] + " " + cells[5] + " " + cells[3] + "\n"
	}
	var files []string
	for key, points := range contents {
		files = append(files, save(t, run, "metrics/"+key, points))
	}
	for _, named := range [][]string{{run}, files} {
		if got := importFiles(t, named...); !slices.Equal(got, []string{"a1: " + theJob}) {
			t.Error(got)
		}
	}
}

func TestAFlatObjectWithSeveralGPUs(t *testing.T) {
	check(t, loop(`{"ts":177348060#,"gpu0_util":50,"gpu1_util":20}`+"\n"), Options{},
		"6s | 4 rows, 300 %s, no J, no MiB | 4 rows, 120 %s, no J, no MiB")
}

func TestWindows1252KeepsItsFigures(t *testing.T) {
	rows := rowsOf(t, "time;gpu;Temp (\xb0C);mem\n1773480600;0;61\xa0\xb0C;24\xa0576\n", Options{})
	celsius, _ := rows[0].Values.Get(record.Temp)
	if used, _ := rows[0].Values.Get(record.MemUsed); celsius != 61 || used != 24576 {
		t.Errorf("%g °C, %g MiB", celsius, used)
	}
}

func TestAnObjectOfColumns(t *testing.T) {
	for _, contents := range []string{
		`{"_timestamp":{"0":1773480600,"1":1773480601,"2":1773480602},"system.gpu.0.gpu":{"0":9,"1":null,"2":50}}`,
		`{"_timestamp": [1773480600, 1773480601, 1773480602], "system.gpu.0.gpu": [9, NaN, 50]}`,
	} {
		check(t, contents, Options{}, "2s | 2 rows, 100 %s, no J, no MiB")
	}
}
