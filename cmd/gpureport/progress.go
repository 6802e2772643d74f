package main

import (
	"context"
	"os"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/progress"
)

// withProgress has long work drawn on stderr, if that is a terminal and the command is in its foreground.
func withProgress(ctx context.Context) context.Context {
	width := progress.StderrWidth()
	if foreground, err := unix.IoctlGetInt(unix.Stderr, unix.TIOCGPGRP); width == 0 ||
		err == nil && foreground != unix.Getpgrp() {
		return ctx
	}
	return progress.On(ctx, &progress.Terminal{Out: os.Stderr, Width: width, QuietUntil: time.Now().Add(time.Second)})
}

func readingStore(c *cli.Context) *progress.Task {
	return progress.Begin(c.Context, "reading the store", 0)
}
