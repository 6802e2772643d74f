package store

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	footerKey = "gpuwrap"
	// rowGroupRows bounds the memory that sealing takes.
	rowGroupRows = 16 << 10
)

// parquetWriter writes one recording's ticks in the unified schema.
type parquetWriter struct {
	out     *bufio.Writer
	file    *file.Writer
	facts   *record.Facts
	columns []record.Column
	samples []record.Sample

	// Reused from column to column.
	levels  []int16
	doubles []float64
	int64s  []int64
	int32s  []int32
	bools   []bool
	texts   []parquet.ByteArray
}

func newParquetWriter(out io.Writer, facts *record.Facts) (*parquetWriter, error) {
	w := &parquetWriter{out: bufio.NewWriterSize(out, 256<<10), facts: facts, columns: record.Columns()}
	fields := make(schema.FieldList, len(w.columns))
	for i, column := range w.columns {
		physical, logical := parquetType(column.Type)
		node, err := schema.NewPrimitiveNodeLogical(column.Name, parquet.Repetitions.Optional, logical, physical, -1, -1)
		if err != nil {
			return nil, err
		}
		fields[i] = node
	}
	root, err := schema.NewGroupNode("schema", parquet.Repetitions.Required, fields, -1)
	if err != nil {
		return nil, err
	}
	w.file, err = file.NewParquetWriterWithError(w.out, root, file.WithWriterProps(parquet.NewWriterProperties(
		parquet.WithCompression(compress.Codecs.Zstd),
		parquet.WithCompressionLevel(1),
		parquet.WithDictionaryFor("collected_at", false),
		parquet.WithEncodingFor("collected_at", parquet.Encodings.DeltaBinaryPacked),
		parquet.WithDictionaryFor("seq", false),
		parquet.WithEncodingFor("seq", parquet.Encodings.DeltaBinaryPacked),
	)))
	return w, err
}

func parquetType(columnType record.ColumnType) (parquet.Type, schema.LogicalType) {
	switch columnType {
	case record.Timestamp:
		return parquet.Types.Int64, schema.NewTimestampLogicalType(true, schema.TimeUnitMicros)
	case record.BigInt:
		return parquet.Types.Int64, schema.NoLogicalType{}
	case record.Integer:
		return parquet.Types.Int32, schema.NoLogicalType{}
	case record.Varchar:
		return parquet.Types.ByteArray, schema.StringLogicalType{}
	case record.Boolean:
		return parquet.Types.Boolean, schema.NoLogicalType{}
	default:
		return parquet.Types.Double, schema.NoLogicalType{}
	}
}

func (w *parquetWriter) add(tick *record.Tick) error {
	if len(w.samples)+len(tick.Rows) > rowGroupRows {
		if err := w.flush(); err != nil {
			return err
		}
	}
	for i := range tick.Rows {
		row := &tick.Rows[i]
		if row.GPU >= len(w.facts.GPUs) {
			return errBadTick
		}
		w.samples = append(w.samples, record.Sample{Facts: w.facts, GPU: &w.facts.GPUs[row.GPU], Seq: tick.Seq, At: tick.At, Row: *row})
	}
	return nil
}

func (w *parquetWriter) finish(footer *Footer) error {
	encoded, err := json.Marshal(footer)
	if err != nil {
		return err
	}
	if err := errors.Join(w.flush(), w.file.AppendKeyValueMetadata(footerKey, string(encoded)), w.file.Close()); err != nil {
		return err
	}
	return w.out.Flush()
}

func (w *parquetWriter) flush() (err error) {
	if len(w.samples) == 0 {
		return nil
	}
	defer recoverAsError(&err)
	group, err := w.file.AppendRowGroupChecked()
	if err != nil {
		return err
	}
	for _, column := range w.columns {
		chunk, err := group.NextColumn()
		if err != nil {
			return err
		}
		if err := w.writeColumn(chunk, column); err != nil {
			return err
		}
	}
	w.samples = w.samples[:0]
	return group.Close()
}

func (w *parquetWriter) writeColumn(chunk file.ColumnChunkWriter, column record.Column) (err error) {
	w.levels = w.levels[:0]
	switch chunk := chunk.(type) {
	case *file.Float64ColumnChunkWriter:
		w.doubles = gather(w, column, w.doubles, func(v float64) float64 { return v })
		_, err = chunk.WriteBatch(w.doubles, w.levels, nil)
	case *file.Int64ColumnChunkWriter:
		w.int64s = gather(w, column, w.int64s, func(v float64) int64 { return int64(v) })
		_, err = chunk.WriteBatch(w.int64s, w.levels, nil)
	case *file.Int32ColumnChunkWriter:
		w.int32s = gather(w, column, w.int32s, func(v float64) int32 { return int32(v) })
		_, err = chunk.WriteBatch(w.int32s, w.levels, nil)
	case *file.BooleanColumnChunkWriter:
		w.bools = gather(w, column, w.bools, func(v float64) bool { return v != 0 })
		_, err = chunk.WriteBatch(w.bools, w.levels, nil)
	case *file.ByteArrayColumnChunkWriter:
		w.gatherText(column)
		_, err = chunk.WriteBatch(w.texts, w.levels, nil)
	}
	return err
}

// gather collects a column's known values, and notes in w.levels which rows have one.
func gather[T float64 | int64 | int32 | bool](w *parquetWriter, column record.Column, values []T, convert func(float64) T) []T {
	values = values[:0]
	for i := range w.samples {
		level := int16(0)
		if value, known := column.Number(&w.samples[i]); known {
			level, values = 1, append(values, convert(value))
		}
		w.levels = append(w.levels, level)
	}
	return values
}

func (w *parquetWriter) gatherText(column record.Column) {
	w.texts = w.texts[:0]
	converted := map[string]parquet.ByteArray{}
	var last parquet.ByteArray
	for i := range w.samples {
		value := column.Text(&w.samples[i])
		if value == "" {
			w.levels = append(w.levels, 0)
			continue
		}
		if value != string(last) {
			if last = converted[value]; last == nil {
				last = parquet.ByteArray(value)
				converted[value] = last
			}
		}
		w.levels, w.texts = append(w.levels, 1), append(w.texts, last)
	}
}

// recoverAsError guards calls into Arrow, which panics on some I/O errors and damaged files.
func recoverAsError(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
}
