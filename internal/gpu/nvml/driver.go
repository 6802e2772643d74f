// Package nvml reads NVIDIA GPUs through libnvidia-ml.so.1.
package nvml

//go:generate sh -c "go run ./guardgen > guard_gen.tmp && mv guard_gen.tmp guard_gen.h"

// #cgo LDFLAGS: -ldl
import "C" // builds guard.c

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// stragglerPatience is how long a listing waits for more cards once some have answered.
const stragglerPatience = time.Second

var errNoAnswer = errors.New("the driver does not answer")

type driver struct {
	version string
	around  Around
	cards   []card // by NVML index
	answers chan answer

	mutex    sync.Mutex
	cleanups []func()
}

type card struct {
	device gpu.Device
	asking bool
}

type answer struct {
	index  int
	device gpu.Device
}

// Around makes, or refuses, some calls about the card with the given index.
type Around func(index int, call func() error) error

// Open loads and initializes NVML. around may be nil.
func Open(around Around) (gpu.Driver, error) {
	if err := check(nvml.Init()); err != nil {
		return nil, err
	}
	version, _ := nvml.SystemGetDriverVersion()
	return &driver{version: version, around: around}, nil
}

func (d *driver) Close() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	for _, cleanup := range d.cleanups {
		cleanup()
	}
	_ = nvml.Shutdown()
}

// atClose registers the release of something that must go before Shutdown.
func (d *driver) atClose(cleanup func()) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.cleanups = append(d.cleanups, cleanup)
}

func (d *driver) Devices() ([]gpu.Device, error) {
	if d.cards == nil {
		count, code := nvml.DeviceGetCount()
		if err := check(code); err != nil {
			return nil, err
		}
		d.cards, d.answers = make([]card, count), make(chan answer, count)
	}
	d.askUnknownCards()
	var devices []gpu.Device
	for _, card := range d.cards {
		// A card that a device cgroup denies may be counted, but CUDA does not number it.
		if code, _ := errors.AsType[Error](card.device.Err); code != Error(nvml.ERROR_NO_PERMISSION) && code != Error(nvml.ERROR_OPERATING_SYSTEM) {
			devices = append(devices, card.device)
		}
	}
	return devices, nil
}

// askUnknownCards asks all at once, so that one card that hangs does not hide the rest.
func (d *driver) askUnknownCards() {
	var giveUp <-chan time.Time
	waiting := 0
	for index := range d.cards {
		card := &d.cards[index]
		if card.device.UUID != "" {
			giveUp = time.After(stragglerPatience)
			continue
		}
		if waiting++; !card.asking {
			card.asking, card.device = true, gpu.Device{GPU: record.GPU{Index: index, Vendor: gpu.NVIDIA}, Err: errNoAnswer}
			go func() { d.answers <- answer{index, d.describeGuarded(index)} }()
		}
	}
	for ; waiting > 0; waiting-- {
		select {
		case a := <-d.answers:
			d.cards[a.index] = card{device: a.device}
			giveUp = time.After(stragglerPatience)
		case <-giveUp:
			return
		}
	}
}

func (d *driver) describeGuarded(index int) (device gpu.Device) {
	if d.around == nil {
		return d.describeCard(index)
	}
	device.GPU = record.GPU{Index: index, Vendor: gpu.NVIDIA}
	device.Err = d.around(index, func() error {
		device = d.describeCard(index)
		return device.Err
	})
	d.guard(&device)
	return device
}

func (d *driver) guard(device *gpu.Device) {
	index := device.Index
	for i, sensor := range device.Sensors {
		device.Sensors[i].Read = func(r *gpu.Reading) error { return d.around(index, func() error { return sensor.Read(r) }) }
	}
	if list := device.Processes; list != nil {
		device.Processes = func() (processes []gpu.Process, err error) {
			err = d.around(index, func() error { processes, err = list(); return err })
			return processes, err
		}
	}
	for i := range device.Slices {
		d.guard(&device.Slices[i])
	}
}

