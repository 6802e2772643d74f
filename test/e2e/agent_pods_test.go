package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/fakekube"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

const fourBusyCards = "cards 4 h100\nphase all 1 util=50 power=200 mem=100\n"

func indexedPod(job string, index int, suffix string) fakekube.Pod {
	name := fmt.Sprintf("%s-%d-%s", job, index, suffix)
	return fakekube.Pod{Namespace: "team", Name: name, UID: "uid-" + name, OwnerKind: "Job", OwnerName: job,
		Labels: map[string]string{
			"batch.kubernetes.io/job-completion-index": fmt.Sprint(index), "project": "llm", "secret": "no",
		}}
}

// wantOutcome takes "state exit ranks gpus", with - for an unknown exit code.
func wantOutcome(t *testing.T, r harness.Report, want string) {
	t.Helper()
	exit := "-"
	if r.ExitCode != nil {
		exit = fmt.Sprint(*r.ExitCode)
	}
	if got := fmt.Sprint(r.State, " ", exit, " ", r.RankCount, " ", *r.GPUCount); got != want {
		t.Errorf("%s: got %q, want %q", r.JobID, got, want)
	}
}

// wantTheSameCompacted compacts the store, all of which must be finished runs.
func (l *agentLab) wantTheSameCompacted(commands ...string) {
	l.T.Helper()
	reports := func() (all []string) {
		for _, command := range append(commands, "list", "fleet --by namespace") {
			all = append(all, l.Run(strings.Fields("gpureport "+command+" --format csv")...).Stdout)
		}
		return all
	}
	before := reports()
	l.Run("gpureport", "compact")
	if loose, _ := filepath.Glob(filepath.Join(l.Store, "*", "k8s-*", "*")); len(loose) > 0 {
		l.T.Errorf("not compacted: %v", loose)
	}
	if after := reports(); !slices.Equal(before, after) {
		l.T.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}

func TestTheAgentRecordsPodsByOwner(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, fourBusyCards)
	uuids := lab.uuids()
	lab.serve(append(lab.apiFlags(), "--pod-label", "project", "--no-export")...)
	lab.awaitValue(1, "gpuagent_driver_up")
	first, second, retry := indexedPod("train", 0, "a"), indexedPod("train", 1, "b"), indexedPod("train", 1, "c")
	web := fakekube.Pod{
		Namespace: "shop", Name: "web-5d8f-x", UID: "w", OwnerKind: "ReplicaSet", OwnerName: "web-5d8f",
		Labels: map[string]string{"pod-template-hash": "5d8f"},
	}
	lone := fakekube.Pod{Namespace: "lab", Name: "lone", UID: "l"}
	lab.runPod(first, uuids[0], uuids[1])
	lab.runPod(second, uuids[2])
	lab.runPod(web, uuids[3]+"::0")
	lab.runPod(lone, uuids[3]+"::1")
	if scrape := lab.awaitValue(4, "gpuagent_recordings"); len(scrape.find(gpuUtil)) > 0 {
		t.Error("--no-export exports")
	}
	lab.awaitLists(2)
	wantOutcome(t, lab.Show("train"), "running - 2 3")

	lab.endPod(second, 7, "Error")
	lab.runPod(retry, uuids[2])
	lab.awaitLists(3)
	lab.endPod(first, 0, "Completed")
	lab.endPod(retry, 0, "Completed")
	lab.endPod(lone, 137, "OOMKilled")
	web.Phase, web.ExitCode = "Failed", 143
	lab.api.Delete(web)
	lab.kubelet.Drop(web.Name)
	lab.awaitValue(0, "gpuagent_recordings")
	lab.stop()

	train := lab.Show("train")
	wantOutcome(t, train, "completed 0 2 3")
	harness.Near(t, "utilization", train.GPUUtilPct, 50, 0)
	harness.Near(t, "energy", train.EnergyJ, 200*train.MeasuredGPUSeconds,
		0.2+harness.CounterError(3, train.MeasuredGPUSeconds))
	if ranks := fmt.Sprint(train.GPUs[0].Ranks, train.GPUs[1].Ranks, train.GPUs[2].Ranks); ranks != "[0] [0] [1]" ||
		fmt.Sprint(train.Labels) != "map[project:llm]" || train.User != "team@k8s" {
		t.Errorf("ranks %s, labels %v, user %s", ranks, train.Labels, train.User)
	}
	harness.Contains(t, fmt.Sprint(train.Events), "container main ended with exit code 7 (Error)")
	harness.Contains(t, lab.Run("gpureport", "show", "lone").Stdout, "killed", "137", "out of memory", "time-slice")
	harness.Contains(t, lab.Run("gpureport", "show", "web").Stdout, "killed", "143", "deleted")
	if journals := lab.Files(".journal"); len(journals) > 0 || len(lab.Files(".parquet")) != 5 {
		t.Errorf("files: %v", lab.Files(""))
	}

	type usage struct {
		Key        string
		GPUSeconds float64 `json:"gpu_seconds"`
	}
	charged := map[string]float64{}
	for _, group := range harness.JSON[struct{ Groups []usage }](lab.Lab, "gpureport", "fleet", "--by", "namespace",
		"--format", "json").Groups {
		charged[group.Key] = group.GPUSeconds
	}
	shop, other := lab.Show("web"), lab.Show("lone")
	harness.Near(t, "the team's charge", new(charged["team"]), train.GPUSeconds, 0.001)
	last := max(shop.StartedAt.Sub(other.StartedAt).Seconds()+shop.DurationS, other.DurationS)
	harness.Near(t, "the shared card's charge", new(charged["shop"]+charged["lab"]),
		last+max(0, other.StartedAt.Sub(shop.StartedAt).Seconds()), 0.01)
	lab.wantTheSameCompacted("show train", "fleet --by label:project")

	// A Deployment's next pod joins the compacted run.
	web.Name, web.UID, web.Phase = "web-5d8f-y", "w2", ""
	lab.runPod(web, uuids[3]+"::2")
	lab.serve(lab.apiFlags()...)
	lab.awaitValue(50, gpuUtil, "pod="+web.Name)
	lab.awaitLog("recording a pod", 1)
	lab.endPod(web, 0, "Completed")
	lab.stop()
	if again := lab.Show("web"); again.RunID != shop.RunID || again.GPUSeconds <= shop.GPUSeconds {
		t.Errorf("the Deployment was %+v, and is %+v", shop, again)
	}
	lab.wantTheSameCompacted("show web")
}

