//go:build integration

package integration

import (
	_ "embed"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

//go:embed testdata/ddp_faults.py
var ddpFaults string

// A card is idle until its rank says otherwise. The energy counter could not follow that.
const followingCards = "cards 4 h100\nphase all 1 util=0 mem_util=0 mem=60000 power=75 sm=0 tensor=0 noise=1\n" +
	"call TotalEnergy all error=3\n"

// quickRules let the rules judge a few seconds of training.
const quickRules = "min_run = 4s\nhang_min = 3s\n"

// ddpCluster runs testdata/ddp_faults.py on real PyTorch and Slurm.
type ddpCluster struct{ *harness.Slurm }

// startDDPCluster calls prepare, unless it is nil, while the cluster can still inherit mounts.
func startDDPCluster(t *testing.T, prepare func(*harness.Lab)) ddpCluster {
	torchrun := harness.Tool(t, "pytorch", "torchrun")
	slurm := harness.StartSlurm(t, followingCards, harness.SlurmOptions{
		ConstrainDevices: true, ConstrainMemory: true, Configure: func(lab *harness.Lab) string {
			if prepare != nil {
				prepare(lab)
			}
			return ""
		},
	})
	// The installation may be in a home that the job's user cannot enter.
	slurm.Admin.Run("sh", "-c", `mkdir pytorch && mount --bind "$0" pytorch`, filepath.Dir(filepath.Dir(torchrun)))
	slurm.Write("train.py", ddpFaults)
	slurm.Write("rank.sh", `#!/bin/sh
export NVMLSIM_UTIL=$PWD/util-$SLURM_JOB_ID-$SLURMD_NODENAME
mkdir -p "$NVMLSIM_UTIL"
exec gpuwrap $WRAPPER_FLAGS -- pytorch/bin/python train.py "$@"
`)
	slurm.Lab = slurm.With("OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo", "GPUWRAP_INTERVAL=100ms",
		"GPUWRAP_REPORT_CONFIG="+slurm.Write("report.conf", quickRules))
	return ddpCluster{slurm}
}

// submit starts a rank on each node, with a card and two cores. Later options of sbatch override those.
func (c ddpCluster) submit(trainingFlags string, sbatch ...string) (job string) {
	c.T.Helper()
	return c.Submit(slices.Concat(
		[]string{"-N2", "--ntasks-per-node=1", "--gpus-per-node=1", "--cpus-per-task=2", "--mem=2048", "-o", "%j.out"},
		sbatch, []string{"--wrap", "srun --gpus-per-task=1 ./rank.sh " + trainingFlags})...)
}

// finished waits for a job that must train to its end, and reports on it.
func (c ddpCluster) finished(job string) harness.Report {
	c.T.Helper()
	c.AwaitEnd(job)
	if output := c.Read(job + ".out"); !strings.Contains(output, "rank 0 trained") {
		c.T.Fatalf("job %s did not train:\n%s", job, output)
	}
	return c.Show(job)
}
