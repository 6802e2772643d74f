package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const busy = "\nphase all 9 util=95 mem_util=50 mem=5000 power=390 temp=70 pcie=4000 nvlink=9000 sm=80 tensor=50 " +
	"mask=4\n"

// standInPython answers as workloads.py does, and its loop is a tenth slower under gpuwrap.
const standInPython = `#!/bin/sh
echo "$2 ${CUDA_VISIBLE_DEVICES-unset}" >>ran
echo "hardware-check ready"
began=$(date +%s.%N) steps=1100
[ -z "$GPUWRAP_MARKS" ] || steps=1000
case $2${CUDA_INJECTION64_PATH:+ traced} in
small) sleep 0.2 ;;
"spinning traced") cuda-job init spins=500 spins=500 ;;
"profiled traced") cuda-job init profile sleep=1500 ;;
*) sleep "$3" ;;
esac
echo "hardware-check result {\"torch\": \"stand-in\", \"device\": \"$4\", \"steps\": $steps," \
	"\"seconds\": 4, \"began_unix\": $began}"
`

// machine is a lab whose PATH has a few common tools, and no Go, Python or gpuwrap.
type machine struct {
	*harness.Lab
	bundle string
}

func newMachine(t *testing.T, bundle, scenario string) machine {
	t.Parallel()
	lab := harness.New(t, scenario).StartingNow()
	harness.Must(t, os.Mkdir(lab.Path("tools"), 0o755))
	for _, tool := range []string{"sh", "sleep", "date"} {
		harness.Must(t, os.Symlink(harness.Tool(t, "", tool), lab.Path("tools/"+tool)))
	}
	// A copy, since the checkout may be closed to other users.
	for _, file := range []string{"libnvidia-ml.so.1", "bin/nvidia-smi"} {
		data, err := os.ReadFile(filepath.Join(harness.SimulatorDir(t), file))
		harness.Must(t, err)
		lab.Write("sim/"+file, string(data))
	}
	return machine{
		lab.With("PATH="+lab.Path("tools")+":"+lab.Path("sim/bin"), "LD_LIBRARY_PATH="+lab.Path("sim")), bundle,
	}
}

// start runs the check without root.
func (m machine) start(flags ...string) *harness.Process {
	command := m.Command(
		append([]string{filepath.Join(m.bundle, program), "--quick", "--output", "results"}, flags...)...)
	if os.Geteuid() == 0 {
		command.SysProcAttr = &syscall.SysProcAttr{
			Setpgid: true, Credential: &syscall.Credential{Uid: 12345, Gid: 12345},
		}
	}
	return m.StartCommand(command)
}

// finish gives a line for each check: its status, step, name and detail.
func (m machine) finish(process *harness.Process, code int) string {
	m.T.Helper()
	result := process.Wait()
	var results Results
	harness.Must(m.T, json.Unmarshal([]byte(m.Read("results/results.json")), &results))
	if result.Code != code || results.OK != (code == 0) || result.Stdout != m.Read("results/summary.txt") {
		m.T.Fatalf("want status %d, got %v", code, result)
	}
	var lines strings.Builder
	for _, check := range results.Checks {
		fmt.Fprintf(&lines, "%s %s: %s: %s\n", check.Status, check.Step, check.Name, check.Detail)
	}
	return lines.String()
}

