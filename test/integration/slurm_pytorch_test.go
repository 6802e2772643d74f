//go:build integration

package integration

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// ddpTraining fits a line on all ranks, for long enough that a hook takes a sample at its default interval.
const ddpTraining = `import os, time
import torch
import torch.distributed as dist

def mark(line):
    if path := os.environ.get("GPUWRAP_MARKS"):
        with open(path, "a") as marks:
            print(line, file=marks)

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
if os.environ["LOCAL_RANK"] == "0":
    mark("train")
for step in range(60):
    x = torch.randn(32, 8)
    loss = torch.nn.functional.mse_loss(model(x), x.sum(1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    time.sleep(0.1)
assert loss.item() < 0.01, loss
with open(f"trained-{os.environ['SLURM_JOB_ID']}-{dist.get_rank()}", "w") as result:
    print(dist.get_world_size(), model.module.weight.tolist(), file=result)
dist.barrier()
dist.destroy_process_group()
`

func TestPyTorchDDPByPrefixAndByHooks(t *testing.T) {
	t.Parallel()
	torchrun := harness.Tool(t, "pytorch", "torchrun")
	slurm := hookedSite{scenario: fourCards, slurmConf: "PrologFlags=Alloc"}.start(t)
	// The installation may be in a home that the job's user cannot enter.
	slurm.Admin.Run("sh", "-c", `mkdir pytorch && mount --bind "$0" pytorch`, filepath.Dir(filepath.Dir(torchrun)))
	slurm.Write("train.py", ddpTraining)
	slurm.Lab = slurm.With("OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo")

	// The hooks stand aside for the first job, which leaves the prefix alone to record it.
	for _, c := range []struct{ source, prefix, meddle string }{{"wrap", "gpuwrap --", "exit 0"}, {"hook", "", ""}} {
		slurm.Write("meddle", c.meddle)
		job := slurm.Submit("-N2", "--ntasks-per-node=1", "--gpus-per-node=2", "-o", c.source+".out",
			"--wrap", "srun "+c.prefix+
				" pytorch/bin/python -m torch.distributed.run --nnodes=2 --nproc-per-node=2"+
				" --rdzv-backend=c10d --rdzv-id=$SLURM_JOB_ID --rdzv-endpoint=n1:$((29500 + SLURM_JOB_ID)) train.py")
		slurm.AwaitEnd(job)
		output, weights := slurm.Read(c.source+".out"), slurm.Read("trained-"+job+"-0")
		for rank := range 4 {
			if got := slurm.Read(fmt.Sprintf("trained-%s-%d", job, rank)); got != weights ||
				!strings.HasPrefix(got, "4 ") {
				t.Fatalf("%s: rank %d has %q, and rank 0 %q:\n%s", c.source, rank, got, weights, output)
			}
		}

		report, text := slurm.Show(job), slurm.Run("gpureport", "show", job).Stdout
		t.Log(text)
		wantCards(t, report, "n1:0 n1:1 n2:0 n2:1")
		harness.Contains(t, text, "completed", "4 of 4 allocated GPUs", "user nobody")
		if others := slurm.Number(
			fmt.Sprintf("count(*) FROM samples WHERE job_id = '%s' AND source <> '%s'", job, c.source)); others > 0 {
			t.Errorf("%s: %g rows have another source", c.source, others)
		}
		if report.DurationS < 6 || strings.Contains(output, "gpuwrap: warning") {
			t.Errorf("%s: the run lasted %g s, and said:\n%s", c.source, report.DurationS, output)
		}
		if c.source == "wrap" && (len(report.Phases) == 0 || report.Phases[len(report.Phases)-1].Name != "train") {
			t.Errorf("the workers' marks are missing: %+v", report.Phases)
		}
	}
}
