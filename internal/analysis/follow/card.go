package follow

import (
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// A reading of at least this much shows that some kernel ran.
	activePct = 1
	// A GPU that spins reads 100, or close to it.
	pinnedPct = 80
	// A job that reads or writes this many MiB/s is loading or saving, and not merely logging.
	movingMBps = 1
	maxPeaks   = 32
	// Durations are stored in microseconds, so rows may miss each other by a little.
	rounding = time.Millisecond
)

// Card is what buckets would blur of a GPU's rows. Its times are on the recording's clock.
type Card struct {
	// Values is the last row, which ended At.
	Values record.Values
	At     record.Time
	// Every moment since ReadSince has a reading of activity.
	ReadSince record.Time
	// ActiveAt is when any sensor last showed that a kernel ran, and NotSpinningAt when one last showed that the GPU
	// did more, or less, than spin.
	ActiveAt, NotSpinningAt record.Time
	// Utilization has read 0 for zero, and for contradicted of that time other sensors showed work.
	zero, contradicted time.Duration
	// workingW is series.WorkingW, once a row has had power.
	workingW float64
	// peaks has each reading of power that no later one reached, so it falls.
	peaks []peak
}

type peak struct {
	watts float64
	at    record.Time
}

// Activity is that of the last row.
func (c *Card) Activity() (pct float64, known bool) {
	pct = c.Values.Activity()
	if !series.Known(pct) {
		return 0, false
	}
	return pct, true
}

// Stuck reports whether utilization reads 0 on a GPU that works, given the time between readings.
func (c *Card) Stuck(interval time.Duration) bool {
	return series.IsStuck(c.zero, c.contradicted, interval)
}

// works reports whether any sensor but utilization shows work in the last row.
func (c *Card) works(gpu *record.GPU) bool {
	get := c.Values.First
	if c.workingW == 0 && c.Values.Has(record.Power) {
		limit := get(record.PowerLimit)
		if gpu.DefaultPowerLimitW != nil || !(limit > 0) {
			limit = series.UsualLimitW(gpu)
		}
		c.workingW = series.WorkingW(gpu, limit, get(record.MemTotal))
	}
	busy := func(metric record.Metric) bool { return get(metric) >= series.BusyPct }
	return get(record.Power) > c.workingW || busy(record.SMActive) || busy(record.MemUtil) || busy(record.DRAMActive)
}

func (c *Card) take(gpu *record.GPU, at record.Time, row *record.Row) {
	gap := c.At == 0 || at.Sub(c.At) > row.Duration+rounding
	c.Values, c.At = row.Values, at
	pct, known := c.Activity()
	if !known {
		c.ReadSince = at
	} else if gap {
		c.ReadSince = at.Add(-row.Duration)
	}
	switch {
	case pct >= activePct:
		c.ActiveAt, c.zero, c.contradicted = at, 0, 0
	case c.works(gpu):
		c.ActiveAt, c.zero, c.contradicted = at, c.zero+row.Duration, c.contradicted+row.Duration
	default:
		c.zero += row.Duration
	}
	// Where only a video engine is busy, no kernel spins.
	if util, known := row.Values.Get(record.GPUUtil); known {
		pct = util
	}
	if pct < pinnedPct || showsWork(&row.Values) {
		c.NotSpinningAt = at
	}
	watts, known := row.Values.Get(record.Power)
	if !known {
		watts = math.Inf(1)
	}
	for len(c.peaks) > 0 && c.peaks[len(c.peaks)-1].watts <= watts {
		c.peaks = c.peaks[:len(c.peaks)-1]
	}
	c.peaks = append(c.peaks, peak{watts, at})
	if len(c.peaks) > maxPeaks {
		c.mergeClosestPeaks()
	}
}

// mergeClosestPeaks errs towards a later time, which is the safe side.
func (c *Card) mergeClosestPeaks() {
	closest := 0
	for i := range len(c.peaks) - 1 {
		if c.peaks[i].watts-c.peaks[i+1].watts < c.peaks[closest].watts-c.peaks[closest+1].watts {
			closest = i
		}
	}
	c.peaks[closest].at = c.peaks[closest+1].at
	c.peaks = slices.Delete(c.peaks, closest+1, closest+2)
}

// LastAbove is when power was last above a level, or unknown. It is 0 if it never was.
func (c *Card) LastAbove(watts float64) record.Time {
	for _, p := range slices.Backward(c.peaks) {
		if !(p.watts <= watts) {
			return p.at
		}
	}
	return 0
}

// showsWork reports whether a row has activity that a spinning GPU lacks.
func showsWork(values *record.Values) bool {
	atLeast := func(level float64, metrics ...record.Metric) bool {
		return slices.ContainsFunc(metrics, func(metric record.Metric) bool {
			value, _ := values.Get(metric)
			return value >= level
		})
	}
	return atLeast(series.MemoryWorkPct, record.MemUtil, record.DRAMActive) ||
		atLeast(series.TensorWorkPct, record.TensorActive) ||
		atLeast(series.LinkWorkMiBps, record.NVLinkTx, record.NVLinkRx) ||
		atLeast(series.PCIeWorkKiBps, record.PCIeTx, record.PCIeRx)
}

// movesData looks at GPU rows too, since a tick from a sealed file has no others.
func movesData(tick *record.Tick) bool {
	var read, written float64
	if len(tick.Rows) > 0 {
		read, _ = tick.Rows[0].Values.Get(record.JobRead)
		written, _ = tick.Rows[0].Values.Get(record.JobWrite)
	}
	for i := range tick.Streams {
		if row := &tick.Streams[i]; row.Stream == record.HostStream {
			read, _ = row.Get(record.HostRead)
			written, _ = row.Get(record.HostWrite)
		}
	}
	return read >= movingMBps || written >= movingMBps
}
