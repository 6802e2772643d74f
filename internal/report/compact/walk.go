package compact

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/progress"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// Step is what a Walk does to each directory.
type Step int

const (
	Counting Step = iota
	Deleting
	Merging
)

// Walk takes each step for all the users' directories.
type Walk struct {
	Options Options
	Quiet   bool
	// UserDirs loses those that fail, or are not ours to compact.
	UserDirs []string
	// Keep is what PartsToKeep gave.
	Keep            map[string][]string
	Failed, Foreign int
}

func warn(message string) { cmdline.Tell("gpureport", "warning: "+message) }

// Each goes on after a user's directory fails. Its only error is that of ctx.
func (w *Walk) Each(ctx context.Context, step Step) (total Result, err error) {
	var left []string
	toldAt := time.Now()
	for i, userDir := range w.UserDirs {
		request := userRequest{Options: w.Options, Step: step, UserDir: userDir,
			Width: progress.StderrWidth(), Quiet: w.Quiet, Label: text.Printable(filepath.Base(userDir))}
		request.Keep = w.Keep[userDir]
		if len(w.UserDirs) > 1 {
			request.Label += fmt.Sprintf(" (%d of %d)", i+1, len(w.UserDirs))
		}
		// each user may be too quick to tell of
		if request.Width == 0 && !request.Quiet && time.Since(toldAt) > progress.LogPeriod {
			toldAt = time.Now()
			fmt.Fprintln(os.Stderr, request.Label)
		}
		result, err := asOwner(ctx, request)
		total.Add(result)
		switch {
		case ctx.Err() != nil:
			return total, ctx.Err()
		case errors.Is(err, errLink):
			warn("left " + text.Printable(userDir) + " as it is: it is a link")
		case errors.Is(err, errForeign):
			w.Foreign++
		case err != nil:
			w.Failed++
			cmdline.Tell("gpureport", "cannot compact "+text.Printable(userDir)+": "+err.Error())
		default:
			left = append(left, userDir)
		}
	}
	w.UserDirs = left
	return total, nil
}

// userRequest is one user's part of a step.
type userRequest struct {
	Options
	Step           Step
	UserDir, Label string
	Width          int
	Quiet          bool
}

func (r userRequest) run(ctx context.Context) (Result, error) {
	runtime.GOMAXPROCS(min(r.Threads, runtime.NumCPU()))
	terminal := progress.StderrLog(r.Width, r.Quiet)
	ctx = progress.On(ctx, terminal)
	var status atomic.Pointer[string]
	status.Store(new("starting"))
	defer progress.Watch(ctx, r.Label, func() string { return *status.Load() }).End()
	r.Progress = func(doing string, done, total int) {
		status.Store(new(fmt.Sprintf("%s, %s of %s", doing, text.Thousands(int64(done)), text.Thousands(int64(total)))))
	}
	r.Warn = func(message string) { terminal.Aside(func() { warn(message) }) }
	if r.Step != Merging {
		r.CountOnly = r.Step == Counting
		return Delete(ctx, r.UserDir, r.Options)
	}
	result, err := User(ctx, r.UserDir, r.Options)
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
