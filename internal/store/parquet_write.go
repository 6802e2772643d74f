package store

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	footerKey    = "gpuwrap"
	parquetMagic = "PAR1"
	// rowGroupRows lets 16 bits index a dictionary, and rowGroupCells bounds the memory that sealing takes.
	rowGroupRows  = math.MaxUint16
	rowGroupCells = 640 << 10
)

// parquetWriter writes one recording's ticks in the unified schema. Arrow's column writers spend time on every cell,
// and most of ours are NULL or never change, so this fills the pages itself and leaves the rest of the format to Arrow.
type parquetWriter struct {
	pages    pageWriter
	metadata *metadata.FileMetaDataBuilder
	facts    *record.Facts
	groups   int16
	streams  []*streamWriter
	parts    []StreamPart

	filling *rowGroup
	// With a spare group, a full one is written while the next fills. That takes a second core, and twice the memory.
	spare   *rowGroup
	writing errgroup.Group
}

// rowGroup is rows that are not yet written.
type rowGroup struct {
	columns []*columnBuffer
	metrics [record.MetricCount]*columnBuffer
	ofRow   []*columnBuffer // the others that vary from row to row
	gpus    []int32         // each row's
	cells   int
	sample  record.Sample
}

func newRowGroup() *rowGroup {
	g := &rowGroup{}
	for _, column := range record.Columns() {
		buffer := &columnBuffer{Column: column}
		if metric, ok := record.MetricNamed(column.Name); ok {
			g.metrics[metric] = buffer
		} else if buffer.ofGPU = !variesByRow(column); !buffer.ofGPU {
			g.ofRow = append(g.ofRow, buffer)
		}
		g.columns = append(g.columns, buffer)
	}
	return g
}

func newParquetWriter(out io.Writer, facts *record.Facts) (*parquetWriter, error) {
	w := &parquetWriter{facts: facts, filling: newRowGroup()}
	for _, stream := range record.Streams {
		w.streams = append(w.streams, newStreamWriter(stream, facts.RecordingID, w.embed))
	}
	var fields schema.FieldList
	for _, column := range w.filling.columns {
		physical, logical := parquetType(column.Type)
		node, err := schema.NewPrimitiveNodeLogical(column.Name, parquet.Repetitions.Optional,
			logical, physical, -1, -1)
		if err != nil {
			return nil, err
		}
		fields = append(fields, node)
	}
	root, err := schema.NewGroupNode("schema", parquet.Repetitions.Required, fields, -1)
	if err != nil {
		return nil, err
	}
	w.pages = pageWriter{
		out: &countingWriter{Writer: bufio.NewWriterSize(out, 256<<10)}, properties: parquet.NewWriterProperties(
			parquet.WithCompression(compress.Codecs.Zstd), parquet.WithCompressionLevel(1)),
	}
	w.metadata = metadata.NewFileMetadataBuilder(schema.NewSchema(root), w.pages.properties, nil)
	_, err = w.pages.out.Write([]byte(parquetMagic))
	return w, err
}

// variesByRow tries a column on two rows of one GPU that differ in everything.
func variesByRow(column record.Column) bool {
	a := record.Sample{Facts: &record.Facts{}, GPU: &record.GPU{}}
	b := record.Sample{
		Facts: a.Facts, GPU: a.GPU, Seq: 1, At: 1,
		Row: record.Row{Duration: 1e9, EnergyMethod: record.EnergyFromCounter},
	}
	for metric := range record.MetricCount {
		b.Row.Values.Set(metric, 1)
	}
	return cellOf(column, &a) != cellOf(column, &b)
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

// add keeps a tick within one row group, so that a reader can begin at any.
func (w *parquetWriter) add(tick *record.Tick) error {
	if len(tick.Rows) > rowGroupRows {
		return errBadTick
	}
	for _, stream := range w.streams {
		if err := stream.add(tick); err != nil {
			return err
		}
	}
	if len(w.filling.gpus)+len(tick.Rows) > rowGroupRows || w.filling.cells >= rowGroupCells {
		if err := w.flush(); err != nil {
			return err
		}
	}
	g := w.filling
	for i := range tick.Rows {
		row, number := &tick.Rows[i], len(g.gpus)
		if row.GPU >= len(w.facts.GPUs) {
			return errBadTick
		}
		g.sample.Facts = w.facts
		g.sample.GPU = &w.facts.GPUs[row.GPU]
		g.sample.Seq = tick.Seq
		g.sample.At = tick.At
		g.sample.Row = *row
		for _, column := range g.ofRow {
			column.add(number, cellOf(column.Column, &g.sample))
		}
		for metric := range record.MetricCount {
			if value, known := row.Values.Get(metric); known {
				g.cells += g.metrics[metric].addReading(number, value)
			}
		}
		g.gpus, g.cells = append(g.gpus, int32(row.GPU)), g.cells+len(g.ofRow)
	}
	return nil
}

// finish gives the footer this file's parts, in place of any that it has.
func (w *parquetWriter) finish(footer Footer) (err error) {
	defer recoverAsError(&err)
	if err := errors.Join(w.flush(), w.writing.Wait()); err != nil {
		return err
	}
	for _, stream := range w.streams {
		if err := stream.finish(); err != nil {
			return err
		}
	}
	footer.Streams = w.parts
	encoded, err := json.Marshal(footer)
	if err != nil {
		return err
	}
	if err := w.metadata.AppendKeyValueMetadata(footerKey, string(encoded)); err != nil {
		return err
	}
	whole, err := w.metadata.Finish()
	if err != nil {
		return err
	}
	return writeTail(w.pages.out, whole, encoded)
}

func (w *parquetWriter) flush() error {
	full := w.filling
	if err := w.writing.Wait(); err != nil || len(full.gpus) == 0 {
		return err
	} else if w.spare == nil {
		return w.write(full, w.facts)
	}
	facts := w.facts.Clone()
	w.filling, w.spare = w.spare, full
	w.writing.Go(func() error { return w.write(full, &facts) })
	return nil
}

func (w *parquetWriter) write(g *rowGroup, facts *record.Facts) (err error) {
	defer recoverAsError(&err)
	group := w.metadata.AppendRowGroup()
	for _, column := range g.columns {
		if column.ofGPU {
			g.fillFromGPUs(column, facts)
		}
		if err := w.pages.writeChunk(group.NextColumnChunk(), column, len(g.gpus)); err != nil {
			return err
		}
		column.reset()
	}
	group.SetNumRows(len(g.gpus))
	g.gpus, g.cells, w.groups = g.gpus[:0], 0, w.groups+1
	return group.Finish(0, w.groups-1)
}

func (g *rowGroup) fillFromGPUs(column *columnBuffer, facts *record.Facts) {
	cells, constant := make([]cell, len(facts.GPUs)), true
	for i := range cells {
		g.sample.Facts, g.sample.GPU = facts, &facts.GPUs[i]
		cells[i] = cellOf(column.Column, &g.sample)
		constant = constant && cells[i] == cells[0]
	}
	if constant {
		column.fill(len(g.gpus), cells[0])
		return
	}
	indexes := make([]uint16, len(cells)) // 1 more than each GPU's place in the dictionary, once it has one
	for row, gpu := range g.gpus {
		if indexes[gpu] > 0 {
			column.addIndex(row, indexes[gpu]-1)
		} else if column.add(row, cells[gpu]); cells[gpu].text != "" {
			indexes[gpu] = column.indexes[len(column.indexes)-1] + 1
		}
	}
}

// recoverAsError guards calls into Arrow, which panics on some I/O errors and damaged files.
func recoverAsError(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
}
