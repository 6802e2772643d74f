//go:build k8s

package k8s

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func testdata(name string) string { return filepath.Join(harness.Root(), "test/k8s/testdata", name) }

// TestCluster installs the chart, runs the shipped examples side by side, each in a namespace of its own,
// and then loses the node.
func TestCluster(t *testing.T) {
	t.Parallel()
	began := time.Now()
	c := startCluster(t).in(t, "gpuwrap")
	step := func(name string) {
		t.Logf("%3.0f s, and %3.0f s of CPU in the cluster: %s", time.Since(began).Seconds(),
			c.cpuTime().Seconds(), name)
	}
	step("the node is ready")
	bucket := c.startBucket()
	c.defineKinds("monitoring.coreos.com/v1/ServiceMonitor", "monitoring.coreos.com/v1/PrometheusRule",
		"jobset.x-k8s.io/v1alpha2/JobSet", "kubeflow.org/v1/PyTorchJob")
	c.helm("install", "gpuwrap", shipped("helm/gpuwrap"), "--values", testdata("values.yaml"))
	c.startPrometheus()
	c.awaitRunning(2)
	c.awaitQuery(`DCGM_FI_DEV_GPU_UTIL{pod="", namespace=""}`, cardCount)
	c.startAdapter()
	step("the chart is installed, and scraped")

	t.Run("workloads", func(t *testing.T) {
		for namespace, test := range map[string]func(*cluster){
			"indexed-job": testIndexedJob, "jobset": testJobSet, "pytorchjob": testPyTorchJob,
			"unwrapped": testUnwrappedJob,
			"deleted":   testDeletedPod, "unsaved": testVanishingStore, "autoscaling": testAutoscaling,
			"labels": testLabels, "variants": testChartVariants,
		} {
			t.Run(namespace, func(t *testing.T) {
				t.Parallel()
				test(c.in(t, namespace))
			})
		}
	})
	step("the workloads are done")
	if t.Failed() {
		return
	}
	c.checkPrivileges()
	harness.Contains(t, c.kubectl("exec", "daemonset/gpuwrap-agent", "--", "gpureport", "fleet", "--by", "namespace"),
		"indexed-job", "unwrapped")
	c.checkWhoReadsTheStore()
	c.checkGPUOperator()
	step("the agent has left for a driver upgrade, and come back")
	c.checkLostNode(bucket)
	step("the bucket has everything")
}

const bucketURL = "s3://runs/cluster"

// startBucket runs a real S3 server beside the node. It returns a client's lab, with a store of its own.
func (c *cluster) startBucket() *harness.Lab {
	client := c.With("GPUWRAP_DIR=" + c.Path("pulled"))
	client.Prefix = []string{"nsenter", "--net=/proc/" + c.pid + "/ns/net", "--"}
	settings := client.StartS3(nodeIP, "runs").Env()
	c.kubectl("create", "secret", "generic", "bucket", "--from-env-file",
		c.Write("bucket.env", strings.Join(settings, "\n")))
	return client.With(settings...)
}

// defineKinds lets the API hold other projects' objects. Their controllers do not run here.
func (c *cluster) defineKinds(kinds ...string) {
	var definitions string
	for _, kind := range kinds {
		parts := strings.Split(kind, "/")
		definitions += fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[4]ss.%[1]s},
 spec: {group: %[1]s, scope: Namespaced, names: {kind: %[3]s, plural: %[4]ss},
        versions: [{name: %[2]s, served: true, storage: true,
            schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
`, parts[0], parts[1], parts[2], strings.ToLower(parts[2]))
	}
	c.create(definitions)
	c.kubectl("wait", "--for=condition=Established", "--all", "customresourcedefinitions")
}

// checkLostNode takes the chart away under a running job, as draining a spot node does, and wipes the node's store.
func (c *cluster) checkLostNode(bucket *harness.Lab) {
	spot := c.in(c.T.(*testing.T), "spot")
	spot.create(unwrappedJob(1))
	spot.awaitRunning(1)
	c.Await("a running job to reach the bucket", func() bool {
		bucket.Run("gpureport", "pull", bucketURL)
		return slices.ContainsFunc(listRuns(bucket), func(r run) bool {
			return r.Namespace == "spot" && r.MeasuredGPUSeconds > 0
		})
	})

	c.helm("uninstall", "gpuwrap")
	c.Await("the chart's pods to end", func() bool { return len(c.pods()) == 0 })
	const contents = `SELECT run_id, source, count(*) AS n, ` +
		`round(sum(energy_j)) AS joules FROM samples GROUP BY ALL ORDER BY ALL`
	want, job := c.Run("gpureport", "sql", "--format", "csv", contents).Stdout, c.runIn("indexed-job")
	report := c.Show(job.RunID)
	harness.Must(c.T, os.RemoveAll(c.Store))

	fresh := bucket.With("GPUWRAP_DIR=" + bucket.Path("fresh"))
	fresh.Run("gpureport", "pull", bucketURL)
	if got := fresh.Run("gpureport", "sql", "--format", "csv", contents).Stdout; got != want {
		c.T.Errorf("the bucket has\n%s\nand the node had\n%s", got, want)
	}
	pulled := fresh.Show(job.RunID)
	if toJSON(pulled.GPUs) != toJSON(report.GPUs) || pulled.State != "failed" || toJSON(pulled.ExitCode) != "7" {
		c.T.Errorf("from the bucket: %s\nfrom the node: %s", toJSON(pulled), toJSON(report))
	}
	c.T.Log("\n" + fresh.Run("gpureport", "list").Stdout + fresh.Run("gpureport", "fleet", "--by", "namespace").Stdout)
}
