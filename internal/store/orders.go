package store

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// ordersName is the one file that a launch's ranks share. The guard writes it only when it sends them a signal.
func ordersName(task record.Task) string {
	return skipPrefix + SafeName(fmt.Sprintf("guard-%d-%s", task.Attempt, task.StepID)) + ".orders"
}

// PublishOrders replaces the guard's orders to a task's launch. It may block for ever,
// and fails if the store was so slow that they may be out of date.
func PublishOrders(dir string, task record.Task, orders []byte, deadline time.Time) error {
	run, err := place{root: dir}.openRun(task.User, task.RunID)
	if err != nil {
		return err
	}
	defer run.close()
	return run.publish(ordersName(task), func(file *os.File) error {
		_, err := file.Write(orders)
		err = errors.Join(err, syncFile(file))
		if err == nil && time.Now().After(deadline) {
			return errHung
		}
		return err
	})
}

// ReadOrders may block for ever. It refuses a directory that is another user's, as the writer does.
func ReadOrders(dir string, task record.Task) ([]byte, error) {
	in, _, err := openRegular(filepath.Join(RunDirOf(dir, task), ordersName(task)))
	if err != nil {
		return nil, err
	}
	defer func() { _ = in.Close() }()
	run, err := place{root: dir}.openRun(task.User, task.RunID)
	if err != nil {
		return nil, err
	}
	run.close()
	return io.ReadAll(io.LimitReader(in, maxFrameBytes))
}
