package query

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Kernel is all the runs of one kernel, or kind of copy.
type Kernel struct {
	Name  string             `json:"name"`
	Class record.KernelClass `json:"class"`
	Count int64              `json:"count"`
	TimeS float64            `json:"time_s"`
	// TimePct is its share of the summed time of all kernels and copies.
	TimePct  float64 `json:"time_pct"`
	MeanS    float64 `json:"mean_s"`
	LongestS float64 `json:"longest_s"`
}

// TracedGPU is a GPU of the run at a position among those that were loaded.
type TracedGPU struct {
	Run int `json:"run"`
	series.Traced
}

// GPUKernel is a kernel on one GPU. Of Traced, it has only what names the GPU.
type GPUKernel struct {
	TracedGPU
	Kernel
}

// TracedGPUs sums up the kernels stream, which must be loaded. The other queries here come after it.
func (db *DB) TracedGPUs() ([]TracedGPU, error) {
	type place struct {
		ID       string `json:"recording_id"`
		Run      int    `json:"run"`
		Attempt  int    `json:"attempt"`
		TaskRank int    `json:"task_rank"`
		Node     string `json:"node"`
		Shift    int64  `json:"shift_us"`
	}
	var places []place
	for _, r := range slices.Concat(db.data.Recordings, db.data.Attached) {
		places = append(places, place{r.ID, r.Run, r.Attempt, r.Facts.TaskRank, r.Facts.Node, int64(r.Shift)})
	}
	if err := db.CreateTable("internal.kernel_recordings", table.Of(places)); err != nil {
		return nil, err
	}
	if err := db.exec(statement("kernel_rows", struct{}{})); err != nil {
		return nil, err
	}
	return collect[TracedGPU](db, statement("kernel_ranks", struct{}{}))
}

// Kernels gives the first perGPU of each GPU or, with 0, all of the run. The longest in sum comes first.
func (db *DB) Kernels(perGPU int) ([]GPUKernel, error) {
	return collect[GPUKernel](db, statement("kernel_names", struct{ PerGPU int }{perGPU}))
}
