//go:build integration

package integration

import (
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// profileOnCPU writes a real trace, and a copy in which its matrix products are relabelled as a GPU's kernels.
// It prints their time as the profiler sums it.
const profileOnCPU = `
import re, sys, torch
x = torch.ones(200, 200)
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as profile:
    for _ in range(5):
        x @ x
profile.export_chrome_trace(sys.argv[1])
text = open(sys.argv[1]).read()
open(sys.argv[2], "w").write(re.sub(r'"cpu_op"(,\s*"name": "aten::mm")', r'"kernel"\1', text))
open(sys.argv[3], "w").write(str(sum(e.cpu_time_total for e in profile.key_averages() if e.key == "aten::mm")))
`

func TestATraceThatPyTorchWrote(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 1 h100\n")
	onCPU, relabelled := lab.Path("cpu.json"), lab.Path("relabelled.json")
	lab.Run(harness.Tool(t, "pytorch", "python"), "-c", profileOnCPU, onCPU, relabelled, lab.Path("microseconds"))

	harness.Contains(t, lab.Try("gpureport", "import", onCPU).Stderr, "no GPU kernels", "ProfilerActivity.CUDA")
	lab.Run("gpureport", "import", relabelled)
	got := lab.Numbers(`SELECT sum(count) AS count, 1e6 * sum(wall_s) / ` + lab.Read("microseconds") + ` AS ratio,
		bool_and(abs(epoch(collected_at) - epoch(now())) < 3600)::INTEGER AS recent FROM kernels`)
	harness.Near(t, "kernels", got["count"], 5, 0)
	harness.Near(t, "their time against the profiler's", got["ratio"], 1, 0.01)
	harness.Near(t, "dated today", got["recent"], 1, 0)
}
