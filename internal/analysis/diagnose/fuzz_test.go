package diagnose_test

import (
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

var garbled = regexp.MustCompile(`NaN|Inf|%!|9,223,372|[ +]-\d`)

// FuzzExamine strings loads together at random, on any columns, and wants findings that can be printed.
func FuzzExamine(f *testing.F) {
	for seed := range uint64(300) {
		f.Add(seed)
	}
	loads := []synth.Load{
		synth.Busy, synth.Busy, synth.Idle, synth.Spinning, synth.Spinning, {}, {Unread: true}, {Util: 3, Memory: 1},
		{Util: 30, SM: 3, Draw: 0.2, Memory: 0.1},
		{Util: 100, SM: 50, Draw: 1, Mask: 0x64, ClockDrop: 1, LimitDrop: 1, Temp: 90, ECCErrors: 1}, {
			Util: 100, MemUtil: 90, Draw: 0.4, ClockDrop: 0.5,
		},
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		run := synth.Steady("r", 1+random.IntN(4), time.Duration(1+random.IntN(1500))*time.Second)
		spell, script, odd := float64(1+random.IntN(1<<random.IntN(11))), make([]int, 1+random.IntN(5)), random.IntN(8)
		for i := range script {
			script[i] = random.IntN(len(loads))
		}
		run.Columns, run.Noise, run.Jitter = synth.Columns(random.IntN(6)), 0.1*float64(random.IntN(2)), 0.3
		run.Load = func(gpu int, t float64) synth.Load {
			at := script[int(t/spell)%len(script)]
			if gpu == odd {
				at = (at + script[0]) % len(loads)
			}
			return loads[at]
		}
		job := diagnose.Job{
			State: record.States[random.IntN(len(record.States))], Orchestrator: record.Kubernetes,
			Ranks: random.IntN(6),
		}
		encoded, err := json.Marshal(diagnose.Examine(run.Series(2<<random.IntN(9)), job, diagnose.Defaults()))
		if err != nil || garbled.Match(encoded) {
			t.Errorf("%v: %s", err, encoded)
		}
	})
}
