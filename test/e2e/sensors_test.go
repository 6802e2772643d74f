package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const busyLoad = "phase all 1 util=90 mem_util=40 mem=2000 power=300 temp=60 sm=80 tensor=30 clock=1500 mask=4 " +
	"pcie=400 nvlink=9000\n"

// wantColumns compares each column's median. A negative value stands for NULL.
func wantColumns(t *testing.T, lab *harness.Lab, want map[string]float64) {
	t.Helper()
	var medians []string
	for column := range want {
		medians = append(medians, fmt.Sprintf("median(%s) AS %[1]s", column))
	}
	for column, got := range lab.Numbers("SELECT " + strings.Join(medians, ", ") + " FROM samples") {
		if want[column] >= 0 {
			harness.Near(t, column, got, want[column], 0.1*float64(strings.Count(column, "nvlink")))
		} else if got != nil {
			t.Errorf("%s is %g, want NULL", column, *got)
		}
	}
}

func TestEachKindOfCard(t *testing.T) {
	t.Parallel()
	for model, want := range map[string]map[string]float64{
		"h100": {
			"gpu_util_pct": 90, "mem_util_pct": 40, "mem_used_mib": 2000, "mem_total_mib": 81559, "temp_c": 60,
			"power_w": 300, "power_limit_w": 700,
			"pcie_rx_kbps": 409600, "pcie_tx_kbps": 102400, "nvlink_tx_mbps": 9000, "nvlink_rx_mbps": 4500,
			"sm_active_pct": 80, "sm_occupancy_pct": 40, "tensor_active_pct": 30,
			"fp64_active_pct": 0, "fp32_active_pct": 8, "fp16_active_pct": 4, "dram_active_pct": 40,
			"sm_clock_mhz": 1500, "mem_clock_mhz": 2619, "clock_event_mask": 4,
			"mem_temp_c": 66, "encoder_util_pct": 0, "decoder_util_pct": 9,
		},
		"a100": {
			"sm_active_pct": -1, "pcie_rx_kbps": 409600, "nvlink_tx_mbps": 9000, "nvlink_rx_mbps": 4500,
		},
		"b200\ncall Gpm all error=4":         {"sm_active_pct": -1, "nvlink_tx_mbps": 9000, "nvlink_rx_mbps": 4500},
		"t4\nphase all 1e9 util=90 power=60": {"nvlink_tx_mbps": -1, "mem_temp_c": -1, "gpu_util_pct": 90},
		"gb10": {
			"mem_used_mib": -1, "mem_total_mib": -1, "power_limit_w": -1, "power_w": 300,
		},
	} {
		t.Run(model[:2], func(t *testing.T) {
			lab := newLab(t, "cards 1 "+model+"\n"+busyLoad)
			if result := runUntil(lab, func() { lab.AwaitRows(40, "true") }); warningCount(result) != 0 {
				t.Error(result)
			}
			wantColumns(t, lab, want)
			if text := lab.Run("gpureport").Stdout; strings.Contains(text, "NaN") || strings.Contains(text, "Inf") {
				t.Error(text)
			}
		})
	}
}

func TestErrorsAreLimitedToTheJobsTime(t *testing.T) {
	lab := newLab(t, twoCards+`event ecc_corrected all add=500 from=-1
event xid all code=48 from=-1
event ecc_corrected 1 add=3 from=1
event ecc_uncorrected 1 add=1 from=1
event rows_remapped 1 add=2 from=1
event pcie_replays 1 add=7 from=1
event xid 1 code=79 from=1
`)
	harness.Contains(t, runUntil(lab, func() { awaitEvent(lab, "xid", "79") }).Stderr, "Xid 79")
	for column, want := range map[string]float64{
		"ecc_corrected": 3, "ecc_uncorrected": 1, "rows_remapped": 2, "pcie_replays": 7, "xid_errors": 1,
	} {
		harness.Near(t, column, new(lab.Number("sum("+column+") FROM gpu_samples")), want, 0)
	}
	if report := lab.Show(); len(report.Events) != 1 || report.Events[0].Code != 79 ||
		report.Events[0].UUID != report.GPUs[1].UUID {
		t.Errorf("%+v", report.Events)
	}
}

