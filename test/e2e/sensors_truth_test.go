package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

type doctorsGPU struct {
	UUID          string
	ParentUUID    string   `json:"parent_uuid"`
	SlowdownTempC *float64 `json:"slowdown_temp_c"`
	UnifiedMemory bool     `json:"unified_memory"`
	Die           int
}

func doctorsGPUs(lab *harness.Lab) []doctorsGPU {
	return harness.JSON[struct{ GPUs []doctorsGPU }](lab, "gpuwrap", "doctor", "--format", "json").GPUs
}

func TestEachCardHasItsOwnSlowdownTemperature(t *testing.T) {
	gpus := doctorsGPUs(newLab(t, "cards 1 h100\ncards 1 a100\ncards 1 b200\ncards 1 gb10\n"))
	for i, want := range []float64{87, 85, 90} {
		harness.Near(t, "the slowdown temperature", gpus[i].SlowdownTempC, want, 0)
	}
	if gpus[3].SlowdownTempC != nil {
		t.Errorf("a card that gives none has %g", *gpus[3].SlowdownTempC)
	}
}

func TestAGH200sEnergyLeavesOutItsCPU(t *testing.T) {
	lab := newLab(t, "cards 1 gh200\n"+busyLoad)
	runUntil(lab, func() { lab.AwaitRows(20, "true") })
	report := lab.Show()
	harness.Near(t, "energy", report.EnergyJ, 300*report.MeasuredGPUSeconds, 0.001)
}

func TestImpossibleReadingsAreNullAndAnEvent(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ key, value, column string }{
		{"power", "4000000", "power_w"}, {"power", "593", "power_w"}, {"util", "250", "gpu_util_pct"},
		{"temp", "511", "temp_c"}, {"clock", "65535", "sm_clock_mhz"}, {"mem", "20000", "mem_used_mib"},
	} {
		t.Run(c.key+c.value, func(t *testing.T) {
			lab := newLab(t, "cards 1 t4\nphase all 1 util=70 mem=900 power=50 temp=60\n"+
				fmt.Sprintf("misread %s 0 value=%s", c.key, c.value))
			runUntil(lab, func() { lab.AwaitRows(10, "true") })
			wantColumns(t, lab, map[string]float64{c.column: -1, "power_limit_w": 70})
			if report := lab.Show(); !hasEvent(report, "sensor", c.column) {
				t.Errorf("%+v", report.Events)
			}
			result := lab.Run("gpu-metrics", "--format", "csv")
			if strings.Contains(result.Stdout, ","+c.value+",") || !strings.Contains(result.Stderr, c.column) {
				t.Error(result)
			}
			harness.Contains(t, lab.Run("gpuwrap", "doctor").Stdout, "impossible")
		})
	}
}

func TestAnMPSClientCountsOnce(t *testing.T) {
	lab := labWithProcesses(t, steadyCard)
	lab.Start("sh", "-c", "echo nvidia-cuda-mps > /proc/$$/comm; touch processes/0.$$.30; "+harness.Until("stop"))
	wrapper := lab.Start("gpuwrap", "--", "sh", "-c", "touch processes/0.$$.700.mps; "+harness.Until("stop"))
	lab.AwaitRows(1, "job_mem_used_mib > 0 AND sharing = 'mps'")
	lab.Write("stop", "")
	wrapper.Wait()
	harness.Near(t, "the job's memory", lab.Show().GPUs[0].JobMemUsedPeakMiB, 700, 0)
}

func TestInAPIDNamespaceOtherProcessesAreUnknown(t *testing.T) {
	harness.NeedRoot(t)
	t.Parallel()
	// The driver either lists only the namespace's processes, or gives the host's numbers, which match by chance.
	for others, jobsMemory := range map[string]float64{"": 700, "0.4199999.500": -1} {
		t.Run(others, func(t *testing.T) {
			lab := labWithProcesses(t, twoCards)
			lab.Write("processes/"+others+".x", "")
			wrapper := lab.Start("unshare", "--pid", "--fork", "--mount-proc", "--kill-child",
				"sh", "-c", `gpuwrap -- sh -c "$0"; true`, onCard(0, 700))
			lab.AwaitRows(50, "true")
			lab.Write("stop", "")
			wrapper.Wait()
			wantColumns(t, lab, map[string]float64{"other_processes": -1, "job_mem_used_mib": jobsMemory})
			if report := lab.Show(); len(report.GPUs) != 2 {
				t.Errorf("%+v", report)
			}
		})
	}
}

func TestAnXidsWarningFollowsTheCatalogue(t *testing.T) {
	lab := newLab(t, steadyCard+"\nevent xid 0 code=69 from=0.5\n"+
		"event xid 0 code=137 from=0.6\nevent xid 0 code=109 from=0.7")
	result := runUntil(lab, func() { awaitEvent(lab, "xid", "109") })
	harness.Contains(t, result.Stderr, "Xid 69 (usually a fault in the application)", "Xid 137 (informational)",
		"Xid 109 (usually a fault in the GPU")
}

func TestHeatIsJudgedByTheRecordedSlowdownTemperature(t *testing.T) {
	t.Parallel()
	// Neither card gives its clock's reasons. The A100 slows at 85 °C, and the B200 at 90.
	for model, blamed := range map[string]bool{"a100": true, "b200": false} {
		t.Run(model, func(t *testing.T) {
			lab := evidenceLab(t, "cards 2 "+model+"\ncall Reasons all error=3\n"+
				"phase 0 1 util=99 mem_util=60 power=330 sm=80 temp=60 clock=1400\n"+
				"phase 1 1 util=99 mem_util=60 power=300 sm=80 temp=81 clock=1000")
			runForSeconds(lab, 4)
			if _, kinds := findingsOf(lab); strings.Contains(kinds, "throttled") != blamed {
				t.Errorf("found %q", kinds)
			}
		})
	}
}

func TestAGPUWhoseSMActivityIsStuckIsNotBlamed(t *testing.T) {
	lab := evidenceLab(t, "cards 4 h100\nphase all 1 util=97 mem_util=54 power=640 sm=88 tensor=57 noise=2\n"+
		"misread sm 2 value=0")
	runForSeconds(lab, 4)
	if stuck := lab.Number("count(*) FROM samples WHERE index = 2 AND sm_active_pct = 0"); stuck == 0 {
		t.Fatal("the simulator did not misread")
	}
	// The job ends with a status of its own, which is a failure.
	if report, kinds := findingsOf(lab); kinds != "failed@0" {
		t.Errorf("found %q, with the verdict %+v", kinds, report.Verdict)
	}
}

// runForSeconds records until the first GPU has been measured for that long.
func runForSeconds(lab *harness.Lab, seconds int) {
	enough := fmt.Sprintf("(SELECT sum(duration_s) FROM samples WHERE index = 0) >= %d", seconds)
	runUntil(lab, func() { lab.AwaitRows(1, enough) })
}
