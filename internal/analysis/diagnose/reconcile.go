package diagnose

import "slices"

// A small model fits the card four times over.
const smallModelPct = 25

// reconcile runs after every rule, so that no advice undoes another's.
func (d *diagnosis) reconcile() {
	unused := d.finding(UnusedGPU)
	switch {
	case unused == nil || len(d.used) == 0:
	case d.finding(Oversized) != nil:
		unused.Advice = "Do not ask for these GPUs. The others have room to spare too: see oversized."
	case d.finding(MemoryPressure) != nil:
		unused.Advice = "The other GPUs are short of memory, so start a worker on each of these, " +
			"and check that each picks its own device."
	}
}

// chooseUnderuse keeps one of oversized and low_utilization, which describe the same idle share with opposite cures.
// A GPU needs feeding if the host keeps it waiting, or its model is not small. Otherwise a smaller one would do.
func (d *diagnosis) chooseUnderuse() {
	oversized, low := d.finding(Oversized), d.finding(LowUtilization)
	if oversized == nil {
		return
	}
	starved := d.finding(CPUStarved) != nil || d.finding(IOBound) != nil
	large := oversized.Figures["memory_pct"] > smallModelPct
	switch {
	case low != nil && (starved || large):
		low.Losses = append(low.Losses, oversized.Losses...)
		low.LostGPUSeconds = new(lostIn(low.Losses...))
		d.remove(Oversized)
	case low != nil:
		oversized.Advice += " First check that the job was not just waiting for its data."
		for _, loss := range low.Losses {
			d.giveBack(loss)
		}
		d.remove(LowUtilization)
	}
}

func (d *diagnosis) remove(kind Kind) {
	d.result.Findings = slices.DeleteFunc(d.result.Findings, func(f Finding) bool { return f.Kind == kind })
}

// giveBack returns a loss to what it was before its finding: a pause, or else work.
func (d *diagnosis) giveBack(loss Loss) {
	p := d.gpus[slices.Index(d.Tracks, loss.Track)]
	if loss.entry == p.pauses.entry {
		loss.entry.unreported = loss.Seconds
		return
	}
	loss.entry.total = 0
	for b, seconds := range loss.Seconds {
		p.left[b] += seconds
	}
}
