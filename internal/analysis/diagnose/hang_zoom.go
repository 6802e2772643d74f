package diagnose

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// A long run on many GPUs has wide buckets. Where a hang begins or ends, or may lie within a bucket or two, the rules
// ask for a zoom: the same GPUs over a short time, in narrower buckets.

const (
	// Each zoom is a scan of the rows, and up to 25 MB.
	maxZooms = 8
	// Buckets of so many intervals are narrow enough.
	fineIntervals = 2
)

// askForZoom sets Result.LookAt, unless it is set, or an earlier zoom has that span in buckets narrower than step.
func (d *diagnosis) askForZoom(span record.Span, step time.Duration) {
	span = record.Span{From: max(span.From, d.Start), To: min(span.To, d.Time(d.Len))}
	asked := slices.ContainsFunc(d.Zooms, func(z *series.Series) bool {
		return z.Start <= span.From && span.To <= z.Time(z.Len) && (z.Step < step || z.Start == span.From)
	})
	if d.result.LookAt == nil && !asked && step > fineIntervals*d.Interval && len(d.Zooms) < maxZooms {
		d.result.LookAt = &span
	}
}

// zoomed is the diagnosis of one zoom, with the GPUs' working levels from the whole attempt.
func (d *diagnosis) zoomed(zoom *series.Series, spins []*spin) (*diagnosis, []*spin) {
	inner := &diagnosis{Series: zoom, job: d.job, limits: d.limits}
	byUUID := map[string]*profile{}
	for _, track := range zoom.Tracks {
		byUUID[track.UUID] = newProfile(zoom, track, d.limits)
		inner.gpus = append(inner.gpus, byUUID[track.UUID])
	}
	innerSpins := make([]*spin, len(spins))
	for i, outer := range spins {
		p := byUUID[outer.UUID]
		p.seconds = outer.seconds
		sp := *outer
		sp.profile = p
		sp.firstWork = 0
		sp.judgeBuckets(zoom)
		innerSpins[i] = &sp
		inner.used = append(inner.used, p)
	}
	return inner, innerSpins
}

// sharpen moves the ends of each GPU's part to where the zooms show them, and asks for a zoom on those still unsure.
func (d *diagnosis) sharpen(hung []hungGPU, spins func(sp *spin, bucket int) bool) {
	outer := make([]*spin, len(hung))
	for i := range hung {
		outer[i] = hung[i].spin
	}
	for _, zoom := range d.Zooms {
		_, inner := d.zoomed(zoom, outer)
		for i, sp := range inner {
			h := &hung[i]
			waits := func(b int) bool { return spins(sp, b) || h.idle && sp.at(series.Lull, b) > 0.9 }
			if h.from.move(zoom, sp, waits) {
				h.onset = h.from.at
			}
			h.to.move(zoom, sp, func(b int) bool { return !waits(b) })
		}
	}
	byOnset := slices.SortedFunc(slices.Values(hung), func(a, b hungGPU) int { return cmp.Compare(a.onset, b.onset) })
	first := byOnset[0]
	spinning := slices.DeleteFunc(byOnset, func(h hungGPU) bool { return h.idle })
	middle := spinning[len(spinning)/2]
	for i, h := range hung {
		// A GPU that stays idle shows no end, so its part ends with the others'.
		if h.idle && h.to.step > middle.to.step && h.during.to == middle.during.to {
			hung[i].to = middle.to
		}
	}
	var edges []edge
	if middle.during.from > middle.held.from {
		edges = append(edges, middle.from, first.from)
	}
	if middle.to.at < middle.heldUntil() || middle.to.step == d.Step && d.endsInDip(middle) {
		edges = append(edges, middle.to)
	}
	for _, e := range edges {
		d.askForZoom(e.surroundings(), e.step)
	}
}

// endsInDip reports whether the GPU went idle within the last bucket of its part.
func (d *diagnosis) endsInDip(h hungGPU) bool {
	return h.at(series.Lull, h.during.to-1)*d.Step.Seconds() > fineIntervals*d.Interval.Seconds()
}

// surroundings has the true moment: the bucket on either side of an edge may be mixed.
func (e edge) surroundings() record.Span {
	return record.Span{From: e.at.Add(-2 * e.step), To: e.at.Add(2 * e.step)}
}

// move puts an edge where something begins to hold in a zoom, with the fewest buckets against that.
func (e *edge) move(zoom *series.Series, sp *spin, holds func(bucket int) bool) bool {
	if zoom.Step >= e.step {
		return false
	}
	var buckets []int
	zoom.Overlap(e.surroundings(), func(b int, _ float64) {
		if sp.left[b] > 0 {
			buckets = append(buckets, b)
		}
	})
	best, score, bestScore := 0, 0, 0
	for i, b := range buckets {
		if holds(b) {
			score--
		} else {
			score++
		}
		if score > bestScore {
			best = i + 1
			bestScore = score
		}
	}
	if best == 0 || best == len(buckets) {
		return false
	}
	*e = edge{zoom.Time(buckets[best]), zoom.Step}
	return true
}

