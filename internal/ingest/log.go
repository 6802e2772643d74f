package ingest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// The limits that docs/import.md states.
const (
	longestLine = 1 << 20
	mostColumns = 4096
	mostHeaders = 1000
	mostGPUs    = 20_000
)

// Options settle what a log leaves open. The zero value settles nothing.
type Options struct {
	Columns  Columns
	Interval time.Duration
	Start    time.Time
	Zone     *time.Location
	GPUs     int
}

// log is one file. A format's reader takes text from it, and gives it readings.
type log struct {
	Options
	name, path string // as given, and in full
	node       string // for the GPUs whose node the log does not name
	modified   time.Time
	digest     string
	format     string
	vendor     string

	in      *bufio.Reader
	sample  []byte // the first of the text
	line    int
	unended bool // the current line is the last, and has no line end
	err     error
	notes

	clock       clock
	kind        timeKind
	first, last record.Time
	firstRead   record.Time
	shift       record.Time // takes its times to real ones
	readings    int
	unfilled    int // the line of a header that no row fits
	polling
	roster
	spool *spool // nil in a trial, which only counts
}

func (l *log) refuse(format string, args ...any) {
	if l.err == nil {
		l.err = fmt.Errorf(format, args...)
	}
}

// lines gives each line, tidied. It is valid until the next, or until ahead is called.
func (l *log) lines() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for l.err == nil && !l.unended {
			line, err := l.in.ReadSlice('\n')
			if l.line++; errors.Is(err, bufio.ErrBufferFull) {
				l.refuse("line %d is longer than the limit of 1 MiB; this does not look like a GPU log", l.line)
				return
			} else if l.unended = err != nil; l.unended {
				l.stopAt(err)
			} else {
				line = line[:len(line)-1]
			}
			if len(line) > 0 && !yield(tidy(line)) {
				return
			}
		}
	}
}

// stopAt takes the error that ended the text.
func (l *log) stopAt(err error) {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		l.assume("The compressed data is cut short; what came before the cut was read.")
	} else if !errors.Is(err, io.EOF) {
		l.refuse("cannot read past line %d: %w", l.line, err)
	}
}

// ahead gives some of the whole lines to come, and leaves them to be read.
func (l *log) ahead() iter.Seq[[]byte] {
	text, _ := l.in.Peek(blockBytes)
	if end := bytes.LastIndexByte(text, '\n'); len(text) == blockBytes && end > 0 {
		text = text[:end]
	}
	return linesOf(text)
}

func linesOf(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for line := range bytes.SplitSeq(text, []byte("\n")) {
			if len(line) > 0 && !yield(tidy(line)) {
				return
			}
		}
	}
}

// add takes a reading. present has the slots that its line has a place for, known or not.
func (l *log) add(s *stream, when moment, present uint64, v *values) {
	if l.spool == nil {
		l.readings++
		return
	}
	if s == nil {
		return
	}
	if when.kind == untimed {
		when = l.pollTime(s, present)
	} else if when.kind == relative {
		when.at = l.unwind(s, when.at)
	}
	if l.readings == 0 {
		l.kind, l.first, l.last, l.firstRead = when.kind, when.at, when.at, when.at
	} else if when.kind != l.kind {
		l.skip("no time like that of the other rows")
		return
	}
	l.readings++
	l.first, l.last = min(l.first, when.at), max(l.last, when.at)
	s.observe(v)
	if l.spool.add(&s.series, when.at, v); l.spool.err != nil {
		l.err = l.spool.err
	}
}

// polling gives times to readings that have none, from the date lines between them and from --interval.
type polling struct {
	dateLine  moment
	dateLines int
	lastPoll  int
	lastJob   string
	laps      []record.Time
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

func (l *log) takeDate(line []byte) bool {
	if l.readings > 0 && l.dateLines == 0 {
		return false
	}
	line = bytes.Trim(line, " \t#=-*")
	if name, rest, found := bytes.Cut(line, []byte(": ")); found && (hasPrefixFold(name, "time") || hasPrefixFold(name, "date")) {
		line = trim(rest)
	}
	when, ok := l.timeOf(line, 1)
	if ok = ok && when.kind == absolute; ok {
		l.dateLine = when
		l.dateLines++
	}
	return ok
}

func (l *log) pollTime(s *stream, present uint64) moment {
	o := s.origin
	if !o.begun && l.readings > 0 && o.JobID != l.lastJob && l.dateLines == 0 {
		o.turn = turn{true, 0, l.lastPoll + 1}
	} else if !o.begun || o.dateLines != l.dateLines {
		o.turn = turn{true, l.dateLines, 0}
	}
	if !s.begun || s.dateLines != l.dateLines {
		s.turn, s.present = o.turn, 0
	} else if s.present&present != 0 {
		s.poll, s.present = max(s.poll+1, o.poll), 0
	}
	s.present |= present
	o.poll, l.lastPoll, l.lastJob = max(o.poll, s.poll), max(l.lastPoll, s.poll), o.JobID
	if s.poll > 0 && l.Interval == 0 {
		l.refuse("the readings have no time. Give the time between polls, such as --interval 1s, and when the log began with --start if that matters")
	}
	return moment{l.dateLine.at + record.Time(s.poll)*record.Time(l.Interval.Microseconds()), l.dateLine.kind}
}

// unwind puts a job whose elapsed time starts again after the job before it.
func (l *log) unwind(s *stream, at record.Time) record.Time {
	if s.rows > 1 && s.rose && at < s.elapsed && at <= s.firstElapsed+(s.elapsed-s.firstElapsed)/2 {
		if s.lap++; s.lap > len(l.laps) {
			l.laps = append(l.laps, l.last.Add(day)-at)
			l.assume("The elapsed time starts again, so the log holds several jobs. They were put a day apart.")
		}
	}
	if s.rows == 0 {
		s.firstElapsed, s.lap = at, len(l.laps)
	} else if at != s.elapsed {
		s.rose = at > s.elapsed
	}
	if s.elapsed = at; s.lap > 0 {
		return at + l.laps[s.lap-1]
	}
	return at
}

// measure reads a cell, and notes one that makes no sense.
func (l *log) measure(m *measure, cell []byte, into *values) {
	if m.read(cell, pointMark, into) == isBad {
		l.badCell(cell)
	}
}
