package recorder

import (
	"runtime"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"
)

// timerSlack slows the Go runtime's monitor thread, which otherwise wakes every 20 µs for as long as a tick lasts.
// Only a parent can give it to that thread. The threads that call NVML drop it again.
const timerSlack = time.Millisecond

// lendTimerSlack is for a child that this goroutine is about to start.
func lendTimerSlack() (restore func()) {
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(timerSlack), 0, 0, 0)
	return func() {
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0)
		runtime.UnlockOSThread()
	}
}

// startUp is how long a recorder's heap stays loose.
const startUp = time.Second

// relaxGC spares a very short job the collection that its seal would set off.
func relaxGC() { debug.SetGCPercent(400) }

// tightenHeap keeps the heap near what is in use.
func tightenHeap() {
	debug.SetGCPercent(15)
	debug.FreeOSMemory()
}
