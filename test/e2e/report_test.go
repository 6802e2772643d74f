package e2e

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

var epoch = record.TimeOf(time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC))

// written is a recording made to order, so that its figures are exact: 100 W and 50% unless told otherwise.
type written struct {
	record.Task
	start, seconds int
	gpus           []string
	util           func(second int) float64
	gap            [2]int // seconds with no rows
	host           record.Host
	labels         map[string]string
	exitCode       int
}

func (w written) into(lab *harness.Lab) {
	w.User, w.Node, w.Orchestrator = cmp.Or(w.User, "ada"), cmp.Or(w.Node, "n1"), cmp.Or(w.Orchestrator, record.Slurm)
	w.RunID = cmp.Or(w.RunID, "slurm-"+w.JobID)
	began := epoch.Add(time.Duration(w.start) * time.Second)
	facts := &record.Facts{
		FormatVersion: record.FormatVersion, RecordingID: rand.Text(), Source: record.SourceWrap, Task: w.Task,
		IntervalS: 1, Labels: w.labels, Host: w.host,
		Command: []string{"train"}, StartedAt: began, End: &record.End{
			At: began.Add(time.Duration(w.seconds) * time.Second), ExitCode: &w.exitCode,
		}, Choice: record.Choice{Settled: true},
	}
	for i, uuid := range w.gpus {
		facts.GPUs = append(facts.GPUs,
			record.GPU{UUID: uuid, Index: i, Name: "Simulated NVIDIA H100 80GB HBM3", Allocated: true})
	}
	_, err := store.WriteSealed(lab.Store, facts, func(add func(*record.Tick) error) (err error) {
		for second := 0; second <= w.seconds && err == nil; second++ {
			if second > w.gap[0] && second < w.gap[1] {
				continue
			}
			row := record.Row{Duration: time.Second, EnergyMethod: record.EnergyFromCounter}
			if second == 0 || second == w.gap[1] {
				row.Duration = 0
			}
			row.Values.Set(record.GPUUtil, 50)
			if w.util != nil {
				row.Values.Set(record.GPUUtil, w.util(second))
			}
			row.Values.Set(record.Power, 100)
			row.Values.Set(record.Energy, 100*row.Duration.Seconds())
			tick := record.Tick{At: began.Add(time.Duration(second) * time.Second)}
			for row.GPU = range w.gpus {
				tick.Rows = append(tick.Rows, row)
			}
			err = add(&tick)
		}
		return err
	})
	harness.Must(lab.T, err)
}

func wantTotals(t *testing.T, lab *harness.Lab, run string, duration, held, measured float64, gpus int) {
	t.Helper()
	shown := lab.Show(run)
	listed := lab.List()[slices.IndexFunc(lab.List(), func(r harness.Report) bool { return r.RunID == shown.RunID })]
	for _, report := range []harness.Report{shown, listed} {
		harness.Near(t, "duration", &report.DurationS, duration, 1e-9)
		harness.Near(t, "time held", &report.GPUSeconds, held, 1e-9)
		harness.Near(t, "time measured", &report.MeasuredGPUSeconds, measured, 1e-9)
		harness.Near(t, "energy", report.EnergyJ, 100*measured, 1e-9)
		if *report.GPUCount != gpus {
			t.Errorf("%d GPUs, want %d", *report.GPUCount, gpus)
		}
	}
	for _, view := range []string{"gpu_samples", "ranks", "runs"} {
		harness.Near(t, "energy in "+view, new(lab.Number(
			fmt.Sprintf("sum(energy_j) FROM %s WHERE run_id = '%s'", view, shown.RunID))), 100*measured, 1e-9)
	}
}

func TestRanksThatShareGPUsCountThemOnce(t *testing.T) {
	lab := newLab(t, "")
	for rank := range 8 {
		written{
			Task: record.Task{JobID: "1", TaskRank: rank}, seconds: 10, gpus: strings.Fields("a b c d e f g h"),
		}.into(lab)
	}
	wantTotals(t, lab, "1", 10, 80, 80, 8)
	if raw := lab.Number("sum(energy_j) FROM samples"); raw != 64000 {
		t.Errorf("the raw view has %g J", raw)
	}
}

func TestTheFirstRecordingOwnsAndOthersFillItsGaps(t *testing.T) {
	lab := newLab(t, "")
	written{
		Task: record.Task{JobID: "1", StepID: "batch"}, seconds: 20, gap: [2]int{5, 15}, gpus: []string{"a"},
		util: func(int) float64 { return 100 },
	}.into(lab)
	written{
		Task: record.Task{JobID: "1", StepID: "0"}, start: 10, seconds: 20, gpus: []string{"a"},
		util: func(int) float64 { return 0 },
	}.into(lab)
	wantTotals(t, lab, "1", 30, 30, 25, 1)
	harness.Near(t, "utilization", lab.Show("1").GPUUtilPct, 40, 1e-9)
}

