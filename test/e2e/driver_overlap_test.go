package e2e

import (
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// slowCalls makes an overlap certain unless the caller prevents it. The simulator then crashes.
const slowCalls = "cards 2 h100\ncards 2 a100\nmig 1 3g.40gb 1g.10gb\n" + busyLoad +
	"call * all delay_us=500\ncall EventSetWait all delay_us=2000\ncall GetPcieThroughput all delay_us=20000\n"

func TestDriverCallsNeverOverlap(t *testing.T) {
	lab := newLab(t, slowCalls)
	lab = lab.With("NVMLSIM_LOG=" + lab.Path("calls"))
	lab.Run("gpu-metrics")
	lab.Run("gpuwrap", "doctor")
	result := runUntil(lab, func() {
		lab.AwaitRows(2, "index >= 2 AND pcie_rx_kbps > 0")
		lab.AwaitRows(3, "sm_active_pct > 0")
	})
	if strings.Contains(lab.Read("calls"), "overlap") || strings.Contains(result.Stderr, "recorder died") {
		t.Error("calls overlapped:", result)
	}
}

func TestACardThatWaitsBehindAHungOneIsNotBlamed(t *testing.T) {
	lab := newLab(t, twoCards+"call * 1 hang from=1")
	runUntil(lab, func() {
		awaitEvent(lab, "gap", "does not answer")
		lab.AwaitRows(lab.Number("count(*) FROM samples WHERE index = 0")+5, "index = 0")
	})
	report := lab.Show()
	for _, event := range report.Events {
		if event.UUID == report.GPUs[0].UUID && strings.Contains(event.Message, "does not answer") {
			t.Errorf("%+v", event)
		}
	}
}

// A slow call before it makes one GPM sample late, and the next tick's then comes too soon for NVML.
func TestALateGPMSampleIsNoFault(t *testing.T) {
	lab := newLab(t, "cards 1 h100\n"+busyLoad+"call GetUtilizationRates all delay_us=140000 from=1 to=1.5")
	wrapper := lab.Start("gpuwrap", "--interval", "200ms", "--", "sh", "-c", harness.Until("stop"))
	lab.AwaitRows(12, "sm_active_pct > 0")
	lab.Write("stop", "")
	if result := wrapper.Wait(); strings.Contains(result.Stderr, "GPM") {
		t.Error(result)
	}
}

func TestGPMCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"GPUWRAP_GPM=off", "GPUWRAP_CONFIG=site.conf"} {
		t.Run(how, func(t *testing.T) {
			lab := newLab(t, "cards 1 h100\n"+busyLoad+"call Gpm all crash").With(how)
			lab.Write("site.conf", "gpm = off # it crashes this driver\n")
			lab.Run("gpu-metrics")
			harness.Contains(t, lab.Run("gpuwrap", "doctor", "--format", "json").Stdout, "turned off")
			result := runUntil(lab, func() { lab.AwaitRows(1, "pcie_rx_kbps > 0") })
			if strings.Contains(result.Stderr, "recorder died") {
				t.Error(result)
			}
			wantColumns(t, lab, map[string]float64{"sm_active_pct": -1, "gpu_util_pct": 90})
		})
	}
}
