package envdetect

import (
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

func TestSlurmsCoresAndMemory(t *testing.T) {
	const uneven = "SLURM_JOB_NODELIST=n[1-3] SLURM_JOB_CPUS_PER_NODE=72(x2),36 SLURM_CPUS_ON_NODE=4 "
	for _, c := range []struct {
		env, node string
		want      Resources
	}{
		{uneven + "SLURM_MEM_PER_NODE=500", "n2", Resources{CPUs: 72, MemoryMiB: 500}},
		{uneven + "SLURM_MEM_PER_CPU=10", "n3", Resources{CPUs: 36, MemoryMiB: 360}},
		{uneven + "SLURM_MEM_PER_GPU=100", "alias", Resources{CPUs: 4, MemoryMiB: 200}},
		{"SLURM_CPUS_PER_TASK=3 SLURM_MEM_PER_CPU=10", "n1", Resources{CPUs: 3, CPUsPerTask: true}},
		{"SLURM_CPUS_ON_NODE=2 SLURM_MEM_PER_NODE=0", "n1", Resources{CPUs: 2}},
	} {
		task := record.Task{Orchestrator: record.Slurm, Node: c.node, GPUsOnNode: 2}
		if got := ResourcesOf(ParseEnv(strings.Fields(c.env)), task); got != c.want {
			t.Errorf("%s on %s: got %+v", c.env, c.node, got)
		}
	}
	if got := ResourcesOf(ParseEnv(strings.Fields(uneven)), record.Task{Orchestrator: record.Flux}); got.CPUs != 0 {
		t.Errorf("a Flux job inside Slurm has all of Slurm's cores: %+v", got)
	}
}
