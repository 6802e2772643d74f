package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/gpuwrap/gpuwrap/test/fakekube"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

// agentLab is a node named n1, with a kubelet and an API server.
type agentLab struct {
	*harness.Lab
	kubelet *fakekube.Kubelet
	api     *fakekube.API
	agent   *harness.Process
	address string
	starts  int
}

func newAgentLab(t *testing.T, scenario string) *agentLab {
	lab := harness.New(t, scenario)
	lab = lab.With("NVMLSIM_NODE=n1", "GPUAGENT_CONTROL_SOCKET="+lab.Path("control.sock"))
	return &agentLab{
		Lab: lab, kubelet: fakekube.StartKubelet(t, lab.Path("kubelet.sock")), api: fakekube.StartAPI(t, "n1"),
	}
}

// command is serve with nothing left to a default outside the lab.
func (l *agentLab) command(flags ...string) []string {
	return append([]string{
		"gpuagent", "serve", "--node", "n1", "--interval", "100ms", "--pod-resources-socket", l.kubelet.Socket,
		"--slurm-jobs-dir", l.Path("jobs"),
	}, flags...)
}

func (l *agentLab) apiFlags() []string {
	return []string{
		"--api-server", l.api.URL, "--api-ca-file", l.Write("ca.crt", l.api.CA), "--api-token-file",
		l.Write("token", fakekube.Token+"\n"),
	}
}

func (l *agentLab) serve(flags ...string) {
	l.T.Helper()
	l.starts++
	log, err := os.Create(l.Path(fmt.Sprint("log", l.starts)))
	harness.Must(l.T, err)
	l.T.Cleanup(func() {
		if text, _ := os.ReadFile(log.Name()); l.T.Failed() {
			l.T.Logf("the agent's log:\n%s", text)
		}
		_ = log.Close()
	})
	command := l.Command(l.command(append(flags, "--address", "127.0.0.1:0")...)...)
	command.Stderr = log
	l.agent = l.StartCommand(command)
	l.Await("the agent to listen", func() bool {
		found := regexp.MustCompile(`listening address=(\S+)\n`).FindStringSubmatch(l.log())
		if found != nil {
			l.address = found[1]
		}
		return found != nil
	})
}

func (l *agentLab) log() string { return l.Read(fmt.Sprint("log", l.starts)) }

func (l *agentLab) awaitLog(part string, times int) {
	l.T.Helper()
	l.Await(fmt.Sprintf("%q in the log", part), func() bool { return strings.Count(l.log(), part) >= times })
}

// stop returns when all that the agent recorded is sealed.
func (l *agentLab) stop() {
	l.T.Helper()
	harness.Must(l.T, syscall.Kill(l.agent.PID, syscall.SIGTERM))
	if result := l.agent.Wait(); result.Code != 0 {
		l.T.Errorf("the agent ended with %v", result)
	}
}

func (l *agentLab) get(path string) (status int, body string) {
	l.T.Helper()
	response, err := (&http.Client{Timeout: harness.Patience}).Get("http://" + l.address + path)
	harness.Must(l.T, err)
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	harness.Must(l.T, err)
	return response.StatusCode, string(data)
}

type promSeries struct {
	name   string
	labels []string // as KEY=VALUE
	value  float64
}

type promScrape []promSeries

func (l *agentLab) scrape() (all promScrape) {
	l.T.Helper()
	_, body := l.get("/metrics")
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(body))
	harness.Must(l.T, err)
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			series := promSeries{name: name, value: metric.GetGauge().GetValue() + metric.GetCounter().GetValue()}
			for _, label := range metric.GetLabel() {
				series.labels = append(series.labels, label.GetName()+"="+label.GetValue())
			}
			all = append(all, series)
		}
	}
	return all
}

func (s promScrape) find(name string, labels ...string) promScrape {
	return slices.DeleteFunc(slices.Clone(s), func(series promSeries) bool {
		return series.name != name ||
			slices.ContainsFunc(labels, func(label string) bool { return !slices.Contains(series.labels, label) })
	})
}

// is reports whether there is one such series, with that value.
func (s promScrape) is(value float64, name string, labels ...string) bool {
	found := s.find(name, labels...)
	return len(found) == 1 && found[0].value == value
}

// awaitValue returns the scrape in which it came.
func (l *agentLab) awaitValue(value float64, name string, labels ...string) (scrape promScrape) {
	l.T.Helper()
	l.Await(fmt.Sprint(name, labels, " to be ", value), func() bool {
		scrape = l.scrape()
		return scrape.is(value, name, labels...)
	})
	return scrape
}

// awaitLists lets the agent hear from the kubelet so many more times, about a second apart.
func (l *agentLab) awaitLists(count int) {
	due := l.kubelet.Lists() + count
	l.Await("the agent to ask the kubelet", func() bool { return l.kubelet.Lists() >= due })
}

// uuids lists the cards' UUIDs, with a MIG card's slices in its place.
func (l *agentLab) uuids() (uuids []string) {
	type doctor struct{ GPUs []struct{ UUID string } }
	for _, gpu := range harness.JSON[doctor](l.Lab, "gpuwrap", "doctor", "--format", "json").GPUs {
		uuids = append(uuids, gpu.UUID)
	}
	return uuids
}

func (l *agentLab) runPod(pod fakekube.Pod, ids ...string) {
	l.api.Put(pod)
	l.kubelet.Admit(pod.Namespace, pod.Name, "nvidia.com/gpu", ids...)
}

// endPod leaves the pod in the kubelet's list, as an answer that is a moment old does.
func (l *agentLab) endPod(pod fakekube.Pod, exitCode int, reason string) {
	pod.Phase, pod.ExitCode, pod.Reason = "Failed", exitCode, reason
	if exitCode == 0 {
		pod.Phase = "Succeeded"
	}
	l.api.Put(pod)
	l.awaitLog(`msg="pod ended" pod=`+pod.Namespace+"/"+pod.Name+" ", 1)
}
