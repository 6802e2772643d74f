package live

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/transfer/gpumetrics"
)

// Target says whose GPUs to read.
type Target struct {
	Task record.Task
	Env  envdetect.Env
	// Device is the index of one card to read, whatever the task was given. Below 0 it is unset.
	Device int
}

// Plan says which GPUs would be read, as far as that can be told without the driver.
func (t Target) Plan() string {
	if t.Device >= 0 {
		return fmt.Sprintf("GPU %d (--device)", t.Device)
	}
	evidence := envdetect.Evidence(t.Env)
	set := func(names ...string) (settings []string) {
		for _, name := range names {
			if value, ok := evidence[name]; ok {
				settings = append(settings, name+"="+text.ShellJoin(value))
			}
		}
		return settings
	}
	visible := set("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
	fallback := set("SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "GPU_DEVICE_ORDINAL", "SLURM_GPUS_ON_NODE",
		"SLURM_SHARDS_ON_NODE")
	cuda, cudaSet := evidence["CUDA_VISIBLE_DEVICES"]
	switch {
	case cudaSet && len(visible) == 1 && slices.Contains([]string{"", "-1", "NoDevFiles"}, strings.TrimSpace(cuda)):
		return "none (" + visible[0] + ")"
	case len(visible) > 0:
		return "those named by " + strings.Join(visible, ", ")
	case t.Task.Orchestrator != record.Slurm || t.Task.JobID == "":
		return "all GPUs that the driver lists (no variable picks any)"
	case len(fallback) > 0:
		return "those that Slurm gave this task (" + strings.Join(fallback, ", ") + "), matched with the driver's list"
	default:
		return "none (Slurm gave this task no GPUs)"
	}
}

// Watch gives snapshots of a target's GPUs.
type Watch struct {
	task    record.Task
	cards   []gpu.Device
	devices []gpu.Device
}

// Watch picks among the cards, and says what is doubtful about the choice.
func (t Target) Watch(cards []gpu.Device) (watch *Watch, warnings []string, err error) {
	watch = &Watch{task: t.Task, cards: cards}
	if t.Device >= 0 {
		at := slices.IndexFunc(cards, func(card gpu.Device) bool { return card.Index == t.Device })
		if at < 0 {
			return nil, nil, fmt.Errorf("collection failed: --device %d: no such GPU; %s", t.Device, listed(cards))
		}
		watch.devices = cards[at].Slices
		if len(watch.devices) == 0 {
			watch.devices = cards[at : at+1]
		}
	} else {
		chosen := envdetect.Choose(t.Task, t.Env, cards)
		watch.devices = chosen.Devices
		if len(chosen.Devices) == 0 {
			warnings = append(warnings, "this task has no GPU: "+chosen.Reason)
		} else if chosen.Uncertain || chosen.Problem != "" {
			warnings = append(warnings, "check the choice of GPUs: "+chosen.Reason)
		}
	}
	for _, device := range watch.devices {
		if device.Err != nil {
			warnings = append(warnings, fmt.Sprintf("GPU %d: no readings: %v", device.Index, device.Err))
		}
	}
	return watch, warnings, nil
}

func listed(cards []gpu.Device) string {
	if len(cards) == 0 {
		return "the driver lists none"
	}
	indexes := make([]int, len(cards))
	for i, card := range cards {
		indexes[i] = card.Index
	}
	return "the driver lists " + text.Ranges(indexes)
}

// Devices are the GPUs that were picked.
func (w *Watch) Devices() []gpu.Device { return w.devices }

// Snapshot shows a GPU that gave nothing with every value unknown.
func (w *Watch) Snapshot(reading Reading) *gpumetrics.Snapshot {
	snapshot := gpumetrics.NewSnapshot(w.task, reading.At)
	if len(w.cards) > 0 {
		snapshot.DriverVersion = w.cards[0].DriverVersion
	}
	for position, device := range w.devices {
		var values record.Values
		if row := reading.Rows[position]; row != nil {
			values = row.Values
		}
		snapshot.Add(device.GPU, &values)
		// A task may hold only some of a card's slices.
		for _, card := range w.cards {
			if place := slices.IndexFunc(card.Slices, func(slice gpu.Device) bool {
				return slice.UUID == device.UUID
			}); place >= 0 {
				snapshot.Devices[position].Index = place
			}
		}
	}
	return snapshot
}
