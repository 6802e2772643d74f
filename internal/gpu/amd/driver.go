// Package amd reads AMD GPUs through amdgpu's sysfs files and the KFD topology. It needs no ROCm.
package amd

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

type driver struct {
	sys, dev, kfd string
}

// Open finds the KFD topology below root, which is "/" outside a container that mounts the host's elsewhere.
func Open(root string) (gpu.Driver, error) {
	d := &driver{sys: filepath.Join(root, "sys"), dev: filepath.Join(root, "dev")}
	for _, kfd := range []string{"class/kfd/kfd", "devices/virtual/kfd/kfd"} {
		d.kfd = filepath.Join(d.sys, kfd)
		if exists(filepath.Join(d.kfd, "topology/nodes")) {
			return d, nil
		}
	}
	return nil, gpu.ErrNoDriver
}

func (d *driver) Close() {}

// Devices lists GPUs in the order of their KFD nodes, skipping those that this process may not use, as ROCm does.
func (d *driver) Devices() (devices []gpu.Device, err error) {
	nodes := filepath.Join(d.kfd, "topology/nodes")
	numbers, err := numberedEntries(nodes)
	if err != nil {
		return nil, err
	}
	for _, number := range numbers {
		node := filepath.Join(nodes, strconv.Itoa(number))
		properties, err := readProperties(filepath.Join(node, "properties"))
		switch {
		case errors.Is(err, fs.ErrPermission): // a device cgroup denies it
		case err != nil:
			devices = append(devices, gpu.Device{GPU: record.GPU{Index: len(devices), Vendor: gpu.AMD}, Err: err})
		case properties["simd_count"] > 0 && d.hasRenderNode(properties["drm_render_minor"]):
			devices = append(devices, d.describe(len(devices), node, properties))
		}
	}
	return devices, nil
}

// hasRenderNode tells a container's GPUs from the rest of the host's, which sysfs shows too.
func (d *driver) hasRenderNode(minor uint64) bool {
	dri := filepath.Join(d.dev, "dri")
	return !exists(dri) || exists(filepath.Join(dri, fmt.Sprintf("renderD%d", minor)))
}

func (d *driver) describe(index int, node string, properties map[string]uint64) gpu.Device {
	// In a partitioned card, the function bits of the location hold the partition's number.
	location := properties["location_id"]
	slot := fmt.Sprintf("%04x:%02x:%02x", properties["domain"], location>>8&0xff, location>>3&0x1f)
	busID, dir := slot+".0", filepath.Join(d.sys, "bus/pci/devices", slot+".0")
	mode := readText(filepath.Join(dir, "current_compute_partition"))
	platformID := d.platformID(properties["drm_render_minor"])
	partitioned := mode != "" && mode != "SPX" || platformID != ""
	if !partitioned {
		busID = fmt.Sprintf("%s.%d", slot, location&7)
		dir = filepath.Join(d.sys, fmt.Sprintf("class/drm/renderD%d/device", properties["drm_render_minor"]))
		if !exists(dir) {
			dir = filepath.Join(d.sys, "bus/pci/devices", busID)
		}
	}
	card := openCard(dir, node, properties)
	device := gpu.Device{
		GPU: record.GPU{
			UUID: cardUUID(properties["unique_id"], dir, busID), Index: index,
			Name: cardName(dir, properties), Vendor: gpu.AMD,
			DriverVersion: readText(filepath.Join(d.sys, "module/amdgpu/version")), PCIBusID: busID,
			Minor: new(int(properties["drm_render_minor"])), DefaultPowerLimitW: card.defaultPowerLimit(),
			SlowdownTempC: card.slowdownTemperature(), UnifiedMemory: card.unified, Die: card.die(),
		},
		PlatformID: platformID,
		Sensors:    card.sensors(partitioned),
		Processes:  d.processLister(readText(filepath.Join(node, "gpu_id"))),
	}
	if partitioned {
		device.ParentUUID, device.Sharing = d.parentUUID(dir, busID, properties), record.SharedPartition
		device.UUID = fmt.Sprintf("%s-p%d", device.UUID, location&7)
	}
	return device
}

func (d *driver) platformID(minor uint64) string {
	platform := filepath.Join(d.sys, "devices/platform")
	entries, _ := os.ReadDir(platform)
	for _, entry := range entries {
		name := entry.Name()
		render := filepath.Join(platform, name, fmt.Sprint("drm/renderD", minor))
		if strings.HasPrefix(name, "amdgpu_xcp") && exists(render) {
			return name
		}
	}
	return ""
}

// parentUUID is the same for all of a card's partitions, which from ROCm 7.0.1 each have a unique_id of their own.
// So it is the PCI device's serial, or else that of the first partition.
func (d *driver) parentUUID(dir, busID string, properties map[string]uint64) string {
	if serial := readHex(filepath.Join(dir, "unique_id")); serial != 0 {
		return cardUUID(serial, dir, busID)
	}
	nodes := filepath.Join(d.kfd, "topology/nodes")
	numbers, _ := numberedEntries(nodes)
	for _, number := range numbers {
		other, _ := readProperties(filepath.Join(nodes, strconv.Itoa(number), "properties"))
		sameSlot := other["domain"] == properties["domain"] && other["location_id"]>>3 == properties["location_id"]>>3
		if sameSlot && other["simd_count"] > 0 {
			return cardUUID(other["unique_id"], dir, busID)
		}
	}
	return cardUUID(0, dir, busID)
}

// cardUUID is spelled as in ROCR_VISIBLE_DEVICES. A card with no serial is named after its host and slot.
func cardUUID(uniqueID uint64, dir, busID string) string {
	if uniqueID == 0 {
		uniqueID = readHex(filepath.Join(dir, "unique_id"))
	}
	if uniqueID != 0 {
		return fmt.Sprintf("GPU-%016x", uniqueID)
	}
	host, _ := os.Hostname()
	sum := sha256.Sum256([]byte(host + " " + busID))
	return fmt.Sprintf("AMD-%x", sum[:8])
}

func cardName(dir string, properties map[string]uint64) string {
	if name := readText(filepath.Join(dir, "product_name")); name != "" {
		return name
	}
	if target := properties["gfx_target_version"]; target != 0 {
		return fmt.Sprintf("AMD gfx%d%x%x", target/10000, target/100%100, target%100)
	}
	return fmt.Sprintf("AMD GPU 0x%04x", properties["device_id"])
}

// processLister counts a process as a user only if it holds memory: ROCm opens every GPU it can see.
func (d *driver) processLister(gpuID string) func() ([]gpu.Process, error) {
	return func() (processes []gpu.Process, err error) {
		pids, err := numberedEntries(filepath.Join(d.kfd, "proc"))
		for _, pid := range pids {
			if bytes, err := readNumber(filepath.Join(d.kfd, "proc", strconv.Itoa(pid), "vram_"+gpuID)); err == nil &&
				bytes > 0 {
				processes = append(processes, gpu.Process{PID: pid, MemoryMiB: new(gpu.MiB(uint64(bytes)))})
			}
		}
		return processes, unsupportedIfAbsent(err)
	}
}

func numberedEntries(dir string) (numbers []int, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}
