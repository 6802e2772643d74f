// Package atomicfile replaces a file so that a reader sees all of the old one or all of the new.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/fscall"
)

// CreateTemp opens a new file in an open directory, for appending. Its name starts with a dot and ends in .tmp.
func CreateTemp(dir *os.File, mode uint32) (file *os.File, name string, err error) {
	name = "." + rand.Text() + ".tmp"
	path := filepath.Join(dir.Name(), name)
	fd, err := fscall.Openat(int(dir.Fd()), name,
		unix.O_CREAT|unix.O_EXCL|unix.O_RDWR|unix.O_APPEND|unix.O_CLOEXEC, mode)
	if err != nil {
		return nil, name, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), name, nil
}

// Create makes a file that appears under its name only once fill has succeeded, and returns it as fill left it.
// It goes through the directory's descriptor, so a link that someone plants cannot redirect it.
func Create(dir *os.File, name string, mode uint32, fill func(*os.File) error) (*os.File, error) {
	file, temp, err := CreateTemp(dir, mode)
	if err != nil {
		return nil, fmt.Errorf("cannot write in %s: %w", dir.Name(), errors.Unwrap(err))
	}
	err = fill(file)
	if err == nil {
		err = fscall.Renameat(int(dir.Fd()), temp, int(dir.Fd()), name)
	}
	if err != nil {
		_ = file.Close()
		_ = fscall.Unlinkat(int(dir.Fd()), temp, 0)
		return nil, err
	}
	return file, nil
}

// Replace is Create by path. The file is for its owner alone, unless fill changes that.
func Replace(path string, fill func(*os.File) error) error {
	dir, err := os.OpenFile(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer func() { _ = dir.Close() }()
	_, err = Create(dir, filepath.Base(path), 0o600, func(file *os.File) error {
		if err := fill(file); err != nil {
			return err
		}
		return file.Close() // NFS may report a failed write only here
	})
	return err
}

// Write replaces a small file and syncs it. It makes the directory if need be.
func Write(path string, data []byte, mode fs.FileMode) error {
	searchable := mode | mode&0o444>>2 // by whoever may read the file
	if err := os.MkdirAll(filepath.Dir(path), searchable); err != nil {
		return err
	}
	return Replace(path, func(file *os.File) error {
		_, err := file.Write(data)
		return errors.Join(err, file.Chmod(mode), file.Sync())
	})
}
