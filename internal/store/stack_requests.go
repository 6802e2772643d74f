package store

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// stackRequestName is the file by which any host asks a run's recorders for stacks. It holds a random id.
const (
	stackRequestName  = skipPrefix + "stacks.orders"
	stackRequestBytes = 64
)

// RequestStacks asks every recorder of a task's run for a capture. Only the run's owner can.
// Call withdraw once they have answered.
func RequestStacks(dir string, task record.Task) (withdraw func(), err error) {
	run, err := place{root: dir}.openRun(task.User, task.RunID)
	if err != nil {
		return nil, err
	}
	id := rand.Text()
	err = run.publish(stackRequestName, func(file *os.File) error {
		_, err := file.WriteString(id)
		return err
	})
	if err != nil {
		run.close()
		return nil, err
	}
	return func() {
		defer run.close()
		if StackRequest(dir, task) == id { // a later request is its sender's to withdraw
			run.remove(stackRequestName)
		}
	}, nil
}

// StackRequest is the id of the request that is open, or "". It may block for ever.
func StackRequest(dir string, task record.Task) string {
	runDir := RunDirOf(dir, task)
	// NFS remembers that a name is missing until the directory is opened afresh.
	if fd, err := unix.Open(runDir+"/.", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
		_ = unix.Close(fd)
	}
	in, _, err := openRegular(filepath.Join(runDir, stackRequestName))
	if err != nil {
		return ""
	}
	defer func() { _ = in.Close() }()
	id, _ := io.ReadAll(io.LimitReader(in, stackRequestBytes))
	return string(id)
}
