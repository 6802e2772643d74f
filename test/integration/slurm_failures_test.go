//go:build integration

package integration

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// failingTraining has rank 1 fail in the midst of collectives, so that its peer fails too.
const failingTraining = `import ctypes, os, sys, time
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
for step in range(10**6):
    if step == 3 and sys.argv[1] == "run":
        with open(f"up-{os.environ['SLURM_JOB_ID']}-{dist.get_rank()}", "w") as up:
            up.write("up")
    elif step == 3 and dist.get_rank() == 1:
        if sys.argv[1] == "segfault":
            ctypes.string_at(0)
        raise ValueError("no such shard, with password=hunter2hunter2")
    dist.all_reduce(torch.ones(4))
    time.sleep(0.1)
`

// failingJob is a job on both nodes, and what must be said of it. Where it fails by itself, rank 1 does.
type failingJob struct {
	name, command, memory string
	// stop is what the admin does once the job runs, with $0 for its id.
	stop string
	// The first sentence begins with one text, and has the other.
	begins, has   string
	cause, reason string
	followers     int
}

const (
	// sleeps for long enough to be sampled before it says that it runs. It completes in a second attempt.
	sleeps = `sh -c '[ -z "$SLURM_RESTART_COUNT" ] || exit 0; sleep 1; ` +
		`echo up > up-$SLURM_JOB_ID-$SLURM_PROCID; exec sleep 600'`
	torchrunOnBoth = "sh -c 'exec pytorch/bin/python -m torch.distributed.run --nnodes=2 --node-rank=$SLURM_NODEID " +
		"--master-addr=n1 --master-port=$((29500 + SLURM_JOB_ID)) train.py %s'"
	urgentPartition = "PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE\n" +
		"PartitionName=urgent Nodes=n[1-2] PriorityTier=9"
)

func stoppedJob(reason, stop, words, cause string) failingJob {
	return failingJob{
		name: reason, command: sleeps, stop: stop, begins: "The job " + words, cause: cause, reason: reason,
	}
}

// Both the wrappers and the hooks record each job, in stores of their own, so that each can be asked alone.
func TestWhyJobsEnd(t *testing.T) {
	t.Parallel()
	torchrun := harness.Tool(t, "pytorch", "torchrun")
	site := hookedSite{slurmConf: "PrologFlags=Alloc\n" + urgentPartition, settings: quickHooks}
	slurm := harness.StartSlurm(t, fourCards,
		harness.SlurmOptions{ConstrainDevices: true, ConstrainMemory: true, Configure: site.install})
	// The installation may be in a home that the job's user cannot enter.
	slurm.Admin.Run("sh", "-c", `mkdir pytorch && mount --bind "$0" pytorch`, filepath.Dir(filepath.Dir(torchrun)))
	slurm.Write("train.py", failingTraining)
	slurm.Lab = slurm.With("OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo")

	ids := runFailingJobs(slurm,
		// Slurm looks at time limits twice a minute, so this goes first.
		stoppedJob("time_limit", "scontrol update jobid=$0 EndTime=now+1", "reached its time limit", "time_limit"),
		stoppedJob("cancelled", "scancel $0", "was cancelled", "cancelled"),
		stoppedJob("requeued", "scontrol requeuehold $0", "was requeued", "cancelled"),
		failingJob{
			name: "memory", command: `sh -c 'sleep 1; [ $SLURM_PROCID = 0 ] || exec tail /dev/zero'`, memory: "150M",
			begins: "Rank 1", has: "ran out of host memory and failed",
			cause: "host_out_of_memory", reason: "out_of_memory",
		},
		failingJob{
			name: "raise", command: fmt.Sprintf(torchrunOnBoth, "raise"), cause: "exception", followers: 1,
			begins: "Rank 1", has: "failed first with exit status 1: ValueError: no such shard, with password=***.",
		},
		failingJob{
			name: "segfault", command: fmt.Sprintf(torchrunOnBoth, "segfault"), cause: "signal", followers: 1,
			begins: "Rank 1", has: "failed first with SIGSEGV",
		})

	// In this order, since a released job may start at once, and then refuses the update.
	slurm.Admin.Run("sh", "-c", "scontrol update jobid=$0 StartTime=now && scontrol release $0", ids["requeued"])
	slurm.AwaitEnd(ids["requeued"])
	harness.Contains(t, slurm.Verdict(ids["requeued"]), "In attempt 0, the job was requeued", "Attempt 1 completed")
	if failure := slurm.Show(ids["requeued"]).Failure; failure != nil {
		t.Errorf("a run whose last attempt completed has the failure %+v", failure)
	}

	launcher := stoppedJob("cancelled", "scancel $0", "was cancelled", "cancelled")
	launcher.name, launcher.command = "launcher", fmt.Sprintf(torchrunOnBoth, "run")
	if report := slurm.Show(runFailingJobs(slurm, launcher)["launcher"]); report.State != "killed" {
		t.Errorf("torchrun was cancelled, and the run is %s with status %v", report.State, *report.ExitCode)
	}

	// These two would stop the other jobs too.
	runFailingJobs(slurm,
		stoppedJob("preempted", "sbatch -p urgent -N2 --gres=gpu:4 --wrap true", "was preempted", "cancelled"))
	runFailingJobs(slurm,
		stoppedJob("node_failure", "scontrol update nodename=n2 state=down reason=test", "lost a node", "node_failure"))
}

