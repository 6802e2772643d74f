package kube

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
)

// draDriver is NVIDIA's driver for Dynamic Resource Allocation.
const draDriver = "gpu.nvidia.com"

// draCard is its name for a whole card, by minor number. Its names for slices need its ResourceSlices to resolve.
var draCard = regexp.MustCompile(`^gpu-\d+$`)

// isGPU goes by the id too, since a site may rename the resource.
func (c Claim) isGPU() bool {
	if c.Resource == draDriver {
		return draCard.MatchString(c.ID)
	}
	return c.UUID() != "" || slices.ContainsFunc([]string{"nvidia.com/gpu", "nvidia.com/mig-", "amd.com/gpu"}, func(prefix string) bool { return strings.HasPrefix(c.Resource, prefix) })
}

// split takes off the replica of a shared GPU: NVIDIA's plugin writes ID::N, and GKE's ID/vgpuN.
func (c Claim) split() (device, replica string) {
	if device, replica, shared := strings.Cut(c.ID, "::"); shared {
		return device, replica
	}
	device, replica, _ = strings.Cut(c.ID, "/vgpu")
	return device, replica
}

// Replica is empty unless the GPU is shared.
func (c Claim) Replica() string {
	_, replica := c.split()
	return replica
}

// UUID is empty unless the id has one.
func (c Claim) UUID() string {
	if device, _ := c.split(); strings.HasPrefix(device, "GPU-") || strings.HasPrefix(device, "MIG-") {
		return device
	}
	return ""
}

// Devices finds what the id stands for. A card in MIG mode stands for its slices.
func (c Claim) Devices(cards []gpu.Device) []gpu.Device {
	id, _ := c.split()
	among := func(names ...string) bool {
		return id != "" && slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, id) })
	}
	for _, card := range cards {
		if card.Err != nil {
			continue
		}
		minor := *cmp.Or(card.Minor, &card.Index)
		file := fmt.Sprintf("nvidia%d", minor)
		if among(card.UUID, card.PCIBusID, file, fmt.Sprintf("gpu-%d", minor), strconv.Itoa(card.Index)) {
			return card.Parts()
		}
		for position, slice := range card.Slices {
			if among(slice.UUID, fmt.Sprintf("MIG-%s/%d/%d", card.UUID, slice.GPUInstance, slice.ComputeInstance),
				fmt.Sprintf("%s/gi%d", file, slice.GPUInstance), fmt.Sprintf("%d:%d", card.Index, position)) {
				return []gpu.Device{slice}
			}
		}
	}
	return nil
}

// IsSlice reports whether the id is that of a MIG slice.
func (c Claim) IsSlice() bool {
	return strings.HasPrefix(c.ID, "MIG-") || strings.Contains(c.ID, "/gi")
}
