// Package marks carries a job's phases and progress to its recorder, through a file in memory.
package marks

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/clock"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Variable names the file to the job.
const Variable = "GPUWRAP_MARKS"

const (
	longestName     = 200
	longestLine     = 4096
	bytesPerRead    = 1 << 20
	tailBytes       = 256
	phasesPerRead   = 100
	largestWork     = 1e30
	ownStampPrefix  = "@"
	workWord        = "work"
	phaseWord       = "phase"
	leadingSplitter = " \t=:"
)

// ParseWork reads an amount of work.
func ParseWork(text string) (float64, error) {
	work, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(work) || work < 0 || work > largestWork {
		return 0, errors.New("want a number that is not negative")
	}
	return work, nil
}

// Append writes a mark to the file at path. It never creates the file, and never waits.
func Append(path, name string, work *float64) error {
	stamp := fmt.Sprintf("%s%d", ownStampPrefix, clock.MonotonicUS())
	var lines []byte
	if work != nil { // first, since it was done before the new phase
		lines = fmt.Appendf(lines, "%s %s %g\n", stamp, workWord, *work)
	}
	if name != "" {
		lines = fmt.Appendf(lines, "%s %s %s\n", stamp, phaseWord, strings.ReplaceAll(name[:min(len(name), longestName)], "\n", " "))
	}
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_APPEND|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	_, err = unix.Write(fd, lines)
	return errors.Join(err, unix.Close(fd))
}

// Reader follows the file. Its place is the descriptor's offset, which outlives a recorder.
type Reader struct {
	file    *os.File
	anchor  clock.Anchor
	last    record.Time
	tail    []byte // what was read last
	ignored bool
}

// NewReader reads from the wrapper's own descriptor.
func NewReader(file *os.File, anchor clock.Anchor) *Reader {
	return &Reader{file: file, anchor: anchor, last: anchor.Wall}
}

// Read returns the marks since the last call, and the first line that it ever had to ignore.
// Unless this is the last call, it leaves an unfinished line for the next.
func (r *Reader) Read(now record.Time, last bool) (marks []record.Phase, ignored string) {
	data, modified := r.take(last)
	// A plain line has no time of its own. The file's is exact for the newest one.
	plainAt := now.Add(-max(0, time.Since(modified)))
	for line := range bytes.Lines(data) {
		mark, stampUS, err := parseLine(string(line))
		if err != nil && !r.ignored {
			r.ignored, ignored = true, fmt.Sprintf("%.60q: %v", bytes.TrimSpace(line), err)
		}
		if mark.Name == "" && mark.Work == nil {
			continue
		}
		at := plainAt
		if stampUS != 0 {
			at = r.anchor.At(stampUS)
		}
		r.last = min(max(at, r.last), now)
		mark.StartedAt = r.last
		if len(marks) == phasesPerRead && mark.Name != "" {
			marks[len(marks)-1].Name = mark.Name // too many to keep, but the newest must hold
			continue
		}
		marks = record.AppendPhases(marks, mark)
	}
	r.last = now
	return marks, ignored
}

func (r *Reader) take(last bool) (data []byte, modified time.Time) {
	info, err := r.file.Stat()
	if err != nil || info.Size() == 0 {
		return nil, modified
	}
	offset, err := r.file.Seek(0, unix.SEEK_CUR)
	if err != nil {
		return nil, modified
	}
	tail := make([]byte, len(r.tail))
	if _, _ = r.file.ReadAt(tail, offset-int64(len(tail))); info.Size() < offset || !bytes.Equal(tail, r.tail) {
		offset, r.tail = 0, nil // the job wrote with > where it meant >>
	}
	if info.Size() == offset {
		return nil, modified
	}
	data = make([]byte, min(info.Size()-offset, bytesPerRead))
	count, _ := r.file.ReadAt(data, offset)
	data = data[:count]
	if whole := bytes.LastIndexByte(data, '\n') + 1; !last && len(data)-whole < longestLine {
		data = data[:whole]
	}
	if offset += int64(len(data)); len(data) > 0 {
		r.tail = bytes.Clone(data[max(0, len(data)-tailBytes):])
	}
	_, _ = r.file.Seek(offset, unix.SEEK_SET)
	// What was read is given back, so that a week of marks does not fill the node's memory.
	if done := (offset - tailBytes) &^ (64<<10 - 1); done > 0 {
		_ = unix.Fallocate(int(r.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, done)
	}
	return data, info.ModTime()
}

// parseLine reads "[@MICROSECONDS] work N", "[@MICROSECONDS] phase NAME" or a bare NAME.
func parseLine(line string) (mark record.Phase, stampUS int64, err error) {
	line = strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF"))
	if stamp, rest, ok := strings.Cut(line, " "); ok && strings.HasPrefix(stamp, ownStampPrefix) {
		if parsed, err := strconv.ParseUint(stamp[1:], 10, 60); err == nil {
			stampUS, line = int64(parsed), strings.TrimSpace(rest)
		}
	}
	if at := strings.IndexAny(line, leadingSplitter); at > 0 {
		switch rest := strings.TrimLeft(line[at:], leadingSplitter); strings.ToLower(strings.TrimPrefix(line[:at], "--")) {
		case workWord:
			work, err := ParseWork(rest)
			if err != nil {
				return mark, 0, err
			}
			return record.Phase{Work: &work}, stampUS, nil
		case phaseWord:
			line = rest
		}
	}
	return record.Phase{Name: strings.ToValidUTF8(line[:min(len(line), longestName)], "\uFFFD")}, stampUS, nil
}