func TestAPodWithAgentAndWrapperCountsOnce(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, fourBusyCards)
	uuids := lab.uuids()
	visible := []string{"0,1,2,3", "1", "2", "3"} // the first pod is privileged
	lab.serve(lab.apiFlags()...)
	pods := []fakekube.Pod{indexedPod("told", 0, "a"), indexedPod("untold", 1, "b"),
		{Namespace: "team", Name: "pt-worker-0", UID: "p", OwnerKind: "PyTorchJob", OwnerName: "pt", Rank: "1"},
		{Namespace: "team", Name: "lone", UID: "l"}}
	variables := []string{
		"POD_NAME=told-0-a POD_NAMESPACE=team NODE_NAME=n1 JOB_NAME=told JOB_UID=uid-told JOB_COMPLETION_INDEX=0",
		"HOSTNAME=untold-1 JOB_COMPLETION_INDEX=1",
		"HOSTNAME=pt-worker-0 MASTER_ADDR=pt-master-0 RANK=1 WORLD_SIZE=2", "HOSTNAME=its-own-choice",
	}
	for i, pod := range pods {
		lab.runPod(pod, uuids[i])
	}
	lab.awaitLog("recording a pod", len(pods))
	var wrappers []*harness.Process
	for i := range pods {
		// --env, and not KUBERNETES_SERVICE_HOST, so that nothing is learnt from a pod that the tests themselves run
		// in.
		wrappers = append(wrappers, lab.With(strings.Fields(variables[i])...).With("CUDA_VISIBLE_DEVICES="+visible[i]).
			Start("gpuwrap", "--env", "k8s", "--interval", "100ms", "--", "sh", "-c", "sleep 1; exit 3"))
	}
	for i, pod := range pods {
		wrappers[i].Wait()
		lab.endPod(pod, 3, "Error")
	}
	lab.stop()

	if runs := lab.List(); len(runs) != len(pods) {
		t.Fatalf("%d runs: %+v", len(runs), runs)
	}
	for i, rank := range []int{0, 1, 1, 0} {
		r := lab.Show(pods[i].Name)
		wantOutcome(t, r, "failed 3 1 1")
		harness.Near(t, "the GPU's time", &r.GPUSeconds, r.DurationS, 0.001)
		harness.Near(t, "energy", r.EnergyJ, 200*r.MeasuredGPUSeconds,
			0.2+harness.CounterError(2, r.MeasuredGPUSeconds))
		if r.MeasuredGPUSeconds > r.GPUSeconds || len(r.Command) != 3 || r.GPUs[0].Node != "n1" ||
			!slices.Equal(r.GPUs[0].Ranks, []int{rank}) {
			t.Errorf("%s: %+v", pods[i].Name, r)
		}
		if again := lab.Show(r.RunID); again.MeasuredGPUSeconds != r.MeasuredGPUSeconds || len(again.Command) != 3 {
			t.Errorf("%s is another run by its id: %+v", pods[i].Name, again)
		}
	}
	harness.Contains(t, lab.Run("gpureport", "ranks", "told").Stdout, "told-0-a  agent ", "told-0-a  wrap ")
	// Rank 0's wrapper told its user an id, which the agent need not share.
	_, hint, _ := strings.Cut(wrappers[3].Wait().Stderr, "gpureport show ")
	wantOutcome(t, lab.Show(strings.Fields(hint)[0]), "failed 3 1 1")
	lab.wantTheSameCompacted("show told", "show untold", "ranks pt", "show "+strings.Fields(hint)[0])
}

