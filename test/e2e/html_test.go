package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

// htmlChart is what a page gives its scripts about a run.
type htmlChart struct {
	Name      string
	DurationS float64 `json:"duration_s"`
	StepS     float64 `json:"step_s"`
	Lines     map[string]struct{ Low, Mean, High []*float64 }
	GPUs      []struct {
		UUID string
		Busy any
	}
	Phases []struct {
		Name string
		From float64 `json:"from_s"`
		To   float64 `json:"to_s"`
	}
	Marks []struct {
		At   float64 `json:"at_s"`
		Text string
	}
}

func htmlCharts(lab *harness.Lab, args ...string) (charts []htmlChart, page string) {
	lab.T.Helper()
	page = lab.Run(append([]string{"gpureport", "html"}, args...)...).Stdout
	_, rest, _ := strings.Cut(page, `id="data">`)
	var data struct{ Runs []htmlChart }
	harness.Must(lab.T, json.NewDecoder(strings.NewReader(rest)).Decode(&data))
	return data.Runs, page
}

func TestHTMLLaysAttemptsEndToEndAndLeavesGapsUnknown(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "")
	run := synth.Steady("retried", 2, 1000*time.Second)
	run.Columns, run.Jitter = synth.UtilOnly, 0.3
	run.Load = func(_ int, t float64) synth.Load { return synth.Load{Util: 80, Unread: t > 400 && t < 600} }
	harness.Must(t, run.Write(lab.Store))
	run.Attempt, run.Start, run.Nodes = 1, run.Start.Add(5*time.Hour), []string{"n2"}
	run.Load = func(gpu int, _ float64) synth.Load { return synth.Load{Util: 20 + 20*float64(gpu)} }
	run.Events = []record.Event{
		{
			At: record.TimeOf(run.Start.Add(250 * time.Second)), Kind: record.EventXid, UUID: synth.UUID("n2", 1),
			Code: 79, Message: "Xid 79",
		},
	}
	harness.Must(t, run.Write(lab.Store))

	charts, _ := htmlCharts(lab)
	chart := charts[0]
	if chart.DurationS != 2000 || len(chart.GPUs) != 4 || len(chart.Lines) != 1 {
		t.Fatalf("%g s, %d GPUs and %d metrics; want 2000 s, 4 GPUs and utilization alone", chart.DurationS,
			len(chart.GPUs), len(chart.Lines))
	}
	line := chart.Lines["gpu_util_pct"]
	for b := range line.Mean {
		switch at := (float64(b) + 0.5) * chart.StepS; {
		case at > 420 && at < 580 && (line.Mean[b] != nil || line.Low[b] != nil):
			t.Errorf("the gap has a reading at %g s", at)
		case at < 380, at > 620 && at < 980:
			harness.Near(t, fmt.Sprint("the mean at ", at), line.Mean[b], 80, 0)
		case at > 1020 && at < 2000:
			harness.Near(t, fmt.Sprint("the lowest at ", at), line.Low[b], 20, 0)
			harness.Near(t, fmt.Sprint("the mean at ", at), line.Mean[b], 30, 0)
			harness.Near(t, fmt.Sprint("the highest at ", at), line.High[b], 40, 0)
		}
	}
	harness.Contains(t, fmt.Sprint(chart.Marks), "{1000 attempt 1 begins}", "{1250 n2 GPU 1: Xid 79}")
}

func TestHTMLChartsASharedGPUOnce(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "")
	run := synth.Steady("shared", 1, 1000*time.Second)
	run.Columns = synth.UtilOnly
	run.Load = func(int, float64) synth.Load { return synth.Load{Util: 90} }
	harness.Must(t, run.Write(lab.Store))
	run.StepID, run.Start = "1", run.Start.Add(500*time.Second)
	run.Load = func(int, float64) synth.Load { return synth.Load{Util: 10} }
	harness.Must(t, run.Write(lab.Store))
	charts, _ := htmlCharts(lab)
	if len(charts[0].GPUs) != 1 {
		t.Errorf("rows for %v, want one", charts[0].GPUs)
	}
	line := charts[0].Lines["gpu_util_pct"]
	harness.Near(t, "the lowest while both recorded", line.Low[int(750/charts[0].StepS)], 90, 0)
	harness.Near(t, "the highest after the first ended", line.High[int(1250/charts[0].StepS)], 10, 0)
}