func TestStepsInTurnAndAttempts(t *testing.T) {
	lab := newLab(t, "")
	written{Task: record.Task{JobID: "1", StepID: "0"}, seconds: 10, gpus: []string{"a", "b"}, exitCode: 1}.into(lab)
	written{Task: record.Task{JobID: "1", StepID: "1"}, start: 15, seconds: 5, gpus: []string{"c", "d"}}.into(lab)
	written{
		Task: record.Task{JobID: "1", StepID: "0", Attempt: 1}, start: 3 * 86400, seconds: 10,
		gpus: []string{"e", "f", "g"},
	}.into(lab)
	wantTotals(t, lab, "1", 30, 60, 60, 3)
	if report := lab.Show("1"); report.State != "completed" || report.Attempts[0].State != "failed" {
		t.Errorf("%+v", report)
	}
}

func TestClockStepsAndSkewChangeNothing(t *testing.T) {
	lab := newLab(t, "")
	// The second node's clock is an hour ahead.
	written{
		Task: record.Task{JobID: "1", StepID: "0"}, seconds: 10, gpus: []string{"a"}, host: record.Host{BootID: "x"},
	}.into(lab)
	written{
		Task: record.Task{JobID: "1", StepID: "0", TaskRank: 1, Node: "n2"}, start: 3600, seconds: 10,
		gpus: []string{"b"}, host: record.Host{BootID: "y"},
	}.into(lab)
	wantTotals(t, lab, "1", 10, 20, 20, 2)
	// The clock is set back between two steps, so that they seem to overlap.
	written{
		Task: record.Task{JobID: "2", StepID: "0"}, seconds: 10, gpus: []string{"a"},
		host: record.Host{BootID: "x", MonotonicUS: 100e6},
	}.into(lab)
	written{
		Task: record.Task{JobID: "2", StepID: "1"}, start: -2, seconds: 10, gpus: []string{"a"},
		host: record.Host{BootID: "x", MonotonicUS: 110e6},
	}.into(lab)
	wantTotals(t, lab, "2", 20, 20, 20, 1)
}

func TestFindingARun(t *testing.T) {
	lab := newLab(t, "")
	result := lab.Try("gpureport")
	if result.Code != 1 || len(lab.List()) != 0 {
		t.Error(result)
	}
	harness.Contains(t, result.Stderr, lab.Store, "gpuwrap -- COMMAND")

	written{Task: record.Task{JobID: "7", RunName: "baseline"}, seconds: 2, gpus: []string{"a"}}.into(lab)
	written{Task: record.Task{JobID: "7"}, start: 90 * 86400, seconds: 3, gpus: []string{"a"}}.into(lab)
	written{
		Task: record.Task{JobID: "4712", ArrayJobID: "4711", ArrayTaskID: "7"}, start: 10, seconds: 4,
		gpus: []string{"a"},
	}.into(lab)
	written{
		Task: record.Task{Orchestrator: record.Flux, RunID: "flux-f2x", JobID: "ƒ2x", StepID: "ƒ9y"}, start: 20,
		seconds: 5, gpus: []string{"a"},
	}.into(lab)
	for name, seconds := range map[string]float64{
		"baseline": 2, "slurm-7": 2, "slurm-7.2": 3, "ada/slurm-7.2": 3, "4712": 4, "4711_7": 4, "ƒ2x": 5,
		"f2x": 5, "f9y": 5,
	} {
		if got := lab.Show(name).DurationS; got != seconds {
			t.Errorf("%s found a run of %g s, want %g", name, got, seconds)
		}
	}
	if latest := harness.JSON[harness.Report](lab, "gpureport", "--format", "json"); latest.RunID != "slurm-7.2" {
		t.Errorf("the latest run is %s", latest.RunID)
	}
	harness.Contains(t, lab.Try("gpureport", "show", "7").Stderr, "ambiguous", "slurm-7 ", "slurm-7.2")
	if lines := strings.Split(lab.Try("gpureport", "show", "basline").Stderr,
		"\n"); !strings.Contains(lines[2], "baseline") {
		t.Errorf("the nearest run must come first: %q", lines)
	}
	elsewhere := lab.With("GPUWRAP_DIR=/nonexistent")
	for _, args := range []string{
		"--dir store --format json show 4712", "show --dir=store 4712 --format=json",
		"show 4712 --format json --dir store",
	} {
		if got := harness.JSON[harness.Report](elsewhere,
			append([]string{"gpureport"}, strings.Fields(args)...)...); got.JobID != "4712" {
			t.Errorf("%s: %+v", args, got)
		}
	}
	for _, args := range []string{
		"show --format xml", "shwo", "compare 4712", "list --since soon", "list --state done", "show --dir", "sql",
		"show 1 2", "export --format xls",
	} {
		if result := lab.Try(append([]string{"gpureport"}, strings.Fields(args)...)...); result.Code != 2 ||
			result.Stdout != "" || result.Stderr == "" {
			t.Errorf("%s: %v", args, result)
		}
	}
}

