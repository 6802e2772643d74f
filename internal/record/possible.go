package record

// The most that a sensor can truly give, with room for cards to come.
const (
	maxPercent = 100.5 // tools round
	maxMiB     = 1 << 24
	maxCelsius = 150
	maxWatts   = 5000
	maxKiBps   = 1 << 30
	maxMiBps   = 1 << 23
	maxErrors  = 1e9
	maxEvents  = 1e5
	noMost     = largestValue
)

// Possible reports whether a sensor can truly give a value, on any card.
func (m Metric) Possible(value float64) bool { return value >= 0 && value <= Metrics[m].Most }

// IfPossible is nil for a value that cannot be true.
func (m Metric) IfPossible(value float64) *float64 {
	if !m.Possible(value) {
		return nil
	}
	return &value
}

// MaxWatts is the most that a card can draw, given the highest power limit that it has had, or 0 for none.
// A limit holds only on average, so real readings overshoot it.
func MaxWatts(limitW float64) float64 {
	if limitW <= 0 {
		return maxWatts
	}
	return min(2*limitW+50, maxWatts)
}

// MaxJoules is the most that such a card's energy counter can gain. A counter may lag, and then catch up.
func MaxJoules(limitW, seconds float64) float64 { return MaxWatts(limitW) * (seconds + 1) }

// Impossible is a reading that cannot be true.
type Impossible struct {
	Metric Metric
	Value  float64
}

// Event also stands for the sensor's later impossible readings.
func (i Impossible) Event(at Time, uuid string) Event {
	event := Event{At: at, Cause: CauseImpossibleReading, UUID: uuid, Subject: Metrics[i.Metric].Name, Value: i.Value}
	return event.Worded()
}

// Screen keeps one GPU's impossible readings out of its rows.
type Screen struct {
	// LimitW is the highest power limit that the card is known to have had.
	LimitW float64
	// Found is what was left out, until the caller empties it.
	Found []Impossible

	totalMiB float64 // the highest so far, since the total may be the reading that is wrong
}

// Set stores a value if it is possible.
func (s *Screen) Set(v *Values, m Metric, value float64) {
	if m.Possible(value) {
		v.Set(m, value)
	} else {
		s.Found = append(s.Found, Impossible{m, value})
	}
}

// Compare clears what is impossible on this card.
func (s *Screen) Compare(v *Values) {
	limit, _ := v.Get(PowerLimit)
	s.LimitW = max(s.LimitW, limit)
	s.clearAbove(v, Power, MaxWatts(s.LimitW))
	total, _ := v.Get(MemTotal)
	s.totalMiB = max(s.totalMiB, total)
	if s.totalMiB > 0 {
		s.clearAbove(v, MemUsed, s.totalMiB*1.01) // logs round
	}
}

func (s *Screen) clearAbove(v *Values, m Metric, most float64) {
	if value, _ := v.Get(m); value > most {
		v.Clear(m)
		s.Found = append(s.Found, Impossible{m, value})
	}
}

// Counter follows a running count.
type Counter struct {
	last, beforeFall float64
	known, fell      bool
}

// Gain is what a count has gained since its last reading. That is unknown at first, and when it falls.
// A count that falls for one reading and comes back was misread, not reset.
func (c *Counter) Gain(count float64) (gained float64, known bool) {
	from := c.last
	if c.fell && count >= c.beforeFall {
		from = c.beforeFall
	}
	known = c.known && count >= from
	*c = Counter{last: count, beforeFall: c.last, known: true, fell: count < c.last}
	return count - from, known
}
