package ingest

import (
	"errors"
	"io"
	"strconv"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
)

const (
	parquetBatch = 1024
	// Parquet can repeat a row for nothing, so its rows are limited as a compressed log's bytes are.
	parquetRowsAllowed = 1 << 20
	parquetRowsPerByte = 10
)

// readParquet reads gpureport export --format parquet, by spelling out its rows as cells.
func readParquet(l *log, in *io.SectionReader) {
	defer func() { // Arrow panics on some damaged files
		if cause := recover(); cause != nil {
			l.refuse("it is damaged Parquet: %v", cause)
		}
	}()
	properties := parquet.NewReaderProperties(nil)
	properties.BufferedStreamEnabled = true
	reader, err := file.NewParquetReader(in, file.WithReadProps(properties))
	if err != nil {
		l.refuse("it is Parquet, but damaged or cut short")
		return
	}
	names := make([]string, reader.MetaData().Schema.NumColumns())
	for i := range names {
		names[i] = reader.MetaData().Schema.Column(i).Name()
	}
	t := &table{log: l, layout: l.layoutOf(names, ',')}
	if t.layout == nil || t.layout.format != ownFormat || len(names) > maxColumns {
		l.refuse("it is Parquet, but not from gpureport export. Save it as CSV")
		return
	}
	l.format = ownFormat
	room := max(parquetRowsAllowed, parquetRowsPerByte*in.Size())
	for i := range reader.NumRowGroups() {
		room -= max(0, min(room+1, reader.RowGroup(i).NumRows()))
	}
	if room < 0 {
		l.refuse("it has more than the limit of %d rows for each of its bytes. Save it as CSV", parquetRowsPerByte)
	}
	for i := 0; i < reader.NumRowGroups() && l.err == nil; i++ {
		if err := t.takeRowGroup(reader.RowGroup(i)); err != nil {
			l.refuse("it is damaged Parquet: %w", err)
		}
	}
}

func (t *table) takeRowGroup(group *file.RowGroupReader) error {
	columns := make([]func() ([]byte, error), t.layout.width)
	for i := range columns {
		chunk, err := group.Column(i)
		if err != nil {
			return err
		}
		switch chunk := chunk.(type) {
		case *file.Float64ColumnChunkReader:
			columns[i] = cellsOf(chunk.ReadBatch, func(b []byte, v float64) []byte {
				return strconv.AppendFloat(b, v, 'f', -1, 64)
			})
		case *file.Int64ColumnChunkReader:
			columns[i] = cellsOf(chunk.ReadBatch, func(b []byte, v int64) []byte { return strconv.AppendInt(b, v, 10) })
		case *file.Int32ColumnChunkReader:
			columns[i] = cellsOf(chunk.ReadBatch, func(b []byte, v int32) []byte {
				return strconv.AppendInt(b, int64(v), 10)
			})
		case *file.ByteArrayColumnChunkReader:
			columns[i] = cellsOf(chunk.ReadBatch, func(b []byte, v parquet.ByteArray) []byte { return append(b, v...) })
		}
	}
	cells := make([][]byte, len(columns))
	for row := int64(0); row < group.NumRows() && t.err == nil; row++ {
		var err error
		for i, next := range columns {
			if next != nil && err == nil {
				cells[i], err = next()
			}
		}
		t.line++
		if err != nil {
			return err
		} else if problem := t.take(cells); problem != "" {
			t.skip(problem)
		}
	}
	return nil
}

// cellsOf gives a column's values one by one. NULL is empty.
func cellsOf[T any](
	read func(int64, []T, []int16, []int16) (int64, int, error), spell func([]byte, T) []byte,
) func() ([]byte, error) {
	batch, allLevels := make([]T, parquetBatch), make([]int16, parquetBatch)
	var values []T
	var levels []int16
	var cell []byte
	return func() ([]byte, error) {
		if len(levels) == 0 {
			rows, known, err := read(parquetBatch, batch, allLevels, nil)
			if err != nil || rows == 0 {
				return nil, errors.Join(err, io.ErrUnexpectedEOF)
			}
			values, levels = batch[:known], allLevels[:rows]
		}
		cell = cell[:0]
		if levels[0] > 0 || len(values) == len(levels) {
			cell, values = spell(cell, values[0]), values[1:]
		}
		levels = levels[1:]
		return cell, nil
	}
}
