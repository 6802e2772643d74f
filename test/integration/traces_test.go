//go:build integration

package integration

import (
	"fmt"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// TestRealTraces replays public logs in real time, and works the same figures out from the CSV with the DuckDB CLI.
func TestRealTraces(t *testing.T) {
	t.Parallel()
	for _, trace := range []struct {
		file, interval            string
		cards, seconds            int
		index, utilization, power string
	}{
		{"multi-01-nanogpt.csv", "100ms", 8, 138, "gpu_index", "utilization_gpu_percent", "power_W"},
		{"smi-03-a6000-index.csv", "100ms", 2, 40, "index", `replace("utilization.gpu [%]", '%', '')`, "NULL"},
		{"smi-07-a100-nounits-fast.csv", "20ms", 1, 12, "0", `"utilization.gpu [%]"`, `"power.draw [W]"`},
	} {
		t.Run(trace.file, func(t *testing.T) {
			t.Parallel()
			path := harness.PublicLog(t, trace.file)
			slurm := harness.StartSlurm(t, fmt.Sprintf("cards %d a100\ntrace trace.csv\n", trace.cards),
				harness.SlurmOptions{})
			slurm.Admin.Run("cp", path, "trace.csv")
			// Each node has four GPUs, so the second plays cards 4 to 7.
			job := slurm.With("NVMLSIM_NODE=trace")
			pickCards := "unset NVMLSIM_DEV; [ $SLURM_NODEID = 0 ] || export CUDA_VISIBLE_DEVICES=4,5,6,7; "
			job.Run("srun", fmt.Sprint("-N", (trace.cards+3)/4),
				fmt.Sprint("--gres=gpu:", min(trace.cards, 4)), "sh", "-c",
				fmt.Sprintf("%sexec gpuwrap --interval %s -- sleep %d", pickCards, trace.interval, trace.seconds))

			report := slurm.Show()
			if len(report.GPUs) != trace.cards {
				t.Fatalf("%d GPUs, want %d", len(report.GPUs), trace.cards)
			}
			for _, gpu := range report.GPUs {
				want := harness.JSON[[]struct{ Utilization, Energy *float64 }](slurm.Admin,
					harness.Tool(t, "readers", "duckdb"), "-json", "-c", fmt.Sprintf(`
					WITH readings AS (SELECT epoch(timestamp::TIMESTAMP) AS t, %s::INT AS card,
						trim(%s)::DOUBLE AS util, trim(%s)::DOUBLE AS watts
						FROM read_csv('trace.csv', all_varchar = true, header = true, delim = ',')),
					elapsed AS (SELECT * REPLACE (least(t - min(t) OVER (), %f) AS t) FROM readings),
					held AS (SELECT *, lead(t) OVER (ORDER BY t) - t AS seconds FROM elapsed WHERE card = %d)
					SELECT sum(util * seconds) / sum(seconds) AS utilization, sum(watts * seconds) AS energy FROM held`,
						trace.index, trace.utilization, trace.power, gpu.MeasuredGPUSeconds, gpu.Card()))[0]
				harness.Near(t, fmt.Sprint("utilization of card ", gpu.Card()), gpu.GPUUtilPct, *want.Utilization, 0.02)
				t.Logf("card %d: utilization %.2f, from the CSV %.2f", gpu.Card(), *gpu.GPUUtilPct, *want.Utilization)
				if want.Energy != nil {
					harness.Near(t, fmt.Sprint("energy of card ", gpu.Card()), gpu.EnergyJ, *want.Energy, 0.02)
					t.Logf("card %d: %.0f J, from the CSV %.0f", gpu.Card(), *gpu.EnergyJ, *want.Energy)
				} else if gpu.EnergyJ != nil {
					t.Errorf("the trace has no power, but the report has %g J", *gpu.EnergyJ)
				}
			}
		})
	}
}
