package synth

import (
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Series has the readings that Write would store, with no store and no database.
func (r Run) Series(buckets int) *series.Series {
	builder := series.NewBuilder(record.TimeOf(r.Start), r.Interval, buckets)
	for rank, node := range r.Nodes {
		facts := r.facts(rank)
		_ = r.ticks(rank, func(tick *record.Tick) error { // nothing here fails
			for i := range tick.Rows {
				gpu := facts.GPUs[tick.Rows[i].GPU]
				builder.Add(series.GPU{
					GPU: gpu, Node: node, Number: gpu.Index, Ranks: []int{rank*r.GPUsPerNode + gpu.Index},
				}, tick.At, &tick.Rows[i])
			}
			return nil
		})
	}
	return builder.Series()
}

// Marked is when the run made marks.
func (r Run) Marked() (marked record.Marked) {
	for rank := range r.Nodes {
		_ = r.ticks(rank, func(tick *record.Tick) error { // nothing here fails
			marked.AddTick(tick)
			return nil
		})
	}
	return marked
}
