//go:build k8s

package k8s

import (
	"crypto/tls"
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"text/template"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

var realAdapter = flag.String("adapter", "",
	"the path of prometheus-adapter; without it, a stand-in applies the chart's rule")

const customMetrics = "/apis/custom.metrics.k8s.io/v1beta1"

const adapterRegistration = `
{apiVersion: v1, kind: Service, metadata: {name: adapter}, spec: {ports: [{name: https, port: 443}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice,
    metadata: {name: adapter, labels: {kubernetes.io/service-name: adapter}},
 addressType: IPv4, ports: [{name: https, port: 8443}], endpoints: [{addresses: [` + nodeIP +
	`], conditions: {ready: true}}]}
---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta1.custom.metrics.k8s.io},
 spec: {group: custom.metrics.k8s.io, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100,
        service: {name: adapter, namespace: gpuwrap}, insecureSkipTLSVerify: true}}
`

// startAdapter serves the custom metrics API from Prometheus, by the rule that the chart installed.
func (c *cluster) startAdapter() {
	config := c.configMap("gpuwrap-adapter", "config.yaml")
	if *realAdapter != "" {
		kubeconfig := c.Getenv("KUBECONFIG")
		c.daemon(*realAdapter, "--config", c.Write("adapter.yaml", config), "--prometheus-url", prometheus,
			"--metrics-relist-interval=1s", "--metrics-max-age=1m",
			"--secure-port=8443", "--tls-cert-file=k8s/server.crt", "--tls-private-key-file=k8s/server.key",
			"--lister-kubeconfig", kubeconfig, "--authentication-kubeconfig", kubeconfig,
			"--authorization-kubeconfig", kubeconfig)
	} else {
		c.serveStandIn(config)
	}
	c.Await("the adapter", func() bool { return c.get("https://"+nodeIP+":8443"+customMetrics, &struct{}{}) == nil })
	c.create(adapterRegistration)
	c.Await("the custom metrics API", func() bool { return c.get(customMetrics, &struct{}{}) == nil })
}

func (c *cluster) serveStandIn(config string) {
	var parsed struct {
		Rules []struct {
			SeriesQuery  string `yaml:"seriesQuery"`
			MetricsQuery string `yaml:"metricsQuery"`
		}
	}
	harness.Must(c.T, yaml.Unmarshal([]byte(config), &parsed))
	rule := parsed.Rules[0]
	metricsQuery := template.Must(template.New("").Delims("<<", ">>").Parse(rule.MetricsQuery))

	routes := http.NewServeMux()
	routes.HandleFunc(customMetrics, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w,
			`{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "custom.metrics.k8s.io/v1beta1",
			"resources": [{"name": "pods/DCGM_FI_DEV_GPU_UTIL", "namespaced": true,
				"kind": "MetricValueList", "verbs": ["get"]}]}`)
	})
	routes.HandleFunc(customMetrics+"/namespaces/{namespace}/pods/*/{metric}",
		func(w http.ResponseWriter, r *http.Request) {
			namespace, metric := r.PathValue("namespace"), r.PathValue("metric")
			var query strings.Builder
			_ = metricsQuery.Execute(&query, map[string]string{
				"Series": metric, "GroupBy": "pod", "LabelMatchers": fmt.Sprintf("namespace=%q", namespace),
			})
			values, err := c.tryQuery(fmt.Sprintf("(%s) and on (pod) %s", &query, rule.SeriesQuery))
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadGateway)
				return
			}
			var items []string
			for _, value := range values {
				items = append(items, fmt.Sprintf(`{"describedObject": {"kind": "Pod", "namespace": %q, "name": %q}, `+
					`"metricName": %q, "timestamp": %q, "value": "%.0fm"}`,
					namespace, value.Metric["pod"], metric, time.Now().UTC().Format(time.RFC3339), 1000*value.number()))
			}
			_, _ = fmt.Fprintf(w,
				`{"kind": "MetricValueList", "apiVersion": "custom.metrics.k8s.io/v1beta1", "items": [%s]}`,
				strings.Join(items, ","))
		})
	listener := tls.NewListener(c.listen("8443"), &tls.Config{Certificates: []tls.Certificate{c.certificate("server")}})
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			routes.ServeHTTP(w, r)
		}))
	}()
}

type autoscalerStatus struct {
	DesiredReplicas int
	CurrentMetrics  []struct {
		Pods struct{ Current struct{ AverageValue string } }
	}
}

func (c *cluster) autoscaler(name string) autoscalerStatus {
	var autoscaler struct{ Status autoscalerStatus }
	harness.Must(c.T, c.get(
		"/apis/autoscaling/v2/namespaces/"+c.namespace+"/horizontalpodautoscalers/"+url.PathEscape(name), &autoscaler))
	return autoscaler.Status
}

func testAutoscaling(c *cluster) {
	c.kubectl("apply", "-f", shipped("examples/hpa.yaml"))
	first := c.awaitRunning(1)[0]
	uuid := c.cardsOf(first)[0]
	var status autoscalerStatus
	c.Await("the autoscaler to see the pod's load", func() bool {
		status = c.autoscaler("inference")
		return len(status.CurrentMetrics) == 1 &&
			status.CurrentMetrics[0].Pods.Current.AverageValue == fmt.Sprint(c.utilizationOf(uuid))
	})
	if status.DesiredReplicas != 1 || len(c.pods()) != 1 {
		c.T.Fatalf("scaled under a light load: %+v", status)
	}

	c.setUtilization(uuid, 95)
	replicas := c.awaitRunning(2)
	for _, name := range replicas {
		c.awaitSeries(name, c.cardsOf(name))
	}
	c.Await("the replicas to be one run", func() bool {
		runs := c.runs()
		return len(runs) == 1 && runs[0].GPUCount != nil && *runs[0].GPUCount >= 2
	})
	c.kubectl("delete", "-f", shipped("examples/hpa.yaml"))
	for _, pod := range c.pods() {
		c.Write("k8s/simulator/exit/"+pod.Metadata.Name, "0")
	}
	c.awaitEnd()
}
