package kube

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

func parsePod(t *testing.T, text string) *Pod {
	t.Helper()
	pod := &Pod{}
	if err := json.Unmarshal([]byte(text), pod); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return pod
}

func TestAPodJoinsTheRunThatItsWrapperWould(t *testing.T) {
	const index = `"batch.kubernetes.io/job-completion-index":"2"`
	const jobSet = index + `,"batch.kubernetes.io/job-name":"set-w-1","jobset.sigs.k8s.io/jobset-name":"set"`
	for _, c := range []struct{ owner, labels, annotations, env, uid, want string }{
		{owner: "Job train", labels: index, uid: "owner", want: "train 2 "},
		{
			owner: "Job train", annotations: index, env: `{"name":"RANK","value":"$(JOB_COMPLETION_INDEX)"}`,
			uid: "owner", want: "train 2 ",
		},
		{
			owner:  "Job set-w-1",
			labels: jobSet + `,"jobset.sigs.k8s.io/jobset-uid":"set-uid","jobset.sigs.k8s.io/job-global-index":"4"`,
			uid:    "set-uid", want: "set 4 4",
		},
		{owner: "Job set-w-1", labels: jobSet, want: "set 2 set-w-1"},
		{
			owner: "PyTorchJob pt", labels: `"training.kubeflow.org/replica-index":"0"`,
			env: `{"name":"RANK","value":"1"}`, uid: "owner", want: "pt 1 ",
		},
		{owner: "PyTorchJob pt", labels: `"training.kubeflow.org/replica-index":"3"`, uid: "owner", want: "pt 3 "},
		{owner: "ReplicaSet web-5d8f", labels: `"pod-template-hash":"5d8f"`, uid: "owner", want: "web 0 "},
		{owner: "StatefulSet db", labels: `"apps.kubernetes.io/pod-index":"5"`, uid: "owner", want: "db 5 "},
		{owner: "Node n1", want: " 0 "},
	} {
		var kind, name string
		_, _ = fmt.Sscan(c.owner, &kind, &name)
		task := parsePod(t,
			fmt.Sprintf(`{"metadata":{"name":"p","namespace":"team","uid":"pod","labels":{%s},"annotations":{%s},
			"ownerReferences":[{"kind":"Workload","name":"other","uid":"other"},
				{"kind":%q,"name":%q,"uid":"owner","controller":true}]},
			"spec":{"containers":[{"env":[%s]}]}}`, c.labels, c.annotations, kind, name, c.env)).Task("n1")
		if got := fmt.Sprint(task.JobID, " ", task.TaskRank, " ", task.PodGroup); got != c.want || task.Node != "n1" ||
			task.PodUID != "pod" {
			t.Errorf("%s: got %q, want %q, in %+v", c.owner, got, c.want, task)
		}
		env := envdetect.Env{"POD_NAMESPACE": "team", "JOB_NAME": task.JobID, "JOB_UID": c.uid}
		if wrapper := envdetect.Detect(envdetect.Surroundings{Env: env},
			envdetect.Request{Force: record.Kubernetes, Unique: "pod"}); wrapper.RunID != task.RunID {
			t.Errorf("%s: the agent's run is %s, and the wrapper's %s", c.owner, task.RunID, wrapper.RunID)
		}
	}
}

func TestHowAPodEnded(t *testing.T) {
	ended := func(name string, code int, reason string) string {
		return fmt.Sprintf(`{"name":%q,"state":{"terminated":{"exitCode":%d,"reason":%q}}}`, name, code, reason)
	}
	containers := func(list string) string { return `"containerStatuses":[` + list + `]` }
	disrupted := func(status, reason string) string {
		return fmt.Sprintf(`,"conditions":[{"type":"DisruptionTarget","status":%q,"reason":%q}]`, status, reason)
	}
	terminated := containers(ended("main", 143, "Error"))
	for _, c := range []struct {
		status  string
		deleted bool
		want    string
	}{
		{status: containers(ended("sidecar", 1, "Error") + "," + ended("main", 0, "Completed")), want: "completed 0 "},
		{status: containers(ended("main", 0, "Completed") + "," + ended("second", 7, "Error")), want: "failed 7 "},
		{status: containers(ended("main", 139, "Error")), want: "failed 139 "},
		{status: containers(ended("main", 255, "Error")), want: "failed 255 "},
		{status: containers(ended("main", 137, "OOMKilled")), deleted: true, want: "killed 137 out_of_memory"},
		{status: containers(ended("main", 137, "ContainerStatusUnknown")), want: "killed - "},
		{
			status: `"initContainerStatuses":[` + ended("fetch", 0, "Completed") + "," + ended("copy", 2,
				"Error") + `]`, want: "failed 2 ",
		},
		{status: `"phase":"Succeeded"`, want: "completed 0 "},
		{status: containers(ended("main", 0, "Completed")), deleted: true, want: "completed 0 "},
		{status: terminated, deleted: true, want: "killed 143 deleted"},
		{status: `"phase":"Running"`, deleted: true, want: "killed - deleted"},
		{status: terminated + `,"reason":"DeadlineExceeded"`, want: "killed 143 time_limit"},
		{status: terminated + `,"reason":"Evicted"`, want: "killed 143 evicted"},
		{status: terminated + disrupted("True", "PreemptionByScheduler"), deleted: true, want: "killed 143 preempted"},
		{status: terminated + disrupted("True", "EvictionByEvictionAPI"), deleted: true, want: "killed 143 evicted"},
		{status: terminated + disrupted("True", "DeletionByPodGC"), deleted: true, want: "killed 143 deleted"},
		{status: terminated + disrupted("False", "PreemptionByScheduler"), want: "killed 143 "},
	} {
		pod := parsePod(t, `{"status":{`+c.status+`}}`)
		if c.deleted {
			pod.Metadata.DeletionTimestamp = new(time.Now())
		}
		end, code := pod.Ending([]string{"main", "second"}), "-"
		if end.ExitCode != nil {
			code = fmt.Sprint(*end.ExitCode)
		}
		if got := fmt.Sprint(end.State(), " ", code, " ", end.Reason); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.status, got, c.want)
		}
	}
}

func TestANameGoesToTheLatestPod(t *testing.T) {
	pod := func(uid string) *Pod {
		return parsePod(t, `{"metadata":{"namespace":"a","name":"db-0","uid":"`+uid+`"}}`)
	}
	var pods Pods
	name, now := PodName{"a", "db-0"}, time.Now()
	pods.Apply(PodNews{All: []*Pod{pod("old")}}, now)
	pods.Apply(PodNews{All: []*Pod{pod("new")}}, now)
	if !pods.ByUID("old").Gone() || pods.Named(name).Gone() || pods.Named(PodName{"b", "db-0"}) != nil {
		t.Errorf("after a listing without the old pod: %+v", pods.Named(name))
	}
	if !pods.Outdates(Claim{Pod: name, AskedAt: now.Add(-time.Second)}) ||
		pods.Outdates(Claim{Pod: name, AskedAt: now.Add(time.Second)}) {
		t.Error("only a claim from before the change is the old pod's")
	}
	pods.Apply(PodNews{Deleted: pod("new")}, now.Add(time.Minute))
	if last := pods.Named(name); last.Metadata.UID != "new" || !last.Gone() {
		t.Errorf("after both have gone: %+v", last)
	}
	pods.Apply(PodNews{}, now.Add(time.Hour))
	if pods.Named(name) != nil {
		t.Error("deleted pods are kept for ever")
	}
}