func (d *driver) describeCard(index int) gpu.Device {
	device := gpu.Device{GPU: record.GPU{Index: index, Vendor: gpu.NVIDIA, DriverVersion: d.version}}
	handle, code := nvml.DeviceGetHandleByIndex(index)
	if device.Err = check(code); device.Err != nil {
		return device
	}
	uuid, code := handle.GetUUID()
	if device.Err = check(code); device.Err != nil {
		return device
	}
	device.UUID = uuid
	device.Name, _ = handle.GetName()
	if pci, code := handle.GetPciInfo(); code == nvml.SUCCESS {
		device.PCIBusID = busID(pci)
	}
	if minor, code := handle.GetMinorNumber(); code == nvml.SUCCESS {
		device.Minor = &minor
	}
	if limit, code := handle.GetPowerManagementDefaultLimit(); code == nvml.SUCCESS {
		device.DefaultPowerLimitW = new(float64(limit) / 1000)
	}
	_, code = handle.GetMemoryInfo()
	device.UnifiedMemory = code == nvml.ERROR_NOT_SUPPORTED
	device.Sensors = d.sensors(target{card: handle, self: handle})
	device.Processes = processLister(handle)
	if mode, _, code := handle.GetMigMode(); code == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE {
		device.MIGEnabled, device.Slices = true, d.describeSlices(device.GPU, handle)
	}
	return device
}

// busID is a card's name in sysfs.
func busID(pci nvml.PciInfo) string {
	return fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
}

func (d *driver) describeSlices(parent record.GPU, card nvml.Device) (found []gpu.Device) {
	count, _ := card.GetMaxMigDeviceCount()
	for position := range count {
		handle, code := card.GetMigDeviceHandleByIndex(position)
		if code != nvml.SUCCESS {
			continue // an empty position, or another job's slice
		}
		slice := gpu.Device{GPU: parent, Processes: processLister(handle)}
		slice.ParentUUID, slice.Sharing = parent.UUID, record.SharedMIG
		slice.GPUInstance, _ = handle.GetGpuInstanceId()
		slice.ComputeInstance, _ = handle.GetComputeInstanceId()
		if slice.UUID, code = handle.GetUUID(); code != nvml.SUCCESS || slice.UUID == parent.UUID {
			slice.UUID = fmt.Sprintf("MIG-%s/%d/%d", parent.UUID, slice.GPUInstance, slice.ComputeInstance)
		}
		if name, code := handle.GetName(); code == nvml.SUCCESS {
			slice.Name = name
		}
		slice.Sensors = d.sensors(target{card: card, self: handle, isSlice: true, instance: slice.GPUInstance})
		found = append(found, slice)
	}
	return found
}

func processLister(handle nvml.Device) func() ([]gpu.Process, error) {
	const memoryUnknown = 1<<64 - 1
	return func() ([]gpu.Process, error) {
		infos, code := handle.GetComputeRunningProcesses()
		if err := check(code); err != nil {
			return nil, err
		}
		// Under MPS the list above has only the server.
		for _, info := range infos {
			if isMPSServer(int(info.Pid)) {
				clients, _ := handle.GetMPSComputeRunningProcesses()
				infos = append(infos, clients...)
				break
			}
		}
		graphics, _ := handle.GetGraphicsRunningProcesses()
		for _, info := range graphics {
			if !slices.ContainsFunc(infos, func(known nvml.ProcessInfo) bool { return known.Pid == info.Pid }) {
				infos = append(infos, info)
			}
		}
		processes := make([]gpu.Process, len(infos))
		for i, info := range infos {
			processes[i] = gpu.Process{PID: int(info.Pid), MPSServer: isMPSServer(int(info.Pid))}
			if info.UsedGpuMemory != memoryUnknown {
				processes[i].MemoryMiB = new(gpu.MiB(info.UsedGpuMemory))
			}
		}
		return processes, nil
	}
}

func isMPSServer(pid int) bool {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	return strings.HasPrefix(string(name), "nvidia-cuda-mps")
}
