package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// asPod needs a UID for each pod, or they would all find that of a pod in which the tests run.
func asPod(lab *harness.Lab, number int, variables string) *harness.Lab {
	return lab.With("KUBERNETES_SERVICE_HOST=127.0.0.1", fmt.Sprint("POD_UID=pod", number),
		fmt.Sprint("NVMLSIM_NODE=n", number), "GPUWRAP_INTERVAL=100ms").With(strings.Fields(variables)...)
}

func TestWrappedPodsJoinIntoOneRun(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		common string
		pods   []string // by rank
	}{
		"an Indexed Job": {"POD_NAMESPACE=team JOB_NAME=train JOB_UID=u",
			[]string{
				"NODE_NAME=a POD_NAME=train-0-x JOB_COMPLETION_INDEX=0",
				"NODE_NAME=b POD_NAME=train-1-y JOB_COMPLETION_INDEX=1",
			}},
		"one with no Downward API": {
			"", []string{"HOSTNAME=train-0 JOB_COMPLETION_INDEX=0", "HOSTNAME=train-1 JOB_COMPLETION_INDEX=1"},
		},
		"a JobSet": {
			"JOB_NAME=train JOB_UID=u",
			[]string{"POD_NAME=train-leader-0-0-x JOB_GLOBAL_INDEX=0 JOB_COMPLETION_INDEX=0",
				"POD_NAME=train-workers-0-0-y JOB_GLOBAL_INDEX=1 JOB_COMPLETION_INDEX=0",
				"POD_NAME=train-workers-0-1-z JOB_GLOBAL_INDEX=1 JOB_COMPLETION_INDEX=1"},
		},
		"a PyTorchJob": {
			"WORLD_SIZE=16 PET_NNODES=2",
			[]string{
				"HOSTNAME=train-master-0 MASTER_ADDR=localhost RANK=0",
				"HOSTNAME=train-worker-0 MASTER_ADDR=train-master-0 RANK=1",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lab := harness.New(t, "cards 1 h100\nphase all 1 util=50")
			var wrappers []*harness.Process
			for rank, variables := range c.pods {
				wrappers = append(wrappers, asPod(lab, rank, c.common+" "+variables).Start("gpuwrap", "--", "sh", "-c",
					harness.Until("end")+fmt.Sprint("; exit ", 7*(rank%2))))
			}
			lab.Await("every pod's GPU", func() bool {
				return len(lab.Files(".journal")) == len(c.pods) && len(lab.Show().GPUs) == len(c.pods)
			})
			lab.Write("end", "")
			for _, wrapper := range wrappers {
				wrapper.Wait()
			}
			r := lab.Show("train")
			wantOutcome(t, r, fmt.Sprint("failed 7 ", len(c.pods), " ", len(c.pods)))
			for _, recording := range harness.JSON[[]struct {
				Rank int    `json:"task_rank"`
				Pod  string `json:"pod_name"`
			}](lab, "gpureport", "ranks", "train", "--format", "json") {
				if !strings.Contains(c.pods[recording.Rank], "NAME="+recording.Pod+" ") {
					t.Errorf("%s is rank %d", recording.Pod, recording.Rank)
				}
			}
			if r.Orchestrator != "k8s" || strings.Contains(fmt.Sprint(r.Findings), "incomplete") {
				t.Errorf("%+v", r)
			}
		})
	}
}

func TestAPodIsWarnedOfAStoreThatVanishes(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	lab := asPod(harness.New(t, "cards 1 h100"), 0, "GPUWRAP_QUIET=1")
	// The mounts that a kubelet makes, in a namespace of the test's own.
	lab.Prefix = []string{"unshare", "--mount", lab.Write("pod", `#!/bin/sh -e
pod=pods/0b1c9f0e-5a52-4f6e-9d0c-3f1f4c2a7e11
mkdir -p $pod/volumes/kubernetes.io~empty-dir/scratch scratch host volume
touch $pod/etc-hosts
mount --bind $pod/etc-hosts /etc/hosts
mount --bind $pod/volumes/kubernetes.io~empty-dir/scratch scratch
mount --bind host volume
exec "$@"`)}
	result := lab.With("GPUWRAP_DIR="+lab.Path("scratch/runs")).Run("gpuwrap", "--", "sleep", "0.5")
	harness.Contains(t, result.Stderr, "emptyDir", "vanish with the pod", "GPUWRAP_DIR")
	if result := lab.With("GPUWRAP_DIR="+lab.Path("volume/runs")).Run("gpuwrap", "--", "sleep",
		"0.5"); strings.Contains(result.Stderr, "vanish") {
		t.Errorf("on a volume: %v", result)
	}
}
