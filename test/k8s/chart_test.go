//go:build k8s

package k8s

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// testLabels has the labeller's DaemonSet from the main release, and installs its Job as another.
func testLabels(c *cluster) {
	c.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: plugin}, data: {any: "{version: v1, sharing: ` +
		`{timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 4}]}}}"}}`)
	c.helm("install", "once", shipped("helm/gpuwrap"), "--set",
		"agent.enabled=false,labeller.enabled=true,labeller.kind=Job,labeller.nodes={node1},labeller.fileName=once,"+
			"labeller.migStrategy=mixed,labeller.pluginConfig.configMap=plugin,labeller.pluginConfig.key=any")
	c.kubectl("wait", "--for=condition=Complete", "--timeout="+patience.String(), "--all", "jobs")
	const features = "k8s/etc/kubernetes/node-feature-discovery/features.d/"
	for name, replicas := range map[string]int{"gpuwrap": 1, "once": 4} {
		harness.Contains(c.T, c.AwaitFile(features+name), fmt.Sprint("nvidia.com/gpu.count=", cardCount),
			fmt.Sprint("nvidia.com/gpu.replicas=", replicas),
			"nvidia.com/gpu.family=hopper", "nvidia.com/gpu.product=Simulated-NVIDIA-H100")
	}
	harness.Contains(c.T, c.Read(features+"once"), "nvidia.com/mig.strategy=mixed")
}

// testChartVariants has the API server validate the settings that the test does not run.
func testChartVariants(c *cluster) {
	for settings, want := range map[string]string{
		"driver.mig=true,driver.runtimeClassName=nvidia,agent.record=false," +
			"nodeSelector.gpu=yes,imagePullSecrets[0].name=registry,image.tag=1": "SYS_ADMIN",
		"driver.hostLibraryPath=/opt/nvidia/lib64,agent.export=false,labeller.enabled=true," +
			"store.openToPods=false,podLabels.a=b,podAnnotations.c=d," +
			"agent.extraEnv[0].name=A,agent.extraEnv[0].value=b,push.url=https://example.com/runs," +
			"push.deleteAfter=0,push.extraEnv[0].name=A,priorityClassName=system-node-critical": "/opt/nvidia/lib64",
		"agent.record=false,agent.extraEnv[0].name=OTEL_EXPORTER_OTLP_ENDPOINT":                  "name: store",
		"push.url=kafka://broker:9093/gpus,push.secretName=login,push.filesSecretName=authority": "/etc/gpuwrap-push",
	} {
		manifest := c.helm("template", "variant", shipped("helm/gpuwrap"), "--set", settings)
		harness.Contains(c.T, manifest, want)
		c.kubectl("create", "--dry-run=server", "--validate=strict", "-f", c.Write("manifests/variant", manifest))
	}
}

// checkPrivileges looks at what the running agent may do, and not at what the chart says.
func (c *cluster) checkPrivileges() {
	status := c.kubectl("exec", "daemonset/gpuwrap-agent", "--", "cat", "/proc/1/status")
	harness.Contains(c.T, status, "gpuagent", "CapEff:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2")
	for line := range strings.Lines(
		c.kubectl("auth", "can-i", "--list", "--no-headers", "--as=system:serviceaccount:gpuwrap:gpuwrap")) {
		// Everyone may ask about themselves, and read the API's public paths.
		if words := strings.Join(strings.Fields(line), " "); !strings.HasPrefix(words, "self") &&
			!strings.HasPrefix(words, "[/") && words != "pods [] [] [list watch]" {
			c.T.Errorf("the agent may use %s", words)
		}
	}
	if restarts := c.kubectl("get", "pods", "--output=jsonpath={..restartCount}"); strings.Trim(restarts, "0 ") != "" {
		c.T.Errorf("the chart's containers have restarted %s times", restarts)
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	lab, helm := harness.New(t, ""), tool(t, "helm")
	lab.Run(helm, "lint", "--strict", shipped("helm/gpuwrap"))
	for settings, want := range map[string]string{
		"agent.export=false,agent.record=false":          "agent.enabled=false",
		"agent.export=false,serviceMonitor.enabled=true": "serviceMonitor needs",
		"agent.enabled=false,push.url=s3://runs":         "agent.enabled=true",
		"push.url=s3://runs,push.deleteAfter=3m":         "clear unit",
		"push.url=s3://runs,push.deleteAfter=30":         "clear unit",
		"push.url=kafka://broker,push.deleteAfter=7d":    "Kafka does not keep",
		"labeller.enabled=true,labeller.kind=Job":        "labeller.nodes",
		"labeller.enabled=true,labeller.kind=Pod":        "DaemonSet or Job",
	} {
		harness.Contains(t, lab.Try(helm, "template", shipped("helm/gpuwrap"), "--set", settings).Stderr, want)
	}
}
