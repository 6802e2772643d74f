package stacks

import (
	"math/rand/v2"
	"time"
)

const (
	// Samples come every tick at first, and then ever more rarely: a start is short, and a stall recurs.
	shortestSampleGap, longestSampleGap = 200 * time.Millisecond, 8 * time.Second
	samplesPerAge                       = 20
	// They are this many times as rare while all GPUs work.
	workingFactor = 2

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

// sampleTimer decides at which ticks to take a sample.
type sampleTimer struct {
	age time.Duration
	// credit is the part of a sample that the ticks so far have earned.
	credit float64
}

// due takes each tick's length, and gives the time that its sample stands for, or 0 if it gets none.
func (t *sampleTimer) due(elapsed time.Duration, wait Wait) time.Duration {
	t.age += elapsed
	gap := min(max(t.age/samplesPerAge, shortestSampleGap), longestSampleGap)
	if wait.GPUsPct == 0 {
		gap *= workingFactor
	}
	if elapsed >= gap {
		return elapsed
	}
	// By chance in part, so that samples do not keep step with the job's loop.
	t.credit += (0.5 + rand.Float64()) * float64(elapsed) / float64(gap)
	if t.credit < 1 {
		return 0
	}
	t.credit--
	return gap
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
