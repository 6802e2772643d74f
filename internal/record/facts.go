package record

import (
	"maps"
	"slices"
	"time"
)

// FormatVersion is the version of the journal, the Parquet footer and the JSON reports.
// Adding a column or a key does not change it.
const FormatVersion = 1

// Orchestrator is the system that started a job.
type Orchestrator string

// The values of the orchestrator column.
const (
	Slurm      Orchestrator = "slurm"
	Flux       Orchestrator = "flux"
	Kubernetes Orchestrator = "k8s"
	Standalone Orchestrator = "standalone"
)

// The values of the source column.
const (
	SourceWrap   = "wrap"
	SourceHook   = "hook"
	SourceAgent  = "agent"
	SourceImport = "import"
)

// Task is who a wrapper is, as its scheduler or launcher tells. Empty and zero counts mean unknown.
type Task struct {
	RunID        string       `json:"run_id"`
	RunName      string       `json:"run_name,omitempty"`
	Orchestrator Orchestrator `json:"orchestrator"`
	Launcher     string       `json:"launcher,omitempty"`
	Cluster      string       `json:"cluster,omitempty"`
	User         string       `json:"user"`
	Account      string       `json:"account,omitempty"`
	Node         string       `json:"node"`
	JobID        string       `json:"job_id,omitempty"`
	JobName      string       `json:"job_name,omitempty"`
	JobStartedAt Time         `json:"job_started_at,omitempty"`
	JobEndsAt    Time         `json:"job_ends_at,omitempty"` // its time limit, as of the start
	ArrayJobID   string       `json:"array_job_id,omitempty"`
	ArrayTaskID  string       `json:"array_task_id,omitempty"`
	StepID       string       `json:"step_id,omitempty"`
	Attempt      int          `json:"attempt"`
	TaskRank     int          `json:"task_rank"`
	LocalRank    int          `json:"local_rank"`
	WorldSize    int          `json:"world_size,omitempty"`
	NodeCount    int          `json:"node_count,omitempty"`
	GPUsOnNode   int          `json:"gpus_on_node,omitempty"`
	GPUsInJob    int          `json:"gpus_in_job,omitempty"`
	Partition    string       `json:"partition,omitempty"`
	FluxURI      string       `json:"flux_uri,omitempty"`
	PodName      string       `json:"pod_name,omitempty"`
	Namespace    string       `json:"namespace,omitempty"`
	PodUID       string       `json:"pod_uid,omitempty"`
	// PodGroup is the Job within a JobSet, and PodIndex the pod's place in that Job.
	PodGroup string `json:"pod_group,omitempty"`
	PodIndex int    `json:"pod_index,omitempty"`
	// JoinedByName is set when RunID rests on a name that people reuse, not on an id that a system issued.
	JoinedByName bool `json:"joined_by_name,omitempty"`
	// Instance tells apart two launches that share a RunID. It may differ between the nodes of one.
	Instance string `json:"instance,omitempty"`
}

// BatchStep is the step id of a batch script.
const BatchStep = "batch"

// Host places a recording on its machine's monotonic clock, and lets a reader there find its process.
type Host struct {
	BootID        string `json:"boot_id,omitempty"`
	TimeNamespace string `json:"time_namespace,omitempty"`
	MonotonicUS   int64  `json:"monotonic_us"` // at Facts.StartedAt
	PIDNamespace  string `json:"pid_namespace,omitempty"`
	PID           int    `json:"pid"`
	PIDStartTicks uint64 `json:"pid_start_ticks,omitempty"`
}

// Choice says why a recording has the GPUs it has.
type Choice struct {
	Reason    string            `json:"reason"`
	Uncertain bool              `json:"uncertain,omitempty"`
	Settled   bool              `json:"settled"` // false while the driver has not said which GPUs there are
	Variables map[string]string `json:"variables,omitempty"`
}

// Use says whether the job's own processes were seen on a GPU.
type Use string

// A GPU whose use is unknown counts as the job's.
const (
	UseUnknown Use = ""
	UsedByJob  Use = "job"
	NotUsed    Use = "unused"
)

