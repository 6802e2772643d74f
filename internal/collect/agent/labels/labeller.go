package labels

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/atomicfile"
)

const (
	// toleratedFailures is how many rounds in a row may fail before the labels go.
	// A driver's reload should not unlabel a node.
	toleratedFailures = 2
	// retryPeriod follows a failed round when there is no interval.
	retryPeriod = time.Minute
)

// Settings say what to label, where and when.
type Settings struct {
	Output          string // empty for stdout
	Oneshot         bool
	Interval        time.Duration // 0 for no second round
	Timeout         time.Duration
	FailOnInitError bool
	NoTimestamp     bool
	MIGStrategy     string
	Sharing         Sharing
	MachineTypeFile string
	HostRoot        string
}

// Labeller keeps a node's labels up to date.
type Labeller struct {
	Settings
	Log *slog.Logger
	// Each signal on Hangups starts a round at once, with the settings that Reload gives.
	Hangups <-chan os.Signal
	Reload  func() (Settings, error)

	prober   prober
	started  time.Time
	written  string // the file, once it has been written
	failures int
	warned   []string
}

// Run labels until ctx ends, or once.
func (l *Labeller) Run(ctx context.Context) error {
	l.started = time.Now()
	for first := true; ; first = false {
		err := l.round(ctx, first)
		switch {
		case l.Oneshot:
			return err
		case ctx.Err() != nil && l.Interval == 0:
			return nil
		case ctx.Err() != nil: // nothing would keep them true
			return l.withdraw()
		case err != nil:
			return errors.Join(err, l.withdraw())
		}
		l.rest(ctx)
	}
}

func (l *Labeller) rest(ctx context.Context) {
	var next <-chan time.Time
	if l.Interval > 0 {
		next = time.After(l.Interval)
	} else if l.failures > 0 {
		next = time.After(retryPeriod)
	}
	select {
	case <-ctx.Done():
	case <-next:
	case <-l.Hangups:
		if settings, err := l.Reload(); err != nil {
			l.Log.Warn("the old settings stay: " + err.Error())
		} else {
			settings.Output = l.Output // or the old file would be left behind
			l.Settings = settings
		}
	}
}

func (l *Labeller) round(ctx context.Context, first bool) error {
	labels, warnings, err := l.look(ctx)
	switch {
	case ctx.Err() != nil:
		return errors.New("stopped before the GPU driver had answered")
	case err == nil:
		l.failures = 0
	case first && l.FailOnInitError:
		return err
	case !first && l.failures < toleratedFailures:
		l.failures++
		l.warn([]string{"the labels stay as they are for now: " + err.Error()})
		return nil
	default:
		l.failures = toleratedFailures
		labels, warnings = set{}, []string{"the node has no GPU labels: " + err.Error()}
	}
	l.warn(warnings)
	if !l.NoTimestamp { // that of the start, so that the node is not updated in each round
		labels["gfd.timestamp"] = strconv.FormatInt(l.started.Unix(), 10)
	}
	if err := l.write(labels); err != nil {
		return fmt.Errorf("cannot write the labels: %w (see --output-file)", err)
	}
	return nil
}

func (l *Labeller) look(ctx context.Context) (set, []string, error) {
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	inventory, err := l.prober.ask(ctx, l.Timeout)
	if err != nil {
		return nil, nil, err
	}
	return describe(inventory, l.Settings)
}

// warn leaves out what it said in the last round.
func (l *Labeller) warn(warnings []string) {
	for _, warning := range warnings {
		if !slices.Contains(l.warned, warning) {
			l.Log.Warn(warning)
		}
	}
	l.warned = warnings
}

func (l *Labeller) write(labels set) error {
	lines := labels.file()
	if l.Output == "" {
		_, err := os.Stdout.Write(lines)
		return err
	}
	// The rename would replace a device or a link, such as /dev/stdout.
	if info, err := os.Lstat(l.Output); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name one, or - for stdout", l.Output)
	}
	if old, err := os.ReadFile(l.Output); err != nil || l.written == "" || !bytes.Equal(old, lines) {
		if err := atomicfile.Write(l.Output, lines, 0o644); err != nil {
			return err
		}
		l.Log.Info("wrote the labels", "file", l.Output, "count", len(labels))
	}
	l.written = l.Output
	return nil
}

func (l *Labeller) withdraw() error {
	if l.written == "" {
		return nil
	}
	if err := os.Remove(l.written); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