func TestHTMLBoundsPhasesAndEvents(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "")
	const ticks = 4000
	start := record.TimeOf(synth.Steady("", 0, 0).Start)
	facts := &record.Facts{
		FormatVersion: record.FormatVersion, RecordingID: "marked", Source: record.SourceWrap,
		IntervalS: 1, StartedAt: start,
		Task: record.Task{RunID: "marked", User: "ada", Node: "n1", Orchestrator: record.Standalone},
		GPUs: []record.GPU{{UUID: "GPU-0", Allocated: true}},
		End:  &record.End{At: start.Add(ticks * time.Second), ExitCode: new(0)},
	}
	for i := range 1000 {
		facts.Events = append(facts.Events, record.Event{
			At: start.Add(time.Duration(i) * time.Second), Kind: record.EventSensor,
			Message: fmt.Sprint("slow call ", i),
		})
	}
	facts.Events = append(facts.Events, record.Event{At: facts.End.At, Kind: record.EventXid, Message: "Xid 48"})
	_, err := store.WriteSealed(lab.Store, facts, func(add func(*record.Tick) error) (err error) {
		for i := 0; i < ticks && err == nil; i++ {
			tick := record.Tick{
				At: start.Add(time.Duration(i+1) * time.Second), Rows: []record.Row{{Duration: time.Second}},
			}
			tick.Rows[0].Values.Set(record.GPUUtil, 50)
			if i < ticks/2 {
				tick.Marks = []record.Phase{{Name: []string{"forward", "backward"}[i%2], StartedAt: tick.At}}
			} else if i == ticks/2 {
				tick.Marks = []record.Phase{{Name: "evaluate", StartedAt: tick.At}}
			}
			err = add(&tick)
		}
		return err
	})
	harness.Must(t, err)
	charts, page := htmlCharts(lab)
	phases := charts[0].Phases
	if last := phases[len(phases)-1]; len(phases) > 1500 || last.Name != "evaluate" ||
		math.Abs(last.From-ticks/2) > 5 || math.Abs(last.To-ticks) > 1 {
		t.Errorf("%d phases, ending with %v", len(phases), last)
	}
	harness.Contains(t, fmt.Sprint(charts[0].Marks), "Xid 48")
	if !strings.Contains(page, "And 701 more events") {
		t.Error("the page does not say how many events it left out")
	}
}

func TestHTMLComparesGroups(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "")
	for i := range 26 {
		run := synth.Steady(fmt.Sprint("sweep-", i), 1, time.Duration(600-300*(i/13)+i%3)*time.Second)
		run.Labels = map[string]string{"loader": []string{"old", "new"}[i/13]}
		run.Start = run.Start.Add(time.Duration(i) * time.Hour)
		harness.Must(t, run.Write(lab.Store))
	}
	charts, page := htmlCharts(lab, "--by", "label:loader", "--baseline", "new")
	for _, want := range []string{
		"Against new, old took 100% more time", "The charts have 24 of the runs", "sweep-12", "sweep-25",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if old := slices.IndexFunc(charts, func(c htmlChart) bool { return strings.HasPrefix(c.Name, "old") }); old != 12 ||
		len(charts) != 24 {
		t.Errorf("%d charts, of which %d are of the baseline; want 12 of each group", len(charts), old)
	}
}

func TestHTMLRefusesBadInputAndKeepsTheOldFile(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "")
	harness.Must(t, synth.Steady("only", 1, time.Minute).Write(lab.Store))
	lab.Write("page.html", "the old page")
	for args, want := range map[string]struct {
		code int
		text string
	}{
		"absent":              {1, "absent"},
		"only absent":         {1, "absent"},
		"--fleet only":        {2, "takes no run"},
		"only --rate 2":       {2, "--rate is for the fleet"},
		"only --steady":       {2, "--steady is for a comparison"},
		"--fleet --by colour": {2, "--by"},
	} {
		result := lab.Try(append([]string{"gpureport", "html", "-o", "page.html"}, strings.Fields(args)...)...)
		if result.Code != want.code || !strings.Contains(result.Stderr, want.text) ||
			lab.Read("page.html") != "the old page" {
			t.Errorf("html %s: %v", args, result)
		}
	}
	harness.Contains(t, lab.Try("gpureport", "html", "-o", "no/such/page.html").Stderr,
		"cannot write no/such/page.html")
}
