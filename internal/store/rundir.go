package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/atomicfile"
	"github.com/gpuwrap/gpuwrap/internal/base/fscall"
)

// runDir is an open DIR/<user>/<run_id>. Files are reached through the descriptor,
// so a link that someone plants later cannot redirect a write.
type runDir struct {
	dir      *os.File
	fileMode uint32
}

// place is a store or a spool.
type place struct {
	root    string
	access  *Access // set in a site's store
	private bool    // a spool: only its owner may look in, and the root too must be the owner's
}

// openRun creates what is missing. Below the root it follows no link and enters no other user's directory.
func (p place) openRun(user, runID string) (*runDir, error) {
	root, names, rootMode := p.root, []string{SafeName(user), SafeName(runID)}, fs.FileMode(privateMode)
	if p.private {
		root, names = filepath.Dir(root), append([]string{filepath.Base(root)}, names...)
	} else if p.access != nil {
		rootMode = gatedMode
	}
	if err := os.MkdirAll(root, rootMode); err != nil {
		return nil, err
	}
	dir, err := os.OpenFile(root, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	for depth, name := range names {
		child, err := p.enter(dir, name, depth == 0)
		_ = dir.Close()
		if err != nil {
			return nil, err
		}
		dir = child
	}
	return &runDir{dir: dir, fileMode: p.modeIn(dir) &^ 0o111}, nil
}

// modeIn is the mode for a new directory in one of the place's.
func (p place) modeIn(parent *os.File) uint32 {
	switch {
	case p.private:
		return privateMode
	case p.access != nil:
		return gatedMode
	default:
		return sharingOf(parent).dirMode()
	}
}

func (p place) enter(parent *os.File, name string, topmost bool) (*os.File, error) {
	mode := p.modeIn(parent)
	if p.access != nil && topmost {
		mode = privateMode
	}
	dir, isNew, err := enterOwnDir(parent, name, mode)
	switch {
	case err != nil:
		return nil, err
	case p.access == nil:
		restrict(dir, isNew)
		closeToOwnGroup(dir)
	case topmost:
		if err := p.access.grant(dir); err != nil {
			_ = dir.Close()
			return nil, err
		}
	}
	return dir, nil
}

func enterOwnDir(parent *os.File, name string, mode uint32) (dir *os.File, isNew bool, err error) {
	err = fscall.Mkdirat(int(parent.Fd()), name, mode)
	isNew = err == nil
	if !isNew && !errors.Is(err, unix.EEXIST) {
		return nil, false, &fs.PathError{Op: "mkdir", Path: filepath.Join(parent.Name(), name), Err: err}
	}
	dir, err = openOwnDir(parent, name)
	return dir, isNew, err
}

func openOwnDir(parent *os.File, name string) (*os.File, error) {
	path := filepath.Join(parent.Name(), name)
	fd, err := fscall.Openat(int(parent.Fd()), name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) {
		return nil, fmt.Errorf("%s is a link or a file, not a directory", path)
	} else if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	dir := os.NewFile(uintptr(fd), path)
	if err := checkOwner(dir); err != nil {
		_ = dir.Close()
		return nil, err
	}
	return dir, nil
}

func checkOwner(dir *os.File) error {
	var dirStat unix.Stat_t
	if err := fscall.Fstat(int(dir.Fd()), &dirStat); err != nil {
		return &fs.PathError{Op: "stat", Path: dir.Name(), Err: err}
	}
	if dirStat.Uid == 0 || atomicfile.IsOurs(dir, dirStat.Uid) {
		return nil
	}
	return fmt.Errorf("%s belongs to another user (uid %d)", dir.Name(), dirStat.Uid)
}

func (d *runDir) path(name string) string { return filepath.Join(d.dir.Name(), name) }

func (d *runDir) open(name string, flags int) (*os.File, error) {
	fd, err := fscall.Openat(int(d.dir.Fd()), name,
		flags|unix.O_RDWR|unix.O_APPEND|unix.O_NOFOLLOW|unix.O_CLOEXEC, d.fileMode)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: d.path(name), Err: err}
	}
	return os.NewFile(uintptr(fd), d.path(name)), nil
}

func (d *runDir) createTemp() (*os.File, string, error) {
	return atomicfile.CreateTemp(d.dir, d.fileMode)
}

// create makes a file that appears under its name only once fill has succeeded, and returns it still open.
func (d *runDir) create(name string, fill func(*os.File) error) (*os.File, error) {
	return atomicfile.Create(d.dir, name, d.fileMode, func(file *os.File) error { return withoutPath(fill(file)) })
}

// publish is create for a finished file, which is on disk when it returns.
func (d *runDir) publish(name string, fill func(*os.File) error) error {
	file, err := d.create(name, func(file *os.File) error {
		if err := fill(file); err != nil {
			return err
		}
		return syncFile(file)
	})
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), syncFile(d.dir))
}

func (d *runDir) remove(name string) { _ = fscall.Unlinkat(int(d.dir.Fd()), name, 0) }

func (d *runDir) close() { _ = d.dir.Close() }

// syncFile tolerates file systems that have no sync.
func syncFile(file *os.File) error {
	err := file.Sync()
	if errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// withoutPath drops a path that would only confuse: a temporary name, or one that the message gives anyway.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
