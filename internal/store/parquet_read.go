package store

import (
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// These are damage that costs a reader nothing.
var (
	errRestored  = errors.New("its footer is damaged, so the copy within the file was read")
	errRecounted = errors.New("its footer is damaged, so its totals were worked out again from its rows")
)

// sealedFooter is a footer, and how far it can be trusted.
type sealedFooter struct {
	Footer
	unchecked bool // the file has no checksums
	restored  bool
}

// readFooter reads what a sealed file says about itself, and none of its rows.
func readFooter(in io.ReaderAt, size int64) (*Footer, error) {
	read, err := readSealedFooter(in, size)
	if err != nil {
		return nil, err
	}
	return &read.Footer, nil
}

func readSealedFooter(in io.ReaderAt, size int64) (*sealedFooter, error) {
	t, err := readTail(in, size)
	if err != nil {
		return nil, err
	}
	read := &sealedFooter{unchecked: t.sums == nil}
	if read.unchecked {
		encoded, err := keyValue(t.rejoin(in), footerKey)
		if err != nil {
			return nil, err
		}
		return read, read.decode(encoded)
	}
	err = read.decode(t.value())
	if read.FormatVersion > record.FormatVersion || t.footerIsSound() { // a newer format may be checked otherwise
		return read, err
	}
	if err := t.restore(in); err != nil {
		return nil, err
	}
	read = &sealedFooter{restored: true}
	return read, read.decode(t.value())
}

func openParquet(in *io.SectionReader) (reader *file.Reader, err error) {
	defer recoverAsError(&err)
	return file.NewParquetReader(in)
}

func keyValue(in *io.SectionReader, key string) ([]byte, error) {
	reader, err := openParquet(in)
	if err != nil {
		return nil, errNotParquet
	}
	value := reader.MetaData().KeyValueMetadata().FindValue(key)
	if value == nil {
		return nil, errNotRecording
	}
	return []byte(*value), nil
}

var errNotRecording = errors.New("it is Parquet, but not a gpuwrap recording")

func (f *Footer) decode(encoded []byte) error {
	// A newer footer may fail to decode, but its version is still filled in.
	err := json.Unmarshal(encoded, f)
	switch {
	case f.FormatVersion > record.FormatVersion:
		return newerFormat(f.FormatVersion)
	case err != nil || f.RecordingID == "" || len(f.Totals.GPUs) > len(f.GPUs):
		return errBadFooter
	}
	f.Upgrade()
	record.MaskPhases(f.Totals.Phases)
	return nil
}

// takeFooter fills in a sealed file's footer. One with no checksum is compared with the rows.
func (f *File) takeFooter(in *io.SectionReader) error {
	read, err := readSealedFooter(in, in.Size())
	if err != nil {
		return err
	}
	f.Footer, f.restored = read.Footer, read.restored
	if read.restored {
		f.damage = errRestored
	}
	if !read.unchecked {
		return nil
	}
	if slices.ContainsFunc(f.Streams, func(part StreamPart) bool { return !part.isIn(in) }) {
		f.Streams = nil // another program rewrote the file, and kept only the GPU rows
	}
	changed, err := f.recount(in)
	if changed {
		f.damage = errRecounted
	}
	return err
}
