package marks

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Memory cannot hang, and container runtimes on clusters share this directory with the host.
const sharedMemory = "/dev/shm"

// File is the wrapper's end of the marks.
type File struct {
	Path string
	Open *os.File // nil if there is no file; Path is then one that swallows marks
}

func namePrefix() string { return fmt.Sprintf("%s/gpuwrap-marks-%d-", sharedMemory, os.Geteuid()) }

// Create makes the file for one recording. It is locked for as long as any of our processes has it open.
func Create(recordingID string) File {
	path := namePrefix() + recordingID
	if fd, err := unix.Open(path, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600); err == nil {
		_ = unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB)
		_ = unix.Fchmod(fd, 0o600) // whatever the umask
		return File{path, os.NewFile(uintptr(fd), path)}
	}
	if fd, err := unix.MemfdCreate("gpuwrap-marks", unix.MFD_CLOEXEC); err == nil {
		return File{fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd), os.NewFile(uintptr(fd), "marks")}
	}
	return File{Path: os.DevNull}
}

// Remove deletes a file that Create made.
func Remove(path string) {
	if filepath.Dir(path) == sharedMemory {
		_ = os.Remove(path)
	}
}

// Sweep deletes this user's files whose wrappers were killed.
func Sweep() {
	paths, _ := filepath.Glob(namePrefix() + "*")
	for _, path := range paths {
		file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		// A new file may not be locked yet.
		if info, err := file.Stat(); err == nil && time.Since(info.ModTime()) > time.Minute && unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			Remove(path)
		}
		_ = file.Close()
	}
}
