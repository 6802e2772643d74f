package report

import (
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/series"
	"github.com/gpuwrap/gpuwrap/internal/wire"
)

// Cutting a stretch anywhere misplaces at most this share of the GPU's time in the attempt, or so many seconds if that
// is less. One interval is always allowed, since the readings are no finer.
const evenShare, evenSeconds = 0.002, 30

// The places in amounts.
const (
	measuredS = iota
	utilS     // time with a reading of utilization
	utilPctS  // utilization × time
	energyJ
	firstLoss // then one for each of diagnose.Kinds
)

const mostKinds = 16

// amounts add up over time.
type amounts [firstLoss + mostKinds]float64

// stretch is some time for which a run held a GPU, and over which what it used is as good as even.
type stretch struct {
	record.Span
	amounts
	// used is how many of the amounts may be other than 0.
	used        int
	knowsEnergy bool
}

func (s *stretch) encode(w *wire.Writer) {
	w.Span(s.Span)
	w.Bool(s.knowsEnergy)
	var present int64
	for i, amount := range s.amounts {
		if amount != 0 {
			present |= 1 << i
		}
	}
	w.Int(present)
	for _, amount := range s.amounts {
		if amount != 0 {
			w.Float(amount)
		}
	}
}

func (s *stretch) decode(r *wire.Reader) {
	s.Span, s.knowsEnergy = r.Span(), r.Bool()
	for present := r.Int(); present > 0 && s.used < len(s.amounts); present, s.used = present>>1, s.used+1 {
		if present&1 != 0 {
			s.amounts[s.used] = r.Float()
		}
	}
}

type kindLoss struct {
	place   int // in amounts
	seconds []float32
}

func lossesByTrack(findings []Finding) map[*series.Track][]kindLoss {
	losses := map[*series.Track][]kindLoss{}
	for _, finding := range findings {
		for _, loss := range finding.Losses {
			losses[loss.Track] = append(losses[loss.Track], kindLoss{firstLoss + slices.Index(diagnose.Kinds, finding.Kind), loss.Seconds})
		}
	}
	return losses
}

// curve is what a GPU had used by each of some moments.
type curve struct {
	at       []record.Time
	totals   []amounts
	energies []int // how many buckets had a reading
	// scale turns each of the amounts that vary into seconds.
	scale     []float64
	tolerance float64
}

// stretchesOf keeps a track's totals exactly, and its course over time to within the tolerance.
func stretchesOf(s *series.Series, track *series.Track, losses []kindLoss) (stretches []stretch) {
	for _, span := range track.Spans {
		if c := curveOf(s, track, losses, span); len(c.at) > 1 {
			stretches = c.divide(stretches, 0, len(c.at)-1)
		}
	}
	return stretches
}

// curveOf takes what a bucket has as even over its time.
func curveOf(s *series.Series, track *series.Track, losses []kindLoss, span record.Span) *curve {
	points := int(span.Duration()/s.Step) + 3
	c := &curve{at: append(make([]record.Time, 0, points), span.From), totals: make([]amounts, 1, points), energies: make([]int, 1, points), scale: []float64{1, 1, 0.01, 0}}
	var total amounts
	energies := 0
	s.Overlap(span, func(b int, seconds float64) {
		share := seconds / float64(track.Held[b])
		measured := share * float64(track.Measured[b])
		total[measuredS] += measured
		if util := track.Values[series.Util].At(b); series.Known(util) {
			total[utilS], total[utilPctS] = total[utilS]+measured, total[utilPctS]+util*measured
		}
		if joules := share * track.Values[series.Energy].At(b); series.Known(joules) {
			total[energyJ], energies = total[energyJ]+joules, energies+1
		}
		for _, loss := range losses {
			total[loss.place] += share * float64(loss.seconds[b])
		}
		c.at, c.totals, c.energies = append(c.at, min(span.To, s.Time(b+1))), append(c.totals, total), append(c.energies, energies)
	})
	if total[energyJ] > 0 {
		c.scale[energyJ] = span.Duration().Seconds() / total[energyJ]
	}
	for _, loss := range losses {
		for len(c.scale) <= loss.place {
			c.scale = append(c.scale, 1)
		}
	}
	c.tolerance = max(s.Interval.Seconds(), min(evenSeconds, evenShare*span.Duration().Seconds()))
	return c
}

// divide splits at the point that lies furthest from a straight line, until none is beyond the tolerance.
func (c *curve) divide(stretches []stretch, from, to int) []stretch {
	s := stretch{Span: record.Span{From: c.at[from], To: c.at[to]}, knowsEnergy: c.energies[to] > c.energies[from]}
	for i := range c.scale {
		s.amounts[i] = c.totals[to][i] - c.totals[from][i]
	}
	furthest, distance := 0, c.tolerance
	for point := from + 1; point < to; point++ {
		along := float64(c.at[point]-s.From) / float64(s.To-s.From)
		for i, scale := range c.scale {
			if off := math.Abs(c.totals[point][i]-c.totals[from][i]-along*s.amounts[i]) * scale; off > distance {
				furthest, distance = point, off
			}
		}
	}
	if furthest == 0 {
		return append(stretches, s)
	}
	return c.divide(c.divide(stretches, from, furthest), furthest, to)
}
