package ingest

import (
	"bytes"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// polling gives times to readings that have none, from the date lines between them and from --interval.
type polling struct {
	dateLine  moment
	dateLines int
	sawDate   bool
	// The text of the last date and time, which may be on lines of their own. It is read when a reading needs it.
	dayText, timeText string
	unread            bool
	lastPoll          int
	lastJob           string
	laps              []record.Time
}

// turn is where a GPU or an origin stands among the polls since a date line.
type turn struct {
	begun     bool
	dateLines int
	poll      int
}

// other takes a line that is not a reading. If it is what date printed, it dates the readings after it.
func (l *log) other(line []byte) {
	if isRule(line) || l.takeDate(line) {
		return
	}
	l.skip(notReading)
}

// dateIn finds a date, a time of day or both on a line that has nothing else.
func (l *log) dateIn(line []byte) (text []byte, hasDay, hasTime bool) {
	text = bytes.Trim(line, " \t#=-*")
	name, rest, found := bytes.Cut(text, []byte(": "))
	if found && (hasPrefixFold(name, "time") || hasPrefixFold(name, "date") || hasPrefixFold(name, "the current")) {
		text = trim(rest)
	}
	if seconds, unit, ok := leadingNumber(text); ok && len(unit) == 0 && len(text) != len("20060102150405") {
		when, _ := l.timeOfNumber(seconds, 1)
		return text, when.kind == absolute, when.kind == absolute
	}
	var p stamp
	if !p.scan(text) {
		return nil, false, false
	}
	_, asDayFirst := p.midnight(true)
	_, asMonthFirst := p.midnight(false)
	hasDay = (asDayFirst || asMonthFirst) && (p.hasTime || p.month != 0 || bytes.ContainsAny(text, "/-."))
	return text, hasDay, p.hasTime && (hasDay || p.count == 0)
}

func (l *log) isDate(line []byte) bool {
	_, hasDay, hasTime := l.dateIn(line)
	return hasDay || hasTime
}

func (l *log) takeDate(line []byte) bool {
	text, hasDay, hasTime := l.dateIn(line)
	switch {
	case !hasDay && !hasTime, l.readings > 0 && !l.sawDate && (hasTime || l.dayText == ""):
		return false
	case !hasTime:
		l.dayText = string(text)
		return true
	case hasDay:
		l.dayText = ""
	}
	l.timeText, l.unread, l.sawDate = string(text), true, true
	return true
}

func (l *log) readDate() {
	l.unread = false
	when, ok := l.timeOf(trim([]byte(l.dayText+" "+l.timeText)), 1)
	if !ok && l.dayText != "" {
		when, ok = l.timeOf([]byte(l.timeText), 1)
	}
	if behind := l.dateLine.at.Sub(when.at); l.dayText != "" && behind > day/2 { // the day was printed only once
		when.at = when.at.Add((behind + day/2).Truncate(day))
	}
	if ok && (when != l.dateLine || l.Interval == 0) { // --interval parts the polls that share a minute
		l.dateLine = when
		l.dateLines++
	}
}

func (l *log) pollTime(s *stream, present slotSet) moment {
	if l.unread {
		l.readDate()
	}
	o := s.origin
	if !o.begun && l.readings > 0 && o.JobID != l.lastJob && l.dateLines == 0 {
		o.turn = turn{true, 0, l.lastPoll + 1}
	} else if !o.begun || o.dateLines != l.dateLines {
		o.turn = turn{true, l.dateLines, 0}
	}
	if !s.begun || s.dateLines != l.dateLines {
		s.turn, s.present = o.turn, slotSet{}
	} else if s.present.overlaps(present) {
		s.poll, s.present = max(s.poll+1, o.poll), slotSet{}
	}
	s.present.addAll(present)
	o.poll, l.lastPoll, l.lastJob = max(o.poll, s.poll), max(l.lastPoll, s.poll), o.JobID
	if s.poll > 0 && l.Interval == 0 {
		l.refuse("the readings have no time. Give the time between polls, such as --interval 1s, " +
			"and when the log began with --start if that matters")
	}
	return moment{l.dateLine.at + record.Time(s.poll)*record.Time(l.Interval.Microseconds()), l.dateLine.kind}
}

// spread parts the polls that share a stamp which is coarser than --interval.
func (l *log) spread(s *stream, at record.Time, present slotSet) record.Time {
	if at != s.stamp {
		s.stamp, s.sameStamp, s.present = at, 0, slotSet{}
	} else if s.present.overlaps(present) {
		s.sameStamp, s.present = s.sameStamp+1, slotSet{}
	}
	s.present.addAll(present)
	if offset := time.Duration(s.sameStamp) * l.Interval; offset > 0 &&
		(at%60e6 == 0 && offset < time.Minute || at%1e6 == 0 && offset < time.Second) {
		if s.sameStamp == 1 {
			l.assume("Polls that share a stamp were put --interval apart.")
		}
		return at.Add(offset)
	}
	return at
}

// unwind puts a job whose elapsed time starts again after the job before it.
func (l *log) unwind(s *stream, at record.Time) record.Time {
	if s.rows > 1 && s.rose && at < s.elapsed && at <= s.firstElapsed+(s.elapsed-s.firstElapsed)/2 {
		s.lap++
		if s.lap > len(l.laps) {
			l.laps = append(l.laps, l.last.Add(day)-at)
			l.assume("The elapsed time starts again, so the log holds several jobs. They were put a day apart.")
		}
	}
	if s.rows == 0 {
		s.firstElapsed, s.lap = at, len(l.laps)
	} else if at != s.elapsed {
		s.rose = at > s.elapsed
	}
	s.elapsed = at
	if s.lap > 0 {
		return at + l.laps[s.lap-1]
	}
	return at
}
