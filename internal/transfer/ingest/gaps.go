package ingest

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// neighbours is how many steps on each side give the pace at which a log was being written.
	neighbours  = 5
	pacedSteps  = 1001
	maxGaps     = 100_000
	shortestGap = time.Second // as for the sampler
	// shortestBreak is the least gap that parts two jobs.
	shortestBreak = 30 * time.Second
)

func isGap(step, pace time.Duration) bool   { return step > max(shortestGap, 3*pace) }
func isBreak(step, pace time.Duration) bool { return step > max(shortestBreak, 10*pace) }

// stretch is time in which a GPU was logged with no break.
type stretch struct {
	record.Span
	interval time.Duration
}

func median(steps []time.Duration) time.Duration {
	if len(steps) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(steps))[(len(steps)-1)/2]
}

// paceAround goes by the slower side, so that a job logged each minute may follow one logged each second.
func paceAround(before, after []time.Duration) time.Duration {
	switch {
	case len(before) >= 3 && len(after) >= 3:
		return max(median(before), median(after))
	case len(before)+len(after) == 0:
		return time.Hour / 10 // of two readings, only those over an hour apart are two jobs
	default:
		return median(slices.Concat(before, after))
	}
}

// findGaps fills in a stream's gaps and stretches. It stops once there are more gaps than room.
func (s *stream) findGaps(c *cursor, room int) {
	var first values
	c.decode(&first)
	at, ahead := c.at(), c.at()
	current := stretch{Span: record.Span{From: at.Add(-first.givenDuration()), To: at}}
	var window, paced []time.Duration // the first has the step to judge at its middle
	middle, calm := 0, time.Duration(0)
	for len(s.gaps) <= room {
		for ; !c.done() && len(window) <= middle+neighbours; c.advance() {
			if c.at() > ahead {
				window, ahead = append(window, c.at().Sub(ahead)), c.at()
			}
		}
		if middle == len(window) {
			break
		}
		step := window[middle]
		at = at.Add(step)
		pace := calm
		if isGap(step, calm) {
			pace = paceAround(window[:middle], window[middle+1:])
			if len(window) == 1 {
				pace = cmp.Or(s.origin.log.Interval, pace)
			}
		}
		if s.origin.log.kind == untimed {
			pace = s.origin.log.Interval
		} else if s.origin.log.unbroken {
			pace = step
		}
		calm = min(step, max(pace, shortestGap))
		if isGap(step, pace) {
			s.gaps, calm = append(s.gaps, at), 0
		} else if len(paced) < pacedSteps {
			paced = append(paced, step)
		}
		if isBreak(step, pace) {
			current.interval, paced = median(paced), paced[:0]
			s.stretches, current.From = append(s.stretches, current), at
		}
		current.To = at
		if middle < neighbours {
			middle++
		} else {
			window = window[:copy(window, window[1:])]
		}
	}
	current.interval = median(paced)
	s.stretches = append(s.stretches, current)
}

// piece is one recording to be: a stretch of an origin, with the GPUs that it has then.
type piece struct {
	stretch
	origin  *origin
	streams []*stream
	attempt int
}

// pieces joins the stretches of an origin's GPUs.
func (o *origin) pieces() (pieces []*piece) {
	var all []piece
	for _, s := range o.streams {
		for _, part := range s.stretches {
			all = append(all, piece{stretch: part, origin: o, streams: []*stream{s}})
		}
	}
	slices.SortStableFunc(all, func(a, b piece) int { return cmp.Compare(a.From, b.From) })
	latest := map[*stream]*piece{}
	for _, next := range all {
		if len(pieces) == 0 || next.From.Sub(pieces[len(pieces)-1].To) > shortestBreak {
			pieces, latest[next.streams[0]] = append(pieces, &next), &next
			continue
		}
		last := pieces[len(pieces)-1]
		last.To, last.interval = max(last.To, next.To), cmp.Or(last.interval, next.interval)
		if latest[next.streams[0]] != last {
			latest[next.streams[0]], last.streams = last, append(last.streams, next.streams[0])
		}
	}
	for _, p := range pieces {
		slices.SortStableFunc(p.streams, func(a, b *stream) int { return cmp.Compare(a.Index, b.Index) })
	}
	return pieces
}
