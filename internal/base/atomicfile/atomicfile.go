// Package atomicfile replaces a small file so that a reader sees all of the old one or all of the new.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Write makes the directory if need be. Meanwhile the file has a name that starts with a dot and ends in .tmp.
func Write(path string, data []byte, mode fs.FileMode) error {
	dir := filepath.Dir(path)
	searchable := mode | mode&0o444>>2 // by whoever may read the file
	if err := os.MkdirAll(dir, searchable); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, "."+filepath.Base(path)+"-*.tmp")
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", dir, errors.Unwrap(err))
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Chmod(mode), file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}
