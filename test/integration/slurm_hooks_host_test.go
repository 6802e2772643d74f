//go:build integration

package integration

import (
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestHooksReadTheJobsCgroup(t *testing.T) {
	t.Parallel()
	site := hookedSite{scenario: fourCards, slurmConf: "PrologFlags=Alloc", settings: quickHooks}
	slurm := harness.StartSlurm(t, site.scenario,
		harness.SlurmOptions{ConstrainDevices: true, ConstrainMemory: true, Configure: site.install})
	slurm.Lab = slurm.With("GPUWRAP_CONFIG=" + slurm.Path("site.conf"))
	job := slurm.Submit("--gpus=1", "--cpus-per-task=3", "--mem=500", "--wrap",
		"{ head -c 100M /dev/zero; "+harness.Until("stop")+"; } | tail -c 100M >/dev/null")
	slurm.Await("the job's memory", func() bool {
		return len(slurm.List()) > 0 &&
			slurm.Number("count(*) FROM host WHERE source = 'hook' AND cgroup_mem_mib >= 100 AND cpu_wait_pct >= 0") > 0
	})
	slurm.Write("stop", "now")
	slurm.AwaitEnd(job)
	host := slurm.Show(job).Host
	harness.Near(t, "the limit", host.MemLimitMiB, 500, 0)
	harness.Near(t, "the peak", host.MemPeakMiB, 115, 0.15)
}
