// Package push uploads a store. It only reads what recorders have written, so no job waits for it.
// An object's key fixes its contents, so sending one again changes nothing.
package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/retry"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

const (
	// reminderPeriod is how often a lasting failure is logged.
	reminderPeriod = 10 * time.Minute
	// onceAttempts is how many passes in a row may send nothing before a single push gives up.
	onceAttempts = 3
	// longestDrainDelay is short, since a user or a shutdown is waiting.
	longestDrainDelay = 1500 * time.Millisecond
	// A follower looks for sealed files this often, but spends at most one part in listingShare on looking.
	pollPeriod   = 2 * time.Second
	listingShare = 50
	// settlingTime lets the jobs that a shutdown signals along with the follower record their end.
	settlingTime = 2 * time.Second
)

// Destination takes objects. Its methods are called concurrently, and fail with a remote.Error.
type Destination interface {
	ID() string
	Put(ctx context.Context, object remote.Object) error
	Size(ctx context.Context, key string) (int64, error)
	Remove(ctx context.Context, key string) error
}

// Options configure a Pusher. The callbacks are called one at a time.
type Options struct {
	Dir       string // the store
	CursorDir string // by default the store
	// DeleteAfter, if set, is the age at which an uploaded run is deleted from the store.
	DeleteAfter *time.Duration
	// Confirm, if set, is asked before the first deletion takes nearly all of the store. An error keeps it all.
	Confirm func(statement string) error
	Warn    func(message string)
}

// Pusher uploads one store to one destination.
type Pusher struct {
	// Either destination or broker is set.
	destination Destination
	broker      Broker
	options     Options
	cursor      *cursor
	// lastWarnings holds the last warning about each path, so that it is given once.
	lastWarnings map[string]string
	// failedPasses counts the passes that each run has ended. Those runs go last, so that they cannot block the rest.
	failedPasses map[string]int
	// confirmed is set once the age has been confirmed, or has been seen to spare enough.
	confirmed bool
}

// New touches nothing yet.
func New(destination Destination, options Options) *Pusher {
	p := newPusher(destination.ID(), options)
	p.destination = destination
	return p
}

func newPusher(id string, options Options) *Pusher {
	options.CursorDir = cmp.Or(options.CursorDir, options.Dir)
	return &Pusher{
		options: options, cursor: newCursor(options.CursorDir, options.Dir, id),
		lastWarnings: map[string]string{}, failedPasses: map[string]int{},
	}
}

// Once sends everything that is new. It goes on after a file fails, and returns an error at the end.
func (p *Pusher) Once(ctx context.Context) (Tally, error) {
	if _, err := os.Stat(p.options.Dir); errors.Is(err, fs.ErrNotExist) {
		return Tally{}, fmt.Errorf("there is no store at %s; name it with --dir or GPUWRAP_DIR", p.options.Dir)
	}
	tally, err := p.drain(ctx, onceAttempts)
	return tally, cmp.Or(err, tally.refusal)
}

// drain makes full passes until one ends well. With no limit on attempts, only ctx or a refusal stops it.
func (p *Pusher) drain(ctx context.Context, attempts int) (total Tally, err error) {
	var outage error
	backoff := retry.Network()
	backoff.MaxInterval = longestDrainDelay
	for fruitless := 0; ; {
		tally, err := p.pass(ctx, plan{full: true})
		total.add(tally)
		fruitless++
		if tally.Bytes > 0 {
			fruitless = 0
			backoff.Reset()
		}
		switch {
		case err == nil && tally.moved > 0 && fruitless < onceAttempts:
			continue
		case err == nil && tally.Failed+tally.moved > 0:
			return total, fmt.Errorf("%s could not be sent", text.Plural(tally.Failed+tally.moved, "file"))
		case err != nil && ctx.Err() != nil:
			return total, cmp.Or(outage, context.Cause(ctx))
		case !remote.Is(err, remote.Outage) || attempts > 0 && fruitless >= attempts:
			return total, err
		}
		outage = err
		retry.Sleep(ctx, backoff.NextBackOff())
	}
}

// Following is how Follow behaves.
type Following struct {
	Every  time.Duration // how often running jobs' data is sent
	Grace  time.Duration // how long the last upload may take
	Report func(message string)
}

// Follow sends sealed files as they appear, and outlasts any outage. When ctx ends, it sends all that is left.
func (p *Pusher) Follow(ctx context.Context, following Following) error {
	var fullAt, warnedAt time.Time
	backoff, refused := retry.Network(), false
	for first := true; ctx.Err() == nil; first = false {
		began := time.Now()
		full := began.Sub(fullAt) >= following.Every
		tally, err := p.pass(ctx, plan{full: full, next: following.Every})
		if tally.changedAnything() {
			following.Report(tally.Summary())
		}
		if tally.refusal != nil && !refused {
			refused = true
			p.options.Warn(tally.refusal.Error())
		}
		switch {
		case ctx.Err() != nil:
		case err != nil && first && !remote.Is(err, remote.Outage, remote.Refused):
			return err
		case err != nil:
			if time.Since(warnedAt) >= reminderPeriod {
				p.options.Warn(err.Error() + "; the data stays here, and the upload will be tried again")
				warnedAt = time.Now()
			}
			if tally.Bytes > 0 {
				backoff.Reset()
			}
			retry.Sleep(ctx, min(backoff.NextBackOff(), following.Every))
		default:
			if !warnedAt.IsZero() && tally.Bytes > 0 {
				following.Report("uploading works again")
				warnedAt = time.Time{}
			}
			backoff.Reset()
			if full {
				fullAt = began
			}
			pause := max(pollPeriod, listingShare*tally.listing)
			retry.Sleep(ctx, min(pause, time.Until(fullAt.Add(following.Every))))
		}
	}
	return p.flush(context.WithoutCancel(ctx), following)
}

func (p *Pusher) flush(ctx context.Context, following Following) error {
	ctx, cancel := context.WithTimeoutCause(ctx, following.Grace,
		fmt.Errorf("it took over %s (see --grace)", following.Grace))
	defer cancel()
	tally, err := p.drain(ctx, 0)
	if err == nil && tally.running > 0 {
		retry.Sleep(ctx, settlingTime)
		if ctx.Err() == nil {
			later, _ := p.pass(ctx, plan{full: true}) // all that was there at the signal has arrived already
			tally.add(later)
		}
	}
	if err == nil || tally.changedAnything() {
		following.Report("stopping: " + tally.Summary())
	}
	if err != nil {
		return fmt.Errorf("the last upload is incomplete: %w", err)
	}
	return nil
}