func TestARecordingOutlastsTheAgent(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, fourBusyCards)
	uuids := lab.uuids()
	long, short := indexedPod("long", 0, "a"), indexedPod("short", 0, "b")
	lab.runPod(long, uuids[0])
	lab.runPod(short, uuids[1])
	lab.serve(lab.apiFlags()...)
	lab.awaitValue(50, gpuUtil, "pod="+long.Name)
	lab.awaitLists(2)
	lab.stop()
	wantOutcome(t, lab.Show("long"), "running - 1 1")

	short.Phase, short.ExitCode, short.Cause = "Failed", 137, "DeadlineExceeded"
	lab.api.Put(short)
	lab.kubelet.Drop(short.Name)
	lab.serve(lab.apiFlags()...)
	lab.awaitValue(50, gpuUtil, "pod="+long.Name)
	lab.awaitLists(2)
	harness.Must(t, syscall.Kill(lab.agent.PID, syscall.SIGKILL))
	lab.agent.Wait()

	lab.serve(lab.apiFlags()...)
	lab.awaitValue(50, gpuUtil, "pod="+long.Name)
	lab.awaitLists(2)
	lab.endPod(long, 0, "Completed")
	lab.stop()
	r := lab.Show("long")
	wantOutcome(t, r, "completed 0 1 1")
	harness.Near(t, "the GPU's time", &r.GPUSeconds, r.DurationS, 0.001)
	harness.Contains(t, lab.Run("gpureport", "show", "short").Stdout, "killed", "time limit")
	got := lab.Numbers("SELECT count(DISTINCT recording_id) AS recordings, count(*) - count(DISTINCT (recording_id, " +
		"seq)) AS repeats FROM samples")
	if *got["recordings"] != 2 || *got["repeats"] != 0 || len(lab.Files(".journal")) > 0 ||
		strings.Count(fmt.Sprint(r.Events), "the agent was restarted") != 2 {
		t.Errorf("%g recordings with %g repeated ticks in %v; events: %v", *got["recordings"], *got["repeats"],
			lab.Files(""), r.Events)
	}
}

func TestPodsAreRecordedWithoutTheAPIServer(t *testing.T) {
	t.Parallel()
	lab := newAgentLab(t, "cards 1 h100\nmig 0 3g.40gb 1g.10gb\nphase all 1 power=200 mem=100")
	uuids := lab.uuids()
	lab.api.Forbidden.Store(true)
	first, second := indexedPod("train", 0, "a"), indexedPod("train", 1, "b")
	lab.runPod(first, uuids[0])
	lab.runPod(second, uuids[1])
	lab.serve(lab.apiFlags()...)
	lab.awaitLog("recording a pod", 2)
	if _, health := lab.get("/health"); !lab.scrape().is(0, "gpuagent_apiserver_up") ||
		!strings.Contains(health, "list and watch on pods") {
		t.Errorf("health is %s", health)
	}
	lab.Await("rows", func() bool {
		return len(lab.Files(".journal")) == 2 && lab.Show(second.Name).MeasuredGPUSeconds > 1
	})
	r := lab.Show(second.Name)
	harness.Near(t, "the energy of a pod on a card's second slice", r.EnergyJ, 200*r.MeasuredGPUSeconds, 0.2)

	// The owner is named late, and the earlier time joins its run.
	lab.api.Forbidden.Store(false)
	lab.awaitLog("recording a pod", 4)
	for _, pod := range []fakekube.Pod{first, second} {
		pod.Phase = "Succeeded"
		lab.api.Put(pod)
	}
	lab.awaitValue(0, "gpuagent_recordings")
	lab.stop()
	runs := lab.List()
	wantOutcome(t, runs[0], "completed 0 2 2")
	if len(runs) != 1 || runs[0].DurationS < 5 {
		t.Errorf("got %+v", runs)
	}
	harness.Near(t, "the card's energy", runs[0].EnergyJ, 200*runs[0].MeasuredGPUSeconds/2, 0.2)
	lab.wantTheSameCompacted("show train")
}
