// Package clock gives timestamps that a step in the wall clock cannot disturb.
package clock

import (
	"time"

	"golang.org/x/sys/unix"
)

// Anchor ties one reading of the wall clock to the machine's monotonic clock, which all its processes share.
type Anchor struct {
	Wall        Time
	MonotonicUS int64
}

// Start makes an anchor at the present.
func Start() Anchor { return Anchor{TimeOf(time.Now()), MonotonicUS()} }

// Now is the anchor's wall time plus the monotonic time since.
func (a Anchor) Now() Time { return a.At(MonotonicUS()) }

// At converts a reading of the monotonic clock.
func (a Anchor) At(monotonicUS int64) Time {
	return a.Wall + Time(monotonicUS-a.MonotonicUS)
}

// The system clock is read once; after that Go's own monotonic clock, which needs no system call, keeps count.
var epoch, epochUS = func() (time.Time, int64) {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // cannot fail for this clock
	return time.Now(), now.Nano() / 1000
}()

// MonotonicUS reads CLOCK_MONOTONIC.
func MonotonicUS() int64 { return epochUS + time.Since(epoch).Microseconds() }
