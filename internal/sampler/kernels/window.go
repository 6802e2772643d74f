package kernels

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// MaxNames is how many names a window tells apart. Further ones share a row for each class.
	MaxNames = 4096
	// MaxDisorder is how many intervals may come before one that started earlier, for overlaps to be exact.
	MaxDisorder = 1 << 15
	// maxLaunchGap separates a wait for the next launch from a pause, such as a wait for data.
	maxLaunchGap = int64(time.Millisecond)
)

// classes are in the order in which one hides another.
var classes = [...]record.KernelClass{record.ClassCompute, record.ClassCommunication, record.ClassCopy}

// GPU says whose window it is. An empty UUID, and a negative number, are unknown.
type GPU struct {
	UUID         string
	Device, Rank int
}

// Window sums one GPU's intervals. Times are nanoseconds since 1970.
// It holds at most MaxNames names and 2 × MaxDisorder intervals, besides those that run at one moment.
type Window struct {
	start   int64
	byName  map[string]*sums
	kernels []*sums
	pending []interval

	// Time up to swept has been given out. From there, each class has a queue of the intervals that
	// extend it, each of which takes over when the one before it ends.
	swept     int64
	running   [len(classes)][]interval
	busyUntil int64
}

type sums struct {
	name                                       string
	class                                      int
	count, time, longest, classTime, wall, gap int64
}

type interval struct {
	start, end int64
	kernel     *sums
}

// NewWindow begins a window.
func NewWindow(start int64) *Window {
	return &Window{start: start, swept: start, busyUntil: start, byName: map[string]*sums{}}
}

// Add counts one run of a kernel or copy. What lies before the window is left out.
// Intervals may come out of order. Past MaxDisorder, a late one still counts in count and time_s.
func (w *Window) Add(name string, start, end int64) {
	start = max(start, w.start)
	if end < start {
		return
	}
	kernel := w.named(name)
	kernel.count++
	kernel.time += end - start
	kernel.longest = max(kernel.longest, end-start)
	w.pending = append(w.pending, interval{start, end, kernel})
	if len(w.pending) == 2*MaxDisorder {
		w.sweep(MaxDisorder)
	}
}

func (w *Window) named(name string) *sums {
	if kernel := w.byName[name]; kernel != nil {
		return kernel
	}
	class := Classify(name)
	if len(w.kernels) >= MaxNames {
		name = OtherName(class)
	}
	name = cmp.Or(name[:min(len(name), record.MaxTextBytes)], "(unnamed)")
	if w.byName[name] == nil {
		w.byName[name] = &sums{name: name, class: slices.Index(classes[:], class)}
		w.kernels = append(w.kernels, w.byName[name])
	}
	return w.byName[name]
}

// OtherName stands for the kernels of a class that are not told apart. Classify gives that class for it.
func OtherName(class record.KernelClass) string {
	switch class {
	case record.ClassCopy:
		return "Memcpy (others)"
	case record.ClassCommunication:
		return "nccl and the like (others)"
	default:
		return "compute (others)"
	}
}

// sweep gives out the time up to the start of the count earliest pending intervals.
func (w *Window) sweep(count int) {
	slices.SortStableFunc(w.pending, func(a, b interval) int { return cmp.Compare(a.start, b.start) })
	for _, next := range w.pending[:count] {
		w.advance(next.start)
		gap := next.start - w.busyUntil
		if gap > 0 && gap < maxLaunchGap {
			next.kernel.gap += gap
		}
		w.busyUntil = max(w.busyUntil, next.end)

		queue := &w.running[next.kernel.class]
		covered := w.swept
		if len(*queue) > 0 {
			covered = (*queue)[len(*queue)-1].end
		}
		if next.end > covered {
			next.kernel.classTime += next.end - covered
			*queue = append(*queue, next)
		}
	}
	w.pending = slices.Delete(w.pending, 0, count)
}

// advance gives each moment up to a time to the kernel of the first class that was running.
func (w *Window) advance(to int64) {
	for class := range w.running {
		queue := w.running[class]
		for len(queue) > 0 {
			until := min(queue[0].end, to)
			if until > w.swept {
				queue[0].kernel.wall += until - w.swept
				w.swept = until
			}
			if queue[0].end > to {
				break
			}
			queue = queue[1:]
		}
		w.running[class] = queue
	}
	w.swept = max(w.swept, to)
}

// Rows ends the window at a time, or when its last interval ends if that is later.
func (w *Window) Rows(gpu GPU, end int64) []record.StreamRow {
	w.sweep(len(w.pending))
	end = max(end, w.busyUntil)
	w.advance(end)
	length := time.Duration(end - w.start).Round(time.Microsecond) // as it is stored

	kernels := w.kernels
	if len(kernels) == 0 {
		kernels = []*sums{{}}
	}
	rows := make([]record.StreamRow, len(kernels))
	for i, kernel := range kernels {
		row := record.KernelsStream.NewRow(record.TimeOf(time.Unix(0, end)), length)
		row.SetText(record.KernelUUID, gpu.UUID)
		row.Set(record.KernelDevice, unlessNegative(gpu.Device))
		row.Set(record.KernelWorkerRank, unlessNegative(gpu.Rank))
		if kernel.name != "" {
			row.SetText(record.KernelName, kernel.name)
			row.SetText(record.KernelClassName, string(classes[kernel.class]))
		}
		row.Set(record.KernelCount, float64(kernel.count))
		row.Set(record.KernelTime, time.Duration(kernel.time).Seconds())
		row.Set(record.KernelLongest, time.Duration(kernel.longest).Seconds())
		row.Set(record.KernelClassTime, time.Duration(kernel.classTime).Seconds())
		row.Set(record.KernelWallTime, time.Duration(kernel.wall).Seconds())
		row.Set(record.KernelGap, time.Duration(kernel.gap).Seconds())
		rows[i] = row
	}
	return rows
}

func unlessNegative(number int) float64 {
	if number < 0 {
		return math.NaN()
	}
	return float64(number)
}