func TestEnergyWhateverTheCounterDoes(t *testing.T) {
	t.Parallel()
	for fault, method := range map[string]string{
		"": "counter", "call TotalEnergy all error=3": "integrated", "counter frozen all from=0": "integrated",
		"counter reset all from=1.5": "mixed", "counter frozen all from=1 to=2.5": "mixed",
		"counter stale all from=1 to=2.5": "mixed", "call GetPowerUsage all error=3": "counter",
	} {
		t.Run(fault, func(t *testing.T) {
			lab := newLab(t, "cards 1 a100\nphase all 1 power=200\n"+fault)
			lab.Run("gpuwrap", "--interval", "250ms", "--", "sleep", "5")
			report := lab.Show()
			harness.Near(t, "energy", report.EnergyJ, 200*report.MeasuredGPUSeconds, 0.08)
			// A last row that is too short for the counter to move is integrated.
			if report.EnergyMethod != method && report.EnergyMethod != "mixed" {
				t.Errorf("the method is %s, want %s", report.EnergyMethod, method)
			}
		})
	}
	t.Run("neither source", func(t *testing.T) {
		lab := newLab(t, "cards 1 a100\nphase all 1 power=nan")
		lab.Run("gpuwrap", "--", "sleep", "0.3")
		if report := lab.Show(); report.EnergyJ != nil || report.GPUUtilPct == nil {
			t.Errorf("%+v", report)
		}
	})
}

func TestMIGSlicesShareTheirCardsPower(t *testing.T) {
	lab := newLab(t, "cards 2 h100\nmig 1 3g.40gb 1g.10gb 1g.10gb\n"+busyLoad).With("GPUWRAP_RUN=mig",
		"GPUWRAP_INTERVAL=100ms").StartingNow()
	slices := harness.JSON[struct {
		GPUs []struct {
			UUID   string
			Parent string `json:"parent_uuid"`
		}
	}](lab.With("CUDA_VISIBLE_DEVICES=1"), "gpuwrap", "doctor", "--format", "json").GPUs
	if len(slices) != 3 {
		t.Fatalf("%+v", slices)
	}
	var wrappers []*harness.Process
	for rank, visible := range []string{slices[0].UUID, "MIG-" + slices[1].Parent[:12] + "/2/0," + slices[2].UUID} {
		wrappers = append(wrappers, lab.With(fmt.Sprint("GPUWRAP_RANK=", rank), "CUDA_VISIBLE_DEVICES="+visible).Start(
			"gpuwrap", "--", "sleep", "3"))
	}
	for _, wrapper := range wrappers {
		wrapper.Wait()
	}
	report := lab.Show()
	if len(report.GPUs) != 3 || report.GPUUtilPct != nil || !report.GPUs[2].PowerShared ||
		report.GPUs[0].Sharing != "mig" {
		t.Fatalf("%+v", report)
	}
	harness.Near(t, "one card's energy", report.EnergyJ, 300*report.DurationS, 0.3)
	harness.Near(t, "energy in a listing", lab.List()[0].EnergyJ, *report.EnergyJ, 1e-9)
	wantColumns(t, lab,
		map[string]float64{"mem_total_mib": 10240, "sm_active_pct": 80, "power_w": 300, "gpu_util_pct": -1})
}

// onCard is a shell command that puts a process on a simulated card, with so many MiB, until the file stop appears.
func onCard(card, mib int) string {
	return fmt.Sprintf(`sh -c 'touch processes/%d.$$.%d; %s'`, card, mib, harness.Until("stop"))
}

func labWithProcesses(t *testing.T, scenario string) *harness.Lab {
	lab := newLab(t, scenario)
	harness.Must(t, os.Mkdir(lab.Path("processes"), 0o755))
	return lab.With("NVMLSIM_PROCESSES="+lab.Path("processes"), "GPUWRAP_INTERVAL=100ms")
}

