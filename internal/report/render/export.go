package render

import (
	"io"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/transfer/gpumetrics"
)

// GPUMetrics writes some runs' samples as gpu-metrics would have printed them: one object for each tick of each rank.
func GPUMetrics(out io.Writer, all []*runs.Run, samples table.Table) error {
	at := map[string]int{}
	for i, column := range samples.Columns {
		at[column.Name] = i
	}
	members := map[string]*runs.Member{}
	for _, run := range all {
		for _, m := range run.Members {
			members[m.RecordingID] = m
		}
	}
	var snapshot *gpumetrics.Snapshot
	var current [2]table.Cell
	for row, err := range samples.Rows {
		if err != nil {
			return err
		}
		m := members[table.Format(row[at["recording_id"]])]
		if tick := [2]table.Cell{m.RecordingID, row[at["seq"]]}; tick != current {
			if err := writeSnapshot(out, snapshot); err != nil {
				return err
			}
			collectedAt, _ := row[at["collected_at"]].(record.Time)
			current, snapshot = tick, gpumetrics.NewSnapshot(m.Task, collectedAt)
		}
		var values record.Values
		for metric := range record.MetricCount {
			if value, ok := row[at[record.Metrics[metric].Name]].(float64); ok {
				values.Set(metric, value)
			}
		}
		for _, gpu := range m.GPUs {
			if gpu.UUID == row[at["uuid"]] {
				snapshot.Add(gpu, &values)
			}
		}
	}
	return writeSnapshot(out, snapshot)
}

func writeSnapshot(out io.Writer, snapshot *gpumetrics.Snapshot) error {
	if snapshot == nil {
		return nil
	}
	return snapshot.WriteJSON(out)
}
