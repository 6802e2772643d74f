package sampler

import (
	"math"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// meterFor runs a meter for a minute. The counter moves in steps of 100 ms, and is read no more often.
func meterFor(
	interval time.Duration, watts, counter func(t float64) float64,
) (joules float64, methods map[record.EnergyMethod]int, doubts int) {
	meter := energyMeter{limitW: 400}
	methods, lastRead := map[record.EnergyMethod]int{}, -1.0
	for at := time.Duration(0); at <= time.Minute; at += interval {
		row, t := record.Row{Duration: min(at, interval)}, at.Seconds()
		row.Values.Set(record.Power, watts(t))
		var reading *float64
		if t-lastRead >= 0.095 {
			lastRead, reading = t, new(counter(math.Floor(t*10+1e-9)/10))
		}
		if meter.fill(&row, reading).Cause != "" {
			doubts++
		}
		energy, _ := row.Values.Get(record.Energy)
		joules += energy
		methods[row.EnergyMethod]++
	}
	return joules, methods, doubts
}

func TestEnergy(t *testing.T) {
	steady := func(float64) float64 { return 200 }
	// Busy for the first 300 ms of every second, which is all that a sampler at 1 s sees.
	bursty := func(t float64) float64 { return 60 + 300*float64(min(1, max(0, 3-int(math.Mod(t+1e-9, 1)*10)))) }
	for name, c := range map[string]struct {
		watts, counter func(float64) float64
		want           float64
		healthy        bool
	}{
		"healthy": {steady, func(t float64) float64 { return 5e6 + 200*t }, 12000, true},
		"no power": {func(float64) float64 { return math.NaN() }, func(t float64) float64 {
			return 200 * t
		}, 12000, true},
		"aliased": {bursty, func(t float64) float64 {
			return 60*t + 300*(0.3*math.Floor(t)+min(0.3, math.Mod(t, 1)))
		}, 9000, false},
		"frozen":  {steady, func(float64) float64 { return 7 }, 12000, false},
		"freezes": {steady, func(t float64) float64 { return 200 * min(t, 20) }, 12000, false},
		"thaws":   {steady, func(t float64) float64 { return 200 * (t - min(max(t-20, 0), 10)) }, 12000, false},
		"catches up": {steady, func(t float64) float64 {
			return 200 * map[bool]float64{true: 20, false: t}[t > 20 && t < 30]
		}, 12000, false},
		"reset":       {steady, func(t float64) float64 { return 200 * math.Mod(t+100, 130) }, 12000, false},
		"jumps":       {steady, func(t float64) float64 { return 200*t + 1e9*math.Floor(t/40) }, 12000, false},
		"wrong scale": {steady, func(t float64) float64 { return 200e3 * t }, 12000, false},
	} {
		for _, interval := range []time.Duration{
			20 * time.Millisecond, 100 * time.Millisecond, time.Second, 5 * time.Second,
		} {
			joules, methods, doubts := meterFor(interval, c.watts, c.counter)
			if math.Abs(joules-c.want) > 0.01*c.want || doubts > 1 ||
				c.healthy && doubts+methods[record.EnergyIntegrated] > 0 {
				t.Errorf("%s at %v: %.0f J, want %.0f; methods %v, %d doubts", name, interval, joules,
					c.want, methods, doubts)
			}
		}
	}
}

func TestLateTicksAreSkipped(t *testing.T) {
	for elapsed, want := range map[time.Duration]time.Duration{10: 990, 5400: 600, 990: 1010} {
		if got := Next(0, record.Time(0).Add(elapsed*time.Millisecond), time.Second); got != want*time.Millisecond {
			t.Errorf("after %d ms the wait is %v", elapsed, got)
		}
	}
}
