//go:build integration

package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestOneSchemaEverywhere(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, fourCards)
	for system, variables := range map[string]string{
		"slurm":      "SLURM_JOB_ID=1 SLURM_JOB_PARTITION=p CUDA_VISIBLE_DEVICES=0",
		"flux":       "FLUX_JOB_ID=ƒ2 FLUX_URI=local:///run/flux/local CUDA_VISIBLE_DEVICES=1",
		"k8s":        "KUBERNETES_SERVICE_HOST=10.0.0.1 POD_NAME=p POD_NAMESPACE=n",
		"standalone": "",
	} {
		lab.With(strings.Fields(variables)...).Run("gpuwrap", "--run", system+"-run", "--", "sleep", "0.3")
	}
	lab.With("CUDA_VISIBLE_DEVICES=").Run("gpuwrap", "--", "true") // a file with no rows
	rows := lab.Run("gpureport", "sql", "--format", "csv", "SELECT count(*) FROM samples").Stdout
	rows = strings.Fields(rows)[1]

	duckdb := lab.Run(harness.Tool(t, "readers", "duckdb"), "-csv", "-noheader", "-c", `
		SELECT count(DISTINCT layout) FROM (SELECT list((name, type, logical_type) ORDER BY name) AS layout
			FROM parquet_schema('store/*/*/*.parquet') GROUP BY file_name);
		SELECT count(*), count(DISTINCT orchestrator), any_value(typeof(collected_at)) FROM 'store/*/*/*.parquet'`).
		Stdout
	if want := "1\n" + rows + ",4,TIMESTAMP WITH TIME ZONE\n"; duckdb != want {
		t.Errorf("the DuckDB CLI says %q, want %q", duckdb, want)
	}
	pyarrow := lab.Run(harness.Tool(t, "readers", "python"), "-c", `
import glob, json, pyarrow as pa, pyarrow.parquet as pq
paths = glob.glob("store/*/*/*.parquet")
table = pa.concat_tables(pq.read_table(path) for path in paths)
footer = json.loads(pq.read_metadata(paths[0]).metadata[b"gpuwrap"])
print(table.num_rows, len(table["orchestrator"].unique()), table["collected_at"].type, footer["format_version"])`).
		Stdout
	if want := rows + " 4 timestamp[us, tz=UTC] 1\n"; pyarrow != want {
		t.Errorf("pyarrow says %q, want %q", pyarrow, want)
	}
	compared := lab.Run("gpureport", "compare", "slurm-run", "flux-run", "k8s-run", "standalone-run").Stdout
	harness.Contains(t, strings.Join(strings.Fields(compared), " "), "slurm flux k8s standalone",
		"10% 20% +10 pt 25% +15 pt 25% +15 pt")
}

func TestGoInstallFromOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, fourCards)
	install := exec.Command("go", "install", "-C", harness.Root(), "./cmd/...")
	install.Dir, install.Env = lab.Dir, append(os.Environ(), "GOBIN="+lab.Path("installed"))
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	lab = lab.With("PATH="+lab.Path("installed")+":/usr/bin:/bin", "LD_BIND_NOW=1")
	lab.Run("gpuwrap", "--", "sleep", "0.3")
	harness.Near(t, "utilization", lab.Show().GPUUtilPct, 25, 0.001)
}

func TestDemo(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "").With("LD_LIBRARY_PATH=")
	harness.Contains(t, lab.Run(filepath.Join(harness.Root(), "scripts/demo"), lab.Path("demo")).Stdout, "2 of 2 ranks",
		"slurm", "flux", "k8s", "standalone")
}
