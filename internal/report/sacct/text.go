package sacct

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// gpuColumns are those that can give a job's GPUs, best first. AllocGRES went in Slurm 20.11.
var gpuColumns = []string{"alloctres", "allocgres", "reqtres"}

// maxTitleLines is how far down the header may be.
const maxTitleLines = 1000

func (r *reader) readText(in io.Reader) error {
	scanner := bufio.NewScanner(in)
	scanner.Buffer(nil, longestLine)
	scanner.Split(scanLines)
	var l *layout
	var noHeader error
	number := 0
	for scanner.Scan() {
		number += bytes.Count(scanner.Bytes(), []byte("\n")) + bytes.Count(scanner.Bytes(), []byte("\r")) -
			bytes.Count(scanner.Bytes(), []byte("\r\n"))
		line := strings.Trim(scanner.Text(), "\r\n\x00\uFEFF")
		trimmed := strings.TrimSpace(line)
		if strings.Trim(trimmed, ",;|\"\t ") == "" || l != nil && trimmed == l.header {
			continue
		}
		next, err := headerOf(line)
		_, fatal := errors.AsType[fatalError](err)
		switch {
		case fatal, l == nil && number > maxTitleLines:
			return cmp.Or(err, noHeader, errNoHeader)
		case next != nil && err == nil:
			l = next
		case l == nil:
			noHeader = cmp.Or(err, noHeader, errNoHeader)
		case strings.Trim(trimmed, "-|+ \t") == "":
			if widths := dashes.FindAllStringIndex(line, -1); l.separator == " " && len(widths) == len(l.columns) {
				l.widths = widths
			}
		default:
			j, err := r.jobOf(l, line)
			if err := r.take("line", number+1, j, err); err != nil {
				return err
			}
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than the limit of 1 MiB", number+2)
	} else if l == nil {
		return cmp.Or(scanner.Err(), noHeader, errors.New("it is empty"))
	}
	return scanner.Err()
}

var errNoHeader = errors.New("it has no header with a JobID column")

// scanLines gives each line with the line ends before it, which may be LF, CRLF or CR.
func scanLines(data []byte, atEOF bool) (advance int, token []byte, err error) {
	start := len(data) - len(bytes.TrimLeft(data, "\r\n"))
	if length := bytes.IndexAny(data[start:], "\r\n"); length >= 0 {
		return start + length, data[:start+length], nil
	} else if atEOF && len(data) > 0 {
		return len(data), data, nil
	} else if start > 2 {
		return start - 1, data[:start-1], nil
	}
	return 0, nil, nil
}

// row gives a field by its column's name in lower case, or "".
type row func(name string) string

func (r *reader) jobOf(l *layout, line string) (j job, err error) {
	values, err := l.values(line)
	if err != nil {
		return j, err
	}
	field := row(func(name string) string {
		if at, found := l.at[name]; found {
			return strings.Clone(strings.TrimSpace(values[at]))
		}
		return ""
	})
	j.JobID, j.RawID, j.Cluster = field("jobid"), field("jobidraw"), field("cluster")
	if id := cmp.Or(j.JobID, j.RawID); id == "" || id[0] < '0' || id[0] > '9' {
		return j, fmt.Errorf("%.40q is no job id", id)
	}
	idIsCut := isCut(cmp.Or(j.JobID, j.RawID)) && (j.RawID == "" || isCut(j.RawID))
	for _, value := range []*string{&j.JobID, &j.RawID, &j.Cluster} {
		if isCut(*value) && !idIsCut {
			*value = ""
		}
	}
	if idIsCut && isCutStep(l, field) || !idIsCut && r.steps.isStep(j.Allocation) {
		return job{}, nil
	}
	if err := r.readTimes(l, field, &j); err != nil || j.From == 0 {
		return j, err
	}
	j.GPUs, err = r.gpusOf(l, field)
	if err == nil && j.GPUs > 0 && idIsCut {
		err = fatalError{fmt.Errorf("JobID is cut to %q by its column's width, so jobs and their steps "+
			"cannot be told apart", cmp.Or(j.JobID, j.RawID))}
	}
	return j, err
}

// isCut knows the + that sacct puts at the end of a value that is too wide.
func isCut(value string) bool { return strings.HasSuffix(value, "+") }

// isCutStep goes by the other columns. A step has no user or partition.
func isCutStep(l *layout, field row) bool {
	return strings.Contains(field("jobid")+field("jobidraw"), ".") ||
		slices.Contains([]string{"batch", "extern"}, field("jobname")) ||
		slices.ContainsFunc([]string{"user", "partition"}, func(name string) bool {
			return l.has(name) && field(name) == ""
		})
}

func (r *reader) readTimes(l *layout, field row, j *job) (err error) {
	j.From, err = r.parseTime(field("start"))
	if err != nil {
		return err
	}
	j.To, err = r.parseTime(field("end"))
	if err != nil {
		return err
	}
	j.suspended, _ = parseElapsed(field("suspended"))
	j.elapsed, j.hasElapsed = parseElapsed(field("elapsed"))
	// minutes and seconds; beside an End, a spreadsheet's hours and minutes are likelier
	if !j.hasElapsed && j.To == 0 {
		j.elapsed, j.hasElapsed = parseElapsed("0:" + field("elapsed"))
	}
	raw := strings.TrimSuffix(cmp.Or(field("elapsedraw"), field("elapsed")), zeroSuffix)
	if seconds, err := strconv.ParseUint(raw, 10, 31); err == nil {
		j.elapsed, j.hasElapsed = time.Duration(seconds)*time.Second, true
	}
	switch {
	case !j.hasElapsed && (j.From != 0 && !l.has("end") || !l.has("start")):
		return fmt.Errorf("%.40q is no elapsed time", field("elapsed")+field("elapsedraw"))
	case j.From == 0 && j.To == 0 && j.elapsed > 0:
		return errors.New("a running job with no Start")
	case j.From == 0 && j.elapsed > 0:
		j.From = j.To.Add(-j.elapsed - j.suspended)
	case !j.hasElapsed && j.To != 0 && j.To < j.From:
		return errors.New("it ends before it starts")
	case !j.hasElapsed && j.suspended > 0 && j.To != 0:
		j.elapsed, j.hasElapsed = max(0, j.To.Sub(j.From)-j.suspended), true
	}
	return nil
}

// parseTime gives 0 for a time that is not set.
func (r *reader) parseTime(written string) (record.Time, error) {
	if slices.Contains([]string{"", "unknown", "none", "n/a", "nan", "0"}, strings.ToLower(written)) {
		return 0, nil
	}
	// SLURM_TIME_FORMAT=%s gives seconds. Five digits are a spreadsheet's number for a midnight.
	seconds, err := strconv.ParseUint(written, 10, 33)
	if err == nil && len(written) != len("46067") {
		return record.TimeOf(time.Unix(int64(seconds), 0)), nil
	}
	at, err := r.clock.Parse(written)
	if err != nil {
		return 0, fmt.Errorf("%w (unset SLURM_TIME_FORMAT)", err)
	}
	return at, nil
}

var elapsedFormat = regexp.MustCompile(`^(?:(\d{1,4})-)?(\d{1,5}):(\d\d):(\d\d)$`)

func parseElapsed(written string) (elapsed time.Duration, ok bool) {
	parts := elapsedFormat.FindStringSubmatch(written)
	if parts == nil {
		return 0, false
	}
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		count, _ := strconv.Atoi(parts[i+1]) // an absent part is 0
		elapsed += time.Duration(count) * unit
	}
	return elapsed, true
}

