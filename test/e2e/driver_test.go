package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const twoCards = "cards 2 h100\nphase all 1 util=80 power=300 mem=1000\n"

func hasEvent(report harness.Report, kind, part string) bool {
	for _, event := range report.Events {
		if event.Kind == kind && strings.Contains(event.Message, part) {
			return true
		}
	}
	return false
}

// runUntil records a job that ends with status 7 once the store has shown what it waits for.
func runUntil(lab *harness.Lab, wait func()) harness.Result {
	lab.T.Helper()
	wrapper := lab.Start("gpuwrap", "--interval", "50ms", "--", "sh", "-c", harness.Until("stop")+"; exit 7")
	wait()
	lab.Write("stop", "")
	result := wrapper.Wait()
	if result.Code != 7 {
		lab.T.Fatal(result)
	}
	return result
}

func awaitEvent(lab *harness.Lab, kind, part string) {
	lab.T.Helper()
	lab.Await("a recording", func() bool { return len(lab.Files(".journal")) > 0 })
	lab.Await("an event with "+part, func() bool { return hasEvent(lab.Show(), kind, part) })
}

func TestADriverThatNeverWorks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ fault, library, says string }{
		"no library":       {"", "/nonexistent", "libnvidia-ml.so.1 was not found"},
		"not loaded":       {"call Init all error=9", "", "not loaded"},
		"version mismatch": {"call Init all error=18", "", "version mismatch"},
		"hang in init":     {"call Init all hang", "", "does not answer"},
		"hang in listing":  {"call GetHandle all hang", "", "does not answer"},
		"crash in init":    {"call Init all crash", "", "recorder died"},
	} {
		t.Run(name, func(t *testing.T) {
			lab := newLab(t, twoCards+c.fault)
			if c.library != "" {
				lab = lab.With("LD_LIBRARY_PATH=" + c.library)
				if lab.Try("gpuwrap", "doctor").Code == 0 {
					t.Skip("needs a machine with no GPU driver of its own")
				}
			}
			result := lab.Try("gpuwrap", "--", "sh", "-c", "echo out; sleep 1; exit 7")
			if result.Code != 7 || result.Stdout != "out\n" || warningCount(result) != 1 {
				t.Error(result)
			}
			harness.Contains(t, result.Stderr, c.says)
			report := lab.Show()
			if report.State != "failed" || report.EnergyJ != nil || report.GPUUtilPct != nil ||
				len(report.Events) == 0 || len(lab.Files(".parquet")) != 1 {
				t.Errorf("%+v\n%v", report, lab.Files(""))
			}
		})
	}
}

func TestAnOldDriverLacksSymbols(t *testing.T) {
	lab := newLab(t, twoCards)
	lab = lab.With("LD_LIBRARY_PATH=" + filepath.Join(harness.SimulatorDir(t), "old"))
	if result := runUntil(lab, func() { lab.AwaitRows(20, "true") }); warningCount(result) != 0 {
		t.Error(result)
	}
	report := lab.Show()
	harness.Near(t, "energy", report.EnergyJ, 300*report.MeasuredGPUSeconds, 0.001)
	harness.Near(t, "memory by the older query", report.GPUs[0].MemUsedPeakMiB, 1479, 0)
	if report.EnergyMethod != "integrated" || !hasEvent(report, "sensor", "reservation") ||
		lab.Number("count(sm_active_pct) FROM samples") != 0 {
		t.Errorf("%+v", report)
	}
}

func TestAFaultAtShutdownLosesNothing(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"hang", "crash"} {
		t.Run(fault, func(t *testing.T) {
			lab := newLab(t, twoCards+"call Shutdown all "+fault)
			result := runUntil(lab, func() { lab.AwaitRows(4, "true") })
			if report := lab.Show(); warningCount(result) != 0 || report.State != "failed" ||
				len(lab.Files(".parquet")) != 1 {
				t.Errorf("%v\n%+v", result, report)
			}
		})
	}
}

