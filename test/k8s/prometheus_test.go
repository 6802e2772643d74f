//go:build k8s

package k8s

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const prometheus = "http://127.0.0.1:9090"

// scrapeConfig is what the Prometheus Operator makes of a ServiceMonitor, with the labels that it gives every target.
const scrapeConfig = `
global: {evaluation_interval: 1s}
rule_files: [rules.json]
scrape_configs:
  - job_name: agent
    scrape_interval: %s
    kubernetes_sd_configs: [{role: endpoints, kubeconfig_file: k8s/kubeconfig}]
    relabel_configs:
      - {action: keep, source_labels: [__meta_kubernetes_endpoint_port_name], regex: %s}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
      - {source_labels: [__meta_kubernetes_pod_container_name], target_label: container}
      - {source_labels: [__meta_kubernetes_service_name], target_label: job}
`

// startPrometheus runs a real Prometheus by the chart's ServiceMonitor and PrometheusRule.
func (c *cluster) startPrometheus() {
	const objects = "/apis/monitoring.coreos.com/v1/namespaces/gpuwrap/"
	var monitor struct {
		Spec struct {
			Selector  struct{ MatchLabels map[string]string }
			Endpoints []struct {
				Port, Interval string
				Relabelings    []json.RawMessage
			}
		}
	}
	harness.Must(c.T, c.get(objects+"servicemonitors/gpuwrap", &monitor))
	endpoint := monitor.Spec.Endpoints[0]
	config := fmt.Sprintf(scrapeConfig, endpoint.Interval, endpoint.Port)
	for label, value := range monitor.Spec.Selector.MatchLabels {
		config += fmt.Sprintf(
			"      - {action: keep, source_labels: [__meta_kubernetes_service_label_%s], regex: %s}\n",
			strings.NewReplacer(".", "_", "/", "_").Replace(label), value)
	}
	for _, relabeling := range endpoint.Relabelings {
		config += fmt.Sprintf("      - %s\n", relabeling)
	}
	var rules struct{ Spec json.RawMessage }
	harness.Must(c.T, c.get(objects+"prometheusrules/gpuwrap", &rules))
	c.Write("rules.json", string(rules.Spec))
	c.daemon(tool(c.T, "prometheus"), "--config.file", c.Write("prometheus.yaml", config),
		"--storage.tsdb.path=/run/prometheus", "--web.listen-address=127.0.0.1:9090")
}

type sample struct {
	Metric map[string]string
	Value  [2]json.Number // the time and the value
}

func (s sample) number() float64 {
	number, _ := strconv.ParseFloat(string(s.Value[1]), 64)
	return number
}

func (c *cluster) tryQuery(promQL string) ([]sample, error) {
	var answer struct{ Data struct{ Result []sample } }
	err := c.get(prometheus+"/api/v1/query?query="+url.QueryEscape(promQL), &answer)
	return answer.Data.Result, err
}

// awaitQuery waits for a query to give that many series or more.
func (c *cluster) awaitQuery(promQL string, count int) (samples []sample) {
	c.T.Helper()
	c.Await(fmt.Sprintf("%d series of %s", count, promQL), func() bool {
		var err error
		samples, err = c.tryQuery(promQL)
		if err != nil && strings.Contains(err.Error(), `"errorType"`) {
			c.T.Fatal(err)
		}
		return len(samples) >= count
	})
	return samples
}

// awaitSeries checks that Prometheus gives a pod its own cards, and returns their series.
func (c *cluster) awaitSeries(pod string, uuids []string) []sample {
	c.T.Helper()
	samples := c.awaitQuery(fmt.Sprintf(`DCGM_FI_DEV_GPU_UTIL{namespace=%q, pod=%q, container!=""}`, c.namespace, pod),
		len(uuids))
	for _, sample := range samples {
		if !slices.Contains(uuids, sample.Metric["UUID"]) || len(samples) != len(uuids) {
			c.T.Fatalf("pod %s has %v, but its series are %v", pod, uuids, samples)
		}
	}
	return samples
}

func (c *cluster) configMap(name, key string) string {
	var configMap struct{ Data map[string]string }
	harness.Must(c.T, c.get("/api/v1/namespaces/gpuwrap/configmaps/"+name, &configMap))
	return configMap.Data[key]
}

// checkDashboard runs each query of the installed dashboard, with every variable on "All".
func (c *cluster) checkDashboard() {
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Name, Type, Query, AllValue string }
		}
	}
	harness.Must(c.T, json.Unmarshal([]byte(c.configMap("gpuwrap-dashboard", "gpuwrap.json")), &dashboard))
	values := []string{"$__rate_interval", "1m", "$__range", "1h"}
	var queries []string
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			values = append(values, "$"+variable.Name, variable.AllValue)
			arguments := strings.TrimSuffix(strings.TrimPrefix(variable.Query, "label_values("), ")")
			comma := strings.LastIndex(arguments, ", ")
			queries = append(queries, fmt.Sprintf(`count by (%[2]s) (%[1]s) unless on (%[2]s) vector(0)`,
				arguments[:comma], arguments[comma+2:]))
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	if len(queries) < 10 {
		c.T.Fatalf("found only %q in the dashboard", queries)
	}
	for _, query := range queries {
		c.awaitQuery(strings.NewReplacer(values...).Replace(query), 1)
	}
}

// promtool is Debian's: conda-forge's Prometheus comes without it.
func TestAlertRules(t *testing.T) {
	t.Parallel()
	lab, promtool := harness.New(t, ""), harness.Tool(t, "", "promtool")
	lab.Run(promtool, "check", "rules", "--lint-fatal", shipped("helm/gpuwrap/files/alerts.yaml"))
	tests := filepath.Join(harness.Root(), "test/k8s/testdata/alerts_test.yaml")
	lab.Run(promtool, "test", "rules", tests)

	rules, err := os.ReadFile(shipped("helm/gpuwrap/files/alerts.yaml"))
	harness.Must(t, err)
	cases, err := os.ReadFile(tests)
	harness.Must(t, err)
	for _, rule := range strings.Split(string(rules), "- alert: ")[1:] {
		harness.Contains(t, string(cases), "alertname: "+strings.Fields(rule)[0])
	}
}