// The ways in which a GPU is shared with other jobs.
const (
	SharedMIG       = "mig"
	SharedShard     = "shard"
	SharedMPS       = "mps"
	SharedTimeSlice = "time-slice"
	SharedPartition = "partition"
)

// GPU is a card or a MIG slice. Its UUID is its identity.
type GPU struct {
	UUID               string   `json:"uuid"`
	ParentUUID         string   `json:"parent_uuid,omitempty"`
	Index              int      `json:"index"`
	Name               string   `json:"name"`
	Vendor             string   `json:"vendor"`
	DriverVersion      string   `json:"driver_version,omitempty"`
	PCIBusID           string   `json:"pci_bus_id,omitempty"`
	Minor              *int     `json:"minor,omitempty"`
	DefaultPowerLimitW *float64 `json:"default_power_limit_w,omitempty"`
	SlowdownTempC      *float64 `json:"slowdown_temp_c,omitempty"` // the temp_c at which the card slows itself
	UnifiedMemory      bool     `json:"unified_memory,omitempty"`
	Die                int      `json:"die,omitempty"` // 1 or 2 on an MI250, whose first die has the power of both
	Allocated          bool     `json:"allocated"`
	Sharing            string   `json:"sharing,omitempty"`
	Use                Use      `json:"use,omitempty"`
	WorkerRank         *int     `json:"worker_rank,omitempty"`
	OtherUsers         []string `json:"other_users,omitempty"`
	// OwnMemPeakMiB is of the processes that this recording's wrapper started, and not of other ranks'.
	OwnMemPeakMiB *float64 `json:"own_mem_peak_mib,omitempty"`
	// SampledByPeer is set if another recording of the run has had the GPU's rows for some or all of the time.
	SampledByPeer bool `json:"sampled_by_peer,omitempty"`
}

// Card is the UUID of the physical card, which owns the power.
func (g GPU) Card() string {
	if g.ParentUUID != "" {
		return g.ParentUUID
	}
	return g.UUID
}

// KnownPowerLimitW is the default limit, or 0 if the card gives none.
func (g GPU) KnownPowerLimitW() float64 {
	if g.DefaultPowerLimitW == nil {
		return 0
	}
	return *g.DefaultPowerLimitW
}

// PowerShared reports whether the GPU's power and energy include work that is not done on it.
func (g GPU) PowerShared() bool { return g.Sharing != "" || g.Die == 1 }

// State is how a recording or a run stands.
type State string

// States lists the states by precedence: a run has the first that any of its ranks has.
var States = []State{Running, Killed, Failed, Completed, Imported}

// The values of a report's state.
const (
	Running   State = "running"
	Killed    State = "killed"
	Failed    State = "failed"
	Completed State = "completed"
	Imported  State = "imported"
)

// Facts is what a recording knows besides its rows. A later copy replaces an earlier one.
type Facts struct {
	FormatVersion int    `json:"format_version"`
	ToolVersion   string `json:"tool_version"`
	RecordingID   string `json:"recording_id"`
	Source        string `json:"source"`
	Task
	OwnerUID  *int              `json:"owner_uid,omitempty"` // set where the writer is not the owner
	Command   []string          `json:"command"`
	Labels    map[string]string `json:"labels,omitempty"`
	IntervalS float64           `json:"interval_s"`
	StartedAt Time              `json:"started_at"`
	Stop      *Stop             `json:"stop,omitempty"`
	End       *End              `json:"end,omitempty"`
	Host      Host              `json:"host"`
	Choice    Choice            `json:"choice"`
	GPUs      []GPU             `json:"gpus"` // only ever appended to: rows refer to positions
	Events    []Event           `json:"events,omitempty"`
}

// Interval is the time between ticks.
func (f *Facts) Interval() time.Duration { return time.Duration(f.IntervalS * float64(time.Second)) }

// Clone returns a copy that later changes to f do not reach.
func (f *Facts) Clone() Facts {
	c := *f
	c.GPUs, c.Events, c.Labels = slices.Clone(f.GPUs), slices.Clone(f.Events), maps.Clone(f.Labels)
	return c
}
