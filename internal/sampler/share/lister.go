package share

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
)

// A list will do for this long, or for most of the time that a member has run, since lists are read ever more rarely.
const listLifetime = 2 * time.Second

var errNotListed = errors.New("the recorder that samples this GPU has not listed its processes yet")

// lister gives a GPU's processes: from the driver for the member that samples it, and from that member for the rest.
// Any goroutine may use it.
type lister struct {
	slot     *slot
	ask      func() ([]gpu.Process, error)
	joinedUS int64
	sampling atomic.Bool
	seenUS   atomic.Int64
}

func newLister(slot *slot, ask func() ([]gpu.Process, error)) *lister {
	l := &lister{slot: slot, ask: ask, joinedUS: clock.MonotonicUS()}
	l.seenUS.Store(slot.listed.Load())
	return l
}

func (l *lister) hasNews() bool { return !l.sampling.Load() && l.slot.listed.Load() != l.seenUS.Load() }

// list asks the driver also for a member that has come since the last list, which cannot have its processes.
func (l *lister) list() ([]gpu.Process, error) {
	now, listed := clock.MonotonicUS(), l.slot.listed.Load()
	l.seenUS.Store(listed)
	lifetime := max(listLifetime.Microseconds(), (now-l.joinedUS)*3/4)
	if !l.sampling.Load() {
		if listed == 0 && now-l.joinedUS < lifetime {
			return nil, errNotListed
		}
		processes, ok := l.slot.getProcesses()
		if ok && now-listed < lifetime {
			return processes, nil
		}
	}
	processes, err := l.ask()
	if err == nil {
		l.slot.putProcesses(processes, now)
		l.seenUS.Store(l.slot.listed.Load())
	}
	return processes, err
}
