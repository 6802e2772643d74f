package e2e

import (
	"fmt"
	"maps"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestNowListsWhatIsIdleOrHung(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 2 h100\n").With("GPUWRAP_INTERVAL=100ms", "GPUWRAP_REPORT_CONFIG=/dev/null")
	const busy, idle = " util=95 mem_util=50 mem=9000 power=600\n", " util=0 mem_util=0 mem=9000 power=70\n"
	for name, scenario := range map[string]string{
		"working": "phase all 1000" + busy,
		"idle":    "phase all 2" + busy + "phase all 1000" + idle,
		"hung":    "phase all 4" + busy + "phase all 1000 util=100 mem_util=0 mem=9000 power=110\n",
	} {
		lab.With("NVMLSIM_SCENARIO="+lab.Write(name+".sim", "cards 2 h100\n"+scenario)).Start(
			"gpuwrap", "--run", name, "--", "sleep", "600")
	}
	lab.Run("gpuwrap", "--run", "ended", "--", "true")
	want := map[string]string{"working": "working 0", "idle": "idle 2", "hung": "hung 2"}
	got := map[string]string{}
	t.Cleanup(func() { t.Log(got) })
	lab.Await("each job's status", func() bool {
		for _, job := range harness.JSON[[]struct {
			Name, Status string
			Stopped      int `json:"stopped_gpu_count"`
		}](lab, "gpureport", "now", "--for", "3s", "--format", "json") {
			got[job.Name] = fmt.Sprint(job.Status, " ", job.Stopped)
		}
		return maps.Equal(got, want)
	})
	harness.Contains(t, lab.Run("gpureport", "now", "--for", "3s").Stdout, "3 jobs", "1 hung, 1 idle, 1 working")
	harness.Contains(t, lab.Run("gpureport", "now", "--for", "1h").Stdout, "3 working")
}
