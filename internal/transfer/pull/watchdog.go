package pull

import (
	"sync"
	"time"
)

// watchdog ends a connection that stays silent while requests wait. A dead link otherwise hangs for hours.
type watchdog struct {
	timeout time.Duration
	mutex   sync.Mutex
	timer   *time.Timer
	waiting int
	expired bool
}

func newWatchdog(timeout time.Duration, disconnect func()) *watchdog {
	w := &watchdog{timeout: timeout}
	w.timer = time.AfterFunc(time.Hour, func() {
		w.mutex.Lock()
		w.expired = true
		w.mutex.Unlock()
		disconnect()
	})
	w.timer.Stop()
	return w
}

// await counts a request as waiting until done is called.
func (w *watchdog) await() (done func()) {
	w.restart(1)
	return func() { w.restart(-1) }
}

func (w *watchdog) heard() { w.restart(0) }

func (w *watchdog) restart(change int) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.waiting += change
	if w.waiting > 0 && w.timeout > 0 {
		w.timer.Reset(w.timeout)
	} else {
		w.timer.Stop()
	}
}

func (w *watchdog) fired() bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.expired
}
