package ingest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/decompress"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// The limits that docs/import.md states.
const (
	longestLine = 1 << 20
	maxColumns  = 4096
	maxHeaders  = 1000
	maxGPUs     = 20_000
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
	tracked     map[string]*trackedRun
	unbroken    bool // each row says what time it stands for, so a long step is no gap
	polling
	shareScale
	gpuSet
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
			l.line++
			if errors.Is(err, bufio.ErrBufferFull) {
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
	} else if errors.Is(err, decompress.ErrTooLarge) {
		l.refuse("%w", err)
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
func (l *log) add(s *stream, when moment, present slotSet, v *values) {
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
	} else if l.Interval > 0 && !present.empty() {
		when.at = l.spread(s, when.at, present)
	}
	if l.readings == 0 {
		l.kind, l.first, l.last, l.firstRead = when.kind, when.at, when.at, when.at
	} else if when.kind != l.kind {
		l.skip("no time like that of the other rows")
		return
	}
	l.readings++
	l.first, l.last = min(l.first, when.at), max(l.last, when.at)
	s.observe(v, when.at)
	l.observeShares(v)
	l.spool.add(&s.series, when.at, v)
	if l.spool.err != nil {
		l.err = l.spool.err
	}
}

// measure reads a cell, and notes one that makes no sense.
func (l *log) measure(m *measure, cell []byte, into *values) {
	if m.read(cell, pointMark, into) == isBad {
		l.badCell(cell)
	}
}
