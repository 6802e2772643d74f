package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const kfdNodes = "host/sys/class/kfd/kfd/topology/nodes"

// amdLab has no NVML, and a sysfs tree laid out as amdgpu documents it, whose first KFD node is the CPU.
func amdLab(t *testing.T) *harness.Lab {
	lab := newLab(t, "call Init all error=9")
	lab.Write(kfdNodes+"/0/properties", "cpu_cores_count 64\nsimd_count 0\ndrm_render_minor 0\n")
	return lab
}

func addKFDNode(lab *harness.Lab, node, location int, uniqueID uint64) {
	lab.Write(fmt.Sprintf("%s/%d/gpu_id", kfdNodes, node), fmt.Sprintln(1000+node))
	lab.Write(fmt.Sprintf("%s/%d/properties", kfdNodes, node),
		fmt.Sprintf(
			"simd_count 440\ngfx_target_version 90010\nlocation_id %d\ndomain 0\ndrm_render_minor %d\nunique_id %d\n",
			location, 127+node, uniqueID))
}

func addAMDCard(lab *harness.Lab, node, bus int, files map[string]string) {
	dir := fmt.Sprintf("host/sys/bus/pci/devices/0000:%02x:00.0", bus)
	addKFDNode(lab, node, bus<<8, 0xabc0000000000000+uint64(node))
	for name, contents := range files {
		lab.Write(dir+"/"+strings.Replace(name, "hwmon/", fmt.Sprintf("hwmon/hwmon%d/", node), 1), contents+"\n")
	}
	render := lab.Path(fmt.Sprint("host/sys/class/drm/renderD", 127+node))
	harness.Must(lab.T, os.MkdirAll(render, 0o755))
	harness.Must(lab.T, os.Symlink(lab.Path(dir), filepath.Join(render, "device")))
}

func TestAMDReadings(t *testing.T) {
	lab := amdLab(t)
	addAMDCard(lab, 1, 0xc1, map[string]string{
		"product_name": "Simulated AMD Instinct MI300X", "gpu_busy_percent": "87", "mem_busy_percent": "31",
		"mem_info_vram_used": "2147483648", "mem_info_vram_total": "206141652992", "pcie_replay_count": "12",
		"ras/umc_err_count":  "ue: 0\nce: 9",
		"hwmon/power1_input": "412000000", "hwmon/power1_cap": "750000000", "hwmon/freq1_input": "2100000000",
		"hwmon/freq2_input": "1300000000",
		"hwmon/temp2_label": "junction", "hwmon/temp2_input": "71000", "hwmon/temp3_label": "mem",
		"hwmon/temp3_input": "55000",
	})
	wrapper := lab.Start("gpuwrap", "--interval", "100ms", "--", "sh", "-c",
		"d=host/sys/class/kfd/kfd/proc/$$; mkdir -p $d; echo 1073741824 > $d/vram_1001; "+harness.Until("stop"))
	lab.AwaitRows(3, "job_mem_used_mib = 1024")
	lab.Write("stop", "")
	if result := wrapper.Wait(); warningCount(result) != 0 {
		t.Error(result)
	}
	wantColumns(t, lab, map[string]float64{
		"gpu_util_pct": 87, "mem_util_pct": 31, "mem_used_mib": 2048, "mem_total_mib": 196592, "power_w": 412,
		"power_limit_w": 750,
		"temp_c":        71, "mem_temp_c": 55, "sm_clock_mhz": 2100, "mem_clock_mhz": 1300, "pcie_replays": 0,
		"ecc_corrected": 0, "sm_active_pct": -1, "pcie_rx_kbps": -1,
	})
	report := lab.Show()
	harness.Near(t, "energy", report.EnergyJ, 412*report.MeasuredGPUSeconds, 0.001)
	if report.GPUs[0].UUID != "GPU-abc0000000000001" || report.EnergyMethod != "integrated" {
		t.Errorf("%+v", report)
	}
}

func TestAMDVisibleDevices(t *testing.T) {
	lab := amdLab(t)
	// Node 10 sorts after 9 only as a number, and the PCI order is the reverse.
	for i, node := range []int{2, 3, 9, 10} {
		addAMDCard(lab, node, 0xd0-i, map[string]string{
			"gpu_busy_percent": fmt.Sprint(node), "hwmon/power1_average": fmt.Sprint(500_000_000 * ((i + 1) % 2)),
		})
	}
	for variables, want := range map[string][]float64{
		"ROCR_VISIBLE_DEVICES=2,3 HIP_VISIBLE_DEVICES=1":                       {10},
		"ROCR_VISIBLE_DEVICES=GPU-abc0000000000009,0,0,1":                      {2, 9},
		"ROCR_VISIBLE_DEVICES=1 HIP_VISIBLE_DEVICES=1":                         {},
		"FLUX_JOB_ID=f1 CUDA_VISIBLE_DEVICES=1,2 CUDA_DEVICE_ORDER=PCI_BUS_ID": {3, 9},
		"SLURM_JOB_ID=1 ROCR_VISIBLE_DEVICES=2,3 CUDA_VISIBLE_DEVICES=2,3":     {9, 10},
		"HIP_VISIBLE_DEVICES=":                                                 {2, 3, 9, 10},
	} {
		lab.With(strings.Fields(variables)...).Run("gpuwrap", "--", "sleep", "0.2")
		got := []float64{}
		for _, gpu := range lab.Show().GPUs {
			got = append(got, math.Round(*gpu.GPUUtilPct))
			if secondDie := gpu.Index%2 == 1; secondDie != (gpu.EnergyJ == nil) {
				t.Errorf("GPU %d has energy %v; an MI250's second die has no power reading", gpu.Index, gpu.EnergyJ)
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("%s chose nodes %v, want %v", variables, got, want)
		}
	}
}

func TestAMDPartitionsShareTheirCardsPower(t *testing.T) {
	lab := amdLab(t)
	addAMDCard(lab, 1, 0xc1, map[string]string{
		"current_compute_partition": "DPX", "gpu_busy_percent": "50", "hwmon/power1_input": "400000000",
	})
	addKFDNode(lab, 2, 0xc1<<8|1, 0xabc0000000000001)
	lab.Run("gpuwrap", "--", "sleep", "0.5")
	report := lab.Show()
	if len(report.GPUs) != 2 || report.GPUs[1].Sharing != "partition" || report.GPUUtilPct != nil {
		t.Fatalf("%+v", report)
	}
	harness.Near(t, "one card's energy", report.EnergyJ, 400*report.GPUs[0].MeasuredGPUSeconds, 0.001)
}
