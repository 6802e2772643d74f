package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

type kernelReport struct {
	Ranks     []map[string]any
	WaitedFor *struct{ Rank int } `json:"waited_for"`
	Top       []struct {
		Name, Class string
		Count       int
	} `json:"top_kernels"`
	Findings []struct {
		Kind string
		GPUs []string
	}
}

func kernelsOf(lab *harness.Lab, run string) kernelReport {
	return harness.JSON[kernelReport](lab, "gpureport", "kernels", run, "--format", "json")
}

func wantTimes(t *testing.T, rank map[string]any, microseconds map[string]float64, share float64) {
	t.Helper()
	for key, want := range microseconds {
		harness.Near(t, key, new(rank[key].(float64)), want/1e6, share)
	}
}

func trainingTrace(rank, productUS int) string {
	var out strings.Builder
	_ = harness.Training{Rank: rank, Steps: 10, ProductUS: productUS}.Write(&out)
	return out.String()
}

func gzippedTrace(trace string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = writer.Write([]byte(trace))
	_ = writer.Close()
	return out.String()
}

func writeTracedRanks(t *testing.T) string {
	return harness.WriteFiles(t, t.TempDir(), map[string]string{
		"a.json": trainingTrace(0, 4000), "b.json.gz": gzippedTrace(trainingTrace(1, 4000)),
		"c.json": trainingTrace(2, 8000), "d.json": trainingTrace(3, 4000), "settings.json": `{"lr": 1}`,
	})
}

func TestKernelsOfADirectoryOfRanks(t *testing.T) {
	lab := newLab(t, steadyCard)
	dir := writeTracedRanks(t)
	lab.Run("gpureport", "import", dir, "--run", "ddp")
	harness.Contains(t, lab.Run("gpureport", "import", dir, "--run", "ddp").Stderr, "imported already")

	got := kernelsOf(lab, "ddp")
	if len(got.Ranks) != 4 || got.WaitedFor == nil || got.WaitedFor.Rank != 2 || len(got.Top) != 3 ||
		got.Top[0].Class != "communication" || got.Top[1].Name != harness.ProductKernel || got.Top[1].Count != 40 ||
		len(got.Findings) != 1 || got.Findings[0].Kind != "exposed_communication" {
		t.Fatalf("%+v", got)
	}
	wantTimes(t, got.Ranks[1], map[string]float64{
		"traced_s": 100_000, "compute_s": 40_000, "communication_s": 60_000, "exposed_communication_s": 50_000,
		"copy_s": 1000, "idle_s": 9000,
	}, 0)
	sums := lab.Numbers(`SELECT sum(wall_s) AS busy, min(year(collected_at)) AS year,
		(SELECT count(*) FROM findings) AS findings, (SELECT count(gpu_seconds) FROM runs) AS known FROM kernels`)
	for key, want := range map[string]float64{"busy": 4 * 0.091, "year": 2025, "findings": 1, "known": 0} {
		harness.Near(t, key, sums[key], want, 0)
	}

	asText := lab.Run("gpureport", "kernels", "ddp").Stdout
	harness.Contains(t, asText, "The others wait for rank 2")
	harness.Contains(t, lab.Run("gpureport", "kernels", "ddp", "--format", "csv").Stdout, "idle_s", ",0.009,")
	lab.Run("gpureport", "html", "ddp", "-o", lab.Path("page.html"))
	page := lab.Read("page.html")
	harness.Contains(t, page, "Top kernels", "The others wait for rank 2", "(&lt;script&gt;")
	if strings.Contains(asText+page, "\x1b") {
		t.Error("a kernel's name reached the terminal or the page as an escape sequence")
	}
}

func TestAttachedTracesChangeNoFigure(t *testing.T) {
	lab := newLab(t, steadyCard).With("GPUWRAP_INTERVAL=100ms", "SLURM_JOB_ID=7", "CUDA_VISIBLE_DEVICES=0")
	lab.Run("gpuwrap", "--", "sleep", "0.5")
	figures := func() []any {
		run := harness.JSON[map[string]any](lab, "gpureport", "show", "7", "--format", "json")
		delete(run, "kernels")
		delete(run, "findings")
		return []any{run, harness.JSON[any](lab, "gpureport", "list", "--format", "json")}
	}
	before := figures()
	first, second := lab.Write("0.json", trainingTrace(0, 4000)), lab.Write("1.json", trainingTrace(1, 4000))
	for i, step := range [][]string{
		{"import", first, "--run", "7"}, {"compact"}, {"import", first, second, "--run", "7"}, {"compact"},
	} {
		lab.Run(append([]string{"gpureport"}, step...)...)
		if after := figures(); !reflect.DeepEqual(before, after) {
			t.Fatalf("after %s:\n%v\nbefore:\n%v", step, after, before)
		}
		if got := lab.Number("sum(count) FROM kernels WHERE job_id = '7'"); got != float64(30*(1+i/2)) {
			t.Fatalf("after %s, %g kernels", step, got)
		}
	}
	shown := harness.JSON[kernelReport](lab, "gpureport", "show", "7", "--format", "json")
	if len(shown.Findings) != 1 || len(shown.Findings[0].GPUs) != 1 || len(lab.Files(".parquet")) == 0 {
		t.Errorf("%+v", shown)
	}
}

