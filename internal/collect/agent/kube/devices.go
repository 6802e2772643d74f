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

var (
	// That driver names a card by its minor number, and a slice by its GPU instance's profile id and first memory
	// slice.
	// Before 25.12 the placement's size came last, and the profile's name was left out.
	draCard     = regexp.MustCompile(`^gpu-\d+$`)
	draSlice    = regexp.MustCompile(`^gpu-(\d+)-mig-\d+[cg][a-z0-9.-]*-(\d+)-(\d+)$`)
	draOldSlice = regexp.MustCompile(`^gpu-(\d+)-mig-(\d+)-(\d+)-\d+$`)
	// AMD's plugin may name a resource after the card's compute and memory partitioning, as in amd.com/cpx_nps1.
	gpuResource = regexp.MustCompile(`^(nvidia\.com/(gpu|mig-)|amd\.com/(gpu|[a-z]px_nps\d))`)
)

// amdPartition starts the id of each partition of an AMD card but the first, which goes by the card's PCI address.
const amdPartition = "amdgpu_xcp_"

// isGPU goes by the id too, since a site may rename the resource.
func (c Claim) isGPU() bool {
	if c.Resource == draDriver {
		return draCard.MatchString(c.ID) || draPlacement(c.ID) != ""
	}
	return c.UUID() != "" || strings.HasPrefix(c.ID, amdPartition) || gpuResource.MatchString(c.Resource)
}

// draPlacement is MINOR/PROFILE/START, or empty if the id is not of a DRA slice.
func draPlacement(id string) string {
	for _, pattern := range []*regexp.Regexp{draSlice, draOldSlice} {
		if parts := pattern.FindStringSubmatch(id); parts != nil {
			return strings.Join(parts[1:], "/")
		}
	}
	return ""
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
	id = cmp.Or(draPlacement(id), id)
	isID := func(name string) bool { return id != "" && strings.EqualFold(name, id) }
	for _, card := range cards {
		if card.Err != nil {
			continue
		}
		if slices.ContainsFunc(cardIDs(card), isID) {
			return card.Parts()
		}
		for position, slice := range card.Slices {
			if slices.ContainsFunc(sliceIDs(card, slice, position), isID) {
				return []gpu.Device{slice}
			}
		}
	}
	return nil
}

// cardIDs lists what device plugins call a card. GKE's and the DRA driver go by minor number, which is not the index.
func cardIDs(card gpu.Device) []string {
	ids := []string{card.UUID, cmp.Or(card.PlatformID, card.PCIBusID), strconv.Itoa(card.Index)}
	if card.Minor != nil && card.Vendor != gpu.AMD {
		ids = append(ids, fmt.Sprintf("nvidia%d", *card.Minor), fmt.Sprintf("gpu-%d", *card.Minor))
	}
	return ids
}

func sliceIDs(card, slice gpu.Device, position int) []string {
	ids := []string{slice.UUID, fmt.Sprintf("MIG-%s/%d/%d", card.UUID, slice.GPUInstance, slice.ComputeInstance),
		fmt.Sprintf("%d:%d", card.Index, position)}
	if card.Minor != nil {
		ids = append(ids, fmt.Sprintf("nvidia%d/gi%d", *card.Minor, slice.GPUInstance))
	}
	if card.Minor != nil && slice.Placement != nil {
		ids = append(ids, fmt.Sprintf("%d/%d/%d", *card.Minor, slice.Placement.ProfileID, slice.Placement.Start))
	}
	return ids
}

var sliceByIndex = regexp.MustCompile(`^\d+:\d+$`)

// IsPartition reports whether the id is that of a part of a card, which may have been made a moment ago.
func (c Claim) IsPartition() bool {
	return strings.HasPrefix(c.ID, "MIG-") || c.NamesPlace()
}

// NamesPlace reports whether the id is that of a place on a card, which a later partition may take.
func (c Claim) NamesPlace() bool {
	id, _ := c.split()
	return strings.Contains(id, "/gi") || strings.HasPrefix(id, "MIG-GPU-") || strings.HasPrefix(id, amdPartition) ||
		sliceByIndex.MatchString(id) || draPlacement(id) != ""
}
