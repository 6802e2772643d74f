package report

import (
	"context"

	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Reader takes runs through the stages: package runs resolves their files and ownership, and DuckDB reads the rows.
// Any of its errors may be dataset.ErrChanged or a *dataset.DamageError, after which the caller can scan again.
type Reader struct {
	*query.DB
	ctx context.Context
	// These are of the last Select. streams are those that have been staged since.
	selected []*runs.Run
	scratch  string
	streams  map[*record.Stream]bool
}

// Open starts DuckDB. Close the reader afterwards.
func Open(ctx context.Context, limits query.Limits) (*Reader, error) {
	db, err := query.Open(ctx, limits)
	if err != nil {
		return nil, err
	}
	return &Reader{DB: db, ctx: ctx}, nil
}

// Select gives DuckDB some runs, in place of those that it had.
func (r *Reader) Select(selected []*runs.Run, need runs.Need) error {
	scratch, err := r.Scratch()
	if err != nil {
		return err
	}
	data, err := runs.Resolve(r.ctx, selected, need, scratch)
	if err != nil {
		return err
	}
	r.selected, r.scratch, r.streams = selected, scratch, map[*record.Stream]bool{}
	return r.Load(data)
}

// figures selects some runs, and sums them up at some levels.
func (r *Reader) figures(selected []*runs.Run, need runs.Need, levels ...query.Level) (figureSet, error) {
	if err := r.Select(selected, need); err != nil {
		return nil, err
	}
	if err := r.Scan(false); err != nil {
		return nil, err
	}
	return r.Figures(levels...)
}

type figureSet = map[query.Part]query.Figures
