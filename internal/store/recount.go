package store

import (
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

var errOtherRows = errors.New("its footer is damaged: it does not describe the file's rows")

// recount compares a footer that has no checksum with the rows, whose compression has one, and corrects its totals.
func (f *Footer) recount(in *io.SectionReader) (changed bool, err error) {
	reader, err := openParquet(in)
	if err != nil {
		return false, errNotParquet
	}
	if !hasOurTypes(reader) {
		return false, nil // another program rewrote it, and whoever reads its rows judges them
	}
	counted, err := f.countRows(reader)
	if errors.Is(err, errOtherRows) || IsGone(err) {
		return false, err
	} else if err != nil {
		return false, errUnreadableRows
	}
	for position := range max(len(counted.GPUs), len(f.Totals.GPUs)) {
		stated, found := f.Totals.GPU(position), counted.GPU(position)
		if !sameTotals(stated, found) {
			*stated, changed = *found, true
		}
	}
	// Ticks with no rows may follow the last that has any.
	if counted.NextSeq > f.Totals.NextSeq || counted.LastAt > f.Totals.LastAt {
		f.Totals.NextSeq, f.Totals.LastAt = max(f.Totals.NextSeq, counted.NextSeq), max(f.Totals.LastAt, counted.LastAt)
		changed = true
	}
	return changed, nil
}

// hasOurTypes reports whether the columns that we know are as we write them.
func hasOurTypes(reader *file.Reader) bool {
	schema := reader.MetaData().Schema
	for _, column := range record.Columns() {
		at := schema.ColumnIndexByName(column.Name)
		if at < 0 {
			continue
		}
		physical, logical := parquetType(column.Type)
		found := schema.Column(at)
		if found.PhysicalType() != physical || column.Type == record.Timestamp && !found.LogicalType().Equals(logical) {
			return false
		}
	}
	return true
}

var summedMetrics = []record.Metric{record.GPUUtil, record.Energy, record.MemUsed}

func (f *Footer) countRows(reader *file.Reader) (totals record.Totals, err error) {
	defer recoverAsError(&err)
	for number := range reader.NumRowGroups() {
		group := sealedGroup{reader.RowGroup(number), reader.MetaData().Schema.ColumnIndexByName}
		if err := f.countGroup(group, &totals); err != nil {
			return totals, err
		}
	}
	return totals, nil
}

func (f *Footer) countGroup(g sealedGroup, totals *record.Totals) error {
	count := g.NumRows()
	if count < 0 || count > 64*rowGroupRows {
		return errBadRows
	}
	seqs, times, gpus := make([]int64, count), make([]int64, count), make([]int, count)
	durations, ours := make([]float64, count), true
	err := errors.Join(
		eachValue(g, "seq", func(row int, seq int64) { seqs[row] = seq }),
		eachValue(g, "collected_at", func(row int, at int64) { times[row] = at }),
		eachValue(g, "duration_s", func(row int, seconds float64) { durations[row] = seconds }),
		eachValue(g, "uuid", func(row int, uuid parquet.ByteArray) {
			gpus[row] = slices.IndexFunc(f.GPUs, func(gpu record.GPU) bool { return gpu.UUID == string(uuid) })
		}),
		eachValue(g, "recording_id", func(_ int, id parquet.ByteArray) { ours = ours && string(id) == f.RecordingID }),
		eachValue(g, "run_id", func(_ int, id parquet.ByteArray) { ours = ours && string(id) == f.RunID }),
		eachValue(g, "user", func(_ int, user parquet.ByteArray) { ours = ours && string(user) == f.User }))
	readings := make([][]float64, len(summedMetrics))
	for i, metric := range summedMetrics {
		readings[i] = slices.Repeat([]float64{math.NaN()}, int(count))
		readErr := eachValue(g, record.Metrics[metric].Name, func(row int, value float64) { readings[i][row] = value })
		err = errors.Join(err, readErr)
	}
	if err != nil {
		return err
	}
	if !ours || len(f.GPUs) == 0 && count > 0 || slices.Contains(gpus, -1) {
		return errOtherRows
	}
	tick := record.Tick{Rows: make([]record.Row, 1)}
	for row := range seqs {
		tick.Seq, tick.At = seqs[row], record.Time(times[row])
		tick.Rows[0] = record.Row{GPU: gpus[row], Duration: time.Duration(math.Round(durations[row] * 1e9))}
		for i, metric := range summedMetrics {
			if value := readings[i][row]; !math.IsNaN(value) {
				tick.Rows[0].Values.Set(metric, value)
			}
		}
		totals.AddTick(&tick)
	}
	return nil
}

func sameTotals(a, b *record.GPUTotals) bool {
	near := func(x, y float64) bool { return math.Abs(x-y) <= 1e-9*math.Abs(y) }
	nearOrUnknown := func(x, y *float64) bool { return x == nil && y == nil || x != nil && y != nil && near(*x, *y) }
	return a.Samples == b.Samples && slices.Equal(a.Spans, b.Spans) &&
		near(a.MeasuredS, b.MeasuredS) && near(a.UtilS, b.UtilS) && near(a.UtilPctS, b.UtilPctS) &&
		nearOrUnknown(a.EnergyJ, b.EnergyJ) && nearOrUnknown(a.MemUsedPeakMiB, b.MemUsedPeakMiB)
}
