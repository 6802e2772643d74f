package e2e

import (
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/fakekube"
)

func TestPodsWithResourceClaimsAreRecorded(t *testing.T) {
	t.Parallel()
	const driver = "gpu.nvidia.com"
	lab := newAgentLab(t, "cards 4 h100\nminors 3 2 1 0\nmig 3 3g.40gb@2/0:0 1g.10gb@9/0:4\n"+
		"phase all 1 util=50 power=200 mem=100")
	uuids := lab.uuids()
	admit := func(name, device string) {
		lab.api.Put(fakekube.Pod{Namespace: "a", Name: name, UID: "uid-" + name})
		lab.kubelet.AdmitByClaim("a", name, driver, device)
	}
	admit("whole", "gpu-3")
	admit("slice", "gpu-0-mig-1g10gb-19-4")
	admit("first", "gpu-2")
	lab.api.Put(fakekube.Pod{Namespace: "a", Name: "share", UID: "uid-share"})
	lab.kubelet.AdmitToShare("a", "share", driver, "gpu-1")
	lab.kubelet.AdmitByClaim("a", "fabric", "compute-domain.nvidia.com", "channel-0")
	lab.serve(lab.apiFlags()...)
	lab.awaitValue(4, "gpuagent_recordings")
	admit("second", "gpu-2")
	for _, labels := range []string{"pod=whole gpu=0", "pod=first gpu=1", "pod=second gpu=1", "pod=slice GPU_I_ID=9"} {
		lab.awaitValue(100, memoryUsed, strings.Fields(labels)...)
	}
	lab.awaitLists(2)
	lab.stop()
	for pod, want := range map[string]string{
		"whole": uuids[0] + " ", "first": uuids[1] + " time-slice", "second": uuids[1] + " time-slice",
		"share": uuids[2] + " time-slice", "slice": uuids[4] + " mig",
	} {
		gpus := lab.Show(pod).GPUs
		if len(gpus) != 1 || gpus[0].UUID+" "+gpus[0].Sharing != want || gpus[0].Samples == 0 {
			t.Errorf("%s: want %s, got %+v", pod, want, gpus)
		}
	}
	if runs := lab.List(); len(runs) != 5 {
		t.Errorf("want only the pods with GPUs: %+v", runs)
	}
}
