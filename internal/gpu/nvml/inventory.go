package nvml

import (
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
)

// TakeInventory opens the driver, describes its cards, and closes it. It may block for ever or crash.
func TakeInventory() (inventory gpu.Inventory, err error) {
	if err := check(nvml.Init()); err != nil {
		return inventory, fmt.Errorf("nvml init failed: %w", err)
	}
	defer func() { _ = nvml.Shutdown() }()
	count, code := nvml.DeviceGetCount()
	if err := check(code); err != nil {
		return inventory, fmt.Errorf("cannot count the GPUs: %w", err)
	}
	inventory.DriverVersion = known(nvml.SystemGetDriverVersion())
	inventory.CUDAVersion = known(nvml.SystemGetCudaDriverVersion())
	for index := range count {
		card, err := cardFacts(index)
		card.Index = index
		if err != nil {
			card.Fault = err.Error()
		}
		inventory.Cards = append(inventory.Cards, card)
	}
	return inventory, nil
}

// known drops whatever a failed call left in its result.
func known[T any](value T, code nvml.Return) (result T) {
	if code == nvml.SUCCESS {
		return value
	}
	return result
}

func cardFacts(index int) (card gpu.CardFacts, err error) {
	handle, code := nvml.DeviceGetHandleByIndex(index)
	if code != nvml.SUCCESS {
		return card, Error(code)
	}
	name, code := handle.GetName()
	if code != nvml.SUCCESS {
		return card, Error(code)
	}
	card = gpu.CardFacts{Name: name, MemoryBytes: known(handle.GetMemoryInfo()).Total, Clique: clique(handle)}
	if pci, code := handle.GetPciInfo(); code == nvml.SUCCESS {
		card.PCIBusID = busID(pci)
	}
	if major, minor, code := handle.GetCudaComputeCapability(); code == nvml.SUCCESS {
		card.ComputeMajor, card.ComputeMinor = major, minor
	}
	if mode, code := handle.GetVirtualizationMode(); code == nvml.SUCCESS {
		card.Virtual = new(mode == nvml.GPU_VIRTUALIZATION_MODE_VGPU)
	}
	switch mode, _, code := handle.GetMigMode(); code {
	case nvml.SUCCESS:
		card.MIGCapable, card.MIGEnabled = new(true), mode == nvml.DEVICE_MIG_ENABLE
	case nvml.ERROR_NOT_SUPPORTED, nvml.ERROR_FUNCTION_NOT_FOUND:
		card.MIGCapable = new(false)
	default:
		card.SlicesFault = Error(code).Error()
	}
	if card.MIGEnabled {
		card.Slices, err = sliceFacts(handle)
		if err != nil {
			card.SlicesFault = err.Error()
		}
	}
	return card, nil
}

func sliceFacts(card nvml.Device) (found []gpu.SliceFacts, err error) {
	count, code := card.GetMaxMigDeviceCount()
	if code != nvml.SUCCESS {
		return nil, Error(code)
	}
	for position := range count {
		handle, code := card.GetMigDeviceHandleByIndex(position)
		if code == nvml.ERROR_NOT_FOUND || code == nvml.ERROR_INVALID_ARGUMENT { // an empty position
			continue
		} else if code != nvml.SUCCESS {
			return nil, Error(code)
		}
		has, code := handle.GetAttributes()
		if code != nvml.SUCCESS {
			return nil, Error(code)
		}
		found = append(found, gpu.SliceFacts{
			Name: known(handle.GetName()), MemoryMiB: has.MemorySizeMB, Multiprocessors: has.MultiprocessorCount,
			GPUInstanceSlices: has.GpuInstanceSliceCount, ComputeSlices: has.ComputeInstanceSliceCount,
			Copiers:  has.SharedCopyEngineCount,
			Decoders: has.SharedDecoderCount, Encoders: has.SharedEncoderCount, JPEG: has.SharedJpegCount,
			OFA: has.SharedOfaCount,
		})
	}
	return found, nil
}

func clique(card nvml.Device) string {
	fabric, code := card.GetGpuFabricInfo()
	if lacking(code) {
		newer := known(card.GetGpuFabricInfoV().V2())
		fabric = nvml.GpuFabricInfo{
			ClusterUuid: newer.ClusterUuid, Status: newer.Status, CliqueId: newer.CliqueId, State: newer.State,
		}
	} else if code != nvml.SUCCESS {
		return ""
	}
	id := fabric.ClusterUuid
	if fabric.State != nvml.GPU_FABRIC_STATE_COMPLETED || fabric.Status != uint32(nvml.SUCCESS) || id == [16]uint8{} {
		return ""
	}
	return fmt.Sprintf("%x-%x-%x-%x-%x.%d", id[:4], id[4:6], id[6:8], id[8:10], id[10:], fabric.CliqueId)
}
