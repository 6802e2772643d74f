// Package marks carries a job's phases and progress to its recorder, through a file in memory.
package marks

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Variable names the file to the job.
const Variable = "GPUWRAP_MARKS"

const (
	longestName     = 200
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
	stampUS := clock.MonotonicUS()
	var lines []byte
	if work != nil { // first, since it was done before the new phase
		lines = appendWork(lines, stampUS, *work)
	}
	if name != "" {
		lines = appendPhase(lines, stampUS, cleanName(name))
	}
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_APPEND|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	_, err = unix.Write(fd, lines)
	return errors.Join(err, unix.Close(fd))
}

func appendWork(lines []byte, stampUS int64, work float64) []byte {
	return fmt.Appendf(lines, "%s%d %s %g\n", ownStampPrefix, stampUS, workWord, work)
}

func appendPhase(lines []byte, stampUS int64, name string) []byte {
	return fmt.Appendf(lines, "%s%d %s %s\n", ownStampPrefix, stampUS, phaseWord, strings.ReplaceAll(name, "\n", " "))
}

// cleanName masks secrets before it cuts the name, since a part of one may not be recognised.
func cleanName(name string) string {
	name = record.MaskText(name)
	return strings.ToValidUTF8(name[:min(len(name), longestName)], "\uFFFD")
}

// parseLine reads "[@MICROSECONDS] work N", "[@MICROSECONDS] phase NAME" or a bare NAME.
func parseLine(line string) (mark record.Phase, stampUS int64, err error) {
	line = strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF"))
	stamp, rest, ok := strings.Cut(line, " ")
	if ok && strings.HasPrefix(stamp, ownStampPrefix) {
		if parsed, err := strconv.ParseUint(stamp[1:], 10, 60); err == nil {
			stampUS, line = int64(parsed), strings.TrimSpace(rest)
		}
	}
	if at := strings.IndexAny(line, leadingSplitter); at > 0 {
		switch rest := strings.TrimLeft(line[at:],
			leadingSplitter); strings.ToLower(strings.TrimPrefix(line[:at], "--")) {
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
	return record.Phase{Name: cleanName(line)}, stampUS, nil
}