func TestCardsThatTheJobNeverUsedStayOut(t *testing.T) {
	lab := labWithProcesses(t, "cards 4 h100\n"+busyLoad)
	lab.Start("sh", "-c", onCard(0, 9000)+" & "+onCard(2, 500)+"; wait")
	// As under torchrun, where every worker also leaves a small context on the first card.
	wrapper := lab.Start("gpuwrap", "--", "sh", "-c", "RANK=12 LOCAL_RANK=0 "+onCard(1,
		700)+" & RANK=13 LOCAL_RANK=1 "+onCard(2, 800)+" & RANK=13 LOCAL_RANK=1 "+onCard(1, 30)+"; wait")
	lab.AwaitRows(1, "index = 1 AND job_mem_used_mib = 730")
	lab.AwaitRows(1, "index = 2 AND job_mem_used_mib = 800 AND other_processes = 1")
	lab.Write("stop", "")
	harness.Contains(t, wrapper.Wait().Stderr, "2 GPUs")
	report := lab.Show()
	if len(report.GPUs) != 2 || len(report.IgnoredGPUs) != 2 || *report.GPUCount != 2 ||
		!slices.Equal(report.GPUs[0].Ranks, []int{12}) || !slices.Equal(report.GPUs[1].Ranks, []int{13}) {
		t.Fatalf("%+v", report)
	}
	harness.Near(t, "GPU-seconds", &report.GPUSeconds, 2*report.DurationS, 1e-6)
	harness.Near(t, "the job's memory", report.GPUs[1].JobMemUsedPeakMiB, 800, 0)
}

func TestABriefUseThatNoListingCaughtStillCounts(t *testing.T) {
	lab := labWithProcesses(t, "cards 2 h100\nphase 1 1.5\nphase 1 1 util=100 mem=20000\nphase 1 1")
	wrapper := lab.Start("gpuwrap", "--", "sh", "-c", onCard(0, 700))
	lab.AwaitRows(55, "index = 1")
	lab.Write("stop", "")
	wrapper.Wait()
	if report := lab.Show(); len(report.GPUs) != 2 {
		t.Errorf("%+v", report)
	}
}

func TestAnAllocatedCardCountsEvenIfUnused(t *testing.T) {
	lab := labWithProcesses(t, twoCards).With("CUDA_VISIBLE_DEVICES=0,1")
	wrapper := lab.Start("gpuwrap", "--", "sh", "-c", onCard(0, 700))
	lab.AwaitRows(1, "index = 1 AND job_mem_used_mib = 0")
	lab.Write("stop", "")
	wrapper.Wait()
	if report := lab.Show(); len(report.GPUs) != 2 {
		t.Errorf("%+v", report)
	}
}

func TestPIDsThatMatchNothingProveNothing(t *testing.T) {
	lab := labWithProcesses(t, twoCards)
	lab.Write("processes/0.4199999.700", "")
	runUntil(lab, func() { lab.AwaitRows(60, "true") })
	report := lab.Show()
	if len(report.GPUs) != 2 || len(report.GPUs[0].OtherUsers) != 0 ||
		lab.Number("count(job_mem_used_mib) + count(other_processes) FROM samples") != 0 {
		t.Errorf("%+v", report)
	}
	harness.Contains(t, strings.Join(report.Notes, " "), "could not be matched")
}

func TestTheJobsUseOfTheHost(t *testing.T) {
	lab := newLab(t, steadyCard)
	// A grandchild does the work, and holds a 64 MiB buffer.
	wrapper := lab.Start("gpuwrap", "--interval", "300ms", "--", "sh", "-c",
		"(timeout 600 dd if=/dev/zero of=/dev/null bs=64M; true); true")
	lab.AwaitRows(2, "job_cpu_pct BETWEEN 2 AND 110 AND job_rss_mib BETWEEN 64 AND 90 AND job_read_mbps > 10 AND "+
		"job_write_mbps > 10")
	killEverything(wrapper)
	lab.Run("gpuwrap", "--run", "idle", "--interval", "300ms", "--", "sleep", "2")
	if cpu := lab.Number("median(job_cpu_pct) FROM samples WHERE run_name = 'idle'"); cpu != 0 {
		t.Errorf("an idle job uses %g%% of a core", cpu)
	}
}

