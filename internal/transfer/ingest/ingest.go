// Package ingest turns the logs of other tools into ordinary runs. docs/import.md describes the formats.
//
// It reads each log once into a spool, and only then works out intervals, gaps and recordings.
// So memory does not grow with the log, and its rows may come in any order.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/version"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// Request is one import. It stores all its runs or none.
type Request struct {
	Options
	Files     []string // - is stdin
	Dir, User string
	// Name makes the files the nodes of one run.
	Name string
	// Temporary makes one run of everything, and keeps no notes in it.
	Temporary bool
	Progress  Progress
}

// Progress may be read while an import runs. A total of 0 is not known.
type Progress struct {
	Bytes, TotalBytes, Rows, TotalRows atomic.Int64
}

// Result is what an import did.
type Result struct {
	Files []File
	Runs  []Run
}

// File is how one log was read.
type File struct {
	Name, Format string
	Rows, GPUs   int
	Notes        []string
}

// Run is one that was written. It has Replaced an earlier import of the same log, or Joined a run of other logs.
type Run struct {
	ID, Name         string
	Replaced, Joined bool
}

// Import reads the logs and stores their runs.
func Import(ctx context.Context, r *Request) (*Result, error) {
	readings, err := newSpool()
	if err != nil {
		return nil, err
	}
	defer func() { _ = readings.file.Close() }()
	logs, err := r.readAll(ctx, readings)
	if err != nil {
		return nil, err
	}
	r.Name = record.MaskName(r.Name)
	plans := r.plans(logs, storedImports(r.Dir, r.User))
	for _, p := range plans {
		if err := p.arrange(readings); err != nil {
			return nil, err
		}
	}
	var replaced []*store.Recording
	for _, p := range plans {
		replaced = append(replaced, p.replaced...)
	}
	release, err := store.Unpack(ctx, r.Dir, r.User, replaced)
	if err != nil {
		return nil, fmt.Errorf("cannot replace the earlier import in %s: %w", r.Dir, err)
	}
	defer release()
	batch := store.NewBatch(r.Dir)
	defer batch.Close()
	result, rows := &Result{}, map[*log]int{}
	for _, p := range plans {
		if err := r.write(ctx, p, readings, batch, rows); err != nil {
			return nil, fmt.Errorf("cannot write to %s: %w", r.Dir, err)
		}
		result.Runs = append(result.Runs, Run{p.id, p.name, len(p.replaced) > 0, len(p.kept) > 0})
	}
	if err := cmp.Or(readings.err, ctx.Err()); err != nil {
		return nil, err
	}
	if err := batch.Commit(replaced); err != nil {
		return nil, fmt.Errorf("cannot write to %s: %w", r.Dir, err)
	}
	for _, l := range logs {
		gpus := map[string]bool{}
		for _, o := range l.origins {
			for _, s := range o.streams {
				gpus[s.UUID] = true
			}
		}
		result.Files = append(result.Files, File{l.name, l.format, rows[l], len(gpus), l.all()})
	}
	return result, nil
}

// readAll goes on after a log that it cannot read, so that one try shows what each of them needs.
func (r *Request) readAll(ctx context.Context, readings *spool) (logs []*log, err error) {
	for _, name := range r.Files {
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
			r.Progress.TotalBytes.Add(info.Size())
		}
	}
	var problems []error
	named, originals := map[string]bool{}, map[[2]string]*log{}
	for _, name := range r.Files {
		name = cmp.Or(mlflowDir(name), name)
		if named[name] || ctx.Err() != nil {
			continue
		}
		named[name] = true
		l := &log{Options: r.Options, name: name, spool: readings}
		in, err := l.open()
		if err == nil {
			err = errors.Join(l.read(ctx, countingReader{in, &r.Progress.Bytes}), in.Close())
		}
		if l.name == "-" {
			l.name = "stdin"
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", l.name, err))
		} else if original := originals[r.identity(l)]; original != nil {
			original.assume("%s is the same log, and was left out.", text.ShellJoin(l.name))
		} else {
			originals[r.identity(l)] = l
			l.anchor()
			logs = append(logs, l)
			r.Progress.TotalRows.Add(int64(l.readings))
		}
	}
	return logs, cmp.Or(ctx.Err(), errors.Join(problems...))
}

