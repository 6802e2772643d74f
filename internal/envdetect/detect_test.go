package envdetect

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

func detect(env Env, lineage ...Process) record.Task {
	return Detect(Surroundings{
		Env: env, Lineage: lineage, Hostname: "host", User: "me", ServiceAccountNamespace: "team",
	}, Request{Unique: fmt.Sprint(env)})
}

func identity(t record.Task) string {
	return fmt.Sprintf("%s job=%s step=%s try=%d rank=%d/%d node=%s", t.Orchestrator, t.JobID, t.StepID, t.Attempt,
		t.TaskRank, t.WorldSize, t.Node)
}

func TestIdentityOfRecordedTasks(t *testing.T) {
	for file, want := range map[string]string{
		"slurm24.11-cgroup-batch-step-all-n2-r2":            "slurm job=18 step=0 try=0 rank=2/4 node=n2",
		"slurm24.11-open-batch-script-n1-r0":                "slurm job=18 step=batch try=0 rank=0/0 node=n1",
		"slurm24.11-cgroup-salloc-shell-login1":             "slurm job=19 step= try=0 rank=0/0 node=host",
		"slurm24.11-cgroup-het-srun-n2-r1":                  "slurm job=10 step=0 try=0 rank=1/3 node=n2",
		"flux0.88-batch-script":                             "flux job=ƒbUDJX11 step=batch try=0 rank=0/0 node=host",
		"flux0.88-batch-step-r1":                            "flux job=ƒbUDJX11 step=ƒbTUJsq try=0 rank=1/2 node=host",
		"flux0.88-stale-r0":                                 "flux job=ƒ4UjFH2P step= try=0 rank=0/1 node=host",
		"flux0.88-in-slurm22.05-cgroup-configured-g1-n2-r2": "flux job=ƒS9ppJK step= try=0 rank=2/4 node=host",
	} {
		if got := identity(detect(recorded(t, file+".env"))); got != want {
			t.Errorf("%s:\n got %s\nwant %s", file, got, want)
		}
	}
	if task := detect(recorded(t, "slurm24.11-cgroup-array-5-n1-r0.env")); task.ArrayJobID != "20" ||
		task.ArrayTaskID != "5" || task.Partition != "p" || task.User != "nobody" {
		t.Errorf("%+v", task)
	}
	if task := detect(recorded(t, "slurm24.11-open-requeue1-step-n1-r0.env")); task.Attempt != 1 {
		t.Errorf("%+v", task)
	}
}

func TestIdentity(t *testing.T) {
	for variables, want := range map[string]string{
		"SLURM_JOB_ID=1 SLURM_STEP_ID=-5 SLURM_PROCID=0 SLURM_NTASKS=8": "slurm job=1 " +
			"step=batch try=0 rank=0/0 node=host",
		"SLURM_JOB_ID=1 SLURM_STEP_ID=4294967290 SLURM_PROCID=0": "slurm job=1 " +
			"step=interactive try=0 rank=0/0 node=host",
		"SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_PROCID=1 OMPI_COMM_WORLD_RANK=5": "slurm job=1 " +
			"step=0 try=0 rank=5/0 node=host",
		"SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_PROCID=1 RANK=7 WORLD_SIZE=8 FLUX_JOB_ID=f1": "slurm job=1 " +
			"step=0 try=0 rank=1/0 node=host",
		"KUBERNETES_SERVICE_HOST=x HOSTNAME=train-1 JOB_COMPLETION_INDEX=1 NODE_NAME=gke": "k8s job=train " +
			"step= try=0 rank=1/0 node=gke",
		"KUBERNETES_SERVICE_HOST=x JOB_NAME=pt RANK=3 WORLD_SIZE=4": "k8s job=pt " +
			"step= try=0 rank=3/4 node=host",
		"PMI_RANK=2 PMI_SIZE=4":               "standalone job= step= try=0 rank=2/4 node=host",
		"GPUWRAP_RANK=3 GPUWRAP_WORLD_SIZE=4": "standalone job= step= try=0 rank=3/4 node=host",
	} {
		if got := identity(detect(envOf(variables))); got != want {
			t.Errorf("%s:\n got %s\nwant %s", variables, got, want)
		}
	}
	if task := detect(envOf("KUBERNETES_SERVICE_HOST=x HOSTNAME=p")); task.PodName != "p" || task.Namespace != "team" {
		t.Errorf("%+v", task)
	}
}

