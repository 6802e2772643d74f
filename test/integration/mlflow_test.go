//go:build integration

package integration

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

type mlflowLab struct {
	*harness.Lab
	t   *testing.T
	url string
}

type mlflowRun struct {
	Info struct {
		ID     string `json:"run_id"`
		Status string
	}
	Data struct {
		Tags    []struct{ Key, Value string }
		Metrics []mlflowMetric
	}
}

type mlflowMetric struct {
	Key             string
	Value           any
	Step, Timestamp int64
}

// wasteful has one GPU of two that is never used.
func wasteful(id string) synth.Run {
	run := synth.Steady(id, 2, 2*time.Hour)
	run.Load = func(gpu int, _ float64) synth.Load { return []synth.Load{synth.Busy, {Temp: 30}}[gpu] }
	return run
}

func TestMLflow(t *testing.T) {
	t.Parallel()
	program, address := harness.Tool(t, "trackers", "mlflow"), freeLoopbackAddress(t)
	lab := harness.New(t, "cards 1 h100\nphase all 1 util=80 power=300 mem=1000")
	host, port, _ := net.SplitHostPort(address)
	lab.With("MLFLOW_DISABLE_TELEMETRY=true", "DO_NOT_TRACK=true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false",
		"PATH="+filepath.Dir(program)+":"+lab.Getenv("PATH"),
	).Start(program, "server", "--host", host, "--port", port, "--workers", "1",
		"--backend-store-uri", "sqlite:///mlflow.db", "--artifacts-destination", lab.Path("artifacts"))
	lab.AwaitFile("mlflow.db") // about halfway through its start
	lab.Await("MLflow", func() bool { status, _ := fetch("http://"+address+"/health", ""); return status == 200 })
	for name, test := range map[string]func(mlflowLab){
		"new run": testNewMLflowRun, "the job's run": testTheJobsMLflowRun, "faults": testMLflowFaults,
	} {
		t.Run(name, func(t *testing.T) {
			own := harness.New(t, lab.Read("scenario.sim"))
			test(mlflowLab{own.With("MLFLOW_TRACKING_URI=http://"+address, "MLFLOW_EXPERIMENT_NAME="+name),
				t, "http://" + address})
		})
	}
}

func (l mlflowLab) rest(method string) string { return l.url + "/api/2.0/mlflow/" + method }

func (l mlflowLab) runs() []mlflowRun {
	experiment := fetchJSON[struct{ Experiment map[string]any }](l.t,
		l.rest("experiments/get-by-name?experiment_name="+url.QueryEscape(l.Getenv("MLFLOW_EXPERIMENT_NAME"))), "")
	return fetchJSON[struct{ Runs []mlflowRun }](l.t, l.rest("runs/search"),
		fmt.Sprintf(`{"experiment_ids": [%q]}`, experiment.Experiment["experiment_id"])).Runs
}

// onlyRun also fails the test if any metric has a step twice.
func (l mlflowLab) onlyRun() (run mlflowRun, history map[string][]mlflowMetric) {
	l.t.Helper()
	runs, history := l.runs(), map[string][]mlflowMetric{}
	if len(runs) != 1 {
		l.t.Fatalf("want one run: %+v", runs)
	}
	for _, latest := range runs[0].Data.Metrics {
		history[latest.Key] = fetchJSON[struct{ Metrics []mlflowMetric }](l.t,
			l.rest("metrics/get-history?max_results=9999&run_id="+runs[0].Info.ID+"&metric_key="+latest.Key),
			"").Metrics
		steps := map[int64]bool{}
		for _, m := range history[latest.Key] {
			steps[m.Step] = true
		}
		if len(steps) != len(history[latest.Key]) {
			l.t.Errorf("%s has a step twice", latest.Key)
		}
	}
	return runs[0], history
}

func (l mlflowLab) wantPage(run mlflowRun, path string) {
	status, page := fetch(l.url+"/get-artifact?run_uuid="+run.Info.ID+"&path="+path, "")
	if status != http.StatusOK || !strings.Contains(page, "</html>") {
		l.t.Errorf("%s: %d %.200s", path, status, page)
	}
}

func testNewMLflowRun(l mlflowLab) {
	const id = "it's 1"
	harness.Must(l.t, wasteful(id).Write(l.Store))
	harness.Contains(l.t, l.Run("gpureport", "publish", "mlflow", id).Stdout, "is published at "+l.url)
	run, history := l.onlyRun()
	report, curve := l.Show(id), history["gpuwrap/curves/gpu_util_pct"]
	harness.Contains(l.t, fmt.Sprint(run), "FINISHED", "gpuwrap.verdict", "mlflow.note.content",
		"gpuwrap.finding."+report.Findings[0].Kind+" "+report.Findings[0].Message)
	harness.Near(l.t, "the figure", report.GPUUtilPct, history["gpuwrap/gpu_util_pct"][0].Value.(float64), 1e-9)
	if len(curve) < 400 || curve[9].Value != 48.0 || curve[len(curve)-1].Step < 7100 ||
		curve[0].Timestamp != wasteful(id).Start.UnixMilli() {
		l.t.Errorf("the curve is %v", curve)
	}
	l.wantPage(run, "gpuwrap/report.html")

	harness.Contains(l.t, l.Run("gpureport", "publish", "mlflow").Stdout, "is up to date")
	if _, again := l.onlyRun(); fmt.Sprint(again) != fmt.Sprint(history) {
		l.t.Error("publishing again changed the metrics")
	}
}