func TestPhasesAndWork(t *testing.T) {
	lab := newLab(t, steadyCard).With("GPUWRAP_RUN=marks", "GPUWRAP_INTERVAL=100ms")
	if result := lab.Run("gpuwrap", "mark", "outside", "--work", "1"); result.Stdout+result.Stderr != "" {
		t.Error(result)
	}
	lab.With("GPUWRAP_MARKS="+lab.Path("gone")).Run("gpuwrap", "mark", "stale")
	silent := lab.With("GPUWRAP_RANK=1", "NVMLSIM_NODE=other").Start("gpuwrap", "--", "sh", "-c", harness.Until("stop"))
	lab.AwaitRows(1, "true")
	result := lab.Run("gpuwrap", "--", "sh", "-c", `gpuwrap mark load; sleep 0.5
		for i in 1 2; do gpuwrap mark train; sleep 1; gpuwrap mark --work 100;
			echo "work 50" >> $GPUWRAP_MARKS; echo eval >> $GPUWRAP_MARKS; sleep 0.5; done
		echo "work lots" >> $GPUWRAP_MARKS; touch stop`)
	silent.Wait()
	harness.Contains(t, result.Stderr, `ignoring a line in GPUWRAP_MARKS, "work lots"`)
	report, names, energy := lab.Show(), "", 0.0
	for _, phase := range report.Phases {
		names, energy = names+phase.Name+" ", energy+phase.EnergyJ
		if phase.Name == "train" {
			harness.Near(t, "work", phase.Work, 300, 0)
			harness.Near(t, "both ranks' energy in training", &phase.EnergyJ, 2*300*phase.DurationS, 0.25)
		}
	}
	if names != " load train eval " {
		t.Errorf("phases %q", names)
	}
	harness.Near(t, "the phases' energy", &energy, *report.EnergyJ, 1e-9)
	harness.Contains(t, lab.Run("gpureport").Stdout, "PHASE", "train", "WORK/S")
}

func TestDoctor(t *testing.T) {
	lab := newLab(t, "cards 4 a100\ncall GetTemperature 1 error=999")
	type diagnosis struct {
		OK          bool
		Environment struct{ Orchestrator string }
		TickMS      *float64 `json:"tick_ms"`
		Store       struct{ Writable bool }
		GPUs        []struct {
			Index   int
			Sensors []struct{ Name, Status string }
		}
	}
	task := slurmTask(lab, 5, 1, 4)
	got := harness.JSON[diagnosis](task, "gpuwrap", "doctor", "--format", "json")
	if !got.OK || got.Environment.Orchestrator != "slurm" || got.TickMS == nil || !got.Store.Writable ||
		len(got.GPUs) != 1 || got.GPUs[0].Index != 1 {
		t.Fatalf("%+v", got)
	}
	harness.Contains(t, fmt.Sprint(got.GPUs[0].Sensors), "{power ok}", "{GPM unsupported}", "{temperature failed}")
	harness.Contains(t, task.Run("gpuwrap", "doctor").Stdout, "CUDA_VISIBLE_DEVICES=1", "fails on temperature")

	lab.Write("file", "")
	result := lab.With("CUDA_VISIBLE_DEVICES=7").Try("gpuwrap", "doctor", "--dir", "file/store")
	if result.Code != 1 || len(lab.List()) != 0 {
		t.Error(result)
	}
	harness.Contains(t, strings.Join(strings.Fields(result.Stdout), " "), "beyond the 4", "Ask for GPUs",
		"not writable", "Set GPUWRAP_DIR")
}
