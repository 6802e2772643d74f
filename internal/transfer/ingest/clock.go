package ingest

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // --tz must work in a container with no zone files

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// moment is a reading's time, as far as its log tells.
type moment struct {
	at   record.Time
	kind timeKind
}

type timeKind int

const (
	untimed  timeKind = iota
	absolute          // since 1970
	relative          // since some moment that the log does not give
)

type dateOrder int

const (
	unsettled dateOrder = iota
	dayFirst
	monthFirst
)

const day = 24 * time.Hour

// clock turns one log's stamps into times.
type clock struct {
	order dateOrder
	// What was assumed.
	usedZone, usedDate bool
	midnights          int

	lastText  []byte
	last      moment
	timeOfDay time.Duration
	hour      int64
	offsetsS  [2]int // the zone's, a day before and a day after that hour
}

// timeOf reads a cell. scale gives the seconds in one unit of a number that is too small to be since 1970.
func (l *log) timeOf(cell []byte, scale float64) (moment, bool) {
	c := &l.clock
	if len(cell) > 0 && bytes.Equal(cell, c.lastText) {
		return c.last, true
	}
	found, ok := l.parseTime(cell, scale)
	if ok {
		c.last, c.lastText = found, append(c.lastText[:0], cell...)
	}
	return found, ok
}

// serialDays is the scale of a spreadsheet's dates, which count days from the end of 1899.
const serialDays = 86400

func (l *log) parseTime(cell []byte, scale float64) (moment, bool) {
	compact := len(cell) == len("20060102150405") && cell[0] == '2' && !bytes.ContainsAny(cell, ".,") ||
		len(cell) == len("20060102_150405") && (cell[8] == '_' || cell[8] == ' ')
	if !compact && (len(cell) < 5 || cell[4] != '/' && cell[4] != '-') && bytes.IndexByte(cell, ':') < 0 {
		if value, unit, ok := parseNumber(cell, unknownMark, false); ok &&
			(len(unit) == 0 || elapsed.units[string(unit)] != 0) {
			return l.timeOfNumber(value, cmp.Or(elapsed.units[string(unit)], scale))
		}
	}
	var p stamp
	if !p.scan(cell) || !p.hasTime {
		return moment{}, false
	}
	midnight, ok := l.dateOf(&p)
	wall := record.TimeOf(midnight).Add(p.timeOfDay())
	if !ok {
		return moment{}, false
	} else if p.hasOffset {
		return moment{wall.Add(time.Duration(-p.offsetS) * time.Second), absolute}, true
	}
	return moment{l.inZone(wall), absolute}, true
}

func (l *log) timeOfNumber(value, scale float64) (moment, bool) {
	if scale == serialDays {
		const daysTo1970 = 25569
		return moment{l.inZone(record.Time(math.Round((value-daysTo1970)*serialDays*1e3)) * 1e3), absolute},
			value > daysTo1970 && value < 1e5
	}
	for _, perSecond := range []float64{1, 1e3, 1e6, 1e9} {
		if seconds := value / perSecond; seconds >= 1e9 && seconds < 4e9 &&
			(scale == 1 || math.Round(scale*perSecond*1e3) == 1e3) {
			return moment{record.Time(math.Round(seconds * 1e6)), absolute}, true
		}
	}
	return moment{record.Time(math.Round(value * scale * 1e6)), relative}, value >= 0 && value*scale < 1e9
}

var serialDate = regexp.MustCompile(`^[3-7]\d{4}([.,]\d+)?$`)

// timeOfSerial reads a spreadsheet's date number, in a column that is known to hold dates in whole seconds.
func (l *log) timeOfSerial(cell []byte) (moment, bool) {
	if !serialDate.Match(cell) {
		return moment{}, false
	}
	days, _ := strconv.ParseFloat(strings.Replace(string(cell), ",", ".", 1), 64)
	return l.timeOfNumber(math.Round(days*serialDays)/serialDays, serialDays)
}

func (l *log) dateOf(p *stamp) (time.Time, bool) {
	c := &l.clock
	if p.count == 0 && p.month == 0 {
		// more than the end of summer time takes back
		if c.usedDate && p.timeOfDay() < c.timeOfDay-time.Hour-time.Minute {
			c.midnights++
		}
		c.usedDate, c.timeOfDay = true, p.timeOfDay()
		year, month, date := cmp.Or(l.Start, l.modified).In(l.zone()).Date()
		return time.Date(year, month, date+c.midnights, 0, 0, 0, 0, time.UTC), c.midnights < 1e4
	}
	if c.order == unsettled && !p.isOrdered() && p.count == 3 && p.numbers[0] != p.numbers[1] {
		l.settleOrder(p)
	}
	return p.midnight(c.order == dayFirst)
}

var unorderedDate = regexp.MustCompile(`(?m)(?:^|[^\d/.-])(\d\d?)[/.-](\d\d?)[/.-](?:\d{4}|\d\d)[ T,;\t"]+\d\d?:\d\d`)

