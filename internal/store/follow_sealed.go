package store

import (
	"errors"
	"io"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

var errBadRows = errors.New("its rows are damaged")

// readSealedTicks visits the row groups that have ticks from a seq on. From 0, that is the last two only.
func readSealedTicks(in io.ReaderAt, size int64, footer *Footer, from int64, visit func(*record.Tick)) (err error) {
	defer recoverAsError(&err)
	reader, err := file.NewParquetReader(io.NewSectionReader(in, 0, size))
	if err != nil {
		return err
	}
	for number := range reader.NumRowGroups() {
		group := sealedGroup{reader.RowGroup(number), reader.MetaData().Schema.ColumnIndexByName}
		if from == 0 && number < reader.NumRowGroups()-2 || group.endsBefore(from) {
			continue
		}
		if err := group.visitTicks(footer.GPUs, visit); err != nil {
			return err
		}
	}
	return nil
}

type sealedGroup struct {
	*file.RowGroupReader
	columnNamed func(string) int
}

func (g sealedGroup) endsBefore(seq int64) bool {
	chunk, err := g.MetaData().ColumnChunk(g.columnNamed("seq"))
	if err != nil {
		return false
	}
	statistics, _ := chunk.Statistics()
	seqs, ok := statistics.(*metadata.Int64Statistics)
	return ok && seqs.HasMinMax() && seqs.Max() < seq
}

func (g sealedGroup) visitTicks(gpus []record.GPU, visit func(*record.Tick)) error {
	count := g.NumRows()
	if count < 0 || count > 64*rowGroupRows {
		return errBadRows
	}
	rows, seqs, times := make([]record.Row, count), make([]int64, count), make([]int64, count)
	err := errors.Join(
		eachValue(g, "seq", func(row int, seq int64) { seqs[row] = seq }),
		eachValue(g, "collected_at", func(row int, at int64) { times[row] = at }),
		eachValue(g, "duration_s", func(row int, seconds float64) {
			rows[row].Duration = time.Duration(seconds * float64(time.Second)).Round(time.Microsecond)
		}),
		eachValue(g, "uuid", func(row int, uuid parquet.ByteArray) {
			rows[row].GPU = slices.IndexFunc(gpus, func(gpu record.GPU) bool { return gpu.UUID == string(uuid) })
		}))
	err = errors.Join(err, eachValue(g, "energy_method", func(row int, method parquet.ByteArray) {
		rows[row].EnergyMethod = record.EnergyIntegrated
		if string(method) == record.EnergyFromCounter.String() {
			rows[row].EnergyMethod = record.EnergyFromCounter
		}
	}))
	for m := range record.MetricCount {
		switch info := record.Metrics[m]; {
		case g.columnNamed(info.Name) < 0:
		case info.Integer():
			err = errors.Join(err,
				eachValue(g, info.Name, func(row int, value int64) { rows[row].Values.Set(m, float64(value)) }))
		default:
			err = errors.Join(err,
				eachValue(g, info.Name, func(row int, value float64) { rows[row].Values.Set(m, value) }))
		}
	}
	if err != nil ||
		slices.ContainsFunc(rows, func(row record.Row) bool { return row.GPU < 0 || row.GPU >= len(gpus) }) {
		return errBadRows
	}
	for first, next := 0, 0; first < len(rows); first = next {
		for next < len(rows) && seqs[next] == seqs[first] {
			next++
		}
		visit(&record.Tick{Seq: seqs[first], At: record.Time(times[first]), Rows: rows[first:next]})
	}
	return nil
}

// eachValue visits a column's values that are not NULL.
func eachValue[T int64 | float64 | parquet.ByteArray](g sealedGroup, name string, visit func(row int, value T)) error {
	column, err := g.Column(g.columnNamed(name))
	if err != nil {
		return err
	}
	typed, ok := column.(interface {
		ReadBatch(int64, []T, []int16, []int16) (int64, int, error)
	})
	if !ok {
		return errBadRows
	}
	values, levels := make([]T, g.NumRows()), make([]int16, g.NumRows())
	if read, _, err := typed.ReadBatch(g.NumRows(), values, levels, nil); err != nil || read != g.NumRows() {
		return errBadRows
	}
	for row, level := range levels {
		if level > 0 {
			visit(row, values[0])
			values = values[1:]
		}
	}
	return nil
}
