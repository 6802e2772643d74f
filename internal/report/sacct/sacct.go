// Package sacct reads the GPU allocations in the output of Slurm's sacct.
package sacct

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/decode"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Command prints what Read needs.
const Command = "sacct -a -X -D -P -S START -o JobID,JobIDRaw,Cluster,Start,End,AllocTRES"

// Allocation is one attempt of a job that had GPUs.
type Allocation struct {
	// JobID may name an array element, and RawID is the job's own number. Either may be empty, as may Cluster.
	JobID, RawID, Cluster string
	GPUs                  int
	record.Span
}

// Read takes output with a header, made with -P, with -p or in fixed widths. Times are in now's zone,
// and a job that has not ended lasts until now. Steps, pending jobs and jobs with no GPUs are passed over.
func Read(input io.Reader, now time.Time) (all []Allocation, err error) {
	scanner := bufio.NewScanner(decode.Text(input))
	scanner.Buffer(nil, 1<<20)
	var l layout
	seen, steps := map[Allocation]bool{}, stepFilter{}
	for number := 1; scanner.Scan(); number++ {
		line := scanner.Text()
		switch trimmed := strings.TrimSpace(line); {
		case trimmed == "" || trimmed == l.header:
		case l.header == "":
			err = l.readHeader(trimmed)
		case strings.Trim(line, "- \t") == "":
			l.widths = dashes.FindAllStringIndex(line, -1)
		default:
			var a Allocation
			a, err = l.allocation(line, steps, now)
			if err == nil && a.GPUs > 0 && !seen[a] {
				seen[a], all = true, append(all, a)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w; use: %s", number, err, Command)
		}
	}
	if l.header == "" && scanner.Err() == nil {
		return nil, errors.New("it is empty; use: " + Command)
	}
	return steps.remove(all), scanner.Err()
}

var dashes = regexp.MustCompile(`-+`)

type layout struct {
	header, separator string
	columns           []string
	widths            [][]int
}

func (l *layout) readHeader(line string) error {
	l.header = line
	l.columns = strings.FieldsFunc(strings.ToLower(line), func(r rune) bool { return strings.ContainsRune("|;\t ", r) })
	l.separator = "|"
	if !strings.Contains(line, "|") && strings.ContainsAny(line, ";\t") { // sacct --delimiter
		l.separator = string(line[strings.IndexAny(line, ";\t")])
	}
	for _, needed := range [][]string{
		{"JobID", "JobIDRaw"}, {"Start"}, {"End", "Elapsed", "ElapsedRaw"}, {"AllocTRES"},
	} {
		if !slices.ContainsFunc(needed, func(name string) bool {
			return slices.Contains(l.columns, strings.ToLower(name))
		}) {
			return fmt.Errorf("the header has no %s column", needed[0])
		}
	}
	return nil
}

func (l *layout) fields(line string) (map[string]string, error) {
	values := strings.Split(line, l.separator)
	if l.widths != nil {
		values = nil
		for _, at := range l.widths {
			values = append(values, line[min(at[0], len(line)):min(at[1], len(line))])
		}
	} else if strings.HasSuffix(l.header, l.separator) {
		values = values[:len(values)-1]
	}
	// Only a job's name is likely to hold the separator.
	if at, extra := slices.Index(l.columns, "jobname"), len(values)-len(l.columns); at >= 0 && extra > 0 {
		values = slices.Delete(values, at, at+extra)
	}
	if len(values) != len(l.columns) {
		return nil, fmt.Errorf("it has %d fields where the header has %d", len(values), len(l.columns))
	}
	fields := map[string]string{}
	for i, name := range l.columns {
		fields[name] = strings.TrimSpace(values[i])
	}
	return fields, nil
}

func (l *layout) allocation(line string, steps stepFilter, now time.Time) (a Allocation, err error) {
	fields, err := l.fields(line)
	if err != nil {
		return a, err
	}
	a = Allocation{JobID: fields["jobid"], RawID: fields["jobidraw"], Cluster: fields["cluster"]}
	if steps.isStep(a) || isUnset(fields["start"]) {
		return a, nil
	}
	a.GPUs, err = countGPUs(fields["alloctres"])
	if err != nil || a.GPUs == 0 {
		return a, err
	}
	a.From, err = parseTime(fields["start"], now)
	if err != nil {
		return a, err
	}
	switch end, given := fields["end"]; {
	case !given:
		elapsed, err := parseElapsed(cmp.Or(fields["elapsedraw"], fields["elapsed"]))
		a.To = a.From.Add(elapsed)
		return a, err
	case isUnset(end):
		a.To = record.TimeOf(now)
	default:
		a.To, err = parseTime(end, now)
	}
	return a, err
}

func isUnset(moment string) bool { return moment == "" || moment == "Unknown" || moment == "None" }

// countGPUs prefers gres/gpu, which is the sum of the types that may follow it.
func countGPUs(tres string) (typed int, err error) {
	if strings.HasSuffix(tres, "+") {
		return 0, errors.New("AllocTRES is cut short")
	}
	for entry := range strings.SplitSeq(tres, ",") {
		name, value, _ := strings.Cut(entry, "=")
		if name != "gres/gpu" && !strings.HasPrefix(name, "gres/gpu:") {
			continue
		}
		count, err := strconv.ParseUint(value, 10, 24)
		if err != nil {
			return 0, fmt.Errorf("%q is no count of GPUs", entry)
		}
		if name == "gres/gpu" {
			return int(count), nil
		}
		typed += int(count)
	}
	return typed, nil
}

func parseTime(text string, now time.Time) (record.Time, error) {
	if seconds, err := strconv.ParseUint(text, 10, 34); err == nil { // SLURM_TIME_FORMAT=%s
		return record.TimeOf(time.Unix(int64(seconds), 0)), nil
	}
	for _, layout := range []string{"2006-01-02T15:04:05", time.DateTime, time.RFC3339, "2006-01-02T15:04:05-0700"} {
		if moment, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return record.TimeOf(moment), nil
		}
	}
	return 0, fmt.Errorf("%q is no time in Slurm's standard format (unset SLURM_TIME_FORMAT)", text)
}

var elapsedFormat = regexp.MustCompile(`^(?:(?:(?:(\d{1,4})-)?(\d{1,2}):)?(\d{1,2}):)?(\d{1,9})$`)

func parseElapsed(text string) (elapsed time.Duration, err error) {
	parts := elapsedFormat.FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf("%q is no elapsed time", text)
	}
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		count, _ := strconv.Atoi(parts[i+1]) // an absent part is 0
		elapsed += time.Duration(count) * unit
	}
	return elapsed, nil
}
