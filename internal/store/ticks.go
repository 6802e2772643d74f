package store

import (
	"cmp"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// VisitTicks visits, in order, the ticks that the scan saw from a seq on. A sealed file's have only their GPU rows.
// The error is ErrChanged if the file has gone.
func (f *File) VisitTicks(from int64, visit func(*record.Tick) error) error {
	if from >= f.Totals.NextSeq {
		return nil
	}
	visitNew := func(tick *record.Tick) error {
		if tick.Seq < from {
			return nil
		}
		return visit(tick)
	}
	if f.Sealed {
		if err := f.Verify(); err != nil {
			return err
		}
		return changedIfGone(f.visitBelow(f.Totals.NextSeq, visitNew))
	}
	in, _, err := openRegular(f.Path)
	if err != nil {
		return changedIfGone(err)
	}
	defer func() { _ = in.Close() }()
	contents, err := readJournal(in, f.size, f.Totals.NextSeq, func(_ *record.Facts, tick *record.Tick) error {
		return visitNew(tick)
	})
	if err != nil {
		return changedIfGone(err)
	}
	if contents.Totals.NextSeq < f.Totals.NextSeq {
		return changedIfGone(cmp.Or(contents.readError(), ErrChanged))
	}
	return nil
}
