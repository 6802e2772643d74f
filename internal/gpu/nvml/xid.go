package nvml

import (
	"math"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	maxXidsPerRead = 16
	wholeCard      = math.MaxUint32
)

// xidWatch collects Xid errors. The driver keeps no history, so only the job's own time is seen.
type xidWatch struct {
	driver *driver
	target
	set   nvml.EventSet
	count float64
}

func (w *xidWatch) read(r *gpu.Reading) error {
	if w.set == nil {
		r.Total(record.XidErrors, 0) // the count starts here
		return w.register()
	}
	for range maxXidsPerRead {
		event, code := w.set.Wait(0)
		if code == nvml.ERROR_TIMEOUT {
			break
		} else if code != nvml.SUCCESS && len(r.Events) == 0 {
			return check(code)
		}
		ours := !w.isSlice || event.GpuInstanceId == wholeCard || int(event.GpuInstanceId) == w.instance
		if code == nvml.SUCCESS && event.EventType == nvml.EventTypeXidCriticalError && ours {
			w.count++
			r.Events = append(r.Events, record.Event{Cause: record.CauseXid, Code: int(event.EventData)}.Worded())
		}
	}
	r.Total(record.XidErrors, w.count)
	return nil
}

func (w *xidWatch) register() error {
	set, code := nvml.EventSetCreate()
	if err := check(code); err != nil {
		return err
	}
	if err := check(w.card.RegisterEvents(nvml.EventTypeXidCriticalError, set)); err != nil {
		_ = set.Free() // its state is undefined now
		return err
	}
	w.set = set
	w.driver.atClose(func() { _ = set.Free() })
	return nil
}
