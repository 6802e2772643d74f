// Package sacct reads the GPU allocations in the output of Slurm's sacct.
package sacct

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/decode"
	"github.com/gpuwrap/gpuwrap/internal/base/decompress"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/transfer/ingest"
)

// Command prints what Read needs.
const Command = "sacct -a -X -D -P -S START -o JobID,JobIDRaw,Cluster,Start,End,Elapsed,AllocTRES"

const (
	longestLine   = 1 << 20
	sampleBytes   = 256 << 10
	listedOddRows = 10
	// A dump whose last event is older than this was not written when its source says.
	freshFile = 24 * time.Hour
	freshPipe = 7 * 24 * time.Hour
)

// Allocation is one attempt of a job that had GPUs.
type Allocation struct {
	// JobID may name an array element, and RawID is the job's own number. Either may be empty, as may Cluster.
	JobID, RawID, Cluster string
	GPUs                  int
	record.Span
}

// Dump is what sacct listed. Its Notes say what was skipped or assumed.
type Dump struct {
	Allocations []Allocation
	Notes       []string
}

// Source is where a dump comes from.
type Source struct {
	// Written is when the file was last changed, or now for a pipe. The dump's times are in its zone.
	Written time.Time
	IsPipe  bool
}

// job is a row as sacct gave it. From and To are 0 where they are not set.
type job struct {
	Allocation
	hasElapsed         bool
	elapsed, suspended time.Duration
}

type reader struct {
	clock *ingest.Clock
	steps stepFilter
	// jobs are keyed with no end, so that a job which two dumps list counts once, for the longer time.
	jobs     map[Allocation]int
	all      []job
	latest   record.Time
	goodRows int
	odd      oddRows
	notes    []string
}

// oddRows are those that could not be read.
type oddRows struct {
	count  int
	places []string
}

// fatalError is a fault of the whole dump, where leaving out its rows would give a wrong total.
type fatalError struct{ error }

// Read takes sacct's JSON, or its text with a header: in fixed widths, or with any delimiter. It may be compressed.
// Steps, pending jobs and jobs with no GPUs are passed over.
func Read(input io.Reader, source Source) (*Dump, error) {
	plain, err := decompress.Reader(input)
	if err != nil {
		return nil, err
	}
	in := bufio.NewReaderSize(decode.Text(plain), sampleBytes)
	sample, _ := in.Peek(sampleBytes)
	r := &reader{
		clock: ingest.NewClock(bytes.Clone(sample), source.Written.Location()),
		steps: stepFilter{}, jobs: map[Allocation]int{},
	}
	if at := jsonStart.FindIndex(sample); at != nil && !textHeader.Match(sample[:at[0]]) {
		_, _ = in.Discard(at[0])
		err = r.readJSON(in)
	} else {
		err = r.readText(in)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) && r.goodRows > 0 {
		r.note("sacct's output is cut short; the jobs before the cut were read.")
		err = nil
	} else if err == nil && r.odd.count > r.goodRows && len(r.all) == 0 {
		err = errors.New(r.odd.places[0])
	}
	if errors.Is(err, decompress.ErrTooLarge) {
		return nil, decompress.ErrTooLarge
	} else if err != nil {
		return nil, fmt.Errorf("%w; use: %s", err, Command)
	}
	return r.dump(source), nil
}

var (
	jsonStart  = regexp.MustCompile(`(?m)^\s*\{\s*"`)
	textHeader = regexp.MustCompile(`(?i)jobid`)
)

func (r *reader) note(note string) {
	if !slices.Contains(r.notes, note) {
		r.notes = append(r.notes, note)
	}
}

// take counts a row, such as line 4. It gives an error only if that is fatal.
func (r *reader) take(unit string, number int, j job, err error) error {
	if _, fatal := errors.AsType[fatalError](err); fatal || errors.Is(err, ingest.ErrDateOrder) {
		return fmt.Errorf("%s %d: %w", unit, number, err)
	} else if err != nil {
		r.odd.count++
		if len(r.odd.places) < listedOddRows {
			r.odd.places = append(r.odd.places, unit+" "+strconv.Itoa(number)+": "+text.Printable(err.Error()))
		}
		return nil
	}
	r.goodRows++
	j.place()
	r.latest = max(r.latest, j.From, j.To)
	if j.GPUs == 0 || j.From == 0 {
		return nil
	}
	key := j.Allocation
	key.To = 0
	if at, seen := r.jobs[key]; !seen {
		r.jobs[key], r.all = len(r.all), append(r.all, j)
	} else if j.To > r.all[at].To {
		r.all[at] = j
	}
	return nil
}

// place goes by Elapsed, as Slurm's own reports do. That leaves out a suspension, and stops a running job at the dump.
func (j *job) place() {
	const rounding = time.Minute
	if !j.hasElapsed || j.From == 0 {
		return
	}
	if rest := j.To.Sub(j.From) - j.elapsed; j.To != 0 && j.suspended == 0 && rest > rounding {
		j.suspended = rest
	}
	j.To = j.From.Add(j.elapsed)
}

func (r *reader) dump(source Source) *Dump {
	end, fresh := record.TimeOf(source.Written), freshFile
	if source.IsPipe {
		fresh = freshPipe
	}
	if end < r.latest || end.Sub(r.latest) > fresh {
		end = r.latest
	}
	var all []Allocation
	var running, suspended int
	var suspendedHours float64
	for _, j := range r.all {
		if j.To == 0 {
			j.To = end
			running++
		}
		if j.suspended > 0 {
			suspendedHours += float64(j.GPUs) * j.suspended.Hours()
			suspended++
		}
		all = append(all, j.Allocation)
	}
	if running > 0 {
		r.note(fmt.Sprintf("sacct gives no End or Elapsed for %s, counted as running until %s. Add Elapsed to its -o.",
			text.Plural(running, "job"), end.UTC().In(source.Written.Location()).Format(time.DateTime)))
	}
	if suspended > 0 {
		r.note(fmt.Sprintf("The %.2f GPU-hours of %s spent suspended are not counted, as Elapsed leaves them out. "+
			"A suspended job may keep its GPUs.", suspendedHours, text.Plural(suspended, "job")))
	}
	if r.odd.count > 0 {
		r.note(r.odd.String())
	}
	return &Dump{r.steps.remove(all), r.notes}
}

func (o oddRows) String() string {
	note := "Skipped " + text.Plural(o.count, "row") + " of sacct's output, whose GPU time is not counted: " +
		strings.Join(o.places, "; ")
	if o.count > len(o.places) {
		note += "; …"
	}
	return note + "."
}
