package series

import (
	"math"
	"time"
)

const (
	// StuckUtilPct is the utilization under which a GPU claims to have run no kernel.
	StuckUtilPct = 1
	// BusyPct is the SM or memory activity that no idle GPU shows.
	BusyPct = 10
	// One busy SM of many reads more than this.
	stuckSMPct = 0.05

	// Power is averaged over about a second, so it outlasts the work by a few readings.
	minStuckReadings = 4
	minStuckTime     = 3 * time.Second
	sureStuckTime    = 30 * time.Second
)

// Stuck is a time in which a sensor read 0 while others showed work.
type Stuck struct {
	// It lies in the buckets from From up to To.
	From, To int
	Seconds  float64
}

// IsStuck reports whether utilization is unreliable, given how long it has read 0, for how much of that
// time other sensors showed work, and the time between readings.
func IsStuck(zero, contradicted, interval time.Duration) bool {
	enough := contradicted >= max(minStuckTime, minStuckReadings*interval)
	return enough && (contradicted >= sureStuckTime || 2*contradicted >= zero)
}

// DropStuckReadings makes utilization and SM activity unknown where they read 0 on a working GPU, and notes
// that in each track. A second call changes nothing.
func (s *Series) DropStuckReadings() {
	for _, t := range s.Tracks {
		t.dropStuckSM(s)
		t.dropStuckUtil(s)
	}
}

func (t *Track) dropStuckUtil(s *Series) {
	workingW := t.workingW()
	works := func(b int) bool {
		return t.Values[Power].At(b) > workingW || t.Values[SMActive].At(b) >= BusyPct ||
			t.Values[MemUtil].At(b) >= BusyPct
	}
	for _, zero := range t.runsBelow(Util, StuckUtilPct) {
		whole, contradicted := t.timeIn(zero, works)
		if IsStuck(whole, contradicted, s.Interval) {
			t.drop(zero, &t.StuckUtil, Util, Idle, Lull)
		}
	}
}

func (t *Track) dropStuckSM(s *Series) {
	for _, zero := range t.runsBelow(SMActive, stuckSMPct) {
		// A copy counts as utilization and uses no SM, so a few such readings in an idle time are no fault.
		whole, contradicted := t.timeIn(zero, func(b int) bool { return t.Values[Util].At(b) >= IdlePct })
		if contradicted >= max(minStuckReadings*s.Interval, whole/4) || t.Mean(Util, zero.from, zero.to) >= LullPct {
			t.drop(zero, &t.StuckSM, SMActive)
		}
	}
}

// buckets runs from one up to, and not including, another.
type buckets struct{ from, to int }

// runsBelow finds where a signal stays under a level. An unknown value ends no run.
func (t *Track) runsBelow(signal Signal, level float64) (runs []buckets) {
	open := false
	for b, value := range t.Values[signal] {
		switch below := float64(value) < level; {
		case below && open:
			runs[len(runs)-1].to = b + 1
		case below:
			runs = append(runs, buckets{b, b + 1})
			open = true
		case Known(float64(value)):
			open = false
		}
	}
	return runs
}

// timeIn is the measured time in some buckets, and the part of it in those for which something holds.
func (t *Track) timeIn(within buckets, holds func(bucket int) bool) (whole, part time.Duration) {
	for b := within.from; b < within.to; b++ {
		measured := time.Duration(float64(t.Measured[b]) * float64(time.Second))
		whole += measured
		if holds(b) {
			part += measured
		}
	}
	return whole, part
}

func (t *Track) drop(within buckets, stuck *Stuck, signals ...Signal) {
	if stuck.Seconds == 0 {
		stuck.From = within.from
	}
	stuck.To = within.to
	for b := within.from; b < within.to; b++ {
		stuck.Seconds += float64(t.Measured[b])
		for _, signal := range signals {
			t.Set(signal, b, math.NaN())
		}
	}
}