// hangInZooms finds a hang that is too short to fill the attempt's own buckets.
func (d *diagnosis) hangInZooms(spins []*spin) (hung []hungGPU, recovered bool) {
	for _, zoom := range d.Zooms {
		inner, innerSpins := d.zoomed(zoom, spins)
		hung = inner.findHang(innerSpins, Likely)
		if len(hung) == 0 || hung[0].fromStart {
			continue
		}
		timeHang(zoom, hung)
		recovered = !inner.endsTheWork(hung[0].profile, hung[0].during)
		for i := range hung {
			h := &hung[i]
			h.spin = spins[slices.Index(innerSpins, h.spin)]
			h.during = d.touched(record.Span{From: h.from.at, To: h.to.at})
		}
		first := hung[0]
		if !recovered && !d.endsTheWork(first.profile, first.during) {
			recovered = true
		}
		if !d.dippedBefore(spins, first) {
			return hung, recovered
		}
		d.suspectHang("the GPUs stopped working at " + d.offsetAt(first.from.at) +
			", but they had waited about as long before")
	}
	return nil, false
}

// dips is, for each bucket, the seconds of work at full power by which the median GPU fell short of the buckets before.
func dips(s *series.Series, spins []*spin) []float64 {
	level := make([]float64, s.Len)
	seconds := make([]float64, s.Len)
	for b := range level {
		level[b] = medianOf(spins, func(sp *spin) float64 { return sp.at(series.Power, b) / sp.working[series.Power] })
		for before := max(0, b-3); before < b; before++ {
			if level[before] > level[b] {
				seconds[b] = max(seconds[b], (level[before]-level[b])*float64(spins[0].Held[b]))
			}
		}
	}
	return seconds
}

// dippedBefore reports whether power dipped about as much, at least twice, before a wait that only a zoom shows.
func (d *diagnosis) dippedBefore(spins []*spin, wait hungGPU) bool {
	depth := 1 - wait.read(series.Power)/wait.working[series.Power]
	seconds := dips(d.Series, spins)
	alike := stretches(stretch{0, max(0, wait.during.from-1)}, 0, func(b int) bool {
		lost := seconds[b] + seconds[b+1]
		return wait.at(series.Util, b) >= pinnedPct && lost >= 0.5*depth*wait.to.at.Sub(wait.from.at).Seconds()
	})
	return len(alike) >= 2
}

// lookForShortHang asks for a zoom where power dipped enough for a hang to lie within a bucket or two:
// at the end of the work if the job did not complete, and at the deepest dip that leaves utilization high.
func (d *diagnosis) lookForShortHang(spins []*spin) {
	if len(spins) == 0 || d.Step <= fineIntervals*d.Interval {
		return
	}
	if d.job.State != record.Completed {
		d.lookAtEndOfWork(d.Series, spins)
		for _, zoom := range d.Zooms {
			_, inner := d.zoomed(zoom, spins)
			d.lookAtEndOfWork(zoom, inner)
		}
	}
	shortest := max(recoveredFactor*d.limits.HangMin.Seconds(), min(0.1*spins[0].seconds, longWait.Seconds()))
	if 4*d.Step.Seconds() < shortest {
		return
	}
	seconds := dips(d.Series, spins)
	for b := range seconds {
		if !(medianOf(spins, func(sp *spin) float64 { return sp.at(series.Util, b) }) >= pinnedPct) {
			seconds[b] = 0
		}
	}
	deepest := slices.Index(seconds, slices.Max(seconds))
	if seconds[deepest] >= (1-confirmedPower)*min(shortest/2, d.Step.Seconds()) {
		reach := 2 + int(shortest/d.Step.Seconds())
		d.askForZoom(record.Span{From: d.Time(deepest - reach), To: d.Time(deepest + reach + 1)}, d.Step)
	}
}

func (d *diagnosis) lookAtEndOfWork(s *series.Series, spins []*spin) {
	// Buckets this narrow have shown whatever hang there is.
	if s.Step <= d.limits.HangMin/16 {
		return
	}
	last := int(medianOf(spins, func(sp *spin) float64 {
		b := sp.held.to - 1
		for b > 0 && !(sp.at(series.Lull, b) < 1) {
			b--
		}
		return float64(b)
	}))
	from := max(0, last-2-int(math.Ceil(d.limits.HangMin.Seconds()/s.Step.Seconds())))
	lost := 0.0
	for _, seconds := range dips(s, spins)[from:max(from, last+1)] {
		lost += seconds
	}
	if lost >= (1-confirmedPower)*d.limits.HangMin.Seconds() {
		d.askForZoom(record.Span{From: s.Time(from), To: s.Time(min(s.Len, last+2))}, s.Step)
	}
}
