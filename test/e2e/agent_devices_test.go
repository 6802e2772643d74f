package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/fakekube"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

const memoryUsed = "DCGM_FI_DEV_FB_USED"

func TestDeviceFileIDsGoByMinorNumber(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, "cards 4 h100\nminors 2 0 3 1\nmig 3 3g.40gb@2/0 1g.10gb@9/0\nphase all 1 mem=100")
	lab.kubelet.Admit("a", "whole", "nvidia.com/gpu", "nvidia2")
	lab.kubelet.Admit("a", "shared", "nvidia.com/gpu", "nvidia0/vgpu1")
	lab.kubelet.Admit("a", "slice", "nvidia.com/gpu", "nvidia1/gi9/vgpu0")
	lab.kubelet.AdmitByClaim("a", "claimed", "gpu.nvidia.com", "gpu-3")
	lab.serve("--no-record")
	for _, labels := range []string{
		"pod=whole gpu=0", "pod=shared gpu=1 vgpu=1", "pod=claimed gpu=2", "pod=slice gpu=3 GPU_I_ID=9",
	} {
		lab.awaitValue(100, memoryUsed, strings.Fields(labels)...)
	}
}

func TestComputeInstancesCarryTheirGPUInstancesProfile(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, "cards 1 h100\nmig 0 1c.3g.40gb@2/0 2c.3g.40gb@2/1\nphase all 1 mem=100")
	lab.serve("--no-record")
	scrape := lab.awaitValue(100, memoryUsed, "GPU_I_PROFILE=3g.40gb", "GPU_I_ID=2")
	if all := scrape.find(memoryUsed); len(all) != 1 {
		t.Errorf("one GPU instance has the series %v", all)
	}
}

func TestSlicesAreMadeAndRemovedWhileTheAgentRuns(t *testing.T) {
	t.Parallel()
	// The second slice takes the first one's id. The times count from when the driver is opened.
	lab := newAgentLab(t, "cards 1 h100\nmig 0 3g.40gb@2/0 to=8\nmig 0 1g.10gb@2/0 from=8\n"+
		"phase all 1 power=200 mem=100")
	early := fakekube.Pod{Namespace: "a", Name: "early", UID: "uid-early"}
	late := fakekube.Pod{Namespace: "a", Name: "late", UID: "uid-late"}
	lab.runPod(early, "nvidia0/gi2")
	lab.serve(lab.apiFlags()...)
	lab.awaitValue(100, memoryUsed, "GPU_I_PROFILE=3g.40gb", "pod=early")

	scrape := lab.awaitValue(100, memoryUsed, "GPU_I_PROFILE=1g.10gb")
	if len(scrape.find("gpuagent_gpu_up")) != 1 || len(scrape.find(memoryUsed, "pod=early")) > 0 {
		t.Errorf("the slice that is gone, or its pod, still shows: %v", scrape)
	}
	lab.runPod(late, "nvidia0/gi2")
	lab.awaitValue(100, memoryUsed, "GPU_I_PROFILE=1g.10gb", "pod=late")
	lab.awaitLists(2)
	lab.endPod(early, 0, "Completed")
	lab.endPod(late, 0, "Completed")
	lab.stop()
	for pod, profile := range map[string]string{"early": "3g.40gb", "late": "1g.10gb"} {
		report := lab.Show(pod)
		if len(report.GPUs) != 1 || !strings.HasSuffix(report.GPUs[0].Name, profile) {
			t.Fatalf("%s has %+v", pod, report.GPUs)
		}
		harness.Near(t, pod+"'s energy", report.EnergyJ, 200*report.MeasuredGPUSeconds,
			0.2+harness.CounterError(1, report.MeasuredGPUSeconds))
	}
}

