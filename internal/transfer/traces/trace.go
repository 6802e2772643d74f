package traces

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/kernels"
)

const (
	maxGPUs = 256 // in one file
	maxRank = 1 << 24
	// maxSpan is far beyond any real trace, and within what the stream's times can hold.
	maxSpan = int64(7 * 24 * time.Hour)
	// Times in these years, as nanoseconds since 1970, are taken for dates.
	year2000, year2100 = 946684800e9, 4102444800e9
	unknown            = -1
)

var (
	errForeign   = errors.New("it is neither a PyTorch profiler trace nor an Nsight Systems export")
	errNoKernels = errors.New("the trace has no GPU kernels or copies. " +
		"Profile with ProfilerActivity.CUDA among the activities, or with nsys profile --trace=cuda")
	rankInName = regexp.MustCompile(`(?i)(?:^|[^a-z])rank[-_]?(\d{1,7})(?:\D|$)`)
)

// trace is one file, summed.
type trace struct {
	path, format, node string
	rank, worldSize    int
	// base is what its times count from, in nanoseconds since 1970.
	base int64
	gpus []*tracedGPU
	// digest is the same for copies, however they were compressed or spaced.
	digest      string
	count       int
	leftOut     int
	earlier     int // launched before the trace began
	undated     bool
	first, last int64

	// These serve while it is read.
	intervals sorter
	names     []string
	nameAt    map[string]uint16
	// firstCall is the lowest id of the trace's calls to the GPU's runtime, and lastLaunch the highest of a kernel.
	firstCall, lastLaunch uint32
}

// tracedGPU is a GPU as one process used it.
type tracedGPU struct {
	process int64
	device  int
	window  *kernels.Window
	rows    []record.StreamRow
	rank    int
}

// readTrace adds the bytes that it has read to done.
func readTrace(ctx context.Context, path string, done *atomic.Int64) (*trace, error) {
	if isNsightReport(path) {
		return nil, fmt.Errorf("export the report first, and import the .sqlite file: %s",
			text.ShellJoin("nsys", "export", "--type", "sqlite", path))
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	t := &trace{path: path, rank: unknown, nameAt: map[string]uint16{}, first: math.MaxInt64, firstCall: math.MaxUint32}
	defer t.intervals.close()
	if strings.HasPrefix(string(headOf(path)), sqliteMagic) {
		err = t.readNsight(ctx, file)
		done.Add(info.Size())
	} else {
		err = t.readPyTorch(ctx, file, done)
	}
	if err != nil {
		return nil, err
	}
	if match := rankInName.FindStringSubmatch(filepath.Base(path)); match != nil && t.rank == unknown {
		t.rank, _ = strconv.Atoi(match[1])
	}
	return t, t.sum(info.ModTime())
}

// add takes times in nanoseconds from the base.
func (t *trace) add(process int64, device int, name string, start, end int64, launch uint32) error {
	// CUPTI gives no times for a kernel that had not ended.
	if start < 0 || end < start || end > year2100 || end == 0 {
		t.leftOut++
		return nil
	}
	gpu := slices.IndexFunc(t.gpus, func(g *tracedGPU) bool { return g.process == process && g.device == device })
	if gpu < 0 {
		if len(t.gpus) == maxGPUs {
			return fmt.Errorf("it has more than the limit of %d GPUs in one file", maxGPUs)
		}
		gpu = len(t.gpus)
		t.gpus = append(t.gpus, &tracedGPU{process: process, device: device})
	}
	t.lastLaunch = max(t.lastLaunch, launch)
	t.first, t.last = min(t.first, start), max(t.last, end)
	return t.intervals.add(interval{start, end, t.numberOf(name), uint16(gpu), launch})
}

func (t *trace) numberOf(name string) uint16 {
	name = name[:min(len(name), record.MaxTextBytes)]
	if at, known := t.nameAt[name]; known {
		return at
	}
	if len(t.names) >= kernels.MaxNames {
		name = kernels.OtherName(kernels.Classify(name))
	}
	if _, known := t.nameAt[name]; !known {
		name = strings.Clone(name)
		t.nameAt[name] = uint16(len(t.names))
		t.names = append(t.names, name)
	}
	return t.nameAt[name]
}

// sum makes a window for each GPU, from its first kernel to its last.
func (t *trace) sum(modified time.Time) error {
	if len(t.gpus) == 0 {
		return errNoKernels
	}
	if t.last-t.first > maxSpan {
		return errors.New("its kernels span more than the limit of 7 days, so some of their times must be wrong")
	}
	t.date(modified)
	err := t.intervals.each(func(next interval) {
		// The queue may still hold the step before the profiled ones, of which only the end would count.
		if next.launch > 0 && next.launch < t.firstCall && t.firstCall <= t.lastLaunch {
			t.earlier++
			return
		}
		if t.count == 0 {
			t.first = next.start
		}
		t.count++
		gpu := t.gpus[next.gpu]
		if gpu.window == nil {
			gpu.window = kernels.NewWindow(t.base + next.start)
		}
		gpu.window.Add(t.names[next.name], t.base+next.start, t.base+next.end)
	})
	t.gpus = slices.DeleteFunc(t.gpus, func(gpu *tracedGPU) bool { return gpu.window == nil })
	slices.SortFunc(t.gpus, func(a, b *tracedGPU) int {
		return cmp.Or(cmp.Compare(a.device, b.device), cmp.Compare(a.process, b.process))
	})
	hash := sha256.New()
	_, _ = fmt.Fprint(hash, t.rank, t.node, t.first, t.last)
	for _, gpu := range t.gpus {
		gpu.rows = gpu.window.Rows(kernels.GPU{Device: gpu.device, Rank: unknown}, 0)
		gpu.window = nil
		for _, row := range gpu.rows {
			spent, _ := row.Scaled(record.KernelTime)
			_, _ = fmt.Fprintln(hash, gpu.device, row.Text(record.KernelName), spent)
		}
	}
	t.digest = fmt.Sprintf("%x", hash.Sum(nil)[:12])
	t.names, t.nameAt = nil, nil
	return err
}

// date settles the base. A trace that gives no date is taken to end when its file was written.
func (t *trace) date(modified time.Time) {
	switch {
	case t.first >= year2000:
		t.base = 0
	case t.base < year2000 || t.base > year2100:
		t.base, t.undated = modified.UnixNano()-t.last, true
	}
}

func (t *trace) span() record.Span {
	at := func(offset int64) record.Time { return record.TimeOf(time.Unix(0, t.base+offset)) }
	return record.Span{From: at(t.first), To: at(t.last)}
}

// describe says how the file was read.
func (t *trace) describe() string {
	note := fmt.Sprintf("%s: %s, %s kernels and copies on %s", text.Printable(t.path), t.format,
		text.Thousands(int64(t.count)), text.Plural(len(t.gpus), "GPU"))
	if t.leftOut > 0 {
		note += "\n  Left out " + text.Plural(t.leftOut, "kernel") + " with no valid times."
	}
	if t.earlier > 0 {
		note += "\n  Left out " + text.Plural(t.earlier, "kernel") + " launched before the trace began."
	}
	if t.undated {
		note += "\n  It gives no date, so it was taken to end when the file was last changed."
	}
	return note
}
