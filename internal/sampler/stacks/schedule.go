package stacks

import (
	"math/rand/v2"
	"time"
)

const (
	// Samples come every tick at first, and then ever more rarely: a start is short, and a stall recurs.
	shortestSampleGap, longestSampleGap = 200 * time.Millisecond, 8 * time.Second
	samplesPerAge                       = 60

	// A job has stalled when it has waited for stallTicks, within these limits.
	stallTicks                  = 10
	shortestStall, longestStall = 2 * time.Second, 30 * time.Second
	// Before its first work, it has this many times as long.
	startFactor = 6
	// Waits as long as those that the job came out of twice are routine, up to this length.
	longestRoutine = 5 * time.Minute
	// A stall is captured again whenever it has grown this many times as long, or by longestRecapture.
	recaptureFactor  = 3
	longestRecapture = 30 * time.Minute
)

// sampleGap is random, so that samples do not keep step with the job's loop.
func sampleGap(age time.Duration) time.Duration {
	gap := min(max(age/samplesPerAge, shortestSampleGap), longestSampleGap)
	return gap/2 + rand.N(gap)
}

// stallTimer decides when a wait deserves a capture.
type stallTimer struct {
	interval time.Duration
	// waited is the present wait so far, and capturedAt its length at the last capture.
	waited, capturedAt time.Duration
	hadWorked          bool
	longest, second    time.Duration
}

// due takes each tick's wait.
func (t *stallTimer) due(wait Wait) bool {
	if wait.Lasted < t.waited {
		if t.hadWorked {
			t.longest, t.second = max(t.longest, t.waited), max(t.second, min(t.longest, t.waited))
		}
		t.capturedAt = 0
	}
	t.waited, t.hadWorked = wait.Lasted, wait.HasWorked
	least := min(max(stallTicks*t.interval, shortestStall), longestStall)
	if !wait.HasWorked {
		least *= startFactor
	}
	again := min(recaptureFactor*t.capturedAt, t.capturedAt+longestRecapture)
	if t.waited < max(least, min(t.second*3/2, longestRoutine), again) {
		return false
	}
	t.capturedAt = t.waited
	return true
}
