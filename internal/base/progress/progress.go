// Package progress shows on a terminal how far long work has come. Quick work shows nothing.
package progress

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const (
	period   = 200 * time.Millisecond
	barWidth = 20
	erase    = "\r\x1b[K"
)

// Terminal is where tasks are drawn, one at a time.
type Terminal struct {
	Out   io.Writer
	Width int
	// QuietUntil keeps a quick command from flickering.
	QuietUntil time.Time

	busy atomic.Bool
}

type terminalKey struct{}

// On gives a context whose tasks are drawn on a terminal.
func On(ctx context.Context, t *Terminal) context.Context {
	return context.WithValue(ctx, terminalKey{}, t)
}

// Task is work that prints nothing until it ends.
type Task struct {
	doing string
	total int64
	done  atomic.Int64
	stop  func()
}

// Begin starts a task of so many steps, or 0 if that is unknown. It is not drawn if the context has no terminal,
// or if another task is being drawn, of which it is then a part.
func Begin(ctx context.Context, doing string, total int64) *Task {
	task := &Task{doing: doing, total: total, stop: func() {}}
	if terminal, ok := ctx.Value(terminalKey{}).(*Terminal); ok && terminal.busy.CompareAndSwap(false, true) {
		ended := make(chan struct{})
		var drawing sync.WaitGroup
		drawing.Go(func() { terminal.draw(task, ended) })
		task.stop = sync.OnceFunc(func() {
			close(ended)
			drawing.Wait()
			terminal.busy.Store(false)
		})
	}
	return task
}

// Advance counts steps that are done. Any goroutine may call it.
func (t *Task) Advance(steps int64) { t.done.Add(steps) }

// End returns once the task's line is off the terminal.
func (t *Task) End() { t.stop() }

func (t *Terminal) draw(task *Task, ended <-chan struct{}) {
	began, ticker, drawn := time.Now(), time.NewTicker(period), false
	defer ticker.Stop()
	for {
		select {
		case <-ended:
			if drawn {
				_, _ = io.WriteString(t.Out, erase)
			}
			return
		case now := <-ticker.C:
			drawn = !now.Before(t.QuietUntil)
			if drawn { // a line that wraps cannot be drawn over
				_, _ = io.WriteString(t.Out, erase+text.Truncate(task.line(now.Sub(began)), max(1, t.Width-1)))
			}
		}
	}
}

func (t *Task) line(elapsed time.Duration) string {
	if t.total <= 0 {
		return t.doing + ", " + text.Duration(elapsed.Seconds())
	}
	done := min(t.done.Load(), t.total)
	return fmt.Sprintf("%s [%-*s] %3d%%", t.doing, barWidth,
		strings.Repeat("#", int(done*barWidth/t.total)), done*100/t.total)
}
