package e2e

import (
	"encoding/csv"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/transfer/gpumetrics"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

const metricsLoad = "\nphase all 9 util=85 mem_util=70 mem=5000 power=350.9 temp=72 pcie=8 nvlink=9000\n"
const t4Load = "\nphase all 9 util=85 mem_util=70 mem=5000 power=65.9 temp=72 pcie=8\n"

func metricsJSON(lab *harness.Lab, flags ...string) gpumetrics.Snapshot {
	lab.T.Helper()
	return harness.JSON[gpumetrics.Snapshot](lab, append([]string{"gpu-metrics", "--format", "json"}, flags...)...)
}

func metricsIndexes(snapshot gpumetrics.Snapshot) (indexes []int) {
	for _, device := range snapshot.Devices {
		indexes = append(indexes, device.Index)
	}
	return indexes
}

// metricsLoop starts gpu-metrics with its output in the lab's files out and err.
func metricsLoop(lab *harness.Lab, flags ...string) *harness.Process {
	return lab.Start(append([]string{"sh", "-c", `exec gpu-metrics "$@" >out 2>err`, "sh"}, flags...)...)
}

func TestGPUMetricsFormats(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 1 t4"+t4Load).With("SLURM_JOB_ID=9", "SLURM_PROCID=8", "SLURM_STEP_ID=0",
		"SLURMD_NODENAME=n1",
		"SLURM_JOB_PARTITION=gpu", "CUDA_VISIBLE_DEVICES=0")
	blur := strings.NewReplacer(" ", "", "\n", "")
	varying := regexp.MustCompile(`GPU-[-0-9a-f]{36}|\d{4}-\d\d-\d\dT[0-9:.]+Z`)
	output := func(flags ...string) string {
		return varying.ReplaceAllString(lab.Run(append([]string{"gpu-metrics"}, flags...)...).Stdout, "X")
	}
	const readings = "gpu_util_pct,mem_util_pct,mem_used_mib,mem_total_mib,temp_c,power_w,power_limit_w," +
		"pcie_tx_kbps,pcie_rx_kbps,nvlink_tx_mbps,nvlink_rx_mbps"
	for _, c := range [][2]string{
		{output(), `Environment : slurm  |  Node: n1  |  Job: 9  |  Rank: 8  |  Partition: gpu  |  Driver: 560.35.03

GPU   Name                    Util%   Mem%    MemUsed   MemTotal   Temp  Power  ` +
			`   PCIeTx     PCIeRx      NVLTx      NVLRx
---   ----------------------  -----  -----  ---------  ---------  -----  -----  ` +
			`---------  ---------  ---------  ---------
0     Simulated Tesla T4        85%    70%    5000MiB   15360MiB   72°C    65W   ` +
			`2048KB/s   8192KB/s          -          -
`},
		{
			output("-format", "csv"),
			"orchestrator,node,job_id,task_rank,index,uuid,name," + readings + ",collected_at\n" +
				"slurm,n1,9,8,0,X,Simulated Tesla T4,85,70,5000,15360,72,65,70,2048,8192,,,X\n",
		},
		{
			output("--format=csv", "--csv-layout=mig"),
			"orchestrator,node,job_id,task_rank,driver_version,index,uuid,name," + readings +
				",is_mig_instance,parent_index,mig_profile\n" +
				"slurm,n1,9,8,560.35.03,0,X,Simulated Tesla T4,85,70,5000,15360,72,65,70,2048,8192,,,false,,\n",
		},
		{
			blur.Replace(output("--format", "json")),
			`{"environment":{"orchestrator":"slurm","node":"n1","job_id":"9","task_rank":8,"partition":"gpu"},` +
				`"driver_version":"560.35.03","collected_at":"X","devices":[{"Index":0,"UUID":"X",` +
				`"Name":"SimulatedTeslaT4","GPUUtilization":85,"MemoryUtilization":70,` +
				`"MemoryUsedMiB":5000,"MemoryTotalMiB":15360,"TemperatureCelsius":72,"PowerDrawWatts":65,` +
				`"PowerLimitWatts":70,"PCIeTxKBps":2048,"PCIeRxKBps":8192,` +
				`"NVLinkTxMBps":null,"NVLinkRxMBps":null,"IsMIGInstance":false,"ParentIndex":0,"MigProfile":""}]}`,
		},
	} {
		if c[0] != c[1] {
			t.Errorf("got:\n%s\nwant:\n%s", c[0], c[1])
		}
	}
}

func TestGPUMetricsJQRecipe(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 2 h100\nphase 0 9 util=80\nphase 1 9 util=30\n")
	got := lab.Run("sh", "-c", `gpu-metrics --format json | "$0" '.devices | map(.GPUUtilization) | add / length'`,
		harness.Tool(t, "", "jq")).Stdout
	if got != "55\n" {
		t.Errorf("the mean is %q, want 55", got)
	}
}