func (l *log) settleOrder(p *stamp) {
	asDayFirst, dayFits := p.midnight(true)
	asMonthFirst, monthFits := p.midnight(false)
	if !dayFits && !monthFits {
		return
	}
	if dayFits && monthFits && p.weekday > 0 && asDayFirst.Weekday() != asMonthFirst.Weekday() {
		dayFits, monthFits = int(asDayFirst.Weekday())+1 == p.weekday, int(asMonthFirst.Weekday())+1 == p.weekday
	}
	for _, date := range unorderedDate.FindAllSubmatch(l.sample, -1) {
		first, _ := strconv.Atoi(string(date[1]))
		second, _ := strconv.Atoi(string(date[2]))
		if dayFits && monthFits {
			dayFits, monthFits = second <= 12 || first > 12, first <= 12 || second > 12
		}
	}
	if dayFits && monthFits && !l.Start.IsZero() {
		dayFits, monthFits = asDayFirst.Sub(l.Start).Abs() <= 2*day, asMonthFirst.Sub(l.Start).Abs() <= 2*day
	} else if dayFits && monthFits && p.dotted {
		monthFits = false
		l.assume("Dates with dots were read day first; --start with the first date says otherwise.")
	}
	switch {
	case dayFits == monthFits:
		l.refuse("line %d: the date could have its day or its month first. Say which with --start %s or --start %s",
			l.line, asDayFirst.Format(time.DateOnly), asMonthFirst.Format(time.DateOnly))
	case dayFits:
		l.clock.order = dayFirst
	default:
		l.clock.order = monthFirst
	}
}

func (l *log) zone() *time.Location { return cmp.Or(l.Zone, time.Local) }

// inZone takes the hour that the end of summer time repeats as whichever follows the last stamp.
func (l *log) inZone(wall record.Time) record.Time {
	c := &l.clock
	offsetAt := func(t record.Time) int {
		_, offset := t.UTC().In(l.zone()).Zone()
		return offset
	}
	if hour := int64(wall) / 3600e6; hour != c.hour || !c.usedZone {
		c.usedZone, c.hour, c.offsetsS = true, hour, [2]int{offsetAt(wall.Add(-day)), offsetAt(wall.Add(day))}
	}
	before, after := wall-record.Time(c.offsetsS[0])*1e6, wall-record.Time(c.offsetsS[1])*1e6
	if before != after && offsetAt(after) == c.offsetsS[1] &&
		(offsetAt(before) != c.offsetsS[0] || before < c.last.at.Add(-time.Minute)) {
		return after
	}
	return before
}

// ParseZone reads the value of --tz: Europe/Berlin, UTC, CEST or +02:00.
func ParseZone(name string) (*time.Location, error) {
	if zone, err := time.LoadLocation(name); err == nil && name != "" {
		return zone, nil
	}
	var p stamp
	if p.scan([]byte("00:00 "+name)) && p.hasOffset && p.count == 0 {
		return time.FixedZone(name, p.offsetS), nil
	}
	return nil, errors.New("want a zone such as Europe/Berlin, UTC or +02:00")
}

// ParseStart reads the value of --start. zone, which may be nil, applies if it has none of its own.
func ParseStart(written string, zone *time.Location) (time.Time, error) {
	l := &log{Options: Options{Zone: zone}}
	var p stamp
	if p.scan([]byte(written)) && p.isOrdered() {
		if midnight, ok := p.midnight(false); ok && !p.hasTime {
			return l.inZone(record.TimeOf(midnight)).UTC(), nil
		}
	}
	if p.isOrdered() || p.count <= 2 && !p.hasTime {
		if found, ok := l.parseTime([]byte(written), 1); ok && found.kind == absolute {
			return found.at.UTC(), nil
		}
	}
	return time.Time{}, errors.New("want a date, year first, with or without a time: 2026-03-01 or 2026-03-01T14:30:00")
}

// Clock reads the dates and times of another kind of file as it does a log's.
type Clock struct{ l log }

// ErrDateOrder is for a date such as 03/04/2026, in a file with none that settles it.
var ErrDateOrder = errors.New("its dates could have the day or the month first")

// NewClock takes the first of a file's text, which may show whether the day or the month is first.
func NewClock(sample []byte, zone *time.Location) *Clock {
	return &Clock{log{Options: Options{Zone: zone}, sample: sample}}
}

// Parse wants a date with a time of day, or a spreadsheet's date number.
func (c *Clock) Parse(written string) (record.Time, error) {
	if when, ok := c.l.timeOfSerial([]byte(written)); ok {
		return when.at, nil
	}
	c.l.clock.usedDate = false
	when, ok := c.l.parseTime([]byte(written), 1)
	switch {
	case c.l.err != nil:
		return 0, ErrDateOrder
	case !ok || when.kind != absolute || c.l.clock.usedDate:
		return 0, errors.New(excerpt([]byte(written)) + " is no time with a date")
	}
	return when.at, nil
}
