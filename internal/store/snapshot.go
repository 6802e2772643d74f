package store

import (
	"bytes"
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

// ReadAsParquet lends read the bytes that Snapshot would write. It makes no file.
func (r *Recording) ReadAsParquet(file *File, read func(in io.ReaderAt, size int64) error) error {
	if !file.Sealed {
		var snapshot bytes.Buffer
		if err := r.Snapshot(file, &snapshot); err != nil {
			return err
		}
		return read(bytes.NewReader(snapshot.Bytes()), int64(snapshot.Len()))
	}
	in, info, err := openRegular(file.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return ErrChanged
	} else if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	return read(in, info.Size())
}