// identity is the same for copies. It allows for the idle nodes of one run having logged the very same text.
func (r *Request) identity(l *log) [2]string {
	if r.Name == "" {
		return [2]string{l.digest}
	}
	return [2]string{l.digest, stem(l.path)}
}

type countingReader struct {
	io.Reader
	count *atomic.Int64
}

func (c countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.count.Add(int64(n))
	return n, err
}

func (r *Request) write(ctx context.Context, p *plan, readings *spool, batch *store.Batch, rows map[*log]int) error {
	makers := rowMakers{}
	for i, piece := range p.pieces {
		l := piece.origin.log
		facts := r.factsOf(p, piece, i)
		active := makers.of(piece, readings)
		lastOfLog := i+1 == len(p.pieces) || p.pieces[i+1].origin.log != l
		err := batch.Write(facts, func(add func(*record.Tick) error) error {
			count := 0
			err := piece.produce(ctx, active, facts, func(tick *record.Tick) error {
				count += len(tick.Rows)
				r.Progress.Rows.Add(int64(len(tick.Rows)))
				return add(tick)
			})
			rows[l] += count
			if lastOfLog {
				r.finishNotes(l, makers, facts)
				clear(makers)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Request) finishNotes(l *log, makers rowMakers, facts *record.Facts) {
	repeats, ties, impossible := 0, 0, 0
	for _, m := range makers {
		repeats, ties, impossible = repeats+m.repeats, ties+m.ties, impossible+m.impossible
	}
	if impossible > 0 {
		l.assume("Left out %s, such as power far over the card's limit.", text.Plural(impossible, "impossible reading"))
	}
	if repeats > 0 {
		l.assume("Left out %s with the time and values of another.", text.Plural(repeats, "reading"))
	}
	if ties > 0 {
		l.assume("Kept %s with the time of another of the same GPU. Such rows count towards peaks, "+
			"but stand for no time; if the stamps are too coarse, give --interval.", text.Plural(ties, "reading"))
	}
	for _, note := range l.all() {
		if !r.Temporary {
			event := record.Event{At: facts.StartedAt, Cause: record.CauseImportNote, Detail: record.MaskText(note)}
			facts.Events = append(facts.Events, event.Worded())
		}
	}
}

func (r *Request) factsOf(p *plan, piece *piece, number int) *record.Facts {
	o := piece.origin
	l, start := o.log, piece.From+o.log.shift
	facts := &record.Facts{
		FormatVersion: record.FormatVersion, ToolVersion: version.String(), Source: record.SourceImport, Task: o.Task,
		RecordingID: digestOf(r.User, p.id, l.digest, l.node) + digestOf(strconv.Itoa(number)), Command: []string{},
		IntervalS: cmp.Or(piece.interval, l.Interval).Seconds(), StartedAt: start, End: &record.End{At: start},
		Choice: record.Choice{
			Reason: "every GPU in " + filepath.Base(l.name) + " (" + l.format + ")", Settled: true,
			Variables: map[string]string{digestKey: l.digest},
		},
	}
	facts.RunID, facts.RunName, facts.User, facts.Attempt = p.id, p.name, r.User, piece.attempt
	for _, s := range piece.streams {
		facts.GPUs = append(facts.GPUs, s.GPU)
	}
	for key, value := range map[string]string{fileKey: l.path, firstKey: l.firstReading(), namedKey: r.Name} {
		if value != "" {
			facts.Choice.Variables[key] = value
		}
	}
	facts.Mask()
	return facts
}

// recordTime keeps the zero time zero.
func recordTime(t time.Time) record.Time {
	if t.IsZero() {
		return 0
	}
	return record.TimeOf(t)
}

func realPath(name string) (string, error) {
	path, err := filepath.Abs(name)
	if resolved, linkErr := filepath.EvalSymlinks(path); linkErr == nil {
		path = resolved
	}
	return path, err
}
