package envdetect

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

func detectPod(variables, domain string) record.Task {
	s := Surroundings{
		Env: envOf("KUBERNETES_SERVICE_HOST=x " + variables), Hostname: "host", User: "root", PodDomain: domain,
	}
	return Detect(s, Request{Unique: variables})
}

func TestAPodsJobAndRank(t *testing.T) {
	const jobSet = "set.team.svc.cluster.local"
	long := strings.Repeat("j", 60)
	for _, c := range []struct{ variables, domain, want string }{
		{"HOSTNAME=lone", "", "job= rank=0/0 group=/0"},
		{"HOSTNAME=train-x7k2p JOB_NAME=train", "", "job=train rank=0/0 group=/0"},
		{"CONTROLLER_UID=u", "", "job=u rank=0/0 group=/0"},

		{"HOSTNAME=train-12 JOB_COMPLETION_INDEX=12", "", "job=train rank=12/0 group=/0"},
		{"HOSTNAME=train-12 JOB_COMPLETION_INDEX=2", "", "job= rank=2/0 group=/0"},
		{"HOSTNAME=train-1 JOB_COMPLETION_INDEX=1", "train.team.svc.cluster.local", "job=train rank=1/0 group=/0"},
		{"HOSTNAME=train-1 JOB_COMPLETION_INDEX=1 RANK=8 WORLD_SIZE=16", "", "job=train rank=1/0 group=/0"},
		{
			"HOSTNAME=train-1 JOB_COMPLETION_INDEX=1 RANK=9 WORLD_SIZE=16 TORCHELASTIC_RUN_ID=none", "",
			"job=train rank=9/16 group=/0",
		},
		{"POD_NAME=train-1-x7k2p JOB_COMPLETION_INDEX=1", "", "job=train rank=1/0 group=/0"},
		{"HOSTNAME=node-1 POD_NAME=train-1-x7k2p JOB_COMPLETION_INDEX=1", "", "job=train rank=1/0 group=/0"},
		{
			"HOSTNAME=" + long + "-1 POD_NAME=" + long[:55] + "-1-x7k2p JOB_COMPLETION_INDEX=1", "",
			"job=" + long + " rank=1/0 group=/0",
		},

		{"HOSTNAME=set-workers-1-2 JOB_COMPLETION_INDEX=2", jobSet, "job=set rank=2/0 group=set-workers-1/2"},
		{
			"POD_NAME=set-workers-1-2-x7k2p JOB_NAME=set JOB_COMPLETION_INDEX=2", "",
			"job=set rank=2/0 group=set-workers-1/2",
		},
		{
			"HOSTNAME=set-workers-1-0 JOB_NAME=set JOB_GLOBAL_INDEX=3 JOB_COMPLETION_INDEX=0", jobSet,
			"job=set rank=3/0 group=3/0",
		},
		{
			"HOSTNAME=set-workers-1-2 JOB_NAME=set-workers-1 JOB_COMPLETION_INDEX=2", jobSet,
			"job=set-workers-1 rank=2/0 group=/0",
		},
		{"HOSTNAME=set-workers-1-2 JOB_COMPLETION_INDEX=2 GPUWRAP_RANK=7", jobSet, "job=set rank=7/0 group=/0"},

		{"HOSTNAME=pt-master-0 MASTER_ADDR=localhost RANK=0 WORLD_SIZE=3", "", "job=pt rank=0/3 group=/0"},
		{
			"HOSTNAME=pt-worker-1 MASTER_ADDR=pt-master-0 RANK=2 WORLD_SIZE=24 PET_NODE_RANK=2 PET_NNODES=3", "",
			"job=pt rank=2/3 group=/0",
		},
		{
			"HOSTNAME=node POD_NAME=pt-worker-1 MASTER_ADDR=pt-master-0 RANK=2 WORLD_SIZE=3", "",
			"job=pt rank=2/3 group=/0",
		},
		{"HOSTNAME=pt-worker-1 PET_RDZV_ENDPOINT=pt-worker-0:23456 PET_NNODES=1:4", "", "job=pt rank=1/0 group=/0"},
		{"HOSTNAME=pt-worker-1 MASTER_ADDR=pt-master-0", "", "job=pt rank=2/0 group=/0"},
		{"HOSTNAME=queue-worker-1", "", "job= rank=0/0 group=/0"},
	} {
		task := detectPod(c.variables, c.domain)
		if got := fmt.Sprintf("job=%s rank=%d/%d group=%s/%d", task.JobID, task.TaskRank, task.WorldSize, task.PodGroup,
			task.PodIndex); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.variables, got, c.want)
		}
	}
}

