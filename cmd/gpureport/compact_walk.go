package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/progress"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report/compact"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

type compactStep int

const (
	counting compactStep = iota
	deleting
	merging
)

// storeWalk takes each step for all the users' directories.
type storeWalk struct {
	options compact.Options
	// userDirs loses those that fail, or are not ours to compact.
	userDirs        []string
	keep            map[string][]string
	failed, foreign int
}

func (w *storeWalk) each(c *cli.Context, step compactStep) (total compact.Result, err error) {
	var left []string
	toldAt := time.Now()
	for i, userDir := range w.userDirs {
		request := compactRequest{Options: w.options, Step: step, UserDir: userDir,
			Width: progress.StderrWidth(), Quiet: c.Bool("quiet"), Label: text.Printable(filepath.Base(userDir))}
		request.Keep = w.keep[userDir]
		if len(w.userDirs) > 1 {
			request.Label += fmt.Sprintf(" (%d of %d)", i+1, len(w.userDirs))
		}
		// each user may be too quick to tell of
		if request.Width == 0 && !request.Quiet && time.Since(toldAt) > progress.LogPeriod {
			toldAt = time.Now()
			fmt.Fprintln(os.Stderr, request.Label)
		}
		result, err := compactAsOwner(c, request)
		total.Add(result)
		switch {
		case c.Err() != nil:
			return total, c.Err()
		case errors.Is(err, errLink):
			warn("left " + text.Printable(userDir) + " as it is: it is a link")
		case errors.Is(err, errForeign):
			w.foreign++
		case err != nil:
			w.failed++
			cmdline.Tell("gpureport", "cannot compact "+text.Printable(userDir)+": "+err.Error())
		default:
			left = append(left, userDir)
		}
	}
	w.userDirs = left
	return total, nil
}

// compactRequest is one user's part of a step.
type compactRequest struct {
	compact.Options
	Step           compactStep
	UserDir, Label string
	Width          int
	Quiet          bool
}

func (r compactRequest) run(c *cli.Context) (compact.Result, error) {
	runtime.GOMAXPROCS(min(r.Threads, runtime.NumCPU()))
	terminal := progressLog(r.Width, r.Quiet)
	ctx := progress.On(c.Context, terminal)
	var status atomic.Pointer[string]
	status.Store(new("starting"))
	defer progress.Watch(ctx, r.Label, func() string { return *status.Load() }).End()
	r.Progress = func(doing string, done, total int) {
		status.Store(new(fmt.Sprintf("%s, %s of %s", doing, text.Thousands(int64(done)), text.Thousands(int64(total)))))
	}
	r.Warn = func(message string) { terminal.Aside(func() { warn(message) }) }
	if r.Step != merging {
		r.CountOnly = r.Step == counting
		return compact.Delete(ctx, r.UserDir, r.Options)
	}
	result, err := compact.User(ctx, r.UserDir, r.Options)
	switch {
	case !store.IsNoRoom(err):
		return result, err
	case r.DeleteBefore.IsZero():
		return result, fmt.Errorf("%w; it needs room for a copy of what it merges", err)
	default:
		r.Warn("the disk is still too full to merge the runs in " + text.Printable(r.UserDir) +
			", or to rewrite a pack that has both deleted runs and others; the next compact with room does both")
		return result, nil
	}
}
