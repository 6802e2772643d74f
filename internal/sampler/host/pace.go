package host

import (
	"math"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// pace spaces out a reading, so that its cost for each tick is bounded however many files it takes.
type pace struct {
	tick time.Duration
	due  record.Time
}

// newPace counts a long interval as several ticks.
func newPace(interval time.Duration) pace { return pace{tick: min(interval, time.Second)} }

func (p *pace) isDue(now record.Time) bool { return now >= p.due }

// rest puts the next reading so many ticks away, rounded up. Half a tick's margin allows for jitter.
func (p *pace) rest(now record.Time, ticks float64) {
	p.due = now.Add(max(usagePeriod, time.Duration((math.Ceil(ticks)-0.5)*float64(p.tick))))
}

// unknown is how a row takes NULL.
var unknown = math.NaN()

func orUnknown(value float64, known bool) float64 {
	if !known {
		return unknown
	}
	return value
}

// counter turns a total that only rises into its gains.
type counter struct {
	total float64
	at    record.Time
}

// gain is unknown at first, after a reading that was unknown, and after a reset.
func (c *counter) gain(total float64, now record.Time) float64 {
	gained, first := total-c.total, c.at == 0
	c.total, c.at = total, now
	return orUnknown(gained, !first && gained >= 0)
}

// rate is the gain for each second.
func (c *counter) rate(total float64, now record.Time) float64 {
	seconds := now.Sub(c.at).Seconds()
	return c.gain(total, now) / seconds
}