func TestOneGPUFailsAndTheOtherGoesOn(t *testing.T) {
	t.Parallel()
	for fault, says := range map[string]string{
		"error=15": "the GPU is lost", "error=999": "unknown error", "hang": "does not answer",
	} {
		t.Run(fault, func(t *testing.T) {
			lab := newLab(t, twoCards+"call * 1 from=1 "+fault).Racing()
			result := runUntil(lab, func() {
				awaitEvent(lab, "gap", says)
				lab.AwaitRows(lab.Number("count(*) FROM samples WHERE index = 0")+20, "index = 0")
			})
			if strings.Count(result.Stderr, says) != 1 {
				t.Error(result)
			}
			healthy, lost := lab.Show().GPUs[0], lab.Show().GPUs[1]
			if lost.Samples == 0 || lost.MeasuredGPUSeconds > 1.1 || healthy.Samples < lost.Samples+20 ||
				lost.GPUSeconds != healthy.GPUSeconds {
				t.Errorf("healthy %+v\nlost %+v", healthy, lost)
			}
			harness.Near(t, "the lost GPU's utilization", lost.GPUUtilPct, 80, 1e-9)
			harness.Contains(t, lab.Run("gpureport").Stdout, "GPU 1", says)
		})
	}
}

func TestAGPULostFromTheStartKeepsItsNumber(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"error=15", "hang"} {
		t.Run(fault, func(t *testing.T) {
			lab := newLab(t, "cards 3 h100\ncall * 0 "+fault).With("CUDA_VISIBLE_DEVICES=0,2")
			result := runUntil(lab, func() { lab.AwaitRows(3, "true") })
			if report := lab.Show(); len(report.GPUs) != 1 || report.GPUs[0].Card() != 2 ||
				report.AllocatedGPUCount != 2 || !hasEvent(report, "driver", "GPU 0 cannot be read") ||
				warningCount(result) != 1 {
				t.Errorf("%v\n%+v", result, report)
			}
		})
	}
}

func TestNoRowStretchesOverAGap(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"error=999", "hang"} {
		t.Run(fault, func(t *testing.T) {
			lab := newLab(t, steadyCard+"call * all from=0.7 to=3 "+fault).Racing()
			runUntil(lab, func() { awaitEvent(lab, "gap", "resumed") })
			report := lab.Show()
			if gap := report.GPUSeconds - report.MeasuredGPUSeconds; gap < 2.2 ||
				lab.Number("max(duration_s) FROM samples") > 1 {
				t.Errorf("the gap is %g s", gap)
			}
			harness.Near(t, "energy", report.EnergyJ, 300*report.MeasuredGPUSeconds,
				0.2+harness.CounterError(2, report.MeasuredGPUSeconds))
		})
	}
}

func TestAReadingThatFailsForAWhileReturns(t *testing.T) {
	t.Parallel()
	for _, window := range []string{"from=0.7 to=1.7 error=3", "from=0.7 to=1.7 error=999", "to=1 error=3"} {
		t.Run(window, func(t *testing.T) {
			lab := newLab(t, twoCards+"call GetPowerUsage all "+window)
			result := runUntil(lab, func() {
				lab.AwaitRows(1, "power_w IS NULL")
				lab.AwaitRows(2, "power_w IS NOT NULL AND seq > (SELECT max(seq) FROM samples WHERE power_w IS NULL)")
			})
			if got := lab.Number("count(*) FROM samples WHERE power_w <> 300 OR gpu_util_pct IS NULL"); got != 0 ||
				strings.Count(result.Stderr, "power") > 1 {
				t.Errorf("%g rows are wrong\n%v", got, result)
			}
		})
	}
}

func TestADriverThatComesUpLateIsUsed(t *testing.T) {
	lab := newLab(t, steadyCard+"call Init all to=1 error=9")
	runUntil(lab, func() { lab.AwaitRows(3, "true") })
	harness.Near(t, "utilization", lab.Show().GPUUtilPct, 80, 1e-9)
}