// runFailingJobs runs some side by side, checks what is said of them, and returns their ids by name.
func runFailingJobs(slurm *harness.Slurm, jobs ...failingJob) map[string]string {
	ids := map[string]string{}
	for _, job := range jobs {
		script := "srun gpuwrap --interval 200ms -- " + job.command
		if job.reason == "cancelled" {
			script = "trap : TERM; " + script // or srun dies before it has passed on the last lines
		}
		ids[job.name] = slurm.Submit("-N2", "--gres=gpu:1", "--requeue", "--mem="+cmp.Or(job.memory, "2G"),
			"-o", job.name+".out", "--wrap", script)
	}
	for _, job := range jobs {
		if job.stop != "" {
			slurm.AwaitFile("up-" + ids[job.name] + "-0")
			slurm.AwaitFile("up-" + ids[job.name] + "-1")
			slurm.Admin.Run("sh", "-c", job.stop, ids[job.name])
		}
	}
	for _, job := range jobs {
		id := ids[job.name]
		slurm.Await(job.name+" to end", func() bool {
			state := slurm.Try("squeue", "-h", "-j", id, "-o", "%T").Stdout
			return state == "" || job.stop != "" && strings.Contains(state, "PENDING")
		})
		// Slurm does not wait for a node that is down.
		slurm.Await("its recordings to end", func() bool {
			return slurm.With("GPUWRAP_CONFIG=site.conf").Show(id).State != "running"
		})
		job.check("the wrappers", slurm.Lab, id)
		job.check("the hooks", slurm.With("GPUWRAP_DIR=site"), id)
		job.check("both", slurm.With("GPUWRAP_CONFIG=site.conf"), id)
		// One line is the hooks', and another a wrapper's.
		output := slurm.Read(job.name + ".out")
		lines := strings.Count(output, "gpuwrap: "+job.begins)
		if lines == 0 || lines == 1 && (job.stop == "" || job.reason == "cancelled") {
			slurm.T.Errorf("%s has the wrong last lines:\n%s", job.name, output)
		}
	}
	return ids
}

func (job failingJob) check(source string, lab *harness.Lab, id string) {
	report, verdict := lab.Show(id), lab.Verdict(id)
	lab.T.Logf("by %s: %s", source, verdict)
	f, wrong := report.Failure, ""
	switch {
	case f == nil || f.Cause != job.cause || report.Verdict.EndReason != job.reason || report.Verdict.Inferred:
		wrong = "cause"
	case job.stop == "" && (f.Rank == nil || *f.Rank != 1 || len(f.Followers) != job.followers):
		wrong = "ranks"
	// Here torchrun calls both nodes localhost, and their output may be mixed.
	case job.stop == "" && f.Node != "n2" && (f.Node != "" || source != "the hooks"):
		wrong = "node"
	case !strings.HasPrefix(verdict, job.begins) || !strings.Contains(verdict, job.has):
		wrong = "first sentence"
	case !strings.Contains(fmt.Sprint(report.Findings), "{failed "):
		wrong = "findings"
	}
	if wrong != "" {
		lab.T.Errorf("by %s, %s has the wrong %s: %+v %+v", source, job.name, wrong, f, report.Verdict)
	}
}
