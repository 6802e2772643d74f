package store

import (
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// cutAt is the file with only its ticks below a limit. A recorder seals no more than those, but compact may have
// sealed a journal that only seemed dead: its job was suspended, or went on in a spool.
func (f *File) cutAt(limit int64) (*File, error) {
	if !f.Sealed {
		journal, err := readFile(f.Path, limit)
		if err != nil || !journal.Sealed || journal.Totals.NextSeq <= limit {
			return journal, err
		}
		f = journal
	}
	cut := *f
	cut.cut, cut.Totals = true, record.Totals{NextSeq: f.FirstSeq}
	err := f.visitBelow(limit, func(tick *record.Tick) error { cut.Totals.AddTick(tick); return nil })
	cut.Totals.Phases = slices.DeleteFunc(slices.Clone(f.Totals.Phases), func(phase record.Phase) bool {
		return phase.StartedAt > cut.Totals.LastAt
	})
	isLater := func(span record.Span) bool { return span.From > cut.Totals.LastAt }
	cut.Totals.Marked = slices.DeleteFunc(slices.Clone(f.Totals.Marked), isLater)
	cut.Totals.Progress = slices.DeleteFunc(slices.Clone(f.Totals.Progress), func(span record.WorkSpan) bool {
		return span.To > cut.Totals.LastAt
	})
	cut.Streams = partsBelow(f.Streams, limit)
	return &cut, err
}

func (f *File) visitBelow(limit int64, visit func(*record.Tick) error) (err error) {
	defer recoverAsError(&err)
	in, opened, err := f.Open()
	if err != nil {
		return err
	}
	defer func() { _ = opened.Close() }()
	reader, err := file.NewParquetReader(in)
	for number := 0; err == nil && number < reader.NumRowGroups(); number++ {
		group := sealedGroup{reader.RowGroup(number), reader.MetaData().Schema.ColumnIndexByName}
		readErr := group.visitTicks(f.GPUs, func(tick *record.Tick) {
			if tick.Seq < limit && err == nil {
				err = visit(tick)
			}
		})
		if readErr != nil {
			return readErr
		}
	}
	return err
}

func (f *File) writeCut(out io.Writer) error {
	writer, err := newParquetWriter(out, &f.Facts)
	if err != nil {
		return err
	}
	if err := f.visitBelow(f.Totals.NextSeq, writer.add); err != nil {
		return err
	}
	if err := f.readParts(func(StreamPart) bool { return true }, writer.embed); err != nil {
		return err
	}
	return writer.finish(f.Footer)
}
