package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/collect/agent/hpcjobs"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

const gpuUtil = "DCGM_FI_DEV_GPU_UTIL"

func TestTheAgentExportsDCGMsMetrics(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, `cards 1 h100
cards 1 t4
cards 1 gb10
phase 0 1 util=80 mem_util=40 mem=1000 power=300 temp=60 tensor=25 clock=1500 pcie=8 nvlink=0
event rows_remapped 0 add=2 from=0
event pcie_replays 0 add=5 from=0
event xid 1 code=79 from=3`)
	lab.serve("--no-record")
	lab.awaitValue(0.8, "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "gpu=0")
	scrape := lab.awaitValue(79, "DCGM_FI_DEV_XID_ERRORS", "gpu=1")
	for name, want := range map[string]float64{
		"DEV_SM_CLOCK": 1500, "DEV_MEM_CLOCK": 2619, "DEV_GPU_TEMP": 60, "DEV_MEMORY_TEMP": 66, "DEV_POWER_USAGE": 300,
		"DEV_PCIE_REPLAY_COUNTER": 5, "DEV_GPU_UTIL": 80, "DEV_MEM_COPY_UTIL": 40, "DEV_ENC_UTIL": 0, "DEV_DEC_UTIL": 8,
		"DEV_XID_ERRORS": 0,
		"DEV_FB_FREE":    81559 - 479 - 1000, "DEV_FB_USED": 1000, "DEV_FB_RESERVED": 479,
		"DEV_NVLINK_BANDWIDTH_TOTAL":      0,
		"DEV_VGPU_LICENSE_STATUS":         0,
		"DEV_UNCORRECTABLE_REMAPPED_ROWS": 0, "DEV_CORRECTABLE_REMAPPED_ROWS": 2, "DEV_ROW_REMAP_FAILURE": 0,
		"PROF_PIPE_TENSOR_ACTIVE": 0.25, "PROF_DRAM_ACTIVE": 0.4, "PROF_PCIE_TX_BYTES": 2 << 20,
		"PROF_PCIE_RX_BYTES": 8 << 20,
	} {
		if !scrape.is(want, "DCGM_FI_"+name, "gpu=0") {
			t.Errorf("%s is %v, want %g", name, scrape.find("DCGM_FI_"+name, "gpu=0"), want)
		}
	}
	if energy := scrape.find("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "gpu=0"); len(energy) != 1 ||
		energy[0].value < 2*300*1000 {
		t.Errorf("over 2 s at 300 W came to %v mJ", energy)
	}
	want := []string{
		"DCGM_FI_DRIVER_VERSION=560.35.03", "Hostname=n1", "UUID=" + lab.uuids()[2], "device=nvidia2", "gpu=2",
		"modelName=Simulated NVIDIA GB10", "pci_bus_id=00000000:1A:00.0",
	}
	if got := scrape.find(gpuUtil, "gpu=2"); len(got) != 1 || !slices.Equal(got[0].labels, want) {
		t.Errorf("got %v, want the labels %v", got, want)
	}
	for name, card := range map[string]string{
		"DEV_MEMORY_TEMP": "1", "PROF_GR_ENGINE_ACTIVE": "1", "DEV_NVLINK_BANDWIDTH_TOTAL": "1", "DEV_FB_USED": "2",
		"DEV_FB_FREE": "2",
	} {
		if got := scrape.find("DCGM_FI_"+name, "gpu="+card); len(got) > 0 {
			t.Errorf("an unknown value was exported: %v", got)
		}
	}
	if !scrape.is(0, "DCGM_FI_PROF_PCIE_RX_BYTES", "gpu=1") || !scrape.is(1, "gpuagent_xid_errors_total", "gpu=1") {
		t.Errorf("PCIe's spot check or the Xid is missing: %v", scrape)
	}
	if status, body := lab.get("/health"); status != http.StatusOK || !strings.Contains(body, `"status":"ok"`) {
		t.Errorf("health is %d %s", status, body)
	}
}

func TestSeriesSayWhoHasEachGPU(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, "cards 6 h100\nmig 5 3g.40gb 1g.10gb 1g.10gb\nphase all 1 util=50 mem=100")
	uuids := lab.uuids()
	lab.kubelet.Admit("a", "whole", "nvidia.com/gpu", uuids[1], uuids[0])
	lab.kubelet.Admit("a", "first", "nvidia.com/gpu.shared", uuids[2]+"::0", uuids[2]+"::3")
	lab.kubelet.Admit("b", `se"cond`, "example.com/renamed", uuids[2]+"::1")
	lab.kubelet.Admit("b", "gke", "nvidia.com/gpu", "nvidia3/vgpu2")
	lab.kubelet.Admit("c", "slice", "nvidia.com/mig-1g.10gb", uuids[6])
	lab.kubelet.Admit("c", "gke-slice", "nvidia.com/gpu", "nvidia5/gi3")
	gres := envdetect.Gres{Devices: []envdetect.GresDevice{{Files: "/dev/nvidia4", Minors: []int{4}}}}
	job := hpcjobs.Job{ID: "4711", Variables: envdetect.Env{"SLURM_JOB_GPUS": "0"}, Gres: gres}
	harness.Must(t, hpcjobs.Publish(lab.Path("jobs"), "n1-4711", job))
	lab.Write("jobs/torn.json", `{"job_id": "1`)
	lab.serve("--no-record", "--host-label", "hostname")
	lab.awaitValue(1, "gpuagent_kubelet_up")
	var scrape promScrape
	lab.Await("every GPU", func() bool { scrape = lab.scrape(); return len(scrape.find("DCGM_FI_DEV_FB_USED")) == 9 })
	for _, labels := range []string{
		"gpu=0 pod=whole namespace=a container=main hostname=n1", "gpu=1 pod=whole", "gpu=2 pod=first vgpu=0",
		`gpu=2 pod=se"cond namespace=b vgpu=1`,
		"gpu=3 pod=gke vgpu=2", "gpu=4 hpc_job=4711", "gpu=5 GPU_I_ID=1 GPU_I_PROFILE=3g.40gb",
		"gpu=5 GPU_I_ID=2 GPU_I_PROFILE=1g.10gb pod=slice", "gpu=5 GPU_I_ID=3 pod=gke-slice",
	} {
		if !scrape.is(100, "DCGM_FI_DEV_FB_USED", strings.Fields(labels)...) {
			t.Errorf("no series has %s: %v", labels, scrape.find("DCGM_FI_DEV_FB_USED"))
		}
	}
	if got := scrape.find(gpuUtil, "gpu=5"); len(got) > 0 {
		t.Errorf("a MIG slice has no utilization, but: %v", got)
	}

	lab.kubelet.Drop("gke")
	hpcjobs.Withdraw(lab.Path("jobs"), "n1-4711")
	lab.Await("the labels to go", func() bool {
		scrape := lab.scrape()
		return len(scrape.find(gpuUtil, "pod=gke"))+len(scrape.find(gpuUtil, "hpc_job=4711")) == 0 &&
			scrape.is(50, gpuUtil, "gpu=3")
	})

	// A kubelet that has just restarted may list no pods yet.
	lab.kubelet.Stop()
	if scrape := lab.awaitValue(0, "gpuagent_kubelet_up"); len(scrape.find("gpuagent_kubelet_age_seconds")) != 1 {
		t.Errorf("the kubelet's age is missing: %v", scrape)
	}
	lab.awaitValue(50, gpuUtil, "gpu=0", "pod=whole")
	_, health := lab.get("/health")
	harness.Contains(t, health, "degraded", "the kubelet")
	lab.kubelet.Drop("whole")
	lab.kubelet.Admit("a", "next", "nvidia.com/gpu", uuids[1])
	lab.kubelet.Start()
	if scrape := lab.awaitValue(50, gpuUtil, "gpu=1", "pod=next"); !scrape.is(1, "gpuagent_kubelet_up") ||
		!scrape.is(50, gpuUtil, "gpu=0", "pod=whole") || !scrape.is(50, gpuUtil, "gpu=1") {
		t.Errorf("after the restart: %v", scrape.find(gpuUtil))
	}
}

