// Package gpumetrics speaks the output formats of the tool gpu-metrics.
// Where that prints 0 for unknown, this prints null.
package gpumetrics

import (
	"cmp"
	"encoding/json"
	"io"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Snapshot is one reading of a task's GPUs.
type Snapshot struct {
	Environment   Environment `json:"environment"`
	DriverVersion string      `json:"driver_version,omitempty"`
	CollectedAt   time.Time   `json:"collected_at"`
	Devices       []Device    `json:"devices"`
}

// Environment is where a snapshot was taken.
type Environment struct {
	Orchestrator record.Orchestrator `json:"orchestrator"`
	Node         string              `json:"node,omitempty"`
	JobID        string              `json:"job_id,omitempty"`
	TaskRank     int                 `json:"task_rank"`
	PodName      string              `json:"pod_name,omitempty"`
	Namespace    string              `json:"namespace,omitempty"`
	Partition    string              `json:"partition,omitempty"`
	FluxURI      string              `json:"flux_uri,omitempty"`
	hasRank      bool
}

// Device has gpu-metrics' keys as its field names. Numbers are truncated to whole ones.
// A MIG slice's Index is its place on the card that ParentIndex names.
type Device struct {
	Index              int
	UUID               string
	Name               string
	GPUUtilization     *int64
	MemoryUtilization  *int64
	MemoryUsedMiB      *int64
	MemoryTotalMiB     *int64
	TemperatureCelsius *int64
	PowerDrawWatts     *int64
	PowerLimitWatts    *int64
	PCIeTxKBps         *int64
	PCIeRxKBps         *int64
	NVLinkTxMBps       *int64
	NVLinkRxMBps       *int64
	IsMIGInstance      bool
	ParentIndex        int
	MigProfile         string
}

// NewSnapshot starts one with no devices.
func NewSnapshot(task record.Task, at record.Time) *Snapshot {
	return &Snapshot{CollectedAt: at.UTC(), Devices: []Device{},
		Environment: Environment{
			task.Orchestrator, task.Node, task.JobID, task.TaskRank, task.PodName, task.Namespace,
			task.Partition, task.FluxURI,
			task.JobID != "" || task.Launcher != "" || task.TaskRank != 0,
		}}
}

// Add appends a GPU's readings. A card's slices are numbered as they are added.
func (s *Snapshot) Add(gpu record.GPU, values *record.Values) {
	whole := func(metric record.Metric) *int64 {
		if value, ok := values.Get(metric); ok {
			return new(int64(value))
		}
		return nil
	}
	device := Device{Index: gpu.Index, UUID: gpu.UUID, Name: gpu.Name,
		GPUUtilization: whole(record.GPUUtil), MemoryUtilization: whole(record.MemUtil),
		MemoryUsedMiB: whole(record.MemUsed), MemoryTotalMiB: whole(record.MemTotal),
		TemperatureCelsius: whole(record.Temp), PowerDrawWatts: whole(record.Power),
		PowerLimitWatts: whole(record.PowerLimit),
		PCIeTxKBps:      whole(record.PCIeTx), PCIeRxKBps: whole(record.PCIeRx), NVLinkTxMBps: whole(record.NVLinkTx),
		NVLinkRxMBps: whole(record.NVLinkRx)}
	if gpu.Sharing == record.SharedMIG {
		device.IsMIGInstance, device.ParentIndex, device.Index = true, gpu.Index, 0
		for _, other := range s.Devices {
			if other.IsMIGInstance && other.ParentIndex == gpu.Index {
				device.Index++
			}
		}
		_, device.MigProfile, _ = strings.Cut(gpu.Name, "MIG ")
	}
	s.DriverVersion, s.Devices = cmp.Or(gpu.DriverVersion, s.DriverVersion), append(s.Devices, device)
}

// WriteJSON writes one indented object.
func (s *Snapshot) WriteJSON(out io.Writer) error {
	encoded, err := json.MarshalIndent(s, "", "  ")
	if err == nil {
		_, err = io.WriteString(out, table.EscapeHazards(string(encoded))+"\n")
	}
	return err
}
