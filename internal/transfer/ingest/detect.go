package ingest

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/gpuwrap/gpuwrap/internal/base/decode"
	"github.com/gpuwrap/gpuwrap/internal/base/decompress"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// format is one way of reading a log. A line that it claims makes it a candidate.
type format struct {
	name, vendor string
	claims       func(l *log, line []byte) bool
	read         func(*log)
}

var formats = []format{
	{"JSON", "", isJSON, readJSON},
	{"dcgm-exporter", "nvidia", isExporterLine, readExporter},
	{"nvidia-smi table", "nvidia", isSMITable, readSMITable},
	{"nvidia-smi -q", "nvidia", isSMIQuery, readSMIQuery},
	{"dcgmi dmon", "nvidia", isDCGMIHeader, readDCGMI},
	{"nvidia-smi dmon", "nvidia", isDmonHeader, readDmon},
	{handMadeFormat, "", isCSVHeader, readCSV},
}

// read takes in a whole log. Decompressing and decoding run ahead of it,
// where a pipe that blocks cannot hold up Ctrl-C.
func (l *log) read(ctx context.Context, raw io.Reader) error {
	digest := xxh3.New()
	text, feed := io.Pipe()
	defer func() { _ = text.Close() }()
	defer context.AfterFunc(ctx, func() { _ = feed.CloseWithError(ctx.Err()) })()
	go func() { _ = feed.CloseWithError(copyText(io.MultiWriter(digest, feed), raw)) }()

	if l.spool.text == nil {
		l.spool.text = bufio.NewReaderSize(nil, longestLine+1)
	}
	l.in = l.spool.text
	l.in.Reset(text)
	sample, err := l.in.Peek(longestLine)
	l.sample = bytes.Clone(sample)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	if bytes.HasPrefix(sample, parquetMagic) {
		l.copyParquet()
	} else if chosen := l.detect(); chosen != nil && l.err == nil {
		l.format, l.vendor = chosen.name, chosen.vendor
		chosen.read(l)
		l.addEmissions()
	}
	if l.err == nil && l.readings == 0 {
		l.err = l.explainEmpty()
	}
	l.spool.flush()
	if cmp.Or(l.err, l.spool.err) != nil {
		return cmp.Or(l.err, l.spool.err)
	}
	l.digest = fmt.Sprintf("%x", digest.Sum128().Bytes())
	l.in, l.sample, l.byLabels = nil, nil, nil
	return nil
}

var parquetMagic = []byte("PAR1")

func copyText(out io.Writer, raw io.Reader) error {
	in, err := decompress.Reader(raw)
	if err != nil {
		return err
	}
	var text io.Reader = in
	if head, _ := in.Peek(len(parquetMagic)); !bytes.Equal(head, parquetMagic) {
		text = &lineEnds{in: decode.Text(in)}
	}
	_, err = io.Copy(out, text)
	return err
}

// copyParquet makes a copy to seek in, since the log may be a pipe.
func (l *log) copyParquet() {
	copied, err := newSpool()
	if err != nil {
		l.err = err
		return
	}
	defer func() { _ = copied.file.Close() }()
	if size, err := io.Copy(copied.file, l.in); err != nil {
		l.err = err
	} else {
		readParquet(l, io.NewSectionReader(copied.file, 0, size))
	}
}

// detect prefers the format that finds the most readings in the sample: a job's output often has a bit of another.
func (l *log) detect() (chosen *format) {
	var candidates []*format
	for line := range linesOf(l.sample) {
		at := slices.IndexFunc(formats, func(f format) bool { return l.err == nil && f.claims(l, line) })
		if at >= 0 && !slices.Contains(candidates, &formats[at]) {
			candidates = append(candidates, &formats[at])
		}
		if at == 0 && len(line) > longestLine/2 {
			break
		}
	}
	if csv := &formats[len(formats)-1]; len(l.Columns.inOrder) > 0 && !slices.Contains(candidates, csv) {
		candidates = append(candidates, csv)
	}
	if len(candidates) == 1 {
		return candidates[0]
	}
	most := -1
	for _, f := range candidates {
		trial := &log{
			Options: l.Options, sample: l.sample, in: bufio.NewReaderSize(bytes.NewReader(l.sample), len(l.sample)+1),
		}
		trial.GPUs, trial.Interval, trial.clock.order = 1, time.Second, dayFirst
		f.read(trial)
		trial.addEmissions()
		if trial.format == handMadeFormat && trial.readings*2 < trial.line { // a title can pass for such a header
			trial.readings = min(trial.readings, 1)
		}
		if trial.readings > most {
			chosen, most = f, trial.readings
		}
	}
	return chosen
}

