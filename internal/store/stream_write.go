package store

import (
	"bytes"
	"errors"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// These bound the memory that a stream of any length takes to write.
const (
	streamGroupBytes = 384 << 10
	streamPartBytes  = 512 << 10
)

// decimalDigits is the most that a DECIMAL in 64 bits has.
const decimalDigits = 18

// emitPart takes a complete Parquet file, which is valid until it returns.
type emitPart func(part StreamPart, data []byte) error

// streamWriter turns one stream's rows into small Parquet files.
type streamWriter struct {
	stream      *record.Stream
	recordingID []string
	emit        emitPart

	columns    []streamBuffer // of the row group that is filling
	groupBytes int
	part       *file.Writer // nil until the part has a row group
	partBytes  bytes.Buffer
	partRows   int64
}

// streamBuffer is one column of a row group.
type streamBuffer struct {
	record.StreamColumn
	numbers                 []int64
	texts                   []parquet.ByteArray
	definitions, repetition []int16
}

func newStreamWriter(stream *record.Stream, recordingID string, emit emitPart) *streamWriter {
	w := &streamWriter{stream: stream, recordingID: []string{recordingID}, emit: emit}
	for _, column := range stream.StoredColumns() {
		w.columns = append(w.columns, streamBuffer{StreamColumn: column})
	}
	return w
}

// add takes a tick's rows of this stream.
func (w *streamWriter) add(tick *record.Tick) error {
	for i := range tick.Streams {
		if tick.Streams[i].Stream != w.stream {
			continue
		}
		w.addRow(tick.Seq, &tick.Streams[i])
		if w.groupBytes < streamGroupBytes {
			continue
		}
		if err := w.flush(streamPartBytes); err != nil {
			return err
		}
	}
	return nil
}

func (w *streamWriter) addRow(seq int64, row *record.StreamRow) {
	keys, own := w.columns[:len(record.StreamKeys)], w.columns[len(record.StreamKeys):]
	keys[0].addNumber(int64(row.At), true)
	keys[1].addNumber(row.Duration.Microseconds(), true)
	w.groupBytes += keys[2].addTexts(w.recordingID)
	keys[3].addNumber(seq, true)
	for i := range own {
		if own[i].IsText() {
			w.groupBytes += own[i].addTexts(row.List(record.Field(i)))
		} else {
			own[i].addNumber(row.Scaled(record.Field(i)))
		}
	}
	w.groupBytes += 8 * len(w.columns)
	w.partRows++
}

func (b *streamBuffer) addNumber(number int64, known bool) {
	if !known {
		b.definitions = append(b.definitions, 0)
		return
	}
	b.numbers, b.definitions = append(b.numbers, number), append(b.definitions, 1)
}

// addTexts returns the memory that they take.
func (b *streamBuffer) addTexts(texts []string) (size int) {
	const sliceBytes = 24
	if len(texts) == 0 {
		b.definitions, b.repetition = append(b.definitions, 0), append(b.repetition, 0)
		return 0
	}
	defined := int16(2)
	if b.Type == record.Varchar {
		defined, texts = 1, texts[:1]
	}
	for i, text := range texts {
		b.texts = append(b.texts, parquet.ByteArray(text))
		b.definitions, b.repetition = append(b.definitions, defined), append(b.repetition, int16(min(i, 1)))
		size += sliceBytes + len(text)
	}
	return size
}

// finish emits what is left.
func (w *streamWriter) finish() error { return w.flush(0) }

// flush writes the row group, and emits the part if it has reached a size.
func (w *streamWriter) flush(fullBytes int) (err error) {
	defer recoverAsError(&err)
	if w.groupBytes > 0 {
		if err := w.writeGroup(); err != nil {
			return err
		}
	}
	if w.part == nil || w.partBytes.Len() < fullBytes {
		return nil
	}
	if err := w.part.Close(); err != nil {
		return err
	}
	err = w.emit(StreamPart{Stream: w.stream.Name, Rows: w.partRows}, w.partBytes.Bytes())
	w.part, w.partRows = nil, 0
	w.partBytes.Reset()
	return err
}

func (w *streamWriter) writeGroup() error {
	if w.part == nil {
		root, properties, err := streamLayout(w.stream)
		if err != nil {
			return err
		}
		w.part = file.NewParquetWriter(&w.partBytes, root, file.WithWriterProps(properties))
	}
	group, err := w.part.AppendRowGroupChecked()
	if err != nil {
		return err
	}
	for i := range w.columns {
		column, err := group.NextColumn()
		if err != nil {
			return err
		}
		if err := w.columns[i].writeTo(column); err != nil {
			return err
		}
	}
	w.groupBytes = 0
	return group.Close()
}

// writeTo empties the buffer.
func (b *streamBuffer) writeTo(column file.ColumnChunkWriter) (err error) {
	switch typed := column.(type) {
	case *file.Int64ColumnChunkWriter:
		_, err = typed.WriteBatch(b.numbers, b.definitions, nil)
	case *file.ByteArrayColumnChunkWriter:
		_, err = typed.WriteBatch(b.texts, b.definitions, b.repetition)
	}
	b.numbers, b.texts, b.definitions, b.repetition = b.numbers[:0], b.texts[:0], b.definitions[:0], b.repetition[:0]
	return errors.Join(err, column.Close())
}

// streamLayout stores numbers as the differences of whole decimals, which take far less room than doubles.
func streamLayout(stream *record.Stream) (*schema.GroupNode, *parquet.WriterProperties, error) {
	options := []parquet.WriterProperty{
		parquet.WithCompression(compress.Codecs.Zstd), parquet.WithCompressionLevel(1), parquet.WithStats(false),
	}
	var fields schema.FieldList
	for _, column := range stream.StoredColumns() {
		node, err := streamNode(column)
		if err != nil {
			return nil, nil, err
		}
		fields = append(fields, node)
		if !column.IsText() {
			options = append(options, parquet.WithDictionaryFor(column.Name, false),
				parquet.WithEncodingFor(column.Name, parquet.Encodings.DeltaBinaryPacked))
		}
	}
	root, err := schema.NewGroupNode("schema", parquet.Repetitions.Required, fields, -1)
	return root, parquet.NewWriterProperties(options...), err
}

func streamNode(column record.StreamColumn) (schema.Node, error) {
	optional, required := parquet.Repetitions.Optional, parquet.Repetitions.Required
	physical, logical := parquetType(column.Type)
	switch column.Type {
	case record.Double:
		physical, logical = parquet.Types.Int64, schema.NewDecimalLogicalType(decimalDigits, int32(column.Decimals))
	case record.VarcharList:
		physical, logical = parquetType(record.Varchar)
		element, err := schema.NewPrimitiveNodeLogical(column.Name, required, logical, physical, -1, -1)
		if err != nil {
			return nil, err
		}
		return schema.ListOf(element, optional, -1)
	}
	return schema.NewPrimitiveNodeLogical(column.Name, optional, logical, physical, -1, -1)
}
