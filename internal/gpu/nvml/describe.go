package nvml

import (
	"fmt"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// describe identifies a card that is not yet known, and lists its slices afresh.
func (d *driver) describe(device *gpu.Device) error {
	handle, code := nvml.DeviceGetHandleByIndex(device.Index)
	if err := check(code); err != nil {
		return err
	}
	if device.UUID == "" {
		uuid, code := handle.GetUUID()
		if err := check(code); err != nil {
			return err
		}
		device.UUID, device.DriverVersion, device.Err = uuid, d.version, nil
		identify(&device.GPU, handle)
		d.equip(device, target{card: handle, self: handle})
	}
	d.refreshSlices(device, handle)
	return nil
}

// refreshSlices keeps what was known if the card does not give its mode.
func (d *driver) refreshSlices(device *gpu.Device, handle nvml.Device) {
	mode, _, code := handle.GetMigMode()
	switch {
	case code != nvml.SUCCESS:
	case mode == nvml.DEVICE_MIG_ENABLE:
		device.MIGEnabled, device.Slices = true, d.describeSlices(device, handle)
	default:
		device.MIGEnabled, device.Slices = false, nil
	}
}

func identify(facts *record.GPU, handle nvml.Device) {
	facts.Name, _ = handle.GetName()
	if pci, code := handle.GetPciInfo(); code == nvml.SUCCESS {
		facts.PCIBusID = busID(pci)
	}
	if minor, code := handle.GetMinorNumber(); code == nvml.SUCCESS {
		facts.Minor = &minor
	}
	if limit, code := handle.GetPowerManagementDefaultLimit(); code == nvml.SUCCESS {
		facts.DefaultPowerLimitW = record.PowerLimit.IfPossible(float64(limit) / 1000)
	}
	facts.SlowdownTempC = slowdownTemperature(handle)
	_, code := handle.GetMemoryInfo()
	facts.UnifiedMemory = code == nvml.ERROR_NOT_SUPPORTED
}

// busID is a card's name in sysfs.
func busID(pci nvml.PciInfo) string {
	return fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
}

// slowdownTemperature is where the driver begins to lower the clocks, or else where the hardware does.
func slowdownTemperature(card nvml.Device) *float64 {
	thresholds := []nvml.TemperatureThresholds{nvml.TEMPERATURE_THRESHOLD_GPU_MAX, nvml.TEMPERATURE_THRESHOLD_SLOWDOWN}
	for _, which := range thresholds {
		celsius := gpu.SlowdownTemperature(float64(known(card.GetTemperatureThreshold(which))))
		if celsius != nil {
			return celsius
		}
	}
	// From Ada on, a card may give only its distance from that temperature.
	margin, marginCode := card.GetMarginTemperature()
	present, code := target{card: card}.temperature()
	if marginCode != nvml.SUCCESS || code != nvml.SUCCESS {
		return nil
	}
	return gpu.SlowdownTemperature(float64(present) + float64(margin.MarginTemperature))
}

// sharesModule tells a GPU that is on one module with a Grace CPU. Only there is the module's power above the GPU's.
func sharesModule(name string, card nvml.Device) bool {
	if strings.Contains(name, "GH200") {
		return true
	}
	const unfilled = uint32(nvml.ERROR_NOT_SUPPORTED)
	batch := []nvml.FieldValue{
		{FieldId: nvml.FI_DEV_POWER_INSTANT, ScopeId: nvml.POWER_SCOPE_GPU, NvmlReturn: unfilled},
		{FieldId: nvml.FI_DEV_POWER_INSTANT, ScopeId: nvml.POWER_SCOPE_MODULE, NvmlReturn: unfilled},
	}
	if card.GetFieldValues(batch) != nvml.SUCCESS {
		return false
	}
	own, ownErr := fieldValue(batch[0])
	module, moduleErr := fieldValue(batch[1])
	return ownErr == nil && moduleErr == nil && module > own
}

// describeSlices keeps to what was known if the driver fails, since a slice that is left out is taken to be gone.
func (d *driver) describeSlices(parent *gpu.Device, card nvml.Device) (found []gpu.Device) {
	count, code := card.GetMaxMigDeviceCount()
	if code != nvml.SUCCESS {
		return parent.Slices
	}
	for position := range count {
		handle, code := card.GetMigDeviceHandleByIndex(position)
		if code == nvml.ERROR_NOT_FOUND || lacking(code) {
			continue // an empty position, or another job's slice
		}
		var uuid string
		if code == nvml.SUCCESS {
			uuid, code = handle.GetUUID()
		} else {
			handle = nil
		}
		at := slices.IndexFunc(parent.Slices, func(old gpu.Device) bool { return old.UUID == uuid })
		switch {
		case at >= 0:
			found = append(found, parent.Slices[at])
		case code != nvml.SUCCESS && !lacking(code) && len(parent.Slices) > 0:
			return parent.Slices
		case handle != nil:
			found = append(found, d.describeSlice(parent.GPU, target{card: card, self: handle, isSlice: true}, uuid))
		}
	}
	return found
}

func (d *driver) describeSlice(parent record.GPU, t target, uuid string) gpu.Device {
	slice := gpu.Device{GPU: parent}
	slice.UUID, slice.ParentUUID, slice.Sharing = uuid, parent.UUID, record.SharedMIG
	slice.GPUInstance, _ = t.self.GetGpuInstanceId()
	slice.ComputeInstance, _ = t.self.GetComputeInstanceId()
	if uuid == "" || uuid == parent.UUID {
		slice.UUID = fmt.Sprintf("MIG-%s/%d/%d", parent.UUID, slice.GPUInstance, slice.ComputeInstance)
	}
	if name, code := t.self.GetName(); code == nvml.SUCCESS {
		slice.Name = name
	}
	t.instance, slice.Placement = slice.GPUInstance, placement(t.card, slice.GPUInstance)
	d.equip(&slice, t)
	return slice
}

func placement(card nvml.Device, id int) *gpu.Placement {
	instance, code := card.GetGpuInstanceById(id)
	if code != nvml.SUCCESS {
		return nil
	}
	info, code := instance.GetInfo()
	if code != nvml.SUCCESS {
		return nil
	}
	return &gpu.Placement{ProfileID: int(info.ProfileId), Start: int(info.Placement.Start)}
}

// equip gives a device its calls, each inside Around.
func (d *driver) equip(device *gpu.Device, t target) {
	index := device.Index
	t.sharesModule = sharesModule(device.Name, t.card)
	device.Sensors = d.sensors(t)
	for i, sensor := range device.Sensors {
		device.Sensors[i].Read = func(r *gpu.Reading) error {
			return d.Around(index, func() error { return sensor.Read(r) })
		}
	}
	device.Processes = func() (processes []gpu.Process, err error) {
		err = d.Around(index, func() error {
			processes, err = listProcesses(t.self)
			return err
		})
		return processes, err
	}
	if len(d.cards) > 1 {
		device.QueueWait = turnPatience
	}
}