func TestAnEnergyCountersJumpIsNotExported(t *testing.T) {
	t.Parallel()
	const energy, jumpMJ = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", 4e10
	lab := newAgentLab(t, "cards 1 h100\nphase all 6 power=200 mem=100\nphase all 1 power=200 mem=200\n"+
		"counter jump 0 add=4e7 from=4")
	lab.serve("--no-record")
	lab.awaitValue(214, "gpuagent_resting_power_watts")
	lab.awaitValue(200, memoryUsed)
	var found promScrape
	lab.Await("the energy", func() bool {
		found = lab.scrape().find(energy)
		return len(found) == 1
	})
	if found[0].value > jumpMJ/2 {
		t.Errorf("the counter is at %g mJ", found[0].value)
	}
}

func TestPodLabelsAreMasked(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, fourBusyCards)
	pod := fakekube.Pod{Namespace: "a", Name: "p", UID: "uid-p",
		Labels: map[string]string{"api-key": "hunter2", "team": "llm"}}
	lab.runPod(pod, "0")
	lab.serve(append(lab.apiFlags(), "--pod-label", "api-key,team")...)
	lab.awaitLog("recording a pod", 1)
	lab.stop()
	// The file from which the next agent resumes is read as it is, where a report would mask it again.
	stored := lab.Run("cat", lab.Store+"/.agent-n1.json").Stdout
	harness.Contains(t, stored, `"api-key":"***"`, `"team":"llm"`)
}

func TestPodsWithDRASlices(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, "cards 2 h100\nminors 1 0\nmig 0 3g.40gb@2/0:0 1g.10gb@9/0:4 1g.10gb@10/0:5\n"+
		"phase all 1 mem=100")
	lab.kubelet.AdmitByClaim("a", "small", "gpu.nvidia.com", "gpu-1-mig-1g10gb-19-5")
	lab.kubelet.AdmitByClaim("a", "large", "gpu.nvidia.com", "gpu-1-mig-9-0-4")
	lab.serve("--no-record")
	lab.awaitValue(100, memoryUsed, "pod=small", "gpu=0", "GPU_I_ID=10")
	lab.awaitValue(100, memoryUsed, "pod=large", "gpu=0", "GPU_I_ID=2")
}

func TestPodsWithAMDPartitions(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, "call Init all error=9")
	addAMDCard(lab.Lab, 1, 0xc1, map[string]string{"current_compute_partition": "QPX",
		"hwmon/power1_input": "400000000", "hwmon/temp2_label": "junction",
		"hwmon/temp2_input": "60000", "hwmon/temp2_crit": "100000"})
	for partition := 1; partition < 4; partition++ {
		addKFDNode(lab.Lab, 1+partition, 0xc1<<8|partition, 0xdef0000000000000+uint64(partition))
		const node = "host/sys/devices/platform/amdgpu_xcp_%d/drm/renderD%d/dev"
		lab.Write(fmt.Sprintf(node, partition-1, 128+partition), "")
	}
	lab.kubelet.Admit("a", "first", "amd.com/qpx_nps1", "0000:c1:00.0")
	lab.kubelet.Admit("a", "rest", "amd.com/qpx_nps1", "amdgpu_xcp_1", "amdgpu_xcp_2")
	lab.serve()
	var scrape promScrape
	for _, labels := range []string{"pod=first gpu=0", "pod=rest gpu=2", "pod=rest gpu=3"} {
		scrape = lab.awaitValue(60, "DCGM_FI_DEV_GPU_TEMP", strings.Fields(labels)...)
	}
	if !scrape.is(400, "DCGM_FI_DEV_POWER_USAGE") || !scrape.is(100, "gpuagent_slowdown_temperature_celsius", "gpu=0") {
		t.Errorf("want the card's power once, and its slowdown temperature: %v", scrape)
	}
	lab.awaitLists(2)
	lab.stop()
	for pod, count := range map[string]int{"first": 1, "rest": 2} {
		if report := lab.Show(pod); len(report.GPUs) != count || report.MeasuredGPUSeconds == 0 {
			t.Errorf("%s: %+v", pod, report)
		}
	}
}
