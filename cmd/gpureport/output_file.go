package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/gpuwrap/gpuwrap/internal/base/atomicfile"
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
	old, err := os.Lstat(path)
	exists := err == nil
	if exists && !old.Mode().IsRegular() { // a link, pipe or device must stay one
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
		}
		return errors.Join(buffered(file), file.Close())
	}
	return atomicfile.Replace(path, func(file *os.File) error {
		if exists {
			store.CopyPermissions(file, path, old)
		}
		return buffered(file)
	})
}