func TestASickDriverShowsAndHoldsUpNoScrape(t *testing.T) {
	t.Parallel()
	const cards = "cards 2 h100\nphase all 1 util=50\n"
	t.Run("a card hangs", func(t *testing.T) {
		t.Parallel()
		lab := newAgentLab(t, cards+"call * 1 from=1 hang")
		lab.serve("--no-record")
		var scrape promScrape
		lab.Await("only one card to be down", func() bool {
			scrape = lab.scrape()
			age := scrape.find("gpuagent_sample_age_seconds", "gpu=1")
			return len(age) == 1 && age[0].value > 5 && scrape.is(50, gpuUtil, "gpu=0")
		})
		if !scrape.is(0, "gpuagent_gpu_up", "gpu=1") || len(scrape.find(gpuUtil, "gpu=1")) > 0 ||
			!scrape.is(1, "gpuagent_driver_up") {
			t.Errorf("got %v", scrape)
		}
		_, health := lab.get("/health")
		harness.Contains(t, health, "degraded", "GPU 1")
		lab.stop()
	})
	t.Run("the start hangs", func(t *testing.T) {
		t.Parallel()
		lab := newAgentLab(t, cards+"call Init all hang")
		lab.serve("--no-record")
		lab.awaitValue(1, "gpuagent_kubelet_up")
		if status, _ := lab.get("/health"); status != http.StatusServiceUnavailable ||
			!lab.scrape().is(0, "gpuagent_driver_up") {
			t.Errorf("health is %d, with %v", status, lab.scrape())
		}
		lab.Run("gpuagent", "release")
		lab.stop()
	})
	t.Run("a card crashes", func(t *testing.T) {
		t.Parallel()
		lab := newAgentLab(t, cards+"call * 1 crash")
		lab.serve("--no-record")
		scrape := lab.awaitValue(50, gpuUtil, "gpu=0")
		if crashes := scrape.find("gpuagent_driver_crashes_total"); crashes[0].value < 1 ||
			!scrape.is(1, "gpuagent_unreadable_gpus") {
			t.Errorf("got %v", scrape)
		}
	})
}

