package nvml

import (
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const licensePeriod = time.Minute

var extraFields = []struct {
	id    uint32
	extra gpu.Extra
}{
	{nvml.FI_DEV_REMAPPED_COR, gpu.RemappedCorrectable},
	{nvml.FI_DEV_REMAPPED_UNC, gpu.RemappedUncorrectable},
	{nvml.FI_DEV_REMAPPED_FAILURE, gpu.RemapFailed},
}

type extraReader struct {
	profiler
	found     bool
	licensed  *float64
	licenseAt time.Time
}

func (d *driver) ExtraReader(device gpu.Device) func() gpu.Extras {
	r := &extraReader{profiler: profiler{driver: d}}
	return func() gpu.Extras {
		extras := gpu.Extras{}
		if !r.found {
			r.target, r.found = targetOf(device)
			if !r.found {
				return extras
			}
		}
		r.readMemory(extras)
		r.readRemapping(extras)
		r.readEngine(extras)
		r.readLicense(extras)
		return extras
	}
}

func targetOf(device gpu.Device) (target, bool) {
	card, code := nvml.DeviceGetHandleByIndex(device.Index)
	if code != nvml.SUCCESS || device.ParentUUID == "" {
		return target{card: card, self: card}, code == nvml.SUCCESS
	}
	for _, slice := range sliceHandles(card) {
		instance, _ := slice.GetGpuInstanceId()
		compute, _ := slice.GetComputeInstanceId()
		if instance == device.GPUInstance && compute == device.ComputeInstance {
			return target{card: card, self: slice, isSlice: true, instance: instance}, true
		}
	}
	return target{}, false
}

func sliceHandles(card nvml.Device) (handles []nvml.Device) {
	count, _ := card.GetMaxMigDeviceCount()
	for position := range count {
		if handle, code := card.GetMigDeviceHandleByIndex(position); code == nvml.SUCCESS {
			handles = append(handles, handle)
		}
	}
	return handles
}

func (r *extraReader) readMemory(extras gpu.Extras) {
	memory, code := r.self.GetMemoryInfo_v2()
	hasReserved := code == nvml.SUCCESS
	if !hasReserved {
		old := known(r.self.GetMemoryInfo())
		memory = nvml.Memory_v2{Total: old.Total, Used: old.Used, Free: old.Free}
	}
	largest := max(memory.Used, memory.Free, memory.Reserved)
	if memory.Total == 0 || largest > memory.Total || !record.MemTotal.Possible(gpu.MiB(memory.Total)) {
		return
	}
	extras[gpu.MemFreeMiB] = gpu.MiB(memory.Free)
	if hasReserved {
		extras[gpu.MemReservedMiB] = gpu.MiB(memory.Reserved)
	}
}

func (r *extraReader) readRemapping(extras gpu.Extras) {
	batch := make([]nvml.FieldValue, len(extraFields))
	for i, f := range extraFields {
		batch[i] = nvml.FieldValue{FieldId: f.id, NvmlReturn: uint32(nvml.ERROR_NOT_SUPPORTED)}
	}
	if r.card.GetFieldValues(batch) != nvml.SUCCESS {
		return
	}
	for i, f := range extraFields {
		value, err := fieldValue(batch[i])
		if err == nil && record.RowsRemapped.Possible(value) {
			extras[f.extra] = value
		}
	}
}

func (r *extraReader) readEngine(extras gpu.Extras) {
	means, _ := r.means(1, func(int) nvml.GpmMetricId { return nvml.GPM_METRIC_GRAPHICS_UTIL })
	if len(means) > 0 && nvml.Return(means[0].NvmlReturn) == nvml.SUCCESS && record.GPUUtil.Possible(means[0].Value) {
		extras[gpu.EngineActivePct] = means[0].Value
	}
}

func (r *extraReader) readLicense(extras gpu.Extras) {
	if time.Since(r.licenseAt) >= licensePeriod {
		r.licensed, r.licenseAt = nil, time.Now()
		if features, code := r.card.GetGridLicensableFeatures(); code == nvml.SUCCESS {
			r.licensed = new(0.0)
			for i, feature := range features.GridLicensableFeatures {
				if i < int(features.LicensableFeaturesCount) && feature.FeatureState != 0 {
					r.licensed = new(1.0)
				}
			}
		}
	}
	if r.licensed != nil {
		extras[gpu.Licensed] = *r.licensed
	}
}
