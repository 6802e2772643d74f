//go:build k8s

package k8s

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

type run struct {
	harness.Report
	Namespace string `json:"namespace"`
}

func listRuns(lab *harness.Lab) []run {
	lab.T.Helper()
	return harness.JSON[[]run](lab, "gpureport", "list", "--format", "json")
}

// runs lists this namespace's.
func (c *cluster) runs() []run {
	return slices.DeleteFunc(listRuns(c.Lab), func(r run) bool { return r.Namespace != c.namespace })
}

func (c *cluster) runIn(namespace string) run {
	c.T.Helper()
	runs := slices.DeleteFunc(listRuns(c.Lab), func(r run) bool { return r.Namespace != namespace })
	if len(runs) != 1 {
		c.T.Fatalf("want one run in %s, got %s", namespace, toJSON(runs))
	}
	return runs[0]
}

// awaitEnd returns the namespace's one run, when all its recordings have ended.
func (c *cluster) awaitEnd() harness.Report {
	c.T.Helper()
	c.Await("the run to end", func() bool {
		return c.Number(
			fmt.Sprintf(
				"count(*) FROM ranks JOIN runs USING (run_id) WHERE namespace = '%s' AND ranks.state = 'running'",
				c.namespace)) == 0
	})
	return c.Show(c.runIn(c.namespace).RunID)
}

// awaitSamples waits until each source has recorded that many of the namespace's GPUs for a while.
func (c *cluster) awaitSamples(gpus int, sources ...string) {
	c.T.Helper()
	c.Await(fmt.Sprint("samples from ", sources), func() bool {
		return int(
			c.Number(fmt.Sprintf(`count(*) FROM (SELECT source, uuid FROM samples WHERE namespace = '%s' AND source `+
				`IN ('%s') GROUP BY ALL HAVING sum(duration_s) >= 2)`,
				c.namespace, strings.Join(sources, "', '")))) == gpus*len(sources)
	})
}

func (c *cluster) utilizationOf(uuid string) float64 { return utilization(slices.Index(c.cards, uuid)) }

// runToEnd lets running pods, given in the order of their ranks, be recorded and then exit.
// It checks that they are one run with their own GPUs.
func (c *cluster) runToEnd(pods []string, lastStatus int, sources ...string) harness.Report {
	c.T.Helper()
	rankOf := map[string]int{}
	for rank, pod := range pods {
		uuids := c.cardsOf(pod)
		for _, series := range c.awaitSeries(pod, uuids) {
			rankOf[series.Metric["UUID"]] = rank
			harness.Near(c.T, "scraped utilization", new(series.number()), c.utilizationOf(series.Metric["UUID"]), 0)
		}
	}
	c.awaitSamples(len(rankOf), sources...)
	for _, pod := range pods[:len(pods)-1] {
		c.finish(pod, 0)
	}
	c.finish(pods[len(pods)-1], lastStatus)

	report := c.awaitEnd()
	if report.Orchestrator != "k8s" || report.RankCount != len(pods) || len(report.GPUs) != len(rankOf) ||
		toJSON(report.GPUCount) != fmt.Sprint(len(rankOf)) ||
		toJSON(report.ExitCode) != fmt.Sprint(lastStatus) || (report.State == "completed") != (lastStatus == 0) {
		c.T.Errorf("want %d ranks, the GPUs %v and status %d; got %s", len(pods), rankOf, lastStatus, toJSON(report))
	}
	for _, gpu := range report.GPUs {
		if rank, given := rankOf[gpu.UUID]; !given || !slices.Equal(gpu.Ranks, []int{rank}) || gpu.Node != "node1" {
			c.T.Errorf("the ranks were given %v, but the report has %s", rankOf, toJSON(gpu))
		}
		harness.Near(c.T, "utilization", gpu.GPUUtilPct, c.utilizationOf(gpu.UUID), 0.001)
		span := c.Number(
			fmt.Sprintf("epoch(max(collected_at) - min(collected_at)) FROM samples WHERE run_id = '%s' AND uuid = '%s'",
				report.RunID, gpu.UUID))
		if gpu.MeasuredGPUSeconds > span+0.1 {
			c.T.Errorf("%s counts for %g s, and was recorded for %g s", gpu.UUID, gpu.MeasuredGPUSeconds, span)
		}
		harness.Near(c.T, "energy", gpu.EnergyJ, 300*gpu.MeasuredGPUSeconds,
			0.1+harness.CounterError(1, gpu.MeasuredGPUSeconds))
	}
	c.checkChargeback(report)
	return report
}

func (c *cluster) checkChargeback(report harness.Report) {
	type group struct {
		Key        string  `json:"key"`
		RunCount   int     `json:"run_count"`
		GPUSeconds float64 `json:"gpu_seconds"`
	}
	groups := harness.JSON[struct{ Groups []group }](c.Lab, "gpureport", "fleet", "--by", "namespace",
		"--format", "json").Groups
	at := slices.IndexFunc(groups, func(g group) bool { return g.Key == c.namespace })
	if at < 0 || groups[at].RunCount != 1 {
		c.T.Fatalf("want one run charged to %s, got %+v", c.namespace, groups)
	}
	harness.Near(c.T, "GPU time charged", &groups[at].GPUSeconds, report.GPUSeconds, 0.1)
}