func TestGPUMetricsGivesLinkRatesAtOnce(t *testing.T) {
	t.Parallel()
	// Through GPM, summed counters, and counters for each link.
	lab := harness.New(t, "cards 1 h100\ncards 1 a100\ncards 1 b200\ncall Gpm 2 error=4"+metricsLoad)
	for _, d := range metricsJSON(lab).Devices {
		if d.PCIeTxKBps == nil || d.PCIeRxKBps == nil || d.NVLinkTxMBps == nil || d.NVLinkRxMBps == nil {
			t.Fatalf("%s lacks a rate: %+v", d.Name, d)
		}
		harness.Near(t, d.Name+" PCIe RX", new(float64(*d.PCIeRxKBps)), 8192, 0)
		// A busy machine can delay one of the two reads, but cannot turn a rate into a counter, or swap the directions.
		harness.Near(t, d.Name+" NVLink TX", new(float64(*d.NVLinkTxMBps)), 9000, 0.9)
		harness.Near(t, d.Name+" NVLink RX", new(float64(*d.NVLinkRxMBps)), float64(*d.NVLinkTxMBps)/2, 0.01)
	}
}

func TestGPUMetricsChoosesTheTasksGPUs(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 4 h100")
	third := metricsJSON(lab).Devices[2].UUID
	for _, c := range []struct {
		env, flags, orchestrator, plan string
		want                           []int
	}{
		{"", "", "standalone", "all GPUs", []int{0, 1, 2, 3}},
		{"CUDA_VISIBLE_DEVICES=3,1", "", "standalone", "CUDA_VISIBLE_DEVICES=3,1", []int{3, 1}},
		{
			"SLURM_JOB_ID=9 SLURM_STEP_GPUS=2,3 CUDA_VISIBLE_DEVICES=0,1", "", "slurm",
			"CUDA_VISIBLE_DEVICES=0,1", []int{0, 1},
		},
		{"SLURM_JOB_ID=9 SLURM_STEP_GPUS=2,3", "", "slurm", "SLURM_STEP_GPUS=2,3", []int{2, 3}},
		{"SLURM_JOB_ID=9 CUDA_VISIBLE_DEVICES=" + third, "", "slurm", third, []int{2}},
		{"SLURM_JOB_ID=9", "", "slurm", "none", nil},
		{"SLURM_JOB_ID=9", "--env standalone", "standalone", "all GPUs", []int{0, 1, 2, 3}},
		{"FLUX_JOB_ID=f1 CUDA_VISIBLE_DEVICES=-1", "", "flux", "none", nil},
		{
			"FLUX_JOB_ID=f1 FLUX_TASK_RANK=1 SLURM_JOB_ID=9 CUDA_VISIBLE_DEVICES=1", "", "flux",
			"Job: f1  |  Rank: 1", []int{1},
		},
		{"CUDA_VISIBLE_DEVICES=0", "--env kubernetes --device 2", "k8s", "GPU 2", []int{2}},
	} {
		task, flags := lab.With(strings.Fields(c.env)...), strings.Fields(c.flags)
		if got := metricsJSON(task, flags...); !slices.Equal(metricsIndexes(got), c.want) ||
			string(got.Environment.Orchestrator) != c.orchestrator || got.Devices == nil {
			t.Errorf("%s %s: %s has %v, want %s with %v", c.env, c.flags, got.Environment.Orchestrator,
				metricsIndexes(got), c.orchestrator, c.want)
		}
		harness.Contains(t, task.With("NVMLSIM_LOG="+lab.Path("calls")).Run(
			append([]string{"gpu-metrics", "--dry-run"}, flags...)...).Stdout, c.plan)
	}
	if calls := lab.Read("calls"); calls != "" {
		t.Errorf("--dry-run called the driver:\n%s", calls)
	}
}

func TestGPUMetricsSlices(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 2 a100\nmig 1 3g.20gb 1g.5gb"+metricsLoad)
	harness.Contains(t, lab.Run("gpu-metrics").Stdout, "gpu1/inst0  MIG 3g.20gb", "gpu1/inst1  MIG 1g.5gb",
		"do not add them up")
	second := metricsJSON(lab, "--device", "1").Devices[1]
	devices := metricsJSON(lab.With("CUDA_VISIBLE_DEVICES=" + second.UUID)).Devices
	if d := devices[0]; len(devices) != 1 || !d.IsMIGInstance || d.Index != 1 || d.ParentIndex != 1 ||
		d.MigProfile != "1g.5gb" || d.GPUUtilization != nil || *d.MemoryTotalMiB != 5120 {
		t.Errorf("got %+v, want the second slice of GPU 1 alone", devices)
	}
}