func TestTheAgentLetsGoOfTheDriver(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, "cards 1 h100\nphase all 1 util=50")
	harness.Contains(t, lab.Try("gpuagent", "release").Stderr, "no agent listens")
	lab.Lab = lab.With("NVMLSIM_LOG=" + lab.Path("calls"))
	lab.serve("--no-record")
	lab.awaitValue(50, gpuUtil)
	lab.Run("gpuagent", "release", "--for", "0")
	calls := lab.Read("calls")
	if lines := strings.Split(strings.TrimSpace(calls), "\n"); !strings.Contains(lines[len(lines)-1], "nvmlShutdown") {
		t.Errorf("the last call was %s", lines[len(lines)-1])
	}
	scrape := lab.awaitValue(1, "gpuagent_driver_released")
	if status, health := lab.get("/health"); status != http.StatusOK || !strings.Contains(health, "released") ||
		len(scrape.find(gpuUtil)) > 0 {
		t.Errorf("health is %d %s, with %v", status, health, scrape)
	}
	lab.awaitLists(2)
	if lab.Read("calls") != calls {
		t.Error("the driver was called while released")
	}

	lab.Write("scenario.sim", "cards 1 h100\nmig 0 3g.40gb\nphase all 1 mem=7")
	lab.Run("gpuagent", "resume")
	lab.awaitValue(7, "DCGM_FI_DEV_FB_USED", "GPU_I_PROFILE=3g.40gb")
	lab.Write("scenario.sim", "cards 1 h100\nmig 0 3g.40gb\nphase all 1 mem=8")
	lab.Run("gpuagent", "release", "--for", "200ms")
	lab.awaitValue(8, "DCGM_FI_DEV_FB_USED")

	// A slice that is made with no release is found when a pod gets it.
	lab.Write("scenario.sim", "cards 1 h100\nmig 0 3g.40gb 1g.10gb\nphase all 1 mem=9")
	lab.kubelet.Admit("a", "late", "nvidia.com/mig-1g.10gb", lab.uuids()[1])
	lab.awaitValue(9, "DCGM_FI_DEV_FB_USED", "pod=late")
}

func TestServeRefusesBadFlags(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, "cards 1 h100")
	for flags, want := range map[string]string{
		"--address 9400": "HOST:PORT", "--interval 1ms": "20ms", "--no-export --no-record": "nothing to do",
		"--host-label node": "Hostname", "--pod-label a=b": "key alone", "--api-server nowhere": "URL",
		"now": "only flags",
	} {
		if result := lab.Try(lab.command(strings.Fields(flags)...)...); result.Code == 0 ||
			!strings.Contains(result.Stderr, want) {
			t.Errorf("%s: %v", flags, result)
		}
	}
	lab.serve()
	lab.awaitValue(1, "gpuagent_store_up")
	harness.Contains(t, lab.Try(lab.command("--address", lab.address)...).Stderr, "in use", "--no-export")
	harness.Contains(t, lab.Try(lab.command("--no-export")...).Stderr, "another gpuagent records this node")
}
