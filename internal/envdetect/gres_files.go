package envdetect

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	nvidiaMajor = 195
	// The minors above this are nvidiactl's and nvidia-modeset's.
	maxNVIDIAMinor = 253
	migMinorsFile  = "proc/driver/nvidia-caps/mig-minors"
)

// GresDevice is one GPU in gres.conf.
type GresDevice struct {
	Type string `json:"type,omitempty"`
	// Files is empty if gres.conf leaves them to AutoDetect.
	Files string `json:"files,omitempty"`
	// Minors are those of its /dev/nvidiaN or /dev/dri/renderDN.
	Minors          []int `json:"minors,omitempty"`
	GPUInstance     *int  `json:"gpu_instance,omitempty"`
	ComputeInstance *int  `json:"compute_instance,omitempty"`
	// Link is its own place in its Links.
	Link *int `json:"link,omitempty"`
	// Problem says why the files identify no GPU.
	Problem string `json:"problem,omitempty"`
}

// deviceFiles identifies GPUs by their files, without the driver's library.
type deviceFiles struct {
	hostRoot  string
	migMinors string
}

var deviceName = regexp.MustCompile(`^(nvidia|nvidia-cap|renderD|card)(\d{1,6})$`)

func (f *deviceFiles) identify(paths []string) GresDevice {
	device := GresDevice{Files: strings.Join(paths, ",")}
	for _, path := range paths {
		switch kind, number := f.kindOf(path); kind {
		case "nvidia", "renderD":
			device.addMinor(number)
		case "nvidia-cap":
			f.addCapability(&device, number)
		}
	}
	if len(device.Minors) == 0 && device.Problem == "" {
		device.Problem = fmt.Sprintf("%.200s in gres.conf is no GPU's device file", device.Files)
	}
	return device
}

func (d *GresDevice) addMinor(minor int) {
	if !slices.Contains(d.Minors, minor) {
		d.Minors = append(d.Minors, minor)
	}
}

// kindOf goes by the device's own number where it can, as the cgroup does, and otherwise by its name.
func (f *deviceFiles) kindOf(path string) (kind string, number int) {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) == nil && unix.Major(stat.Rdev) == nvidiaMajor &&
		unix.Minor(stat.Rdev) <= maxNVIDIAMinor {
		return "nvidia", int(unix.Minor(stat.Rdev))
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	name := deviceName.FindStringSubmatch(filepath.Base(path))
	if name == nil {
		return "", 0
	}
	if name[1] == "card" {
		renderNodes, _ := filepath.Glob(filepath.Join(f.hostRoot, "sys/class/drm", name[0], "device/drm/renderD*"))
		if len(renderNodes) == 1 {
			return f.kindOf(renderNodes[0])
		}
	}
	number, _ = strconv.Atoi(name[2])
	return name[1], number
}

// addCapability looks a MIG capability up in the driver's table, whose lines are like "gpu0/gi1/ci0/access 13".
func (f *deviceFiles) addCapability(device *GresDevice, capability int) {
	if f.migMinors == "" {
		data, _ := os.ReadFile(filepath.Join(f.hostRoot, migMinorsFile)) // its absence is reported below
		f.migMinors = string(data)
	}
	for line := range strings.Lines(f.migMinors) {
		name, found := strings.CutSuffix(strings.TrimSpace(line), " "+strconv.Itoa(capability))
		if !found {
			continue
		}
		var minor, instance, compute int
		fields, _ := fmt.Sscanf(name, "gpu%d/gi%d/ci%d", &minor, &instance, &compute)
		if fields < 2 {
			return // the capability to configure or to monitor MIG
		}
		if device.GPUInstance != nil && *device.GPUInstance != instance {
			device.Problem = fmt.Sprintf("%.200s in gres.conf are of several MIG instances", device.Files)
		}
		device.addMinor(minor)
		device.GPUInstance = &instance
		if fields == 3 {
			device.ComputeInstance = &compute
		}
		return
	}
	device.Problem = fmt.Sprintf("/%s does not list nvidia-cap%d", migMinorsFile, capability)
}

// find gives the cards or slices that the files stand for. Those that the driver does not list have an Err.
func (d GresDevice) find(cards []gpu.Device) (found []gpu.Device) {
	for _, minor := range d.Minors {
		before := len(found)
		for _, card := range cards {
			if card.Minor != nil && *card.Minor == minor {
				found = append(found, d.partsOf(card)...)
			}
		}
		if len(found) == before {
			err := fmt.Errorf("the driver lists no GPU for %.200s", d.Files)
			found = append(found, gpu.Device{GPU: record.GPU{Index: minor}, Err: err})
		}
	}
	return found
}

func (d GresDevice) partsOf(card gpu.Device) []gpu.Device {
	if d.GPUInstance == nil {
		return card.Parts()
	}
	return slices.DeleteFunc(slices.Clone(card.Slices), func(slice gpu.Device) bool {
		otherCompute := d.ComputeInstance != nil && slice.ComputeInstance != *d.ComputeInstance
		return slice.GPUInstance != *d.GPUInstance || otherCompute
	})
}
