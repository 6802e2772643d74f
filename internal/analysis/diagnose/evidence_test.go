package diagnose_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

// turns works for ten minutes on two GPUs, and has another load for the rest of the hour.
func turns(to synth.Load) synth.Run {
	return hour(2, func(_ int, t float64) synth.Load { return when(t > 600, to) })
}

func TestLighterWorkIsNoHang(t *testing.T) {
	t.Parallel()
	for name, load := range map[string]synth.Load{
		"evaluation":    {Util: 99, SM: 34, MemUtil: 20, Link: 8000, Draw: 0.5, Memory: 0.7},
		"decoding":      {Util: 100, SM: 60, MemUtil: 90, Link: 40000, Draw: 0.21, Memory: 0.7},
		"compute-bound": {Util: 100, SM: 90, MemUtil: 5, Draw: 0.5, Memory: 0.7},
		"in registers":  {Util: 100, SM: 90, Draw: 0.4, Memory: 0.7},
	} {
		for _, card := range synth.Cards[:2] {
			for columns := synth.WithPower; columns <= synth.WithActivity; columns++ {
				run := turns(load)
				run.Card, run.Columns = card, columns
				result := examine(run)
				if kinds(result) != "" || result.Spent.Work < 7199 {
					t.Errorf("%s on %s, with columns %d: found %q, and %+v", name, card.Name, columns,
						kinds(result), result.Spent)
				}
			}
		}
	}
}

func TestAnyActivityRulesOutAHang(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*synth.Load){
		"memory": func(l *synth.Load) { l.MemUtil = 4 },
		"NVLink": func(l *synth.Load) { l.Link = 500 },
		"tensor": func(l *synth.Load) { l.Tensor = 3 },
		"PCIe":   func(l *synth.Load) { l.PCIe = 5e6 },
	} {
		if spent := examine(turns(changed(synth.Spinning, change))).Spent; spent.Work < 7199 {
			t.Errorf("with %s activity: %+v", name, spent)
		}
	}
}

func TestMarksRuleOutAHang(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		marks func(t float64) bool
		hangS float64
	}{
		"all along":             {func(float64) bool { return true }, 0},
		"rarely":                {func(t float64) bool { return math.Mod(t, 700) == 0 }, 0},
		"until the hang":        {func(t float64) bool { return t <= 610 }, 2990},
		"and as it is killed":   {func(t float64) bool { return t <= 600 || t == 3600 }, 3000},
		"for some time into it": {func(t float64) bool { return t <= 1800 }, 1800},
	} {
		run := turns(synth.Spinning)
		run.Marks = c.marks
		spent := examine(run).Spent
		if math.Abs(spent.Hang-2*c.hangS) > 1 || math.Abs(spent.Work+spent.Hang-7200) > 1 {
			t.Errorf("marks %s: %+v", name, spent)
		}
	}
}

func TestWaitingForAPeerIsNoHang(t *testing.T) {
	t.Parallel()
	for name, peer := range map[string]synth.Load{
		"evaluates":           {Util: 99, SM: 34, MemUtil: 20, Draw: 0.4},
		"does a little":       {Util: 15, SM: 9, MemUtil: 5, Draw: 0.1},
		"writes a checkpoint": {Write: 400},
	} {
		run := hour(4, func(gpu int, t float64) synth.Load {
			if gpu == 0 {
				return when(t > 1800, peer)
			}
			return when(t > 1800, synth.Spinning)
		})
		if found := kinds(examine(run)); strings.Contains(found, "hang") {
			t.Errorf("while a peer %s: found %q", name, found)
		}
	}
}

func TestAHangIsFoundOnEveryCard(t *testing.T) {
	t.Parallel()
	for _, card := range synth.Cards {
		for columns := synth.WithPower; columns <= synth.WithActivity; columns++ {
			run := turns(changed(synth.Spinning, func(l *synth.Load) { l.Draw = 0.07 }))
			run.Card, run.Columns = card, columns
			harness.Near(t, fmt.Sprint(card.Name, " with columns ", columns), new(examine(run).Spent.Hang), 6000, 0.01)
		}
	}
}

func TestAFallThatMayBeAHangGetsANote(t *testing.T) {
	t.Parallel()
	run := turns(synth.Load{Util: 100, Draw: 0.3})
	run.Columns = synth.WithPower
	harness.Contains(t, fmt.Sprint(examine(run).Notes), "+10m00s", "may be a hang", "only power")
}

