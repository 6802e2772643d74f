package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

func TestLimitsAddUpToUnderEightMinutes(t *testing.T) {
	var total time.Duration
	for _, step := range steps {
		total += step.limit + killPatience
	}
	if total > 7*time.Minute+45*time.Second {
		t.Errorf("the steps may take %v", total)
	}
}

func TestAStepIsGivenUpOnAndTheNextRuns(t *testing.T) {
	s := &survey{dir: t.TempDir(), gpus: []record.GPU{{}}}
	if err := os.Mkdir(s.path("logs"), 0o777); err != nil {
		t.Fatal(err)
	}
	shell := func(script string) func(*survey, context.Context) []Check {
		return func(s *survey, ctx context.Context) []Check {
			_, err := s.run(ctx, "sh", "sh", "-c", script)
			return []Check{checkf(passIf(err == nil), "sh", "%v", err)}
		}
	}
	err := s.takeSteps(t.Context(), []step{
		{"stuck", 200 * time.Millisecond, shell("trap '' TERM; sleep 900 & wait")},
		{"next", time.Minute, shell("true")},
	})
	if checks := s.results.Checks; err != nil || len(checks) != 2 ||
		!strings.Contains(checks[0].Detail, "ran out of time") || checks[1].Status != pass || s.results.OK {
		t.Errorf("got %+v, %v", s.results, err)
	}
}

func TestEveryGPUColumnHasARule(t *testing.T) {
	for metric := range record.MetricCount {
		name := record.Metrics[metric].Name
		fromDriver := !strings.HasPrefix(name, "job_") && metric != record.OtherProcesses
		if fromDriver && !slices.ContainsFunc(rules, func(r rule) bool {
			return r.reading == name || r.reading == name+"_per_s"
		}) {
			t.Errorf("%s is not compared with nvidia-smi", name)
		}
	}
}

func TestJudge(t *testing.T) {
	power, mask := rule{"power_w", 2, 0.05}, rule{reading: "clock_event_mask"}
	for _, c := range []struct {
		rule         rule
		ours, theirs []float64
		want         Status
	}{
		{power, []float64{300, 301}, []float64{310}, pass},
		{power, []float64{300, 301}, []float64{340}, fail},
		{power, []float64{100, 600, 100}, []float64{600, 100, 600}, pass},
		{power, []float64{100, 100, 100, 100, 100, 100, 100, 600}, []float64{600}, fail},
		{power, nil, []float64{0}, fail},
		{mask, []float64{0, 4}, []float64{4}, pass},
		{mask, []float64{1, 8}, []float64{4}, fail},
	} {
		if got := c.rule.judge("", c.ours, c.theirs); got.Status != c.want {
			t.Errorf("%v against %v: got %+v, want %s", c.ours, c.theirs, got, c.want)
		}
	}
}

func TestSlowdownInterval(t *testing.T) {
	// The logarithms have a mean of 0.03 and a standard error of 0.01/√3.
	got := judgeSlowdown("", []float64{math.Exp(0.02), math.Exp(0.03), math.Exp(0.04)})
	if f := got.Figures; got.Status != note ||
		fmt.Sprintf("%.2f %.2f %.2f", f["low_pct"], f["slowdown_pct"], f["high_pct"]) != "0.52 3.05 5.64" {
		t.Errorf("got %+v", got)
	}
	for want, ratios := range map[Status][]float64{pass: {1, 1.001, 0.999}, fail: {1.05, 1.051, 1.049}} {
		if got := judgeSlowdown("", ratios); got.Status != want {
			t.Errorf("%v: got %+v, want %s", ratios, got, want)
		}
	}
}

func TestQueryKeepsUnknownOutOfTheNumbers(t *testing.T) {
	seen := newObservations()
	seen.parseQuery("Unable to determine the device handle for GPU1: Unknown Error\n"+
		"GPU-a, [N/A], 0x0000000000000024, [Insufficient Permissions], 2, 3, Card, rev. 2\r\nGPU-b, 5\n",
		[]queryField{
			{reading: "power_w"}, {reading: "clock_event_mask"}, {reading: "mem_used_mib"}, {reading: "rows_remapped"},
			{reading: "rows_remapped"}, {reading: "name"},
		})
	if got, want := fmt.Sprint(seen.numbers, seen.texts),
		"map[{GPU-a clock_event_mask}:[36] {GPU-a rows_remapped}:[5]] map[{GPU-a name}:Card, rev. 2]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
