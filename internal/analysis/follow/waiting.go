package follow

import (
	"math"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// A pinned GPU whose power is below this share of its highest may be spinning.
	spinningPower = 0.75
	// With no GPU to go by, a job that uses less of a core than this is waiting.
	idleCPUPct = 5
)

// Waiting tells from one recording's own ticks whether its job waits. It is quicker to say so than a finding is,
// since all that a mistake costs is a look at the job's stacks.
type Waiting struct {
	// GPUsPct is the share of the GPUs in use that did little or no work in the last tick, or NaN.
	GPUsPct float64
	// Lasted is how long half of them or more have been idle or spinning.
	Lasted    time.Duration
	HasWorked bool

	gpus     []pastWork
	workedAt record.Time
}

// pastWork is what a GPU has shown so far.
type pastWork struct {
	active, beyondSpin bool
	peakW              float64
}

// Take takes in the next tick, which has its host row.
func (w *Waiting) Take(tick *record.Tick) {
	var known, used, lulled, stopped int
	for i := range tick.Rows {
		row := &tick.Rows[i]
		activity := row.Values.Activity()
		if !series.Known(activity) {
			continue
		}
		known++
		for len(w.gpus) <= row.GPU {
			w.gpus = append(w.gpus, pastWork{})
		}
		past := &w.gpus[row.GPU]
		spins := past.spins(&row.Values)
		past.active = past.active || activity >= series.IdlePct
		if !past.active {
			continue
		}
		used++
		if spins || activity < series.LullPct {
			lulled++
		}
		if spins || activity < series.IdlePct {
			stopped++
		}
	}
	works := 2*stopped < used
	switch {
	case known == 0:
		w.GPUsPct, works = math.NaN(), usesCPU(tick)
	case used == 0:
		w.GPUsPct = 100
	default:
		w.GPUsPct = 100 * float64(lulled) / float64(used)
	}
	if works || w.workedAt == 0 {
		w.workedAt = tick.At
	}
	w.Lasted, w.HasWorked = tick.At.Sub(w.workedAt), w.HasWorked || works
}

// spins needs some sign to have fallen, since a card with few sensors never shows more than utilization.
func (p *pastWork) spins(values *record.Values) bool {
	watts, _ := values.Get(record.Power)
	works := showsWork(values)
	p.peakW, p.beyondSpin = max(p.peakW, watts), p.beyondSpin || works
	fell := p.beyondSpin || values.Has(record.Power) && watts < spinningPower*p.peakW
	return values.First(record.GPUUtil) >= pinnedPct && !works && fell
}

func usesCPU(tick *record.Tick) bool {
	for i := range tick.Streams {
		if tick.Streams[i].Stream == record.HostStream {
			pct, _ := tick.Streams[i].Get(record.HostCPU)
			return pct >= idleCPUPct
		}
	}
	return false
}