func testTheJobsMLflowRun(l mlflowLab) {
	experiment := fetchJSON[map[string]string](l.t, l.rest("experiments/create"), fmt.Sprintf(
		`{"name": %q, "artifact_location": %q}`, l.Getenv("MLFLOW_EXPERIMENT_NAME"), l.Path("elsewhere")))
	id := fetchJSON[struct{ Run mlflowRun }](l.t, l.rest("runs/create"),
		fmt.Sprintf(`{"experiment_id": %q}`, experiment["experiment_id"])).Run.Info.ID
	fetchJSON[any](l.t, l.rest("runs/log-metric"),
		fmt.Sprintf(`{"run_id": %q, "key": "loss", "value": "NaN", "timestamp": 1}`, id))
	job := l.With("MLFLOW_RUN_ID="+id).Start("gpuwrap", "--interval", "100ms", "--run", "first", "--",
		"sh", "-c", harness.Until("stop"))
	l.AwaitRows(3, "true")
	l.Run("gpureport", "publish", "mlflow", "first")
	l.Write("stop", "")
	job.Wait()
	l.Run("gpureport", "publish", "mlflow", "first")
	harness.Must(l.t, wasteful("second").Write(l.Store))
	for _, want := range []string{"is published", "is up to date"} {
		harness.Contains(l.t, l.With("MLFLOW_RUN_ID="+id).Run("gpureport", "publish", "mlflow", "second").Stdout, want)
	}
	run, history := l.onlyRun()
	harness.Contains(l.t, fmt.Sprint(run), "RUNNING", "gpuwrap.state completed", "gpuwrap.second.verdict")
	if strings.Contains(fmt.Sprint(run), "mlflow.note") || history["gpuwrap/second/curves/power_w"] == nil {
		l.t.Errorf("%+v", run)
	}
	l.wantPage(run, "gpuwrap/report.html")
	l.wantPage(run, "gpuwrap/second/report.html")
}

// A proxy asks for a token, quotes any that is wrong, and loses the reply to the first request of each kind.
func testMLflowFaults(l mlflowLab) {
	const token = "open-sesame-4711"
	harness.Must(l.t, wasteful("slurm-1").Write(l.Store))
	target, _ := url.Parse(l.url)
	var seen sync.Map
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		login := r.Header.Get("Authorization")
		if login == "Bearer slow" {
			<-r.Context().Done()
		}
		if login != "Bearer "+token {
			http.Error(w, fmt.Sprintf(`{"error_code": %q, "message": %[1]q}`, login), http.StatusUnauthorized)
			return
		}
		_, again := seen.LoadOrStore(fmt.Sprint(r.URL.Path, r.ContentLength > 10_000), true)
		if !again && (strings.HasSuffix(r.URL.Path, "create") || r.ContentLength > 10_000 && r.Method == "POST") {
			w.WriteHeader(http.StatusBadGateway)
			w = httptest.NewRecorder()
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	defer proxy.Close()
	through := l.With("MLFLOW_TRACKING_URI="+proxy.URL, "MLFLOW_TRACKING_TOKEN="+token)
	for settings, want := range map[string]string{
		"MLFLOW_TRACKING_URI=":                                        "set MLFLOW_TRACKING_URI",
		"MLFLOW_TRACKING_URI=sqlite:///x.db":                          "mlflow server",
		"MLFLOW_TRACKING_TOKEN=not-" + token:                          "401 Unauthorized; check the credentials",
		"MLFLOW_TRACKING_TOKEN=slow MLFLOW_HTTP_REQUEST_TIMEOUT=1":    "did not answer within 1s",
		"MLFLOW_RUN_ID=0123456789abcdef0123456789abcdef":              "correct or unset MLFLOW_RUN_ID",
		"MLFLOW_TRACKING_URI=" + l.url + "/nowhere":                   "check MLFLOW_TRACKING_URI",
		"MLFLOW_TRACKING_URI=http://a:" + token + "@" + proxy.URL[7:]: "check the credentials",
	} {
		result := through.With(append(strings.Fields(settings), "MLFLOW_HTTP_REQUEST_MAX_RETRIES=0")...).
			Try("gpureport", "publish", "mlflow")
		if result.Code == 0 || !strings.Contains(result.Stderr, want) || strings.Contains(result.String(), token) {
			l.t.Errorf("%s: %v", settings, result)
		}
	}
	through.Run("gpureport", "publish", "mlflow")
	run, history := l.onlyRun()
	if len(history["gpuwrap/curves/gpu_util_pct"]) < 400 || len(history["gpuwrap/curves/temp_c"]) < 400 {
		l.t.Errorf("points are missing: %+v", run)
	}
	harness.Contains(l.t, l.Run("gpureport", "publish", "mlflow").Stdout, "is up to date")
}

func TestTheWandBRecipeRunsOffline(t *testing.T) {
	t.Parallel()
	python, lab := harness.Tool(t, "trackers", "python"), harness.New(t, "").Offline()
	harness.Must(t, wasteful("slurm-1").Write(lab.Store))
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs/sinks.md"))
	harness.Must(t, err)
	recipe := regexp.MustCompile("(?s)```python\n(.*?)```").FindSubmatch(page)[1]
	lab.With("WANDB_MODE=offline", "WANDB_ERROR_REPORTING=false").Run(python, lab.Write("to_wandb.py", string(recipe)),
		"slurm-1")
	logs, _ := filepath.Glob(lab.Path("wandb/offline-run-*/*.wandb"))
	pages, _ := filepath.Glob(lab.Path("wandb/offline-run-*/files/media/html/gpuwrap/*.html"))
	if len(logs) != 1 || len(pages) != 1 {
		t.Fatalf("want one run with one page: %q, %q", logs, pages)
	}
	logged, err := os.ReadFile(logs[0])
	harness.Must(t, err)
	harness.Contains(t, string(logged), "gpuwrap/lost_gpu_seconds", "gpuwrap/gpu_util_pct",
		"gpuwrap/finding/"+lab.Show().Findings[0].Kind)
}
