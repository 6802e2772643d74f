package marks

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	namePrefix = "gpuwrap-marks-"
	// reserve is the room that is kept allocated past the file's end, so that a write succeeds on a full file system.
	reserve = 256 << 10
	// minFree is the free space of a file system that is worth using.
	minFree = 8 << 20
	// Anyone may use a name in the hidden directory, but only its owner can list them.
	hiddenDirMode = os.ModeDir | os.ModeSticky | 0o733
)

// places are tried in order. Memory cannot hang, and container runtimes on clusters share these with the host.
var places = []string{"/dev/shm", "/tmp", "/var/tmp"}

func ownName() string { return fmt.Sprint(namePrefix, os.Geteuid()) }

// createFile makes a file for the job in a place. It is locked for as long as it is open.
//
// A plain one is for its owner alone, and its path works on any node. One for any user is guarded by its name, which
// is random, hidden, and told only to the job. Its directory is never removed, since the job's orphans may still write.
func createFile(place string, anyUser bool) (*os.File, error) {
	var space unix.Statfs_t
	if err := unix.Statfs(place, &space); err != nil {
		return nil, err
	}
	if space.Blocks > 0 && space.Bavail*uint64(space.Bsize) < minFree {
		return nil, unix.ENOSPC
	}
	path, mode := filepath.Join(place, ownName()+"-"+rand.Text()), os.FileMode(0o600)
	if anyUser {
		dir := filepath.Join(place, ownName())
		err := makeHiddenDir(dir)
		if errors.Is(err, os.ErrPermission) { // the name is another user's
			dir += "." + rand.Text()
			err = makeHiddenDir(dir)
		}
		if err != nil {
			return nil, err
		}
		path, mode = filepath.Join(dir, rand.Text()), 0o622
	}
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), path)
	_ = unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB)
	if err := errors.Join(file.Chmod(mode), renewReserve(file)); err != nil {
		return nil, errors.Join(err, os.Remove(path), file.Close())
	}
	return file, nil
}

func makeHiddenDir(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() || !isOurs(info) {
		return os.ErrPermission
	}
	if info.Mode() == hiddenDirMode {
		return nil
	}
	return os.Chmod(dir, hiddenDirMode)
}

func isOurs(info os.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}

func renewReserve(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	err = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, info.Size(), reserve)
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINTR) {
		return nil
	}
	return err
}

// redirect replaces path with a link, in one step. A link takes no room on a full tmpfs.
func redirect(path, target string) error {
	temporary := path + "." + rand.Text()
	if err := os.Symlink(target, temporary); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

// Remove deletes the job's file, and the one that it has been redirected to.
func Remove(path string) {
	info, err := os.Lstat(path)
	if err != nil || !isOurs(info) || !strings.Contains(path, "/"+namePrefix) {
		return
	}
	if target, err := os.Readlink(path); err == nil && strings.Contains(target, "/"+namePrefix) {
		_ = os.Remove(target)
	}
	_ = os.Remove(path)
}

// Sweep deletes this user's files in memory whose wrappers were killed.
func Sweep() {
	own := filepath.Join(places[0], ownName())
	paths, _ := filepath.Glob(own + "-*")
	if info, err := os.Lstat(own); err == nil && info.IsDir() && isOurs(info) {
		hidden, _ := filepath.Glob(own + "/*")
		paths = append(paths, hidden...)
	}
	for _, path := range paths {
		if isAbandoned(path) {
			Remove(path)
		}
	}
}

func isAbandoned(path string) bool {
	info, err := os.Lstat(path)
	// A new file may not be locked yet.
	if err != nil || !isOurs(info) || time.Since(info.ModTime()) < time.Minute {
		return false
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return errors.Is(err, os.ErrNotExist)
	}
	defer func() { _ = file.Close() }()
	info, err = file.Stat()
	return err == nil && info.Mode().IsRegular() && unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil
}
