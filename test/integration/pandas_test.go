//go:build integration

package integration

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestPandasReadsARunBesideJournalsAndOrders(t *testing.T) {
	t.Parallel()
	python := harness.Tool(t, "readers", "python")
	lab := harness.New(t, "cards 2 h100\nphase 0 1000 util=0 mem=9000 power=70\n").With(
		"SLURM_JOB_ID=7", "SLURM_NTASKS=2", "GPUWRAP_INTERVAL=100ms")
	rank := func(step, number string) *harness.Lab {
		return lab.With("SLURM_STEP_ID="+step, "SLURM_PROCID="+number, "CUDA_VISIBLE_DEVICES="+number)
	}
	stopped := []string{"gpuwrap", "--on-idle", "1s:term", "--", "sleep", "600"}
	first, second := rank("0", "0").Start(stopped...), rank("0", "1").Start(stopped...)
	first.Wait()
	second.Wait()
	sealedRows := lab.Number("count(*) FROM samples")
	rank("1", "0").Start("gpuwrap", "--", "sleep", "600")
	lab.Await("a journal", func() bool { return len(lab.Files(".journal")) == 1 })
	if len(lab.Files(".orders")) != 1 {
		t.Fatalf("the guard left no orders: %v", lab.Files(""))
	}
	got := lab.Run(python, "-c", "import pandas, sys; print(len(pandas.read_parquet(sys.argv[1])))",
		filepath.Dir(lab.Files(".journal")[0])).Stdout
	if want := fmt.Sprintln(sealedRows); got != want {
		t.Errorf("pandas read %q rows, want %q", got, want)
	}
}
