package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// crowd keeps four processes ready to run until the file stop appears.
const crowd = "for i in 1 2 3 4; do (until [ -e stop ]; do :; done) & done; wait"

func oneCore(t *testing.T) string {
	var allowed unix.CPUSet
	harness.Must(t, unix.SchedGetaffinity(0, &allowed))
	core := 0
	for !allowed.IsSet(core) {
		core++
	}
	return strconv.Itoa(core)
}

func findingOf(t *testing.T, report harness.Report, kind string) (words string, lost *float64) {
	t.Helper()
	for _, f := range report.Findings {
		if f.Kind == kind {
			return f.Message + " " + f.Advice, f.LostGPUSeconds
		}
	}
	t.Fatalf("no %s in %+v", kind, report.Findings)
	return "", nil
}

func TestACrowdedCoreIsNamedInShowAndInFleet(t *testing.T) {
	lab := newLab(t, "cards 1 h100\nphase all 1 util=20 mem=70000 power=150 noise=2\n")
	lab = lab.With("GPUWRAP_INTERVAL=100ms", "GPUWRAP_REPORT_CONFIG="+lab.Write("report.conf", "min_run = 2s\n"))
	start := func(lab *harness.Lab, run string) *harness.Process {
		return lab.Start("taskset", "-c", oneCore(t), "gpuwrap", "--run", run, "--", "sh", "-c", crowd)
	}
	jobs := []*harness.Process{start(lab, "gpu"), start(lab.With("CUDA_VISIBLE_DEVICES=-1"), "cpu")}
	lab.Await("three seconds of each", func() bool {
		return lab.Number("count(*) FROM (SELECT run_name FROM host WHERE cpu_wait_pct > 0 "+
			"GROUP BY ALL HAVING sum(duration_s) > 3)") == 2
	})
	lab.Write("stop", "now")
	for _, job := range jobs {
		job.Wait()
	}

	words, _ := findingOf(t, lab.Show("cpu"), "cpu_starved")
	harness.Contains(t, words, "ready to run on 1 core")
	harness.Contains(t, lab.Run("gpureport", "show", "cpu").Stdout, "efficiency on 1 core", "Host memory")
	report := lab.Show("gpu")
	_, lost := findingOf(t, report, "cpu_starved")
	harness.Near(t, "the time lost", lost, 0.8*report.GPUSeconds, 0.3)
	words, twice := findingOf(t, report, "low_utilization")
	if twice != nil || !strings.Contains(words, "cpu_starved") {
		t.Errorf("low_utilization keeps its time, or names no cause: %s", words)
	}
	harness.Near(t, "the efficiency", report.Host.CPUEfficiencyPct,
		lab.Number("weighted_mean(job_cpu_pct, duration_s) FROM host WHERE run_name = 'gpu'"), 0.001)

	lab.Run("find", lab.Store, "-type", "f", "-exec", "touch", "-d", "1 hour ago", "{}", "+")
	wantCompacted(lab, compacted{Runs: 2, Files: 2})
	harness.Contains(t, lab.Run("gpureport", "fleet").Stdout, "cpu_starved")
	_, after := findingOf(t, lab.Show("gpu"), "cpu_starved")
	harness.Near(t, "the time lost, once compacted", after, *lost, 0)
}

func TestRanksOnANodeCountTheirAllocationOnce(t *testing.T) {
	lab := newLab(t, twoCards).With("GPUWRAP_INTERVAL=100ms", "CUDA_VISIBLE_DEVICES=-1", "SLURM_JOB_ID=7",
		"SLURM_STEP_ID=0", "SLURM_NTASKS=3", "SLURM_JOB_NODELIST=n[1-2]", "SLURM_JOB_CPUS_PER_NODE=6,4",
		"SLURM_MEM_PER_NODE=400")
	var ranks []*harness.Process
	for rank, node := range []string{"n1", "n1", "n2"} {
		task := lab.With(fmt.Sprint("SLURM_PROCID=", rank), "SLURMD_NODENAME="+node)
		ranks = append(ranks, task.Start("gpuwrap", "--",
			"sh", "-c", "{ head -c 50M /dev/zero; "+harness.Until("stop")+"; } | tail -c 50M >/dev/null"))
	}
	lab.Await("every rank's memory", func() bool {
		return lab.Number("count(DISTINCT task_rank) FROM host WHERE job_rss_mib >= 50 AND job_cpu_pct >= 0") == 3
	})
	lab.Write("stop", "now")
	for _, rank := range ranks {
		rank.Wait()
	}
	host := lab.Show("7").Host
	harness.Near(t, "cores", host.CPUsAllocated, 10, 0)
	harness.Near(t, "the limit", host.MemLimitMiB, 400, 0)
	harness.Near(t, "the peak of n1", host.MemPeakMiB, 115, 0.15)

	var figures map[string]*float64
	shown := harness.JSON[map[string]json.RawMessage](lab, "gpureport", "show", "--format", "json", "--no-findings")
	harness.Must(t, json.Unmarshal(shown["host"], &figures))
	keys := strings.Join(slices.Sorted(maps.Keys(figures)), " ")
	if keys != "cpu_efficiency_pct cpus_allocated mem_limit_mib mem_peak_mib" || figures["cpu_efficiency_pct"] == nil {
		t.Errorf("host is %s", shown["host"])
	}
}

func TestALinkThatGoesDownIsReported(t *testing.T) {
	const port = "host/sys/class/infiniband/mlx5_0/ports/1/counters/"
	lab := newLab(t, twoCards).With("GPUWRAP_INTERVAL=200ms")
	harness.WriteFiles(t, lab.Dir, map[string]string{
		port + "port_rcv_data": "5\n", port + "port_xmit_data": "5\n", port + "link_downed": "3\n",
	})
	job := lab.Start("gpuwrap", "--", "sh", "-c", harness.Until("stop")+"; echo 4 >new; mv new "+port+"link_downed; "+
		harness.Until("stop-again"))
	lab.Await("the counters", func() bool { return lab.Number("count(fabric_link_downs) FROM host") > 0 })
	lab.Write("stop", "now")
	lab.Await("the count", func() bool { return lab.Number("sum(fabric_link_downs) FROM host") > 0 })
	lab.Write("stop-again", "now")
	job.Wait()
	words, _ := findingOf(t, lab.Show(), "fabric")
	harness.Contains(t, words, "1 time that a link went down")
}
