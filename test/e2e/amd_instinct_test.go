package e2e

import (
	"fmt"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestAMDPartitionsWithIDsOfTheirOwnCountEnergyOnce(t *testing.T) {
	t.Parallel()
	for name, serial := range map[string]string{"with the card's serial": "feed00000000beef", "without": ""} {
		t.Run(name, func(t *testing.T) {
			lab := amdLab(t)
			addAMDCard(lab, 1, 0xc1, map[string]string{"current_compute_partition": "CPX", "unique_id": serial,
				"hwmon/power1_input": "400000000"})
			for partition := 1; partition < 8; partition++ {
				addKFDNode(lab, 1+partition, 0xc1<<8|partition, 0xdef0000000000000+uint64(partition))
			}
			runUntil(lab, func() { lab.AwaitRows(32, "true") })
			report := lab.Show()
			harness.Near(t, "one card's energy", report.EnergyJ, 400*report.GPUs[0].MeasuredGPUSeconds, 0.001)
			one := doctorsGPUs(lab.With("ROCR_VISIBLE_DEVICES=GPU-def0000000000003"))
			if len(report.GPUs) != 8 || len(one) != 1 || one[0].ParentUUID != doctorsGPUs(lab)[0].ParentUUID {
				t.Errorf("%+v\n%+v", one, report)
			}
		})
	}
}

func TestAnAMDCardsSlowdownTemperatureIsThatOfItsSensor(t *testing.T) {
	lab := amdLab(t)
	addAMDCard(lab, 1, 0xc1, map[string]string{"gpu_busy_percent": "9",
		"hwmon/temp2_label": "junction", "hwmon/temp2_input": "88000", "hwmon/temp2_crit": "100000",
		"hwmon/temp3_label": "mem", "hwmon/temp3_input": "55000", "hwmon/temp3_crit": "105000"})
	addAMDCard(lab, 2, 0xc2, map[string]string{"gpu_busy_percent": "9",
		"hwmon/temp1_label": "edge", "hwmon/temp1_input": "60000", "hwmon/temp1_crit": "95000",
		"hwmon/temp2_label": "junction", "hwmon/temp2_input": "70000", "hwmon/temp2_crit": "110000"})
	for i, gpu := range doctorsGPUs(lab) {
		harness.Near(t, "the slowdown temperature", gpu.SlowdownTempC, []float64{100, 95}[i], 0)
	}
}

func TestAnAPUsMemoryIsNotItsCarveOut(t *testing.T) {
	lab := amdLab(t)
	for node, vram := range map[int]int{1: 512 << 20, 2: 0, 3: 64 << 30} {
		addAMDCard(lab, node, 0xc0+node, map[string]string{"gpu_busy_percent": "9",
			"mem_info_vram_total": fmt.Sprint(vram), "mem_info_vram_used": fmt.Sprint(vram / 2),
			"mem_info_gtt_total": fmt.Sprint(512 << 30), "mem_info_gtt_used": fmt.Sprint(90 << 30)})
	}
	runUntil(lab, func() { lab.AwaitRows(6, "true") })
	const gpusWhere = "count(DISTINCT index) FROM samples WHERE "
	apus := lab.Number(gpusWhere + "index < 2 AND mem_used_mib = 90 * 1024 AND mem_total_mib IS NULL")
	cards := lab.Number(gpusWhere + "index = 2 AND mem_used_mib = 32768 AND mem_total_mib = 65536")
	if gpus := doctorsGPUs(lab); apus != 2 || cards != 1 || !gpus[0].UnifiedMemory || gpus[2].UnifiedMemory {
		t.Errorf("%g APUs and %g cards are right: %+v", apus, cards, gpus)
	}
}

func TestAnMI250sFirstDieHasThePowerOfBoth(t *testing.T) {
	lab := amdLab(t)
	for node, microwatts := range map[int]string{1: "500000000", 2: "0"} {
		addAMDCard(lab, node, 0xc0+node, map[string]string{"device": "0x7408", "gpu_busy_percent": "90",
			"hwmon/power1_average": microwatts, "hwmon/power1_cap": microwatts})
	}
	if gpus := doctorsGPUs(lab); gpus[0].Die != 1 || gpus[1].Die != 2 {
		t.Errorf("%+v", gpus)
	}
	runUntil(lab.With("ROCR_VISIBLE_DEVICES=0"), func() { lab.AwaitRows(3, "power_w = 500") })
	if unmarked := lab.Number("count(*) FROM samples WHERE NOT power_shared"); unmarked != 0 {
		t.Errorf("%g rows pass the other die's power off as their own", unmarked)
	}
}
