package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// ErrChanged means that a file was sealed, compacted or removed since it was scanned. Scan again.
var ErrChanged = errors.New("the store changed while it was read")

// IsGone reports whether an error is that of a file that was removed. On NFS that can happen to an open one.
func IsGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE) }

func changedIfGone(err error) error {
	if IsGone(err) {
		return ErrChanged
	}
	return err
}

// Verbatim reports whether the file's stored bytes are Parquet with just the rows that count.
func (f *File) Verbatim() bool { return f.Sealed && !f.cut && !f.restored }

// Snapshot writes any file as Parquet of its own, with exactly the ticks that the scan saw.
func (r *Recording) Snapshot(file *File, out io.Writer) error {
	if file.cut {
		return changedIfGone(file.writeCut(out))
	}
	if file.Sealed {
		in, opened, err := file.Open()
		if err != nil {
			return changedIfGone(err)
		}
		defer func() { _ = opened.Close() }()
		_, err = io.CopyN(out, in, in.Size())
		return changedIfGone(err)
	}
	in, err := os.Open(file.Path)
	if err != nil {
		return changedIfGone(err)
	}
	defer func() { _ = in.Close() }()
	return changedIfGone(journalToParquet(out, in, file.size, file.Totals.NextSeq, &r.Facts))
}
