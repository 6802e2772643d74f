package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/fakekube"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestAKubeletThatHangsHoldsUpNoScrape(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, fourBusyCards)
	lab.kubelet.Admit("a", "steady", "nvidia.com/gpu", lab.uuids()[0])
	lab.serve("--no-record")
	lab.awaitValue(50, gpuUtil, "pod=steady")
	lab.kubelet.Hangs.Store(true)
	scrape := lab.awaitValue(0, "gpuagent_kubelet_up")
	if age := scrape.find("gpuagent_kubelet_age_seconds"); age[0].value < 3 || !scrape.is(50, gpuUtil, "pod=steady") {
		t.Errorf("got %v", scrape)
	}
	lab.kubelet.Hangs.Store(false)
	lab.awaitValue(1, "gpuagent_kubelet_up")
}

func TestAPodIsChargedWhileTheDriverIsAway(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, fourBusyCards)
	pod := indexedPod("train", 0, "a")
	lab.runPod(pod, lab.uuids()[1])
	lab.Write("scenario.sim", fourBusyCards+"call Init all error=9")
	lab.serve(lab.apiFlags()...)
	lab.awaitValue(1, "gpuagent_recordings")
	lab.awaitLists(2)
	if status, _ := lab.get("/health"); status != http.StatusServiceUnavailable {
		t.Errorf("health is %d", status)
	}
	if r := lab.Show("train"); r.GPUUtilPct != nil || len(r.GPUs) != 1 {
		t.Errorf("with no driver: %+v", r)
	}

	lab.Write("scenario.sim", "# no cards")
	lab.awaitLog("lists no GPUs", 1)
	lab.Write("scenario.sim", fourBusyCards+"event xid 1 code=48 from=0.5")
	lab.awaitValue(48, "DCGM_FI_DEV_XID_ERRORS", "pod="+pod.Name)
	lab.Run("gpuagent", "release")
	lab.awaitLists(3)
	lab.endPod(pod, 0, "Completed")
	lab.stop()
	r := lab.Show("train")
	wantOutcome(t, r, "completed 0 1 1")
	harness.Near(t, "utilization", r.GPUUtilPct, 50, 0)
	harness.Near(t, "the GPU's time", &r.GPUSeconds, r.DurationS, 0.001)
	harness.Contains(t, fmt.Sprint(r.Events), "let go of the GPU driver")
	harness.Contains(t, fmt.Sprint(r.Findings), "hardware_error")
	if r.GPUSeconds-r.MeasuredGPUSeconds < 2 {
		t.Errorf("%g s of %g count as measured", r.MeasuredGPUSeconds, r.GPUSeconds)
	}
}

func TestAStoreThatFailsShowsAndLosesNothing(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, fourBusyCards)
	pod := indexedPod("train", 0, "a")
	lab.runPod(pod, lab.uuids()[0])
	harness.Must(t, os.RemoveAll(lab.Store))
	lab.Write("store", "a file in its place")
	lab.serve(lab.apiFlags()...)
	lab.awaitValue(50, gpuUtil, "pod="+pod.Name)
	lab.awaitValue(0, "gpuagent_store_up")
	lab.awaitLists(2)
	lab.endPod(pod, 0, "Completed")
	lab.stop()
	harness.Contains(t, lab.log(), "gpuwrap unspool")
	harness.Must(t, os.Remove(lab.Store))
	lab.Run("gpuwrap", "unspool")
	r := lab.Show("train")
	wantOutcome(t, r, "completed 0 1 1")
	harness.Near(t, "utilization", r.GPUUtilPct, 50, 0)
}

func TestANameThatComesAgainIsAnotherPod(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, fourBusyCards)
	uuids := lab.uuids()
	first := fakekube.Pod{Namespace: "team", Name: "notebook", UID: "first"}
	lab.runPod(first, uuids[0])
	lab.Write("store/.agent-n1.json", `[{"facts":`)
	lab.serve(lab.apiFlags()...)
	lab.awaitLog("recording a pod", 1)
	harness.Contains(t, lab.log(), "is damaged")

	// Both happen between two of the kubelet's answers.
	first.Phase, first.ExitCode = "Failed", 143
	lab.kubelet.Drop(first.Name)
	lab.api.Delete(first)
	second := fakekube.Pod{Namespace: "team", Name: "notebook", UID: "second"}
	lab.runPod(second, uuids[1])
	lab.awaitValue(50, gpuUtil, "gpu=1", "pod=notebook")
	lab.awaitLog("recording a pod", 2)
	second.Phase = "Succeeded"
	lab.api.Put(second)
	lab.awaitLog("pod ended", 2)
	lab.awaitValue(0, "gpuagent_recordings")
	lab.stop()
	var got []string
	for _, run := range lab.List() {
		got = append(got, fmt.Sprint(run.State, lab.Show(run.RunID).Cards()))
	}
	if strings.Join(got, " ") != "completed[n1:1] killed[n1:0]" {
		t.Errorf("got %v", got)
	}
}

func TestAPodIsRecordedFromTheKubeletAlone(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, fourBusyCards)
	lab.kubelet.AdmitByClaim("team", "lone", "gpu.nvidia.com", "gpu-2")
	lab.serve()
	lab.awaitValue(50, gpuUtil, "gpu=2", "pod=lone", "container=main")
	lab.awaitLists(2)
	lab.kubelet.Drop("lone")
	lab.awaitValue(0, "gpuagent_recordings")
	lab.stop()
	r := lab.Show("lone")
	wantOutcome(t, r, "killed - 1 1")
	harness.Near(t, "utilization", r.GPUUtilPct, 50, 0)
	harness.Contains(t, fmt.Sprint(r.Cards(), r.Events), "n1:2", "did not say how it ended")
}

func TestAPodGoesOnAfterCompactTookItForKilled(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, fourBusyCards)
	pod := indexedPod("long", 0, "a")
	lab.runPod(pod, lab.uuids()[0])
	recordAWhile := func() {
		lab.serve(lab.apiFlags()...)
		lab.awaitValue(50, gpuUtil, "pod="+pod.Name)
		lab.awaitLists(2)
	}
	recordAWhile()
	lab.stop()
	lab.Run(append([]string{"touch", "-d", "1 hour ago"}, lab.Files(".parquet")...)...)
	lab.wantTheSameCompacted()
	before := lab.Show("long")

	recordAWhile()
	lab.endPod(pod, 0, "Completed")
	lab.stop()
	r := lab.Show("long")
	wantOutcome(t, r, "completed 0 1 1")
	repeats := lab.Number("count(*) - count(DISTINCT (recording_id, seq)) FROM samples")
	if before.State != "killed" || r.MeasuredGPUSeconds < before.MeasuredGPUSeconds+0.5 || repeats > 0 ||
		!r.StartedAt.Equal(before.StartedAt) {
		t.Errorf("%g repeated ticks\nbefore: %+v\nafter: %+v", repeats, before, r)
	}
	lab.wantTheSameCompacted("show long")
}