func unpackBundle(t *testing.T) string {
	lab := harness.New(t, "")
	harness.SimulatorDir(t)
	if output, err := exec.Command("make", "-s", "-C", harness.Root(), "-o", "build", "-o", "simulator",
		"simulated-smi", "hardware-check",
		"HARDWARE_CHECK_OUT="+lab.Dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if info, err := os.Stat(lab.Path("gpuwrap-hardware-check.tar.gz")); err != nil || info.Size() >= 60e6 {
		t.Fatalf("want an archive under 60 MB, got %v, %v", info, err)
	}
	lab.Run("tar", "-xzf", "gpuwrap-hardware-check.tar.gz")
	harness.Must(t, os.Rename(lab.Path("gpuwrap-hardware-check"), lab.Path("my bundle=1")))
	return lab.Path("my bundle=1")
}

func TestBundle(t *testing.T) {
	bundle := unpackBundle(t)

	t.Run("agrees on every kind of card, and says what it skipped", func(t *testing.T) {
		m := newMachine(t, bundle, "cards 1 h100\ncards 1 a100\ncards 1 gb10\ncards 1 h100\nmig 3 3g.40gb\n"+
			"event ecc_corrected 1 add=4\nevent pcie_replays 1 add=9"+busy)
		m.Write("processes/0.4242.700", "")
		m.Lab = m.With("NVMLSIM_PROCESSES="+m.Path("processes"),
			"NVMLSIM_SMI_UNKNOWN=clocks_event_reasons.active,utilization.encoder")
		got := m.finish(m.start(), 0)
		harness.Contains(t, got, "GPU 1 ecc_corrected: gpuwrap 4, nvidia-smi 4",
			"GPU 1 pcie_replays: gpuwrap 9, nvidia-smi 9", "GPU 0 process_mem_mib: gpuwrap 700,",
			"pass readings at rest: GPU 3 slice 1/0 mem_total_mib: gpuwrap 40960",
			"GPU 0: nvidia-smi gave nothing to compare with encoder_util_pct, xid_errors\n",
			"pass GPM without root: GPU 0", "skip GPM without root: GPU 1", "skip PyTorch: PyTorch: none can be used",
			"skip workloads", "skip slowdown")
		for _, rule := range rules {
			if rule.reading != "encoder_util_pct" && rule.reading != "xid_errors" {
				harness.Contains(t, got, "pass readings at rest: GPU 0 "+rule.reading+":")
			}
		}
	})

	t.Run("finds disagreements", func(t *testing.T) {
		m := newMachine(t, bundle, "cards 1 h100\ncall GetDecoder all error=3"+busy)
		other := m.Write("other.sim", "driver 1.2\ncards 2 h100\nevent ecc_uncorrected 0 add=1\n"+
			"phase all 9 util=95 mem_util=50 mem=5479 power=200 temp=70 pcie=1000 nvlink=1000 sm=40 tensor=50 mask=8")
		m.Write("tools/nvidia-smi",
			fmt.Sprintf("#!/bin/sh\nNVMLSIM_SCENARIO='%s' exec '%s' \"$@\"\n", other, m.Path("sim/bin/nvidia-smi")))
		got := m.finish(m.start(), 1)
		for _, reading := range []string{
			"driver_version", "mem_used_mib", "power_w", energyAsPower, "pcie_rx_kbps",
			"nvlink_tx_mbps", "sm_active_pct",
			"clock_event_mask", "ecc_uncorrected", "decoder_util_pct: gpuwrap has no value",
		} {
			harness.Contains(t, got, "fail readings at rest: GPU 0 "+reading)
		}
		harness.Contains(t, got, "fail readings at rest: UUIDs", "pass readings at rest: GPU 0 gpu_util_pct",
			"pass readings at rest: GPU 0 temp_c")
	})

	t.Run("judges the workloads and the slowdown", func(t *testing.T) {
		m := newMachine(t, bundle, "cards 2 h100"+busy) // which only the healthy workload should look like
		m.Write("tools/python", standInPython)
		m.Lab = m.With("CUDA_VISIBLE_DEVICES=1")
		for file, to := range map[string]string{
			"cuda-job": "tools/", "libcuda.so.1": "sim/", "cupti/libcupti.so.12": "sim/",
		} {
			data, err := os.ReadFile(filepath.Join(harness.CUPTISimulatorDir(t), file))
			harness.Must(t, err)
			m.Write(to+filepath.Base(file), string(data))
		}
		harness.Contains(t, m.finish(m.start(), 1), "pass readings under load: GPU 1 power_w",
			"pass workloads: healthy: gpu_util_pct 95, sm_active_pct 80",
			"fail workloads: starved", "fail workloads: spinning",
			// The mock's GPU has another UUID.
			`fail kernel trace: kernel times: 1000 kernels in 2 windows on "GPU-abab`, "of 1.00 ms each",
			"the host's 1.00 ms", "pass kernel trace: beside torch.profiler",
			"fail slowdown: a launch-bound training loop: +10.00%")
		if ran := m.Read("ran"); !regexp.MustCompile(`(?m)^healthy GPU-\S+0001$`).MatchString(ran) {
			t.Errorf("the workloads did not run on the task's GPU:\n%s", ran)
		}
	})

	t.Run("times every call that gpuwrap makes", func(t *testing.T) {
		m := newMachine(t, bundle, "cards 1 h100\nmig 0 3g.40gb\ncall PowerUsage all delay_us=30000"+busy)
		m.With("NVMLSIM_LOG="+m.Path("calls")).Run(filepath.Join(bundle, "bin/gpuwrap"), "doctor")
		got := m.finish(m.start(), 0)
		// The simulator takes a slice's GPM sample through the card's call.
		calls := regexp.MustCompile(`nvml[A-Za-z]+`).FindAllString(
			strings.ReplaceAll(m.Read("calls"), "GpmSampleGet", "GpmMigSampleGet"), -1)
		slices.Sort(calls)
		if len(slices.Compact(slices.Clone(calls))) < 20 {
			t.Fatalf("too few calls were seen: %v", calls)
		}
		for _, call := range slices.Compact(calls) {
			harness.Contains(t, got, "note NVML call times: "+call)
		}
		if !regexp.MustCompile(`GetPowerUsage: median ([3-9]\d{4}|\d{6,})\.`).MatchString(got) {
			t.Errorf("a call of 30 ms was not timed as one:\n%s", got)
		}
	})

	t.Run("outlives a driver that crashes, and notes a refusal of GPM", func(t *testing.T) {
		m := newMachine(t, bundle, "cards 1 h100\ncall ThrottleReasons all crash\ncall GpmSampleGet all error=4"+busy)
		// As whoever runs the tests, so that root is given up if it is there.
		harness.Contains(t, m.finish(m.Start(filepath.Join(bundle, program), "--quick", "-o", "results"), 1),
			"the last call was nvmlDeviceGetCurrentClocksThrottleReasons", "pass readings at rest: GPU 0 power_w",
			fmt.Sprint("note GPM without root: GPU 0: GPM is refused to user ",
				map[bool]int{true: nobody, false: os.Geteuid()}[os.Geteuid() == 0]))
	})

	t.Run("skips NVIDIA's parts on AMD", func(t *testing.T) {
		m := newMachine(t, bundle, "call Init all error=12")
		m.Write("host/sys/class/kfd/kfd/topology/nodes/1/properties",
			"simd_count 440\ndrm_render_minor 128\nunique_id 77\ngfx_target_version 90010\n")
		m.Write("host/sys/class/drm/renderD128/device/gpu_busy_percent", "64\n")
		m.Write("tools/amd-smi", "#!/bin/sh\necho \"asked for $1\"\n")
		harness.Contains(t, m.finish(m.start(), 0), "AMD gfx90a", "skip NVML call times", "skip GPM without root",
			"skip readings at rest: the comparison with nvidia-smi", "gpu_util_pct 64")
		harness.Contains(t, m.Read("results/logs/at-rest-amd-smi.out"), "asked for metric")
	})

	t.Run("fails with no GPU, and overwrites nothing", func(t *testing.T) {
		m := newMachine(t, bundle, "call Init all error=12")
		harness.Contains(t, m.finish(m.start(), 1), "fail machine: gpuwrap doctor", "nvml init failed",
			"skip slowdown: all: gpuwrap can read no GPU")
		harness.Contains(t, m.start().Wait().Stderr, "already holds files")
	})

	t.Run("keeps its results when interrupted", func(t *testing.T) {
		m := newMachine(t, bundle, "cards 1 h100")
		process := m.start("--python", m.Write("stuck", "#!/bin/sh\necho $$ >pid\nexec sleep 900\n"))
		pid := m.AwaitFile("pid")
		harness.Must(t, syscall.Kill(process.PID, syscall.SIGINT))
		harness.Contains(t, m.finish(process, 1), "note machine: GPU 0")
		harness.Contains(t, m.Read("results/summary.txt"), "did not run to its end")
		m.Await("the workload to be gone", func() bool {
			status, err := os.ReadFile("/proc/" + pid + "/stat")
			return errors.Is(err, os.ErrNotExist) || strings.Contains(string(status), ") Z ")
		})
	})
}