func testIndexedJob(c *cluster) {
	c.kubectl("apply", "-f", shipped("examples/indexed-job.yaml"))
	slurm := harness.StartSlurm(c.T.(*testing.T), "cards 4 a100\nphase all 1 util=90 power=250\n",
		harness.SlurmOptions{})
	slurm.Run("srun", "--ntasks=2", "--gpus-per-task=2", "gpuwrap", "--dir", c.Store, "--run", "on-slurm",
		"--", "sleep", "2")

	pods := c.awaitRunning(2)
	c.awaitSeries(pods[0], c.cardsOf(pods[0]))
	c.checkDashboard()
	report := c.runToEnd(pods, 7, "wrap", "agent")
	if logs := c.logOf(pods[0]); strings.Contains(logs, "not persistent") || report.JobID != "train" {
		c.T.Errorf("job %q printed:\n%s", report.JobID, logs)
	}

	compared := harness.JSON[struct{ Runs []harness.Report }](c.Lab, "gpureport", "compare", "on-slurm", report.RunID,
		"--format", "json").Runs
	if len(compared) != 2 || compared[0].Orchestrator != "slurm" || compared[1].Orchestrator != "k8s" ||
		toJSON(compared[0].GPUCount) != "4" || toJSON(compared[1].GPUCount) != "4" {
		c.T.Fatalf("compare gave %s", toJSON(compared))
	}
	harness.Near(c.T, "utilization on Slurm", compared[0].GPUUtilPct, 90, 0.001)
	harness.Near(c.T, "utilization on Kubernetes", compared[1].GPUUtilPct, *report.GPUUtilPct, 0.001)
	c.T.Log("\n" + c.Run("gpureport", "show", report.RunID).Stdout + c.Run("gpureport", "ranks",
		report.RunID).Stdout + c.Run("gpureport", "compare", "on-slurm", report.RunID).Stdout)
}

// reconcile applies an example, and then does its controller's work by a jq program.
func (c *cluster) reconcile(kind string) {
	object := c.kubectl("create", "--output=json", "-f", shipped("examples/"+kind+".yaml"))
	c.create(c.Run("jq", "--from-file", testdata(kind+".jq"), c.Write("manifests/"+kind+".json", object)).Stdout)
}

func testJobSet(c *cluster) {
	c.reconcile("jobset")
	c.runToEnd(c.awaitRunning(2), 0, "wrap", "agent")
}

func testPyTorchJob(c *cluster) {
	c.reconcile("pytorchjob")
	c.runToEnd(c.awaitRunning(2), 0, "wrap", "agent")
}

// unwrappedJob has nothing of gpuwrap's. POD_NAME is for the test's workload.
func unwrappedJob(pods int) string {
	return fmt.Sprintf(
		`{apiVersion: batch/v1, kind: Job, metadata: {name: plain},
    spec: {completionMode: Indexed, completions: %[1]d, parallelism: %[1]d, backoffLimit: 0,
  template: {metadata: {labels: {team: vision, unasked: x}},
    spec: {restartPolicy: Never, containers: [{name: main, image: "registry.example.com/train:1",
    resources: {limits: {nvidia.com/gpu: 1}},
    env: [{name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}]}}}}`, pods)
}

func testUnwrappedJob(c *cluster) {
	c.create(unwrappedJob(2))
	report := c.runToEnd(c.awaitRunning(2), 3, "agent")
	if report.JobID != "plain" || report.Labels["team"] != "vision" || report.Labels["unasked"] != "" {
		c.T.Errorf("job %q has the labels %v", report.JobID, report.Labels)
	}
}

// loneJob is the shipped Indexed Job with one pod and one GPU, and with further replacements.
func (c *cluster) loneJob(replacements ...string) string {
	example, err := os.ReadFile(shipped("examples/indexed-job.yaml"))
	harness.Must(c.T, err)
	return strings.NewReplacer(append(replacements, ": 2", ": 1", `"2"`, `"1"`)...).Replace(string(example))
}

// testDeletedPod ends in SIGKILL, since the workload ignores TERM.
func testDeletedPod(c *cluster) {
	c.create(c.loneJob())
	pod := c.awaitRunning(1)[0]
	uuid := c.cardsOf(pod)[0]
	c.awaitSamples(1, "wrap", "agent")
	const wrappersRows = "count(*) FROM samples WHERE namespace = 'deleted' AND source = 'wrap'"
	before := c.Number(wrappersRows)
	c.kubectl("delete", "pod", pod, "--grace-period=1")
	report := c.awaitEnd()
	if after := c.Number(wrappersRows); after < before || report.State != "killed" || len(report.GPUs) != 1 ||
		report.GPUs[0].UUID != uuid {
		c.T.Fatalf("%g rows before and %g after; want a killed run on %s, got %s", before, after, uuid, toJSON(report))
	}
	harness.Near(c.T, "utilization", report.GPUUtilPct, c.utilizationOf(uuid), 0.001)
}

func testVanishingStore(c *cluster) {
	c.create(c.loneJob("hostPath: {path: /var/lib/gpuwrap, type: Directory}", "emptyDir: {}"))
	pod := c.awaitRunning(1)[0]
	c.Await("a warning", func() bool {
		return strings.Contains(c.logOf(pod), "warning: the store /var/lib/gpuwrap is not persistent")
	})
	c.awaitSamples(1, "agent")
	c.finish(pod, 0)
	c.awaitEnd()
}
