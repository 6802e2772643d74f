package main

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gpuwrap/gpuwrap/internal/store"
)

// writeWhole replaces a file only once all is written. An empty path, or -, is stdout.
// A new file is for its owner alone, since it tells what the store does. One that is replaced keeps its permissions.
func writeWhole(path string, fill func(io.Writer) error) error {
	buffered := func(file *os.File) error {
		writer := bufio.NewWriter(file)
		if err := fill(writer); err != nil {
			return err
		}
		return writer.Flush()
	}
	if path == "" || path == "-" {
		return buffered(os.Stdout)
	}
	temp, flags := filepath.Join(filepath.Dir(path), ".gpureport-"+rand.Text()+".tmp"), os.O_EXCL
	old, err := os.Lstat(path)
	exists := err == nil
	if exists && !old.Mode().IsRegular() { // a link, pipe or device must stay one
		temp, flags = path, os.O_TRUNC
	}
	file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|flags, 0o600)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	err = buffered(file)
	if temp == path {
		return errors.Join(err, file.Close())
	}
	if exists {
		store.CopyPermissions(file, path, old)
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
	}
	return err
}