func (l *log) explainEmpty() error {
	first, _, ended := bytes.Cut(trim(l.sample), []byte("\n"))
	switch {
	case len(first) == 0:
		return errors.New("it is empty")
	case isBinary(l.sample):
		return errors.New("it is not text, and so not a GPU log in a format that is known")
	case bytes.HasPrefix(first, bytes.Repeat([]byte("["), deepestNesting+1)):
		return fmt.Errorf("line 1: JSON is nested deeper than the limit of %d", deepestNesting)
	case !ended && len(l.sample) == longestLine && l.format == "":
		return errors.New("line 1 is longer than the limit of 1 MiB; this does not look like a GPU log")
	case slices.ContainsFunc(l.skipped, func(t *tally) bool { return t.what == processRow }):
		return errProcesses
	case l.format != codeCarbonDialect.format && bytes.Contains(l.sample, []byte("energy_consumed")):
		return errors.New("it is from CodeCarbon, but has no rows with a gpu_energy")
	case bytes.Contains(l.sample, []byte(`"traceEvents"`)), bytes.Contains(l.sample, []byte(`"deviceProperties"`)):
		return errors.New("it is like a profiler's trace, which must be plain JSON in a file, and not a pipe")
	case smiQueryLine.Match(l.sample):
		return errors.New("it is from nvidia-smi -q, but lacks the lines that name each GPU, or any reading. " +
			logWithSMI)
	}
	if l.format == "" || l.format == handMadeFormat && len(l.skipped) > 0 &&
		!slices.ContainsFunc(l.skipped, func(t *tally) bool { return t.what != notReading }) {
		if err := l.explainHeaderless(); err != nil {
			return err
		}
	}
	if l.format == "" {
		return fmt.Errorf("it is not a GPU log in a format that is known (see gpureport import --help). It begins: %s",
			excerpt(first))
	}
	message := "it has no readings, though it looks like " + l.format + "."
	if l.unfilled > 0 {
		message = fmt.Sprintf("it has no readings: no row with as many columns follows the header on line %d.",
			l.unfilled)
	}
	if len(l.skipped) > 0 {
		message += " " + l.skips()
	}
	if slices.ContainsFunc(l.skipped, func(t *tally) bool { return t.what == "no readable time" }) {
		message += " To do without its times, leave the column out with --columns NAME=- and give --interval."
	}
	return errors.New(message)
}

func isBinary(sample []byte) bool {
	controls := 0
	for _, c := range sample {
		if c < '\t' || c > '\r' && c < 0x1b {
			controls++
		}
	}
	return controls*50 > len(sample)
}

// anchor places a log that has no dates, and says what was assumed of its times.
func (l *log) anchor() {
	start := recordTime(l.Start)
	switch ends := "the file was last changed"; {
	case l.kind != absolute && start != 0:
		l.shift = start - l.first
	case l.kind != absolute:
		if l.path == "" {
			ends = "it was read"
		}
		l.shift = recordTime(l.modified) - l.last
		l.assume("The log has no dates, so it was taken to end when %s; --start says when it began.", ends)
	case l.clock.usedDate && start == 0:
		l.shift = l.shift.Add(-time.Duration(l.clock.midnights) * day)
		l.assume("The log has times but no dates, so it was taken to end on %s; --start gives the day it began.",
			l.modified.In(l.zone()).Format(time.DateOnly))
	case !l.clock.usedDate && start != 0 && l.clock.order == unsettled:
		l.assume("The log has its own dates, so --start was not used.")
	}
	if l.clock.usedZone && l.kind == absolute && l.Zone == nil {
		l.assume("Times have no zone, and were read as this machine's (%s); --tz says otherwise.",
			l.first.UTC().Local().Format("MST"))
	}
	if l.first == l.last && !l.unbroken {
		l.assume("It has one poll, which spans no time, so there are no means; gpureport export shows its values.")
	}
	if l.lastPoll > 0 {
		l.assume("The polls were taken to be %s apart, as --interval says.", text.Duration(l.Interval.Seconds()))
	}
}

// open gives a log's bytes. Its name - is stdin.
func (l *log) open() (io.ReadCloser, error) {
	l.modified = time.Now()
	if l.name == "-" {
		return io.NopCloser(os.Stdin), nil
	}
	if len(mlflowFiles(l.name)) > 0 {
		path, err := realPath(l.name)
		l.path = strings.TrimSuffix(path, "/metrics/system") // the run's, which names it
		return openMLflowDir(l.name), err
	}
	file, err := os.Open(l.name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = errors.New("it is a directory; name the logs in it, such as " + text.ShellJoin(l.name) + "/*")
	} else if err == nil && info.Mode().IsRegular() {
		l.modified = info.ModTime()
		l.path, err = realPath(l.name)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