func TestACrashInNVMLIsSurvived(t *testing.T) {
	// Each new recorder starts the scenario afresh, and crashes again.
	lab := newLab(t, twoCards+"call GetUtilizationRates all from=0.5 crash").Racing()
	result := runUntil(lab, func() { lab.AwaitRows(6, "duration_s = 0") })
	report := lab.Show()
	if strings.Count(result.Stderr, "recorder died") != 1 || report.State != "failed" ||
		!hasEvent(report, "recorder", "restarted") || len(lab.Files("")) != 1 {
		t.Errorf("%v\n%+v\n%v", result, report, lab.Files(""))
	}
	if repeats := lab.Number("count(*) - count(DISTINCT (recording_id, seq, uuid)) FROM samples"); repeats != 0 {
		t.Errorf("%g rows are repeated", repeats)
	}
	harness.Near(t, "utilization", report.GPUUtilPct, 80, 1e-9)
}

func TestACardThatCrashesTheDriverStopsNoOther(t *testing.T) {
	t.Parallel()
	for name, from := range map[string]string{"from the start": "", "mid-run": "from=1.5"} {
		t.Run(name, func(t *testing.T) {
			lab := newLab(t, twoCards+"call * 1 crash "+from).Racing().StartingNow()
			runUntil(lab, func() {
				awaitEvent(lab, "recorder", "restarted")
				lab.AwaitRows(lab.Number("count(*) FROM samples WHERE index = 0")+60, "index = 0")
			})
			if report := lab.Show(); !hasEvent(report, "driver", "crashes the driver") &&
				!hasEvent(report, "gap", "crashes the driver") {
				t.Errorf("%+v", report.Events)
			}
		})
	}
}

func TestASlowDriverStillGivesRows(t *testing.T) {
	lab := newLab(t, steadyCard+"call GetUtilizationRates all delay_us=1300000")
	runUntil(lab, func() { lab.AwaitRows(2, "duration_s > 1") })
	harness.Near(t, "utilization", lab.Show().GPUUtilPct, 80, 1e-9)
}

func TestEnergyThatWasNeverMeasuredIsUnknown(t *testing.T) {
	lab := newLab(t, steadyCard+"call GetPowerUsage all from=0.4 error=999\ncall TotalEnergy all from=0.4 error=999")
	lab.Run("gpuwrap", "--", "sleep", "2")
	if shown, listed := lab.Show(), lab.List()[0]; shown.EnergyJ != nil || listed.EnergyJ != nil {
		t.Errorf("%+v", shown)
	}
}

func TestCostlyCallsAreRare(t *testing.T) {
	lab := newLab(t, "cards 8 a100\nphase all 1 util=80 power=300 pcie=100\n"+
		"call GetPcieThroughput all delay_us=20000\ncall RunningProcesses all delay_us=5000\n")
	lab = lab.With("NVMLSIM_LOG=" + lab.Path("calls"))
	lab.Run("gpuwrap", "--interval", "20ms", "--", "sleep", "4")
	seconds, calls := lab.Show().DurationS, lab.Read("calls")
	for function, most := range map[string]float64{"GetPcieThroughput": 2, "GetComputeRunningProcesses_v3": 6,
		"GetPowerUsage": seconds/0.095 + 1, "GetTotalEnergyConsumption": seconds/0.095 +
			1, "GetUtilizationRates": seconds/0.02 + 3} {
		if count := strings.Count(calls, fmt.Sprintf("nvmlDevice%s 7\n", function)); count == 0 ||
			float64(count) > most {
			t.Errorf("%s was called %d times for one card in %.1f s", function, count, seconds)
		}
	}
	got := lab.Numbers(
		"SELECT count(pcie_rx_kbps) AS rows, min(pcie_rx_kbps) AS rx, min(pcie_tx_kbps) AS tx FROM samples")
	harness.Near(t, "rows with PCIe", got["rows"], 8, 0)
	harness.Near(t, "PCIe RX", got["rx"], 102400, 0)
	harness.Near(t, "PCIe TX", got["tx"], 25600, 0)
}
