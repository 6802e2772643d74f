package report

import (
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Cutting a stretch anywhere misplaces at most this share of the GPU's time in the attempt, or so many seconds if that
// is less. One interval is always allowed, since the readings are no finer.
const evenShare, evenSeconds = 0.002, 30

// The quantities of a curve.
const (
	measuredS = iota
	utilS     // time with a reading of utilization
	utilPctS  // utilization × time
	energyJ
	energyReadings
	firstLoss // then one for each of the track's losses
)

type kindLoss struct {
	kind    diagnose.Kind
	seconds []float32
}

func lossesByTrack(findings []Finding) map[*series.Track][]kindLoss {
	losses := map[*series.Track][]kindLoss{}
	for _, finding := range findings {
		for _, loss := range finding.Losses {
			losses[loss.Track] = append(losses[loss.Track], kindLoss{finding.Kind, loss.Seconds})
		}
	}
	return losses
}

// curve is what a GPU had used by each of some moments.
type curve struct {
	at     []record.Time
	totals [][]float64 // by moment, and then quantity
	// scale turns each quantity into seconds.
	scale     []float64
	tolerance float64
}

// appendStretches divides a track into stretches over which its use is as good as even, each a copy of row.
// They keep its totals exactly, and its course over time to within the tolerance.
func appendStretches(rows []UsageRow, row UsageRow, s *series.Series, track *series.Track,
	amounts []query.Amounts, losses []kindLoss) []UsageRow {
	held := make([]float64, s.Len)
	for _, span := range track.Spans {
		s.Overlap(span, func(b int, seconds float64) { held[b] += seconds })
	}
	for _, span := range track.Spans {
		c := &curve{at: []record.Time{span.From}, totals: [][]float64{make([]float64, firstLoss+len(losses))}}
		s.Overlap(span, func(b int, seconds float64) {
			c.extend(min(span.To, s.Time(b+1)), seconds/held[b], amounts[b], losses, b)
		})
		if len(c.at) == 1 {
			continue
		}
		c.setScale(s.Interval.Seconds(), span.Duration().Seconds())
		c.divide(0, len(c.at)-1, func(from, to int) { rows = append(rows, c.stretch(row, losses, from, to)) })
	}
	return rows
}

// extend takes a share of a bucket, which is taken to be even over its time.
func (c *curve) extend(to record.Time, share float64, amounts query.Amounts, losses []kindLoss, bucket int) {
	total := slices.Clone(c.totals[len(c.totals)-1])
	total[measuredS] += share * amounts.MeasuredS
	total[utilS] += share * amounts.UtilS
	total[utilPctS] += share * amounts.UtilPctS
	if amounts.HasEnergy {
		total[energyJ] += share * amounts.EnergyJ
		total[energyReadings]++
	}
	for i, loss := range losses {
		total[firstLoss+i] += share * float64(loss.seconds[bucket])
	}
	c.at, c.totals = append(c.at, to), append(c.totals, total)
}

func (c *curve) setScale(interval, seconds float64) {
	total := c.totals[len(c.totals)-1]
	c.scale = slices.Repeat([]float64{1}, len(total))
	c.scale[utilPctS], c.scale[energyJ], c.scale[energyReadings] = 0.01, 0, 0
	if total[energyJ] > 0 {
		c.scale[energyJ] = seconds / total[energyJ]
	}
	c.tolerance = max(interval, min(evenSeconds, evenShare*seconds))
}

// divide splits at the moment that lies furthest from a straight line, until none is beyond the tolerance.
func (c *curve) divide(from, to int, even func(from, to int)) {
	furthest, distance := 0, c.tolerance
	first, last := c.totals[from], c.totals[to]
	for point := from + 1; point < to; point++ {
		along := float64(c.at[point]-c.at[from]) / float64(c.at[to]-c.at[from])
		for i, scale := range c.scale {
			off := math.Abs(c.totals[point][i]-first[i]-along*(last[i]-first[i])) * scale
			if off > distance {
				furthest, distance = point, off
			}
		}
	}
	if furthest == 0 {
		even(from, to)
		return
	}
	c.divide(from, furthest, even)
	c.divide(furthest, to, even)
}

func (c *curve) stretch(row UsageRow, losses []kindLoss, from, to int) UsageRow {
	used := func(quantity int) *float64 { return new(c.totals[to][quantity] - c.totals[from][quantity]) }
	row.From, row.To = c.at[from], c.at[to]
	row.MeasuredGPUSeconds, row.UtilS, row.UtilPctS = used(measuredS), used(utilS), used(utilPctS)
	if *used(energyReadings) > 0 {
		row.EnergyJ = used(energyJ)
	}
	row.LostGPUSeconds, row.LostByKind = new(0.0), map[diagnose.Kind]float64{}
	for i, loss := range losses {
		if seconds := *used(firstLoss + i); seconds != 0 {
			row.LostByKind[loss.kind] += seconds
			*row.LostGPUSeconds += seconds
		}
	}
	return row
}
