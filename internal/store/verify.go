package store

import (
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
)

var errUnreadableRows = errors.New("its rows cannot be read")

// Verify checks a sealed file's bytes, loose or packed, before a Parquet reader that checks nothing is given them.
// A journal was checked as it was scanned. The error is ErrChanged if the file has gone. It may be called concurrently.
func (f *File) Verify() error {
	if !f.Sealed {
		return nil
	}
	in, opened, err := f.Open()
	if err != nil {
		return changedIfGone(err)
	}
	defer func() { _ = opened.Close() }()
	return changedIfGone(verify(in))
}

func verify(in *io.SectionReader) error {
	t, err := readTail(in, in.Size())
	switch {
	case err != nil:
		return err
	case t.sums == nil:
		err = decodeAll(in)
	case !t.footerIsSound():
		return errBadFooter
	default:
		err = t.checkRows(in)
	}
	if err != nil && !IsGone(err) {
		return errUnreadableRows
	}
	return err
}

// PackIsSound reports whether a Parquet reader may be given a whole pack, because all of it matches its checksums.
// Otherwise, as with a pack that has none, verify and read its files one by one.
func PackIsSound(path string) bool {
	in, info, err := openRegular(path)
	if err != nil {
		return false
	}
	defer func() { _ = in.Close() }()
	t, err := readTail(in, info.Size())
	return err == nil && t.sums != nil && t.footerIsSound() && t.checkRows(in) == nil
}

// decodeAll checks a file that has no checksums of ours. Each compressed page has one,
// and the statistics by which readers pass over pages must fit what those hold.
func decodeAll(in *io.SectionReader) (err error) {
	defer recoverAsError(&err)
	reader, err := file.NewParquetReader(in)
	if err != nil {
		return err
	}
	var rows int64
	for number := range reader.NumRowGroups() {
		group := reader.RowGroup(number)
		rows += group.NumRows()
		for column := range group.NumColumns() {
			if err := decodeChunk(group, column); err != nil {
				return err
			}
		}
	}
	if rows != reader.NumRows() {
		return errBadRows
	}
	return nil
}

func decodeChunk(group *file.RowGroupReader, number int) error {
	column, err := group.Column(number)
	if err != nil {
		return err
	}
	chunk, err := group.MetaData().ColumnChunk(number)
	if err != nil {
		return err
	}
	if column.Descriptor().MaxRepetitionLevel() > 0 {
		return nil // a list, which another program added
	}
	if chunk.PathInSchema().String() != column.Descriptor().Path() || chunk.NumValues() != group.NumRows() {
		return errBadRows
	}
	statistics, err := chunk.Statistics()
	if err != nil {
		return err
	}
	switch typed := column.(type) {
	case *file.Float64ColumnChunkReader:
		return decodeValues(typed.ReadBatch, group.NumRows(), statistics, cmp.Compare[float64])
	case *file.Int64ColumnChunkReader:
		return decodeValues(typed.ReadBatch, group.NumRows(), statistics, cmp.Compare[int64])
	case *file.Int32ColumnChunkReader:
		return decodeValues(typed.ReadBatch, group.NumRows(), statistics, cmp.Compare[int32])
	case *file.BooleanColumnChunkReader:
		return decodeValues(typed.ReadBatch, group.NumRows(), statistics, compareBool)
	case *file.ByteArrayColumnChunkReader:
		return decodeValues(typed.ReadBatch, group.NumRows(), statistics, compareText)
	default:
		return nil
	}
}

func compareText(a, b parquet.ByteArray) int { return bytes.Compare(a, b) }

func decodeValues[T any](read func(int64, []T, []int16, []int16) (int64, int, error), rows int64,
	statistics metadata.TypedStatistics, compare func(a, b T) int) error {
	const batch = 4096
	values, levels := make([]T, min(rows, batch)), make([]int16, min(rows, batch))
	bounds, bounded := statistics.(interface {
		Min() T
		Max() T
	})
	bounded = bounded && statistics.HasMinMax()
	var nulls int64
	for rows > 0 {
		count, known, err := read(min(rows, batch), values, levels, nil)
		if err != nil || count == 0 {
			return cmp.Or(err, errBadRows)
		}
		rows, nulls = rows-count, nulls+count-int64(known)
		for i := 0; bounded && i < known; i++ {
			if compare(values[i], bounds.Min()) < 0 || compare(values[i], bounds.Max()) > 0 {
				return errBadRows
			}
		}
	}
	if statistics != nil && statistics.HasNullCount() && statistics.NullCount() != nulls {
		return errBadRows
	}
	return nil
}
