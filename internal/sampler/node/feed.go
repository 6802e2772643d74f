package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/child"
	"github.com/gpuwrap/gpuwrap/internal/base/retry"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/gpu/suspects"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	firstRetry   = 250 * time.Millisecond
	longestRetry = 30 * time.Second
	killPatience = 2 * time.Second
)

// Update is news from a Feed, with one field set.
type Update struct {
	Cards    []gpu.Device // not nil when the driver has listed them
	ListedAt record.Time  // with Cards: when the driver was asked
	Sample   *Sample
	Fault    error // why there are no readings
	Released *bool
}

// ErrCrashed is the Fault of a reader that died.
var ErrCrashed = errors.New("the GPU driver crashed its reader")

// Feed keeps a reader running.
type Feed struct {
	Updates chan Update
	orders  chan func()

	// The rest belongs to Run.
	ctx      context.Context
	plan     plan
	reader   *process
	start    *time.Timer
	backoff  *retry.Backoff
	released bool
}

// New makes a feed that samples once in each interval.
func New(interval time.Duration) *Feed {
	return &Feed{
		Updates: make(chan Update, 64), orders: make(chan func()), plan: plan{Interval: interval},
		start: time.NewTimer(0), backoff: retry.Local(firstRetry, longestRetry, 2),
	}
}

// Run returns when ctx has ended and the driver has been let go of.
func (f *Feed) Run(ctx context.Context) {
	for f.ctx = ctx; ; {
		var messages <-chan message
		if f.reader != nil {
			messages = f.reader.messages
		}
		select {
		case <-f.start.C:
			f.launch()
		case m, open := <-messages:
			if open {
				f.relay(m)
			} else {
				f.onReaderExit()
			}
		case order := <-f.orders:
			order()
		case <-ctx.Done():
			_ = f.stop() // nothing more can be done about a reader that is stuck
			return
		}
	}
}

// Release returns once nothing holds the driver. It is taken again after the given time, or with 0 only by Resume.
func (f *Feed) Release(ctx context.Context, length time.Duration) error {
	return f.order(ctx, func() error {
		f.setReleased(true)
		err := f.stop()
		f.start.Stop()
		if length > 0 {
			f.start.Reset(length)
		}
		return err
	})
}

// Resume ends a release, if there is one.
func (f *Feed) Resume(ctx context.Context) error {
	return f.order(ctx, func() error {
		if f.released {
			f.start.Reset(0)
		}
		return nil
	})
}

// Relist has the GPUs listed now, and not only within some seconds.
func (f *Feed) Relist(ctx context.Context) error {
	return f.order(ctx, func() error {
		if f.reader == nil { // the next one starts with a listing
			return nil
		}
		_, err := io.WriteString(f.reader.stdin, "list\n")
		return err
	})
}

// Reopen opens the driver afresh, for what an open one does not list.
func (f *Feed) Reopen(ctx context.Context) error {
	return f.order(ctx, func() error {
		if f.released {
			return nil
		}
		err := f.stop()
		f.start.Reset(0)
		return err
	})
}

func (f *Feed) order(ctx context.Context, work func() error) error {
	result := make(chan error, 1)
	select {
	case f.orders <- func() { result <- work() }:
		return <-result
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *Feed) tell(update Update) {
	select {
	case f.Updates <- update:
	case <-f.ctx.Done():
	}
}

func (f *Feed) setReleased(released bool) {
	if f.released != released {
		f.released = released
		f.tell(Update{Released: &released})
	}
}

func (f *Feed) launch() {
	if f.reader != nil { // still stuck in the driver, where a second one would stick too
		f.retryLater()
		return
	}
	f.setReleased(false)
	reader, err := startReader(f.plan)
	f.reader = reader
	if err != nil {
		f.tell(Update{Fault: fmt.Errorf("cannot start the reader: %w", err)})
		f.retryLater()
	}
}

func (f *Feed) retryLater() { f.start.Reset(f.backoff.NextBackOff()) }

func (f *Feed) relay(m message) {
	switch {
	case m.Asking != nil:
		f.reader.asking = m.Asking
	case m.Listing != nil:
		f.tell(Update{Cards: devicesOf(m.Listing.Cards), ListedAt: m.Listing.AskedAt})
	case m.Sample != nil:
		if len(m.Sample.Readings) > 0 {
			f.backoff.Reset()
		}
		f.tell(Update{Sample: m.Sample})
	default:
		f.tell(Update{Fault: errors.New(m.Fault)})
	}
}

// onReaderExit follows the end of a reader.
func (f *Feed) onReaderExit() {
	reader := f.reader
	f.reader = nil
	if reader.dismissed {
		return
	}
	if reader.exit != nil {
		f.tell(Update{Fault: fmt.Errorf("%w (%w)", ErrCrashed, reader.exit)})
		if f.plan.Quarantined == nil {
			f.plan.Quarantined = map[int]suspects.Quarantine{}
		}
		if index := reader.asking; index != nil {
			f.plan.Quarantined[*index] = f.plan.Quarantined[*index].Again(Now())
			f.backoff.Reset()
		}
	}
	f.retryLater()
}

func (f *Feed) stop() error {
	reader := f.reader
	if reader == nil {
		return nil
	}
	reader.dismissed = true
	_ = reader.stdin.Close()
	kill, giveUp := time.After(shutdownPatience+time.Second), time.After(shutdownPatience+time.Second+killPatience)
	for {
		select {
		case _, open := <-reader.messages:
			if !open {
				f.reader = nil
				return nil
			}
		case <-kill:
			_ = reader.command.Process.Kill()
		case <-giveUp:
			return fmt.Errorf("process %d is stuck in the GPU driver, and holds it until the driver returns",
				reader.command.Process.Pid)
		}
	}
}

// process is a running reader.
type process struct {
	command   *exec.Cmd
	stdin     io.WriteCloser
	messages  chan message // closed when the process is gone
	exit      error        // set by then
	asking    *int
	dismissed bool
}

func startReader(plan plan) (*process, error) {
	command, stdin, from, err := child.Start("gpuagent", Argument)
	if err != nil {
		return nil, err
	}
	_ = json.NewEncoder(stdin).Encode(plan) // if it has died already, that shows below
	p := &process{command: command, stdin: stdin, messages: make(chan message)}
	go func() {
		defer close(p.messages)
		for decoder := json.NewDecoder(from); ; {
			var m message
			if decoder.Decode(&m) != nil {
				break
			}
			p.messages <- m
		}
		_ = from.Close()
		p.exit = command.Wait()
	}()
	return p, nil
}