func TestNamesakesInOtherNamespacesAreOtherRuns(t *testing.T) {
	run := func(index, domain string) string {
		return detectPod("HOSTNAME=train-"+index+" JOB_COMPLETION_INDEX="+index, domain).RunID
	}
	if first := run("0", "train.a.svc"); first != run("1", "train.a.svc") || first == run("0", "train.b.svc") {
		t.Error("a run with no UID must be its namespace and name")
	}
}

func TestWhatTheHostsFileSaysOfAPod(t *testing.T) {
	const uid = "0b1c9f0e-5a52-4f6e-9d0c-3f1f4c2a7e11"
	for mount, want := range map[string]string{
		"8:1 /var/lib/kubelet/pods/" + uid + "/etc-hosts /etc/hosts ext4": uid,
		"8:2 /pods/" + uid + "/etc-hosts /etc/hosts xfs":                  uid,
		"8:1 /var/lib/kubelet/pods/" + uid + "/etc-hosts /other ext4":     "",
		"8:1 /var/lib/docker/containers/abc/hosts /etc/hosts ext4":        "",
	} {
		if got := podUID(mountTable(mount)); got != want {
			t.Errorf("%s: got %q", mount, got)
		}
	}
	const hosts = "127.0.0.1\tlocalhost\n10.0.0.7\tset-w-0-1.set.team.svc.cluster.local\tset-w-0-1\n"
	if subdomain, namespace := splitPodDomain(podDomain(hosts, "set-w-0-1")); subdomain != "set" ||
		namespace != "team" {
		t.Errorf("got %q in %q", subdomain, namespace)
	}
	if subdomain, _ := splitPodDomain(podDomain("10.0.0.7 n1.rack.example.com n1", "n1")); subdomain != "" {
		t.Errorf("a node's domain gave %q", subdomain)
	}
}

func TestAStoreThatVanishesWithThePod(t *testing.T) {
	pod := mountTable("0:50 / / overlay",
		"8:1 /var/lib/kubelet/pods/u/volumes/kubernetes.io~empty-dir/scratch /scratch ext4",
		"0:51 / /memory tmpfs", "0:52 /containerd/sandboxes/abc/shm /dev/shm tmpfs", "0:20 /gpuwrap /host-run tmpfs",
		"8:1 /var/lib/gpuwrap /var/lib/gpuwrap ext4", "0:60 / /claim nfs4")
	inside := Surroundings{Env: Env{"KUBERNETES_SERVICE_HOST": "x"}}
	for store, want := range map[string]string{
		"/root/.local/share/gpuwrap": "own file system", "/scratch/runs": "emptyDir", "/memory": "memory",
		"/dev/shm/runs":      "memory",
		"/var/lib/gpuwrap-2": "own file system", "/var/lib/gpuwrap": "", "/claim/runs": "", "/host-run": "",
	} {
		got := Container{Mounts: pod, Store: store}.Cautions(inside, record.Task{}, "")
		if (len(got) == 0) != (want == "") ||
			len(got) > 0 && (!got[0].LosesData || !strings.Contains(got[0].Message, want)) {
			t.Errorf("%s: got %+v, want %q", store, got, want)
		}
	}
	unsure := Container{Mounts: mountTable("8:1 / / ext4"), Store: "/runs"}
	if got := unsure.Cautions(inside, record.Task{}, ""); len(got) != 1 || got[0].LosesData {
		t.Errorf("with only the variable to go by: %+v", got)
	}
}
