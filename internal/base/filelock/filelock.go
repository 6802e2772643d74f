// Package filelock takes turns on a file that its holder may remove or replace.
package filelock

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/fscall"
	"github.com/gpuwrap/gpuwrap/internal/base/retry"
)

const pollPeriod = 50 * time.Millisecond

// Acquire opens a file and waits for an exclusive lock, which lasts until the file is closed.
// It calls waiting once if it has to wait. On a file system with no locks it gives the file, and locked is false.
func Acquire(ctx context.Context, open func() (*os.File, error), waiting func()) (_ *os.File, locked bool, _ error) {
	for {
		file, err := open()
		if err != nil {
			return nil, false, err
		}
		err = fscall.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		busy := errors.Is(err, unix.EWOULDBLOCK)
		if !busy && hasItsName(file) {
			return file, err == nil, nil
		}
		_ = file.Close()
		if busy && waiting != nil {
			waiting()
			waiting = nil
		}
		retry.Sleep(ctx, pollPeriod)
		if ctx.Err() != nil {
			return nil, false, ctx.Err()
		}
	}
}

// hasItsName is false if the last holder removed or replaced the file between our open and our lock.
func hasItsName(file *os.File) bool {
	held, heldErr := file.Stat()
	named, namedErr := os.Lstat(file.Name())
	return heldErr == nil && namedErr == nil && os.SameFile(held, named)
}
