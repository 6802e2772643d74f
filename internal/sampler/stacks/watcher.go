// Package stacks records where the job's processes are: Python frames, thread states and wait channels.
// It never stops or signals a process, and reads none of its variables. docs/stacks.md describes it.
package stacks

import (
	"math"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/stacks/ras"
)

// quietAfter lets a capture stay the last one for a while. What follows the guard's signal is only the job's exit.
var quietAfter = map[record.CaptureReason]time.Duration{
	record.CaptureRequest: 5 * time.Second, record.CaptureGuard: 2 * time.Minute,
}

// Options configure a Watcher.
type Options struct {
	JobPID   int
	Env      envdetect.Env
	Interval time.Duration
	Now      func() record.Time
	// Memory is the socket that ServeMemory gave the job's ancestor. The Watcher takes it over.
	Memory *os.File
	// InJob recognises the processes of the job's other tasks too. Without it, NCCL is not asked.
	InJob func(pid int) bool
}

// Wait is how the job stood at a tick.
type Wait struct {
	// GPUsPct is the share of the GPUs in use that did no work, or NaN.
	GPUsPct float64
	// Lasted is how long the job has been waiting, and 0 if it works.
	Lasted    time.Duration
	HasWorked bool
}

// Watcher takes samples and captures beside the sampler, which never waits for them.
type Watcher struct {
	options Options
	work    chan func()

	// These belong to the caller of Tick.
	stalls   stallTimer
	samples  sampleTimer
	tickedAt record.Time

	reading sync.Mutex
	reader  reader

	mutex   sync.Mutex
	members []Member
	pending []*capture
	// No stall is captured before quietUntil.
	quietUntil record.Time
}

// capture is rows that wait for a tick to carry them.
type capture struct {
	rows []record.StreamRow
	// open is set while NCCL is being asked.
	open bool
}

// NewWatcher returns nil where /proc is of another PID namespace, and so would describe strangers.
func NewWatcher(options Options) *Watcher {
	link, _ := connOf(options.Memory)
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil
	}
	w := &Watcher{
		options: options, work: make(chan func(), 1), stalls: stallTimer{interval: options.Interval},
		reader:   reader{memory: memoryClient{link: link}, wrapper: ranksIn(options.Env)},
		tickedAt: options.Now(),
	}
	go func() {
		for task := range w.work {
			task()
		}
	}()
	return w
}

// Tick gives a tick the rows that are ready, and starts what is due. members appends the job's processes.
func (w *Watcher) Tick(tick *record.Tick, wait Wait, members func([]Member) []Member) {
	w.deliver(tick, wait, false)
	w.mutex.Lock()
	w.members = members(w.members[:0])
	quiet := tick.At < w.quietUntil
	w.mutex.Unlock()
	standsFor := w.samples.due(tick.At.Sub(w.tickedAt), wait)
	w.tickedAt = tick.At
	switch {
	case len(w.work) > 0: // the reader is stuck
	case w.stalls.due(wait) && !quiet:
		w.work <- func() { w.capture(record.CaptureStall, w.lastMembers(), wait.Lasted) }
	case standsFor > 0:
		w.work <- func() { w.sample(standsFor, wait.GPUsPct) }
	}
}

// Finish gives the last tick all the rows that there are.
func (w *Watcher) Finish(tick *record.Tick, wait Wait) { w.deliver(tick, wait, true) }

func (w *Watcher) deliver(tick *record.Tick, wait Wait, all bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.pending = slices.DeleteFunc(w.pending, func(c *capture) bool {
		if c.open && !all {
			return false
		}
		for i := range c.rows {
			before, _ := c.rows[i].Get(record.StackGPUsWaiting)
			c.rows[i].Set(record.StackGPUsWaiting, math.Min(before, wait.GPUsPct))
		}
		tick.Streams, c.rows = append(tick.Streams, c.rows...), nil
		return true
	})
}

func (w *Watcher) lastMembers() []Member {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return slices.Clone(w.members)
}

func (w *Watcher) add(c *capture) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.pending = append(w.pending, c)
}

func (w *Watcher) sample(standsFor time.Duration, waitingPct float64) {
	w.reading.Lock()
	defer w.reading.Unlock()
	w.reader.follow(w.lastMembers())
	row, taken := w.reader.sample(w.options.Now())
	if taken {
		row.Duration = standsFor
		row.Set(record.StackGPUsWaiting, waitingPct)
		w.add(&capture{rows: []record.StreamRow{row}})
	}
}

// Capture reads every process now, for the next tick to carry. Any goroutine may call it. It may block for ever.
func (w *Watcher) Capture(reason record.CaptureReason) {
	w.mutex.Lock()
	w.quietUntil = max(w.quietUntil, w.options.Now().Add(quietAfter[reason]))
	w.mutex.Unlock()
	w.capture(reason, listDescendants(w.options.JobPID, w.lastMembers()), 0)
}

func (w *Watcher) capture(reason record.CaptureReason, members []Member, waited time.Duration) {
	w.reading.Lock()
	w.reader.follow(members)
	c := &capture{rows: w.reader.capture(w.options.Now(), reason), open: true}
	workers := w.reader.workers()
	w.reading.Unlock()
	for i := range c.rows {
		if reason == record.CaptureStall {
			c.rows[i].Set(record.StackWaited, waited.Seconds())
		}
	}
	w.add(c)
	pid, status := w.askNCCL(workers)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	c.open = false
	for i := range c.rows {
		if rowPID, _ := c.rows[i].Get(record.StackPID); int(rowPID) == pid {
			c.rows[i].SetList(record.StackNCCLLagging, status.Lagging)
			c.rows[i].SetList(record.StackNCCLDead, status.Dead)
		}
	}
}

func (r *reader) workers() (workers []Member) {
	for _, p := range r.processes {
		if p.role == record.RoleWorker {
			workers = append(workers, p.Member)
		}
	}
	return workers
}

// askNCCL returns the worker that listens, or 0.
func (w *Watcher) askNCCL(workers []Member) (pid int, status ras.Status) {
	if w.options.InJob == nil {
		return 0, status
	}
	finder := ras.NewFinder(w.options.InJob)
	for _, worker := range workers {
		address, found := finder.Find(worker.PID)
		if found {
			status, _ = ras.Ask(address) // the stacks stand without it
			return worker.PID, status
		}
	}
	return 0, status
}