func TestGPUMetricsErrors(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		scenario, flags, says string
		code                  int
	}{
		{"call Init all error=12", "--quiet", "nvml init failed", 1},
		{"call Init all error=18", "--interval 1s", "nvml init failed: driver/library version mismatch", 1},
		{"call Init all hang", "", "nvml init failed: the driver gave no answer", 1},
		{"call * all error=15", "--quiet", "collection failed: GPU 0: no readings: the GPU is lost", 1},
		{"call Utilization all hang", "", "collection failed: GPU 0: no readings: the driver does not answer", 1},
		{"", "--device 7", "collection failed: --device 7: no such GPU; the driver lists 0-1", 1},
		{"", "--formt json", "did you mean --format?", 2},
		{"", "--format yaml", "want table, json or csv", 2},
		{"", "--env pbs", "want auto, slurm", 2},
		{"", "--interval 5", "--interval", 2},
		{"", "--csv-layout mig", "needs --format csv", 2},
		{"", "json", "unexpected argument", 2},
	} {
		t.Run(c.scenario+c.flags, func(t *testing.T) {
			t.Parallel()
			result := harness.New(t, "cards 2 h100\n"+c.scenario).Try(
				append([]string{"gpu-metrics"}, strings.Fields(c.flags)...)...)
			if result.Code != c.code || result.Stdout != "" || !strings.Contains(result.Stderr, c.says) {
				t.Errorf("want status %d and %q, got %v", c.code, c.says, result)
			}
		})
	}
}

func TestGPUMetricsOutlivesSickGPUs(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 4 a100\ncall * 1 error=15\ncall Utilization 2 hang\n"+
		"call Utilization 3 delay_us=700000\ncall PowerUsage 0 error=999"+metricsLoad)
	result := lab.Run("gpu-metrics", "--format", "json")
	var got gpumetrics.Snapshot
	harness.Must(t, json.Unmarshal([]byte(result.Stdout), &got))
	harness.Contains(t, result.Stderr, "GPU 0: the power reading failed", "GPU 1: no readings: the GPU is lost",
		"GPU 2: no readings")
	if d := got.Devices; len(d) != 4 || *d[0].GPUUtilization != 85 || d[0].PowerDrawWatts != nil ||
		d[1].GPUUtilization != nil || d[2].MemoryUsedMiB != nil || d[3].GPUUtilization == nil {
		t.Errorf("want readings from GPUs 0 and 3 only, got %v", result)
	}
	if quiet := lab.With("CUDA_VISIBLE_DEVICES=0,1").Run("gpu-metrics", "--quiet"); quiet.Stderr != "" {
		t.Errorf("--quiet printed %q", quiet.Stderr)
	}
}

func TestGPUMetricsLoopEndsCleanly(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		lab := harness.New(t, "cards 2 a100"+metricsLoad)
		loop := metricsLoop(lab, "--format", "csv", "--interval", "50ms")
		lab.Await("five readings", func() bool { return strings.Count(lab.Read("out"), "\n") > 10 })
		harness.Must(t, syscall.Kill(loop.PID, signal))
		result := loop.Wait()
		rows, err := csv.NewReader(strings.NewReader(lab.Read("out"))).ReadAll()
		if result.Code != 0 || err != nil || len(rows)%2 != 1 || strings.Count(lab.Read("out"), "orchestrator") != 1 ||
			rows[1][18] >= rows[3][18] {
			t.Fatalf("after %v: %v, %v\n%s", signal, result, err, lab.Read("out"))
		}
		if row := slices.IndexFunc(rows[1:], func(row []string) bool {
			return row[3] != "" || row[15] != "8192" || row[16] == ""
		}); row >= 0 {
			t.Errorf("want no rank, and both link rates, in %v", rows[row+1])
		}
	}
}

func TestGPUMetricsLoopCarriesOnAfterAFailure(t *testing.T) {
	t.Parallel()
	scenario := "cards 1 t4"
	for _, call := range []string{
		"Utilization", "MemoryInfo", "Power", "Energy", "Temperature", "Clock", "Pcie", "Field",
	} {
		scenario += "\ncall " + call + " all error=999 to=4"
	}
	lab := harness.New(t, scenario+t4Load)
	metricsLoop(lab, "--format", "json", "--interval", "100ms")
	lab.Await("a reading", func() bool { return strings.Contains(lab.Read("out"), `"GPUUtilization": 85`) })
	if said := lab.Read("err"); strings.Count(said, "collection failed") != 1 {
		t.Errorf("want the failure reported once, got %q", said)
	}
}

func TestGPUMetricsLoopStopsWhileTheDriverHangs(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 1 t4\ncall Utilization all hang")
	loop := metricsLoop(lab.With("NVMLSIM_LOG="+lab.Path("calls")), "--interval", "1s")
	lab.Await("the call", func() bool { return strings.Contains(lab.Read("calls"), "Utilization") })
	harness.Must(t, syscall.Kill(loop.PID, syscall.SIGTERM))
	if result := loop.Wait(); result.Code != 0 {
		t.Error(result)
	}
}

func TestGPUMetricsVersionAndOldDriver(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 1 a100"+metricsLoad).With("LD_BIND_NOW=1",
		"LD_LIBRARY_PATH="+harness.SimulatorDir(t)+"/old")
	for _, word := range []string{"version", "--version", "-version"} {
		if got := lab.Run("gpu-metrics",
			word).Stdout; !regexp.MustCompile(`^gpu-metrics \S+ \(go.+, built \S+\)\n$`).MatchString(got) {
			t.Errorf("%s printed %q", word, got)
		}
	}
	if d := metricsJSON(lab).Devices[0]; *d.GPUUtilization != 85 || d.NVLinkTxMBps != nil {
		t.Errorf("got %+v, want utilization but no NVLink", d)
	}
}
