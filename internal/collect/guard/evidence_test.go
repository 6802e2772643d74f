package guard

import (
	"math"
	"strings"
	"testing"
)

func TestTheGuardStopsOnlyWhatItCanTellFromWork(t *testing.T) {
	both := func(first, second load) []script { return []script{then(first, 5.5, second), then(first, 5.5, second)} }
	blind := func(l load) load { l.memUtil = math.NaN(); return l }
	until := func(last float64) func(float64) bool { return func(minute float64) bool { return minute <= last } }
	every := func(period, last float64) func(float64) bool {
		return func(minute float64) bool { return minute <= last && math.Mod(minute, period) == 0 }
	}
	hangs := both(working, spinning)
	evaluates := then(working, 5.5, load{99, 20, 420, 0})
	for name, s := range map[string]story{
		"an evaluation":                 {ranks: []script{evaluates, evaluates}},
		"one evaluates, and one waits":  {ranks: []script{hangs[0], evaluates}},
		"decoding at low power":         {ranks: both(working, load{100, 90, 205, 0})},
		"compute-bound work":            {ranks: both(working, load{100, 5, 200, 0})},
		"the same, out of registers":    {ranks: both(working, load{100, 0, 450, 0})},
		"marks from one rank":           {ranks: hangs, marks: until(99)},
		"marks that come rarely":        {ranks: hangs, marks: every(7, 99)},
		"marks that stop with the work": {ranks: hangs, marks: until(5.5), want: "hang 16"},
		"marks that stop later":         {ranks: hangs, marks: until(11.5), want: "hang 22"},
		"rare marks that stop": {ranks: []script{then(working, 36.5, spinning)}, marks: every(12, 36), minutes: 70,
			want: "hang 61"},
		"rare marks that are not due": {
			ranks: []script{then(working, 36.5, spinning)}, marks: every(12, 99), minutes: 90,
			doubt: "between marks",
		},
		"a phase marked on the signal": {ranks: hangs, marks: until(5.5), checkpoints: true, want: "hang 16"},
		"a hang after an evaluation":   {ranks: []script{evaluates.except(12.5, 99, spinning)}, want: "hang 23"},
		"a hang after doubtful work": {
			ranks: []script{then(working, 5.5, load{100, 0, 350, 0}).except(18.5, 99, spinning)},
			want:  "hang 29",
		},

		"only power, which falls": {
			ranks: both(blind(working), blind(load{100, 0, 300, 0})), doubt: "only power",
		},
		"only power, which falls far":      {ranks: both(blind(working), blind(spinning)), doubt: "only power"},
		"a memory sensor that never moves": {ranks: both(load{97, 0, 640, 0}, spinning), doubt: "only power"},
		"only power, and marks that stop": {
			ranks: both(blind(working), blind(spinning)), marks: until(5.5), want: "hang 16",
		},
		"only power, and an unmarked phase": {
			ranks: both(blind(working), blind(load{100, 0, 300, 0})), marks: until(5.5),
			doubt: "only power",
		},
		"power enough for work": {ranks: both(working, load{100, 0, 300, 0}), doubt: "enough for light work"},
		"small kernels":         {ranks: both(spinning, spinning), doubt: "first kernel"},

		"utilization stuck at 0": {ranks: both(working, load{0, 0, 600, 0}), doubt: "looks stuck"},
		"and then lighter work": {
			ranks: []script{then(load{0, 0, 600, 0}, 5, load{0, 0, 180, 0})}, doubt: "looks stuck",
		},
		"idle, and holding a context": {ranks: both(working, load{0, 0, 135, 0}), want: "idle 16"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stop, doubt := s.tell(t)
			if stop != s.want || !strings.Contains(doubt, s.doubt) || s.doubt == "" && doubt != "" {
				t.Errorf("stop %q and doubt %q, want %q and %q", stop, doubt, s.want, s.doubt)
			}
		})
	}
}