func TestListFilters(t *testing.T) {
	lab := newLab(t, "")
	written{
		Task: record.Task{JobID: "1", RunName: "llama-7b"}, seconds: 2,
		labels: map[string]string{"team": "nlp", "lr": "3"},
	}.into(lab)
	written{
		Task: record.Task{JobID: "2", JobName: "llama-70b", User: "bob"}, start: 86400, seconds: 2, exitCode: 1,
		labels: map[string]string{"team": "cv"},
	}.into(lab)
	written{Task: record.Task{JobID: "3", ArrayJobID: "9", ArrayTaskID: "0"}, start: 2 * 86400, seconds: 2}.into(lab)
	for filter, want := range map[string]string{
		"": "321", "--name llama-7b": "1", "--name llama*": "21", "--label team": "21",
		"--label team=nlp --label lr=3": "1",
		"--label team=cv --label lr":    "", "--user bob": "2", "--state failed": "2",
		"--state failed,completed": "321", "--array 9": "3",
		"--since 2026-03-02": "32", "--until 2026-03-02": "21",
		"--since 2026-03-01T12:00:01 --until 2026-03-01T13:00": "1", "--since 1h": "", "--since 900w": "321",
	} {
		got := ""
		for _, run := range lab.List(strings.Fields(filter)...) {
			got += run.JobID
		}
		if got != want {
			t.Errorf("list %s gave jobs %q, want %q", filter, got, want)
		}
	}
}

func TestTheFixedKeysAreAllThere(t *testing.T) {
	lab := newLab(t, steadyCard).With("CUDA_VISIBLE_DEVICES=")
	lab.Run("gpuwrap", "--", "true")
	keys := strings.Fields("format_version run_id run_name orchestrator job_id state exit_code started_at duration_s " +
		"rank_count gpu_count gpu_seconds measured_gpu_seconds gpu_util_pct energy_j")
	shown := harness.JSON[map[string]json.RawMessage](lab, "gpureport", "show", "--format", "json")
	for _, object := range append(
		harness.JSON[[]map[string]json.RawMessage](lab, "gpureport", "list", "--format", "json"), shown) {
		for _, key := range keys {
			if wantNull := slices.Contains([]string{"run_name", "job_id", "gpu_util_pct", "energy_j"},
				key); object[key] == nil || (string(object[key]) == "null") != wantNull {
				t.Errorf("%s is %s", key, object[key])
			}
		}
	}
	if string(shown["gpus"]) != "[]" || string(shown["findings"]) != "[]" || len(lab.Files(".parquet")) != 1 ||
		lab.Number("count(*) FROM samples") != 0 {
		t.Errorf("a rank with no GPUs: gpus %s, findings %s", shown["gpus"], shown["findings"])
	}
}

func TestExports(t *testing.T) {
	lab := newLab(t, "")
	for rank := range 2 {
		written{Task: record.Task{JobID: "1", TaskRank: rank}, seconds: 4, gpus: []string{"a", "b"}}.into(lab)
	}
	for _, file := range []string{"out.csv", "out.ndjson", "out.json", "out.parquet"} {
		for flag, want := range map[string]float64{"--raw=false": 800, "--raw": 1600} {
			lab.Run("gpureport", "export", "1", "-o", file, flag)
			if got := lab.Numbers("SELECT sum(energy_j) AS energy, count(temp_c) AS temps FROM '" + file +
				"'"); *got["energy"] != want || *got["temps"] != 0 {
				t.Errorf("%s %s has %g J and %g temperatures", file, flag, *got["energy"], *got["temps"])
			}
		}
	}
	decoder, snapshots := json.NewDecoder(
		strings.NewReader(lab.Run("gpureport", "export", "1", "--format", "gpu-metrics").Stdout)), 0
	for ; decoder.More(); snapshots++ {
		var snapshot struct {
			Environment struct{ Orchestrator string }
			Devices     []struct{ GPUUtilization, TemperatureCelsius *int }
		}
		harness.Must(t, decoder.Decode(&snapshot))
		if snapshot.Environment.Orchestrator != "slurm" || len(snapshot.Devices) != 2 ||
			*snapshot.Devices[1].GPUUtilization != 50 || snapshot.Devices[1].TemperatureCelsius != nil {
			t.Errorf("%+v", snapshot)
		}
	}
	if snapshots != 5 {
		t.Errorf("%d snapshots, want 5", snapshots)
	}
	if result := lab.Try("gpureport", "export", "nope", "-o", "out.csv"); result.Code != 1 ||
		lab.Read("out.csv") == "" {
		t.Errorf("a failed export must keep the old file: %v", result)
	}
}

