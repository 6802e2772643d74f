// Package progress shows on a terminal how far long work has come. Quick work shows nothing.
package progress

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const (
	period = 200 * time.Millisecond
	// LogPeriod is how often a line is printed where none can be drawn over.
	LogPeriod    = 5 * time.Second
	barWidth     = 20
	defaultWidth = 80
	erase        = "\r\x1b[K"
)

// Terminal is where tasks are shown, one at a time.
type Terminal struct {
	Out io.Writer
	// Width is 0 for a log, which gets a whole line now and then.
	Width int
	// QuietUntil keeps a quick command from flickering.
	QuietUntil time.Time

	busy  atomic.Bool
	mutex sync.Mutex
	drawn bool
}

// StderrWidth is 0 if stderr is no terminal.
func StderrWidth() int {
	width, _, err := term.GetSize(int(os.Stderr.Fd()))
	if err != nil || os.Getenv("TERM") == "dumb" {
		return 0
	}
	return cmp.Or(width, defaultWidth)
}

// StderrLog is for commands that show their progress in a log too.
func StderrLog(width int, quiet bool) *Terminal {
	if quiet {
		return &Terminal{Out: io.Discard}
	}
	return &Terminal{Out: os.Stderr, Width: width}
}

type terminalKey struct{}

// On gives a context whose tasks are shown on a terminal.
func On(ctx context.Context, t *Terminal) context.Context {
	return context.WithValue(ctx, terminalKey{}, t)
}

// Task is work that prints nothing until it ends, except through its terminal's Aside.
type Task struct {
	done         atomic.Int64
	redraw, stop func()
}

// Begin starts a task of so many steps, or 0 if that is unknown.
func Begin(ctx context.Context, doing string, total int64) *Task {
	task := &Task{}
	return task.start(ctx, "", func(elapsed time.Duration) string {
		if total <= 0 {
			return doing + ", " + text.Duration(elapsed.Seconds())
		}
		return Bar(doing, task.done.Load(), total)
	})
}

// Watch starts a task that words its own status, after a label that may be empty. Another goroutine calls status.
func Watch(ctx context.Context, label string, status func() string) *Task {
	return new(Task).start(ctx, label, func(time.Duration) string { return status() })
}

// Bar is the status of work with a total above 0.
func Bar(doing string, done, total int64) string {
	done = min(done, total)
	return fmt.Sprintf("%s [%-*s] %3d%%", doing, barWidth,
		strings.Repeat("#", int(done*barWidth/total)), done*100/total)
}

// start shows nothing if the context has no terminal, or if another task is shown, of which this is then a part.
func (t *Task) start(ctx context.Context, label string, status func(elapsed time.Duration) string) *Task {
	terminal, ok := ctx.Value(terminalKey{}).(*Terminal)
	if !ok || !terminal.busy.CompareAndSwap(false, true) {
		t.redraw, t.stop = func() {}, func() {}
		return t
	}
	began, ended := time.Now(), make(chan struct{})
	t.redraw = func() { terminal.draw(label, status(time.Since(began))) }
	var drawing sync.WaitGroup
	drawing.Go(func() { terminal.repeat(t.redraw, ended) })
	t.stop = sync.OnceFunc(func() {
		close(ended)
		drawing.Wait()
		terminal.Aside(func() { terminal.busy.Store(false) })
	})
	return t
}

// Advance counts steps that are done. Any goroutine may call it.
func (t *Task) Advance(steps int64) { t.done.Add(steps) }

// Redraw shows the status at once.
func (t *Task) Redraw() { t.redraw() }

// End returns once the task's line is off the terminal.
func (t *Task) End() { t.stop() }

// Aside takes the line off the terminal while something else is printed.
func (t *Terminal) Aside(print func()) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.drawn {
		_, _ = io.WriteString(t.Out, erase)
		t.drawn = false
	}
	print()
}

func (t *Terminal) repeat(redraw func(), ended <-chan struct{}) {
	ticks := time.Tick(period)
	if t.Width == 0 {
		ticks = time.Tick(LogPeriod)
	}
	for {
		select {
		case <-ended:
			return
		case <-ticks:
			redraw()
		}
	}
}

func (t *Terminal) draw(label, line string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.Width > 0 { // the label gives way to the figures
		label = text.Truncate(label, max(8, t.Width-len(line)-3))
	}
	if label != "" {
		line = label + ": " + line
	}
	switch {
	case time.Now().Before(t.QuietUntil):
	case t.Width == 0:
		_, _ = fmt.Fprintln(t.Out, line)
	default: // a line that wraps cannot be drawn over
		_, _ = io.WriteString(t.Out, erase+text.Truncate(line, max(1, t.Width-1)))
		t.drawn = true
	}
}