func (r *reader) gpusOf(l *layout, field row) (int, error) {
	if l.has("alloctres") {
		gpus, err := countGPUs(field("alloctres"))
		if gpus > 0 || err != nil || !l.has("allocgres") {
			return gpus, err
		}
	}
	if l.has("allocgres") {
		return countGPUs(gresCount.ReplaceAllString(field("allocgres"), "gres/gpu:$1=$2"))
	}
	r.note("sacct's output has no AllocTRES, so the GPUs that jobs asked for were counted.")
	return countGPUs(field("reqtres"))
}

var gresCount = regexp.MustCompile(`\bgpu(?::([^:,]+))?:(\d+)`)

// countGPUs prefers gres/gpu, which is the sum of the types that may be beside it.
func countGPUs(tres string) (typed int, err error) {
	tres = strings.ToLower(tres)
	for entry := range strings.SplitSeq(tres, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(entry), "=")
		switch {
		case isCut(tres) && strings.HasPrefix(tres, "billing=") && name == "mem": // sorted, so its GPUs are past
			return typed, nil
		case isCut(entry) && typed > 0 && !strings.HasPrefix(entry, "gres/gpu:"): // the types come before their sum
			return typed, nil
		case isCut(entry):
			return 0, fatalError{errors.New("AllocTRES is cut short by its column's width")}
		case name != "gres/gpu" && !strings.HasPrefix(name, "gres/gpu:"):
			continue
		}
		count, err := strconv.ParseUint(strings.TrimSuffix(value, zeroSuffix), 10, 24)
		if err != nil {
			return 0, fmt.Errorf("%.40q is no count of GPUs", entry)
		}
		if name == "gres/gpu" {
			return int(count), nil
		}
		typed += int(count)
	}
	return typed, nil
}