func TestTheNearestSchedulerWins(t *testing.T) {
	env := envOf("SLURM_JOB_ID=1 SLURM_TASK_PID=20 FLUX_JOB_ID=f1 FLUX_TASK_RANK=0")
	if got := detect(env, Process{PID: 30}, Process{PID: 20},
		Process{Name: "flux-shell"}).Orchestrator; got != record.Slurm {
		t.Errorf("srun inside Flux is %s", got)
	}
	if got := detect(env, Process{PID: 30}, Process{Name: "flux-shell"}, Process{PID: 20},
		Process{Name: "slurmstepd"}).Orchestrator; got != record.Flux {
		t.Errorf("Flux inside srun is %s", got)
	}
}

func TestWhatJoinsARun(t *testing.T) {
	const flux = "FLUX_JOB_NNODES=2 FLUX_JOB_ID="
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{"SLURM_JOB_ID=1 SLURM_STEP_ID=0", "SLURM_JOB_ID=1 SLURM_STEP_ID=1 SLURM_RESTART_COUNT=1", true},
		{"SLURM_JOB_ID=1 SLURM_CLUSTER_NAME=a", "SLURM_JOB_ID=1 SLURM_CLUSTER_NAME=b", false},
		{"SLURM_JOB_ID=b-1 SLURM_CLUSTER_NAME=a", "SLURM_JOB_ID=1 SLURM_CLUSTER_NAME=a-b", false},
		{flux + "ƒ1 FLUX_URI=local:///tmp/a/local-0", flux + "f1 FLUX_URI=local:///tmp/b/local-1", true},
		{
			"FLUX_JOB_NNODES=1 FLUX_JOB_ID=f1 FLUX_URI=local:///tmp/a/local-0",
			"FLUX_JOB_NNODES=1 FLUX_JOB_ID=f1 FLUX_URI=local:///tmp/b/local-0", false,
		},
		{"FLUX_ENCLOSING_ID=ƒa", flux + "ƒ1 FLUX_JOB_ID_PATH=/ƒa/ƒ1", true},
		{flux + "ƒ1 FLUX_JOB_ID_PATH=/ƒa/ƒ1", flux + "ƒ1 FLUX_JOB_ID_PATH=/ƒb/ƒ1", false},
		{"KUBERNETES_SERVICE_HOST=x JOB_UID=u POD_NAME=a", "KUBERNETES_SERVICE_HOST=x JOB_UID=u POD_NAME=b", true},
		{"KUBERNETES_SERVICE_HOST=x JOB_UID=u JOB_NAME=a", "KUBERNETES_SERVICE_HOST=x JOB_UID=v JOB_NAME=a", false},
		{"GPUWRAP_RANK=0", "GPUWRAP_RANK=1", false},
	} {
		if a, b := detect(envOf(c.a)).RunID, detect(envOf(c.b)).RunID; (a == b) != c.same {
			t.Errorf("%s is %s, and %s is %s", c.a, a, c.b, b)
		}
	}
	named := func(variables, unique string) string {
		return Detect(Surroundings{Env: envOf(variables)}, Request{RunName: "x", Unique: unique}).RunID
	}
	if named("GPUWRAP_RANK=0", "a") != named("GPUWRAP_RANK=1", "b") ||
		named("SLURM_JOB_ID=1", "a") == named("SLURM_JOB_ID=2", "a") {
		t.Error("a name must join ranks only where nothing identifies the job")
	}
}

func TestWrappingALauncher(t *testing.T) {
	for command, want := range map[string]string{
		"/usr/bin/srun -N2 a": "srun [", "env A=1 mpirun.openmpi a": "mpirun [", "flux run a": "flux run [",
		"flux jobs": "", "torchrun a.py": "", "python srun": "", "srunner": "",
	} {
		if got := ReachWarning(record.Task{}, nil, strings.Fields(command)); !strings.Contains(got, want) ||
			(got == "") != (want == "") {
			t.Errorf("%s: %q", command, got)
		}
	}
}

func FuzzDetect(f *testing.F) {
	f.Add("SLURM_JOB_ID=../1\nSLURM_GPUS=a:2,b\nSLURM_STEP_GPUS=9\nSLURM_STEP_ID=x")
	f.Add("FLUX_JOB_ID=ƒ\nFLUX_JOB_ID_PATH=//")
	f.Add("KUBERNETES_SERVICE_HOST=x\nJOB_COMPLETION_INDEX=-1\nRANK=1\nTORCHELASTIC_RUN_ID=none")
	plain := regexp.MustCompile(`^[a-z0-9]+-[\w-]{1,60}$`)
	f.Fuzz(func(t *testing.T, variables string) {
		env := ParseEnv(strings.Split(variables, "\n"))
		task := detect(env)
		if _, chosen := choose(env, cardsOf("0,1")); !plain.MatchString(task.RunID) || task.TaskRank < 0 ||
			chosen.Reason == "" {
			t.Errorf("%+v %+v", task, chosen)
		}
	})
}
