// Package watch follows a running job: on a screen of its own in a terminal, and as plain lines elsewhere.
package watch

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Each look opens every rank's journal, so a large job is looked at less often.
const (
	smallJobRefresh, largeJobRefresh = 2 * time.Second, 10 * time.Second
	smallJobRanks                    = 64
)

// Options say how to watch.
type Options struct {
	Limits  diagnose.Thresholds
	Refresh time.Duration // 0 suits it to the job
	In, Out *os.File
	Warn    func(string)
	// ShowCommand is how to get the report.
	ShowCommand string
}

// Watch returns when the run ends, the user quits or ctx is done. None of these waits for the store.
func Watch(ctx context.Context, run *runs.Run, options Options) error {
	attempts := run.Attempts()
	attempt := attempts[len(attempts)-1]
	state, exitCode := attempt.Outcome()
	last := &view{name: nameOf(run), state: state, exitCode: exitCode, elapsed: attempt.Span.Duration()}
	for _, m := range attempt.Members {
		last.noteEnd(m.End)
	}
	if state == record.Running {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		views := make(chan *view)
		go refreshLoop(ctx, newObserver(run, attempt, options.Limits), options.Refresh, views)
		show := showLines
		if term.IsTerminal(int(options.Out.Fd())) && os.Getenv("TERM") != "dumb" {
			show = showScreen
		}
		var err error
		last, err = show(ctx, views, options)
		if last == nil {
			return err
		}
	}
	_, err := fmt.Fprintf(options.Out, "%s\n", text.PrintableLines(last.ending()+"\nreport: "+options.ShowCommand))
	return err
}

// refreshLoop ends with a view of the run's end.
// It looks twice for that, since a script's next step may be about to start.
func refreshLoop(ctx context.Context, o *observer, refresh time.Duration, views chan<- *view) {
	for ended := false; ; {
		v := o.look(record.TimeOf(time.Now()))
		if v.state == record.Running || ended {
			select {
			case views <- v:
			case <-ctx.Done():
				return
			}
		}
		ended = v.state != record.Running
		pause := refresh
		if refresh == 0 && v.ranks > smallJobRanks {
			pause = largeJobRefresh
		} else if refresh == 0 {
			pause = smallJobRefresh
		}
		time.Sleep(pause)
	}
}

// showLines prints a line at each look, and each finding and event once. It returns the view of the end.
func showLines(ctx context.Context, views <-chan *view, options Options) (*view, error) {
	told, warned := map[string]bool{}, map[string]bool{}
	for {
		var v *view
		select {
		case v = <-views:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		var lines []string
		if v.state == record.Running {
			lines = append(lines, v.name+": "+v.summary()+v.oddest())
		}
		present := map[string]bool{}
		for _, n := range v.notes {
			present[n.key] = true
			if !told[n.key] {
				lines = append(lines, n.label+": "+n.text+" "+n.advice)
			}
		}
		told = present // one that goes and comes back is news
		for _, problem := range v.problems {
			if !warned[problem] {
				warned[problem] = true
				options.Warn(problem)
			}
		}
		for _, line := range lines {
			if _, err := fmt.Fprintln(options.Out, v.clock(), text.Printable(strings.TrimSpace(line))); err != nil {
				return nil, err
			}
		}
		if v.state != record.Running {
			return v, nil
		}
	}
}
