//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/fakekube"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestOTLPReachesPrometheusAfterAnOutageAndAKill(t *testing.T) {
	t.Parallel()
	relay := filepath.Join(t.TempDir(), "otlprelay")
	output, err := exec.Command("go", "build", "-C", "testdata/otlprelay", "-o", relay, ".").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, protocol := range []string{"http/protobuf", "http/json"} {
		t.Run(protocol, func(t *testing.T) { testOTLP(t, relay, protocol) })
	}
}

func testOTLP(t *testing.T, relay, protocol string) {
	lab := harness.New(t, "cards 2 h100\nmig 1 3g.40gb@2/0 1g.10gb@9/0\nphase all 1 util=50 power=200 mem=100")
	program := harness.Tool(t, "", "prometheus")
	receiver, server, own := freeLoopbackAddress(t), freeLoopbackAddress(t), freeLoopbackAddress(t)
	kubelet := fakekube.StartKubelet(t, lab.Path("kubelet.sock"))
	kubelet.Admit("vision", "train", "nvidia.com/gpu", "0")
	sending := lab.With("OTEL_EXPORTER_OTLP_ENDPOINT=http://"+receiver+"/api/v1/otlp",
		"OTEL_METRIC_EXPORT_INTERVAL=200",
		"OTEL_RESOURCE_ATTRIBUTES=k8s.cluster.name=lab%201", "OTEL_EXPORTER_OTLP_COMPRESSION=gzip",
		"OTEL_EXPORTER_OTLP_PROTOCOL="+protocol, "GPUAGENT_CONTROL_SOCKET="+lab.Path("control.sock"),
	)
	serve := []string{"gpuagent", "serve", "--node", "n1", "--interval", "100ms", "--no-export", "--no-record",
		"--address", own, "--pod-resources-socket", kubelet.Socket, "--slurm-jobs-dir", lab.Path("jobs")}
	agent := sending.Start(serve...)
	awaitOwn := func(path, part string) {
		lab.Await(part, func() bool { _, reply := fetch("http://"+own+path, ""); return strings.Contains(reply, part) })
	}
	awaitOwn("/health", "the OTLP receiver: cannot reach "+receiver)
	downAt := time.Now()
	lab.AwaitFile("store/.otlp-n1-" + fmt.Sprint(os.Geteuid()) + ".backlog")
	harness.Must(t, syscall.Kill(agent.PID, syscall.SIGKILL))
	agent.Wait()
	agent = sending.Start(serve...)

	lab.Start(relay, receiver, "http://"+server+"/api/v1/write")
	lab.Start(program, "--config.file", lab.Write("prometheus.yml", "{}"), "--web.listen-address", server,
		"--web.enable-remote-write-receiver", "--storage.tsdb.path", lab.Path("tsdb"))
	awaitOwn("/metrics", "\ngpuagent_otlp_up 1")
	for query, want := range map[string]string{
		`hw_gpu_utilization_ratio{hw_gpu_task="general",k8s_namespace_name="vision",k8s_pod_name="train"}`: "0.5",
		`hw_gpu_memory_usage_bytes{k8s_pod_name="train",hw_type="gpu",job="gpuagent",instance="n1"}`:       "104857600",
		`count(hw_gpu_memory_usage_bytes{hw_parent!=""})`:                                                  "2",
		`sum(max by (hw_id) (hw_power_watts))`:                                                             "400",
		`count(count by (hw_id) (hw_energy_joules_total))`:                                                 "2",
		`target_info{k8s_cluster_name="lab 1",host_name="n1"}`:                                             "1",
		fmt.Sprintf(`count(gpuagent_driver_up @ %.3f)`, float64(downAt.UnixMilli())/1000):                  "1",
	} {
		lab.Await(query+" to be "+want, func() bool {
			status, reply := fetch("http://"+server+"/api/v1/query?query="+url.QueryEscape(query), "")
			return status == http.StatusOK && strings.Contains(reply, `,"`+want+`"]`)
		})
	}
	harness.Must(t, syscall.Kill(agent.PID, syscall.SIGTERM))
	if result := agent.Wait(); result.Code != 0 {
		t.Error(result)
	}
}
