// Package report builds the results that gpureport prints. Its JSON keys are a contract: see docs/reports.md.
package report

import (
	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/failure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Usage is what some GPU time came to.
type Usage struct {
	State              record.State `json:"state"`
	ExitCode           *int         `json:"exit_code"`
	StartedAt          record.Time  `json:"started_at"`
	DurationS          float64      `json:"duration_s"`
	RankCount          int          `json:"rank_count"`
	GPUCount           *int         `json:"gpu_count"`
	GPUSeconds         *float64     `json:"gpu_seconds"`
	MeasuredGPUSeconds float64      `json:"measured_gpu_seconds"`
	GPUUtilPct         *float64     `json:"gpu_util_pct"`
	EnergyJ            *float64     `json:"energy_j"`
	MemUsedPeakMiB     *float64     `json:"mem_used_peak_mib"`
	EndedAt            record.Time  `json:"ended_at"`
	WorldSize          *int         `json:"world_size"`
	NodeCount          int          `json:"node_count"`
	RecordedGPUCount   int          `json:"recorded_gpu_count"`
	AllocatedGPUCount  *int         `json:"allocated_gpu_count"`
}

// Summary is a run in a listing. It needs no more than footers, unless ranks shared GPUs.
type Summary struct {
	FormatVersion int                 `json:"format_version"`
	RunID         string              `json:"run_id"`
	RunName       *string             `json:"run_name"`
	Orchestrator  record.Orchestrator `json:"orchestrator"`
	JobID         *string             `json:"job_id"`
	Usage
	AttemptCount int               `json:"attempt_count"`
	User         string            `json:"user"`
	Cluster      *string           `json:"cluster"`
	Account      *string           `json:"account"`
	Partition    *string           `json:"partition"`
	Namespace    *string           `json:"namespace"`
	JobName      *string           `json:"job_name"`
	ArrayJobID   *string           `json:"array_job_id"`
	ArrayTaskID  *string           `json:"array_task_id"`
	GPUModels    []string          `json:"gpu_models"`
	Work         *float64          `json:"work"`
	Labels       map[string]string `json:"labels"`
	Command      []string          `json:"command"`
}

// Run is a run in full. Power and the host's figures are per GPU and per rank.
type Run struct {
	Summary
	query.Activity
	query.Host
	HostUse     query.HostUse    `json:"host" table:"-"`
	Kernels     *Kernels         `json:"kernels" table:"-"`
	Failure     *failure.Failure `json:"failure" table:"-"`
	Verdict     Verdict          `json:"verdict" table:"-"`
	Steady      *Steady          `json:"steady" table:"-"`
	Attempts    []Attempt        `json:"attempts" table:"-"`
	GPUs        []GPU            `json:"gpus" table:"-"`
	IgnoredGPUs []GPU            `json:"ignored_gpus" table:"-"`
	Phases      []Phase          `json:"phases" table:"-"`
	Events      []Event          `json:"events" table:"-"`
	Notes       []string         `json:"notes" table:"-"`
	Findings    []Finding        `json:"findings" table:"-"`
}

// Attempt is one try of a job that was requeued or restarted.
type Attempt struct {
	Attempt int `json:"attempt"`
	Usage
	Failure *failure.Failure `json:"failure" table:"-"`
	Verdict Verdict          `json:"verdict" table:"-"`
}

// GPU is one GPU over the whole run.
type GPU struct {
	RunID          string   `json:"run_id"`
	UUID           string   `json:"uuid"`
	Index          int      `json:"index"`
	Node           string   `json:"node"`
	Ranks          []int    `json:"ranks"` // the worker's rank where it is known, or else TaskRanks
	Samples        int64    `json:"samples"`
	GPUUtilPct     *float64 `json:"gpu_util_pct"`
	MemUsedPeakMiB *float64 `json:"mem_used_peak_mib"`
	EnergyJ        *float64 `json:"energy_j"`
	query.Activity
	GPUSeconds         float64  `json:"gpu_seconds"`
	MeasuredGPUSeconds float64  `json:"measured_gpu_seconds"`
	Name               string   `json:"name"`
	ParentUUID         *string  `json:"parent_uuid"`
	Minor              *int     `json:"minor"`
	PCIBusID           *string  `json:"pci_bus_id"`
	DriverVersion      *string  `json:"driver_version"`
	TaskRanks          []int    `json:"task_ranks"`
	Allocated          bool     `json:"allocated"`
	UsedByJob          *bool    `json:"used_by_job"`
	Sharing            *string  `json:"sharing"`
	PowerShared        bool     `json:"power_shared"`
	OtherUsers         []string `json:"other_users"`
	// UtilStuck is set if utilization read 0 while the GPU worked, so that GPUUtilPct is unreliable.
	UtilStuck bool    `json:"gpu_util_stuck"`
	energyS   float64 // time with a known energy
	// Timeline is utilization in equal parts of the run, for a sparkline.
	Timeline []*float64 `json:"-"`
}

// Phase is all the time between marks of one name. Before the first mark there is no name.
type Phase struct {
	Name               *string  `json:"name"`
	Count              int      `json:"count"`
	DurationS          float64  `json:"duration_s"`
	MeasuredGPUSeconds float64  `json:"measured_gpu_seconds"`
	GPUUtilPct         *float64 `json:"gpu_util_pct"`
	SMActivePct        *float64 `json:"sm_active_pct"`
	PowerW             *float64 `json:"power_w"`
	EnergyJ            *float64 `json:"energy_j"`
	Work               *float64 `json:"work"`
	WorkPerS           *float64 `json:"work_per_s"`
}

// Event is something that happened to a recording.
type Event struct {
	At       record.Time  `json:"at"`
	Kind     string       `json:"kind"`
	Cause    record.Cause `json:"cause"`
	Node     string       `json:"node"`
	TaskRank int          `json:"task_rank"`
	UUID     *string      `json:"uuid"`
	Code     *int         `json:"code"`
	Message  string       `json:"message"`
}

// Finding is something wrong, and what to do about it.
type Finding = diagnose.Finding

// Rank is one recording. GPUSeconds and EnergyJ are its share, and add up to the run's; the rest is all that it saw.
type Rank struct {
	RunID          string       `json:"run_id"`
	RecordingID    string       `json:"recording_id"`
	Attempt        int          `json:"attempt"`
	StepID         *string      `json:"step_id"`
	TaskRank       int          `json:"task_rank"`
	WorldSize      *int         `json:"world_size"`
	Node           string       `json:"node"`
	PodName        *string      `json:"pod_name"`
	Source         string       `json:"source"`
	State          record.State `json:"state"`
	ExitCode       *int         `json:"exit_code"`
	StartedAt      record.Time  `json:"started_at"`
	DurationS      float64      `json:"duration_s"`
	IntervalS      float64      `json:"interval_s"`
	GPUCount       int          `json:"gpu_count"`
	GPUs           []string     `json:"gpus"`
	Samples        int64        `json:"samples"`
	GPUUtilPct     *float64     `json:"gpu_util_pct"`
	MemUsedPeakMiB *float64     `json:"mem_used_peak_mib"`
	GPUSeconds     float64      `json:"gpu_seconds"`
	EnergyJ        *float64     `json:"energy_j"`
	SeenEnergyJ    *float64     `json:"seen_energy_j"`
	SharesGPUs     bool         `json:"shares_gpus"`
	query.Host
	ChoiceReason    string   `json:"choice_reason"`
	ChoiceUncertain bool     `json:"choice_uncertain"`
	Command         []string `json:"command"`
	// JobMemPeakMiB is the most that its own processes had on one GPU.
	JobMemPeakMiB *float64 `json:"job_mem_used_peak_mib"`
	// UtilStuck is set if its GPUs' utilization read 0 throughout, at a power that only work draws.
	UtilStuck bool `json:"gpu_util_stuck"`
	// PartialEnergyPct is the share of the time that SeenEnergyJ covers. It is nil if that is nearly all.
	PartialEnergyPct *float64 `json:"-" table:"-"`
}

// orNil makes an empty string or a zero count unknown.
func orNil[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func orZero[T any](value *T) (zero T) {
	if value == nil {
		return zero
	}
	return *value
}