func TestABadTraceStoresNothing(t *testing.T) {
	lab := newLab(t, steadyCard)
	whole, export := trainingTrace(1, 4000), nsightExport(t, lab)
	packed := gzippedTrace(whole)
	for name, c := range map[string][2]string{
		"cut.json":        {whole[:len(whole)/2], "cut short"},
		"unclosed.json":   {whole[:len(whole)-1], "cut short"},
		"empty.json":      {"", "cut short"},
		"cut.json.gz":     {packed[:len(packed)-4], "cut short"},
		"twice.json":      {whole + whole, "a file of its own"},
		"broken.json":     {strings.Replace(whole, `"ts":`, `"ts"`, 1), "not valid JSON at byte"},
		"cut.sqlite":      {export[:len(export)-100], "cut short"},
		"report.nsys-rep": {"NVIDIA", "nsys export --type sqlite"},
	} {
		dir := harness.WriteFiles(t, t.TempDir(), map[string]string{"a.json": trainingTrace(0, 4000), name: c[0]})
		result := lab.Try("gpureport", "import", dir)
		harness.Contains(t, result.Stderr, name, c[1], "Nothing was imported")
		if result.Code != 1 || len(lab.Files("")) > 0 {
			t.Errorf("%s: %s\n%v", name, result, lab.Files(""))
		}
	}
	foreign := lab.Write("other.db", strings.ReplaceAll(export, "StringIds", "Bookmarks"))
	harness.Contains(t, lab.Try("gpureport", "import", foreign).Stderr, "neither a PyTorch")
}

// nsightExport has two processes, of which the first runs 100 kernels of 5 µs, one every 20 µs.
func nsightExport(t *testing.T, lab *harness.Lab) string {
	db, err := sqlite3.Open(lab.Path("made.sqlite"))
	harness.Must(t, err)
	harness.Must(t, db.Exec(`
		CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
		INSERT INTO StringIds VALUES (1, 'relu'), (2, 'ncclKernel_AllGather');
		CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, "end", deviceId, globalPid, demangledName);
		WITH RECURSIVE n(i) AS (SELECT 0 UNION SELECT i + 1 FROM n WHERE i < 99)
		INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL SELECT i * 20000, i * 20000 + 5000, 0, 7, 1 FROM n;
		INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (0, 1000, 1, 8, 2);
		CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start, "end", deviceId, globalPid, copyKind);
		INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (0, 9000, 1, 8, 1)`))
	harness.Must(t, db.Close())
	data, err := os.ReadFile(lab.Path("made.sqlite"))
	harness.Must(t, err)
	return string(data)
}

func TestAnNsightExportThatIsLaunchBound(t *testing.T) {
	lab := newLab(t, steadyCard)
	got := kernelsOf(lab, lab.Write("odd ?#% name.sqlite", nsightExport(t, lab)))
	if len(got.Ranks) != 2 || len(got.Findings) != 1 || got.Findings[0].Kind != "launch_bound" {
		t.Fatalf("%+v", got)
	}
	wantTimes(t, got.Ranks[0], map[string]float64{"compute_s": 500, "idle_s": 1485, "launch_gap_s": 1485}, 0)
	wantTimes(t, got.Ranks[1], map[string]float64{"communication_s": 1, "copy_s": 9, "exposed_copy_s": 8}, 0)
}

func TestCompareNamesTheKernelsThatGotSlower(t *testing.T) {
	lab := newLab(t, steadyCard)
	compare := []string{
		"gpureport", "compare", lab.Write("a.json", trainingTrace(0, 4000)),
		lab.Write("b.json", trainingTrace(0, 5000)),
	}
	got := harness.JSON[struct {
		Slower []map[string]any `json:"slower_kernels"`
	}](lab, append(compare, "--format", "json")...).Slower
	if len(got) != 1 || got[0]["name"] != harness.ProductKernel ||
		fmt.Sprintf("%.1f", got[0]["change_pct"]) != "25.0" {
		t.Errorf("%v", got)
	}
	harness.Contains(t, lab.Run(compare...).Stdout, "got slower", "+25%", "gemm")
}

// The figures, in microseconds, are those of each project's own tests.
func TestKernelsAgreeWithOtherTools(t *testing.T) {
	const lens, holistic = "TraceLens/tests/traces/", "HolisticTraceAnalysis/tests/data/trace_filter/"
	for name, want := range map[string]map[string]float64{
		lens + "h100/gaunernst_bert-small-uncased__1016001.json.gz": {"compute_s": 307.2, "idle_s": 3598.4},
		lens + "h100/Qwen_Qwen1.5-0.5B-Chat__1016005.json.gz":       {"compute_s": 31903.1, "idle_s": 2986.9},
		lens + "inference/vllm_decode_full/graph_execution.json.gz": {"compute_s": 10674.5, "copy_s": 43.19},
		lens + "mi300/resnet_act_checkpoint.json.gz":                {"communication_s": 47200.3},
		holistic + "sampled_rank-0.json.gz":                         {"exposed_communication_s": 336983},
		holistic + "sampled_rank-1.json.gz":                         {"exposed_communication_s": 303523},
	} {
		t.Run(name, func(t *testing.T) {
			wantTimes(t, kernelsOf(newLab(t, steadyCard), harness.PublicTrace(t, name)).Ranks[0], want, 0.01)
		})
	}
}
