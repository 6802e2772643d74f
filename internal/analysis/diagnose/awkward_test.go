package diagnose_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

// These are shapes that real logs have.

func TestShortWorkIsNoBlip(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		works func(t float64) bool
		want  string
		words string
	}{
		"early":     {func(t float64) bool { return t < 17 }, "idle_tail", "sat idle"},
		"late":      {func(t float64) bool { return t > 3583 }, "slow_start", "waited"},
		"in a tail": {func(t float64) bool { return t < 900 || t > 3000 && t < 3020 }, "idle_tail", "apart from 20"},
		"a blip":    {func(t float64) bool { return t < 2 }, "unused_gpu", "did find the GPUs"},
	} {
		run := hour(1, func(_ int, t float64) synth.Load { return when(!c.works(t), synth.Idle) })
		run.Interval = time.Second
		result := examine(run)
		if kinds(result) != c.want {
			t.Fatalf("%s: found %q", name, kinds(result))
		}
		harness.Contains(t, result.Findings[0].Message, c.words)
	}
}

func TestRareBurstsAreNoStalls(t *testing.T) {
	t.Parallel()
	run := hour(1, func(_ int, t float64) synth.Load {
		return when(math.Sin(t/47)+math.Sin(t/11)+math.Sin(t/173) < 1.5, synth.Idle)
	})
	run.Interval = time.Second
	if found := kinds(examine(run)); found != "low_utilization" {
		t.Errorf("found %q", found)
	}
}

func TestTwoGroupsOfGPUs(t *testing.T) {
	t.Parallel()
	serving := synth.Load{Util: 6, SM: 4, MemUtil: 3, Draw: 0.1, Memory: 0.6}
	result := examine(hour(8, func(gpu int, _ float64) synth.Load { return when(gpu < 4, serving) }))
	if kinds(result) != "imbalance" {
		t.Fatalf("found %q", kinds(result))
	}
	harness.Contains(t, result.Findings[0].Message, "4 of 8 GPUs", "4% against 85%")

	stage := changed(synth.Busy, func(l *synth.Load) { l.SM, l.Draw = 40, 0.4 })
	pipeline := hour(4, func(gpu int, _ float64) synth.Load { return when(gpu < 4, stage) })
	pipeline.Nodes = []string{"n1", "n2"}
	if found := kinds(examine(pipeline)); found != "" {
		t.Errorf("a stage on each node: found %q", found)
	}
}

func TestAHangWithNoPower(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		before, after synth.Load
		want          string
		suspected     bool
	}{
		"cools at 100%":       {synth.Busy, synth.Load{Util: 100, Temp: 52}, "hang", false},
		"never warms":         {synth.Load{Temp: 48}, synth.Load{Util: 100, Temp: 42}, "hang slow_start", false},
		"stays warm":          {synth.Busy, synth.Load{Util: 100, Temp: 64}, "", true},
		"cools, and wavers":   {synth.Busy, synth.Load{Util: 97, Temp: 52}, "", false},
		"cools, moves memory": {synth.Busy, synth.Load{Util: 100, MemUtil: 60, Temp: 52}, "", false},
		"warms at 100%":       {synth.Load{Temp: 40}, synth.Load{Util: 100, Temp: 47}, "slow_start", false},
	} {
		s := hour(2, func(_ int, t float64) synth.Load {
			if t > 900 {
				return c.after
			}
			return c.before
		}).Series(4096)
		for _, track := range s.Tracks {
			track.Values[series.Power] = nil
		}
		result := diagnose.Examine(s, diagnose.Job{State: record.Imported}, diagnose.Defaults())
		suspected := len(result.Unchecked) > 0 && result.Unchecked[0].Suspected
		if kinds(result) != c.want || suspected != c.suspected {
			t.Errorf("%s: found %q, and %+v", name, kinds(result), result.Unchecked)
		}
		if _, _, hung := diagnose.Hung(s, diagnose.Job{}, diagnose.Defaults(), diagnose.Possible); hung {
			t.Errorf("%s: the guard would go by temperature", name)
		}
	}
}

func TestAFreshHangIsNoIdleTail(t *testing.T) {
	t.Parallel()
	result := examine(hour(2, func(_ int, t float64) synth.Load { return when(t > 3510, synth.Spinning) }))
	if result.Spent.IdleTail > 0 || kinds(result) != "" {
		t.Errorf("found %q, and %+v", kinds(result), result.Spent)
	}
	harness.Contains(t, fmt.Sprint(result.Unchecked), "hang for the last 1m30s")
}

func TestWhatCouldNotBeChecked(t *testing.T) {
	t.Parallel()
	for columns, want := range map[synth.Columns]string{
		synth.UtilOnly:     "hang throttled memory_pressure oversized hardware_error ",
		synth.WithClocks:   "hardware_error ",
		synth.WithActivity: "",
	} {
		run, got := turns(synth.Busy), ""
		run.Columns = columns
		for _, unchecked := range examine(run).Unchecked {
			got += string(unchecked.Kind) + " "
		}
		if got != want {
			t.Errorf("with columns %d: %q", columns, got)
		}
	}
}

func TestSlowPollsInALog(t *testing.T) {
	t.Parallel()
	for gapS, want := range map[float64]string{4: "", 25: "incomplete"} {
		run := hour(1, func(_ int, t float64) synth.Load {
			return when(math.Mod(t+30, 8*gapS) > 7*gapS, synth.Load{Unread: true})
		})
		run.Interval = time.Second
		result := diagnose.Examine(run.Series(4096), diagnose.Job{State: record.Imported}, diagnose.Defaults())
		if kinds(result) != want {
			t.Errorf("gaps of %g s: found %q", gapS, kinds(result))
		}
	}
}
