package e2e

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

// agreed keeps the first answer to each question, and fails the test on a later one that differs.
type agreed struct {
	t       *testing.T
	answers map[string]any
	sources map[string]string
	checked int
}

var agreedFigures = []string{
	"gpu_seconds", "measured_gpu_seconds", "gpu_util_pct", "energy_j", "mem_used_peak_mib", "power_w", "power_peak_w",
	"sm_active_pct", "tensor_active_pct", "temp_peak_c", "duration_s", "lost_gpu_seconds",
}

func (a *agreed) take(source string, subject any, figures map[string]any) {
	a.t.Helper()
	for _, name := range agreedFigures {
		value, given := figures[name]
		if !given {
			continue
		}
		question := fmt.Sprint(name, " of ", subject)
		first, answered := a.answers[question]
		if !answered {
			a.answers[question], a.sources[question] = value, source
			continue
		}
		a.checked++
		x, _ := first.(float64)
		y, _ := value.(float64)
		if (first == nil) != (value == nil) || math.Abs(x-y) > 1e-6*max(1, math.Abs(x)) {
			a.t.Errorf("%s is %v in %s, and %v in %s", question, first, a.sources[question], value, source)
		}
	}
}

func (a *agreed) takeRun(source string, run map[string]any) {
	a.t.Helper()
	a.take(source, run["run_id"], run)
	if verdict, given := run["verdict"].(map[string]any); given {
		a.take(source, run["run_id"], map[string]any{"lost_gpu_seconds": verdict["lost_gpu_seconds"]})
	}
	gpus, _ := run["gpus"].([]any)
	for _, gpu := range gpus {
		a.take(source, fmt.Sprint(run["run_id"], " ", gpu.(map[string]any)["uuid"]), gpu.(map[string]any))
	}
}

// figuresOfRows is the figures as a user would write them, with none of our macros.
const figuresOfRows = `
	sum(duration_s) AS measured_gpu_seconds,
	sum(gpu_util_pct * duration_s) / nullif(sum(duration_s) FILTER (gpu_util_pct IS NOT NULL), 0) AS gpu_util_pct,
	sum(power_w * duration_s) / nullif(sum(duration_s) FILTER (power_w IS NOT NULL), 0) AS power_w,
	sum(energy_j) FILTER (duration_s > 0) AS energy_j,
	max(mem_used_mib) AS mem_used_peak_mib, max(power_w) AS power_peak_w, max(temp_c) AS temp_peak_c`

const figuresByMacro = "weighted_mean(sm_active_pct, duration_s) AS sm_active_pct"

func (a *agreed) takeAll(lab *harness.Lab, when string, ids []string) {
	type object = map[string]any
	rows := func(args ...string) []object {
		return harness.JSON[[]object](lab, append([]string{"gpureport", args[0], "--format", "json"}, args[1:]...)...)
	}
	for _, id := range ids {
		a.takeRun("show "+when, harness.JSON[object](lab, "gpureport", "show", "--format", "json", id))
		lab.Run("gpureport", "export", id, "-o", "export-"+id+".parquet")
	}
	for source, args := range map[string][]string{
		"list":            {"list"},
		"the runs view":   {"sql", "FROM runs"},
		"gpu_samples":     {"sql", "SELECT run_id," + figuresOfRows + " FROM gpu_samples GROUP BY 1"},
		"the macro":       {"sql", "SELECT run_id," + figuresByMacro + " FROM gpu_samples GROUP BY 1"},
		"exported values": {"sql", "SELECT run_id," + figuresOfRows + " FROM 'export-*.parquet' GROUP BY 1"},
	} {
		for _, run := range rows(args...) {
			a.takeRun(source+" "+when, run)
		}
	}
	compare := append([]string{"gpureport", "compare", "--format", "json"}, ids...)
	for _, run := range harness.JSON[struct{ Runs []object }](lab, compare...).Runs {
		a.takeRun("compare "+when, run)
	}
	fleet := []string{"gpureport", "fleet", "--format", "json", "--since", "2023-01-01", "--by", "label:run"}
	for _, group := range harness.JSON[struct{ Groups []object }](lab, fleet...).Groups {
		a.take("fleet "+when, group["key"], group)
	}
	charts, _ := htmlCharts(lab, ids...)
	for i, chart := range charts {
		a.take("html "+when, ids[i], object{"duration_s": chart.DurationS})
		for _, gpu := range chart.GPUs {
			subject := ids[i] + " " + gpu.UUID
			if a.answers["gpu_util_pct of "+subject] != nil {
				a.take("html "+when, subject, object{"gpu_util_pct": gpu.Busy})
			}
		}
	}
}

// writeUneven has rows of 1 s at 100% and 260 W, and of 0.5 s at 0% and 60 W, while the decoder is at 90%.
func writeUneven(dir string) error {
	at := record.Time(1.69e15)
	facts := &record.Facts{
		FormatVersion: record.FormatVersion, RecordingID: "uneven", Source: record.SourceWrap, IntervalS: 1,
		StartedAt: at, End: &record.End{At: at.Add(300 * time.Second), ExitCode: new(0)},
		Labels: map[string]string{"run": "uneven"}, Task: record.Task{RunID: "uneven", User: "ada"},
		GPUs: []record.GPU{{UUID: "GPU-uneven", Allocated: true}},
	}
	_, err := store.WriteSealed(dir, facts, func(add func(*record.Tick) error) (err error) {
		for number := 0; number < 400 && err == nil; number++ {
			busy := float64(number % 2)
			row := record.Row{Duration: time.Duration(1+busy) * time.Second / 2}
			row.Values.Set(record.GPUUtil, 100*busy)
			row.Values.Set(record.Power, 60+200*busy)
			row.Values.Set(record.DecoderUtil, 90)
			at = at.Add(row.Duration)
			err = add(&record.Tick{At: at, Rows: []record.Row{row}})
		}
		return err
	})
	return err
}

func TestEveryCommandGivesTheSameFigures(t *testing.T) {
	t.Parallel()
	lab, random := harness.New(t, ""), rand.New(rand.NewPCG(1, 2))
	ids := []string{"uneven"}
	harness.Must(t, writeUneven(lab.Store))
	for number := range 10 {
		harness.Must(t, synth.WriteMessy(lab.Store, number, random))
		ids = append(ids, fmt.Sprint("messy-", number))
	}
	a := &agreed{t: t, answers: map[string]any{}, sources: map[string]string{}}
	a.take("arithmetic", "uneven", map[string]any{"gpu_util_pct": 200.0 / 3, "power_w": 580.0 / 3})
	a.takeAll(lab, "before compact", ids)
	if got := compact(lab); got.Runs != len(ids) {
		t.Fatalf("compact: %+v", got)
	}
	a.takeAll(lab, "after compact", ids)
	if a.checked < 1500 {
		t.Errorf("only %d answers were compared", a.checked)
	}
}