func TestSQLValuesAndErrors(t *testing.T) {
	lab := newLab(t, "")
	const query = "SELECT 1.50 AS d, 170141183460469231731687303715884105727 AS huge, DATE '2026-03-01' AS day, [1, " +
		"NULL] AS list, {'a': 'x'} AS s, 'nan'::DOUBLE AS nan, -1 AS n, '-1' AS n"
	harness.Contains(t, lab.Run("gpureport", "sql", "--format", "json", query).Stdout,
		`{"d":1.5,"huge":170141183460469231731687303715884105727,"day":"2026-03-01","list":[1,null],"s":{"a":"x"},`+
			`"nan":null,"n":-1,"n_1":"-1"}`)
	harness.Contains(t, lab.Run("gpureport", "sql", "--format", "csv", query).Stdout, ",-1,'-1\n")
	if result := lab.Try("gpureport", "sql", "SELECT nope FROM samples"); result.Code != 1 ||
		!strings.Contains(result.Stderr, "nope") {
		t.Error(result)
	}
}

func TestTextFitsEightyColumns(t *testing.T) {
	lab := newLab(t, "")
	long := strings.Repeat("a-long-name-", 12)
	written{
		Task: record.Task{JobID: "1", RunName: long, Node: long}, seconds: 60, gpus: []string{"GPU-0"},
		labels: map[string]string{long: long},
	}.into(lab)
	for node := range 64 {
		w := written{
			Task: record.Task{
				JobID: "2", StepID: "0", TaskRank: node, WorldSize: 64, Node: fmt.Sprint("node", node),
			},
			seconds: 6, util: func(int) float64 { return float64(node) },
		}
		for gpu := range 64 {
			w.gpus = append(w.gpus, fmt.Sprintf("GPU-%04x%04x-0000-0000-0000-000000000000", node, gpu))
		}
		w.into(lab)
	}
	for _, args := range []string{"show 1", "show 2", "ranks 1", "ranks 2", "compare 1 2 1 2 1 2"} {
		text := lab.Run(append([]string{"gpureport"}, strings.Fields(args)...)...).Stdout
		for line := range strings.SplitSeq(text, "\n") {
			if utf8.RuneCountInString(line) > 80 || strings.Contains(line, "\x1b") {
				t.Errorf("%s: %q", args, line)
			}
		}
		if lines := strings.Count(text, "\n"); args == "show 2" && (lines > 70 || !strings.Contains(text, "4,096")) {
			t.Errorf("4,096 GPUs take %d lines:\n%s", lines, text)
		}
	}
	listed := onPTY(lab, "sh", "-c", "NO_COLOR=1 gpureport list 2>/dev/null").output()
	for line := range strings.SplitSeq(listed, "\r\n") {
		if utf8.RuneCountInString(line) > 80 {
			t.Errorf("list on a terminal: %q", line)
		}
	}
	if all := lab.Run("gpureport", "show", "2", "--all").Stdout; strings.Count(all, "GPU-00") < 4096 {
		t.Error("--all left GPUs out")
	}
}

func TestColourOnATerminalOnly(t *testing.T) {
	lab := newLab(t, "")
	written{Task: record.Task{JobID: "1"}, seconds: 100, gpus: []string{"a"}, util: func(second int) float64 {
		return float64(second)
	}}.into(lab)
	harness.Contains(t, onPTY(lab, "gpureport").output(), "\x1b[32m", "▁", "▄", "█")
	if plain := onPTY(lab.With("NO_COLOR=1"), "gpureport").output(); strings.Contains(plain, "\x1b") ||
		!strings.Contains(plain, "█") {
		t.Errorf("%q", plain)
	}
}
