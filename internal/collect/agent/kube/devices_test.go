package kube

import (
	"errors"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

func TestWhatADeviceIDStandsFor(t *testing.T) {
	slice := func(uuid string, instance int) gpu.Device {
		return gpu.Device{GPU: record.GPU{UUID: uuid, ParentUUID: "GPU-b", Index: 1}, GPUInstance: instance,
			Placement: &gpu.Placement{ProfileID: 19, Start: instance - 1}}
	}
	cards := []gpu.Device{
		{GPU: record.GPU{UUID: "GPU-a", Index: 0, Minor: new(3), PCIBusID: "0000:1a:00.0"}},
		{
			GPU:    record.GPU{UUID: "GPU-b", Index: 1, Minor: new(0)},
			Slices: []gpu.Device{slice("MIG-x", 2), slice("MIG-y", 7)},
		},
		{GPU: record.GPU{Index: 2}, Err: errors.New("lost")},
		{GPU: record.GPU{UUID: "GPU-no-minor", Index: 4}},
		{GPU: record.GPU{UUID: "AMD-second", Index: 5, PCIBusID: "0000:c1:00.0"}, PlatformID: "amdgpu_xcp_1"},
		{GPU: record.GPU{UUID: "AMD-first", Index: 6, PCIBusID: "0000:c1:00.0"}},
	}
	for id, want := range map[string]string{
		"GPU-a": "GPU-a", "GPU-a::12": "GPU-a#12", "0": "GPU-a", "0::1": "GPU-a#1", "0000:1A:00.0": "GPU-a",
		"nvidia3": "GPU-a", "nvidia3/vgpu0": "GPU-a#0", "gpu-3": "GPU-a", "GPU-b": "MIG-x MIG-y",
		"MIG-y": "MIG-y", "MIG-y::1": "MIG-y#1", "MIG-GPU-b/7/0": "MIG-y", "1:1": "MIG-y", "nvidia0/gi2": "MIG-x",
		"nvidia0/gi7/vgpu1":     "MIG-y#1",
		"gpu-0-mig-1g10gb-19-6": "MIG-y", "gpu-0-mig-1g10gb-me-19-1": "MIG-x", "gpu-0-mig-19-6-1": "MIG-y",
		"gpu-0-mig-2g20gb-14-6": "", "gpu-1-mig-1g10gb-19-6": "", "nvidia4": "", "gpu-4": "",
		"amdgpu_xcp_1": "AMD-second", "0000:c1:00.0": "AMD-first", "amdgpu_xcp_10": "",
		"": "", "GPU-": "", "GPU-other": "", "2": "", "nvidia1": "", "nvidia0/gi1": "",
	} {
		claim := Claim{ID: id}
		var uuids []string
		for _, device := range claim.Devices(cards) {
			uuids = append(uuids, device.UUID)
		}
		if got := strings.TrimSuffix(strings.Join(uuids, " ")+"#"+claim.Replica(), "#"); got != want {
			t.Errorf("%q: got %q, want %q", id, got, want)
		}
	}
}

func TestWhichClaimsAreOnGPUs(t *testing.T) {
	for claim, want := range map[string]bool{
		"nvidia.com/gpu 0": true, "nvidia.com/gpu.shared 0::1": true, "nvidia.com/mig-1g.10gb 0:1": true,
		"amd.com/gpu 0000:1a:00.0": true,
		"example.com/h100 GPU-a":   true, "gpu.nvidia.com gpu-1": true, "gpu.nvidia.com gpu-vfio-1": false,
		"gpu.nvidia.com gpu-0-mig-1g10gb-19-0": true,
		"amd.com/cpx_nps1 amdgpu_xcp_3":        true, "amd.com/spx_nps1 0000:1a:00.0": true,
		"amd.com/nic 0000:1a:00.0":        false,
		"nvidia.com/hostdev 0000:1a:00.0": false, "rdma/hca 0": false, "gpu.example.com gpu-1": false,
	} {
		if resource, id, _ := strings.Cut(claim, " "); (Claim{Resource: resource, ID: id}).isGPU() != want {
			t.Errorf("%s: want %t", claim, want)
		}
	}
}
