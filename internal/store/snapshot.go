package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
)

// ErrChanged means that a journal was sealed or removed since it was scanned. Scan again.
var ErrChanged = errors.New("the store changed while it was read")

// Snapshot writes an unsealed file as Parquet, with exactly the ticks that the scan saw.
func (r *Recording) Snapshot(file *File, out io.Writer) error {
	in, err := os.Open(file.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return ErrChanged
	} else if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	return journalToParquet(out, in, file.size, file.Totals.NextSeq, &r.Facts)
}