func TestStuckUtilizationIsNotIdleness(t *testing.T) {
	t.Parallel()
	stuck := synth.Load{Draw: 0.6, Memory: 0.1}
	for name, c := range map[string]struct {
		holds    func(gpu int, t float64) bool
		unknownS float64
	}{
		"on all":        {func(int, float64) bool { return true }, 7200},
		"on one":        {func(gpu int, _ float64) bool { return gpu == 1 }, 3600},
		"at first":      {func(_ int, t float64) bool { return t < 1800 }, 3600},
		"at last":       {func(_ int, t float64) bool { return t > 1800 }, 3600},
		"now and again": {func(_ int, t float64) bool { return math.Mod(t, 600) > 300 }, 3600},
	} {
		for _, card := range synth.Cards {
			for _, columns := range []synth.Columns{synth.WithPower, synth.WithActivity} {
				run := hour(2, func(gpu int, t float64) synth.Load { return when(c.holds(gpu, t), stuck) })
				run.Card, run.Columns, run.Source = card, columns, record.SourceImport
				result := examine(run)
				if kinds(result) != "incomplete" || result.Findings[0].LostGPUSeconds != nil {
					t.Fatalf("%s, on %s with columns %d: found %+v", name, card.Name, columns, result.Findings)
				}
				harness.Contains(t, result.Findings[0].Message, "looks stuck")
				harness.Near(t, name, &result.Spent.Unknown, c.unknownS, 0.01)
			}
		}
	}
}

func TestACardOfNoKnownModel(t *testing.T) {
	t.Parallel()
	// 146 W is an idle H100 that holds a context, and 259 W is work.
	for draw, want := range map[float64]string{0.12: "unused_gpu", 0.3: "incomplete"} {
		run := hour(1, func(int, float64) synth.Load { return synth.Load{Draw: draw} })
		run.Card.Name, run.Columns, run.Source = "", synth.WithPower, record.SourceImport
		if found := kinds(examine(run)); found != want {
			t.Errorf("at a draw of %g: found %q, want %q", draw, found, want)
		}
	}
}

func TestASmallCardOfNoKnownModel(t *testing.T) {
	t.Parallel()
	run := hour(1, func(_ int, t float64) synth.Load { return synth.Load{Draw: min(1, math.Floor(t/30))} })
	run.Card, run.Columns, run.Source = synth.Card{LimitW: 170, IdleW: 15}, synth.WithPower, record.SourceImport
	if found := kinds(examine(run)); found != "incomplete" {
		t.Errorf("found %q", found)
	}
}

func TestStuckSMActivityBlamesNoGPU(t *testing.T) {
	t.Parallel()
	light := changed(synth.Busy, func(l *synth.Load) { l.MemUtil, l.Memory = 10, 0.1 })
	for _, stuckGPUs := range []int{1, 4} {
		result := examine(hour(4, func(gpu int, t float64) synth.Load {
			load := light
			if math.Mod(t, 600) < 30 {
				load = synth.Load{Memory: 0.1}
			}
			if gpu < stuckGPUs {
				load.SM = 0
			}
			return load
		}))
		if found := kinds(result); found != "" {
			t.Errorf("on %d GPUs: found %q", stuckGPUs, found)
		}
		harness.Contains(t, fmt.Sprint(result.Notes), "SM activity", "is ignored")
	}
}

func TestHeatIsJudgedByTheCardsOwnThreshold(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		vendor    string
		slowdownC *float64
		tempC     float64
		throttled bool
	}{
		{"amd", new(100.0), 88, false}, {"amd", new(100.0), 100, true},
		{"amd", nil, 88, false}, {"amd", nil, 100, true},
		{"nvidia", new(96.0), 86, false}, {"nvidia", new(80.0), 80, true}, {"nvidia", nil, 87, true},
	} {
		run := turns(changed(synth.Busy, func(l *synth.Load) { l.Temp, l.ClockDrop = c.tempC, 0.25 }))
		run.Columns = synth.WithClocks
		run.Describe = func(_ int, gpu *record.GPU) { gpu.Vendor, gpu.SlowdownTempC = c.vendor, c.slowdownC }
		if found := kinds(examine(run)); (found == "throttled") != c.throttled {
			t.Errorf("%+v: found %q", c, found)
		}
	}
}

func TestXidsFollowTheCatalogue(t *testing.T) {
	t.Parallel()
	for want, codes := range map[string][]int{
		"":               {13, 31, 32, 43, 45, 63, 80, 92, 121, 137, 154},
		"hardware_error": {46, 48, 62, 64, 74, 79, 94, 95, 109, 119, 120, 140, 999},
	} {
		for _, code := range codes {
			run := turns(synth.Busy)
			run.Events = []record.Event{{Kind: record.EventXid, UUID: synth.UUID("n1", 0), Code: code}}
			if found := kinds(examine(run)); found != want {
				t.Errorf("Xid %d: found %q, want %q", code, found, want)
			}
		}
	}
}
