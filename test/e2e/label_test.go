package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const (
	labelFile = "features.d/gfd"
	// absent stands for a label that must not be there.
	absent = "(absent)"
	h100   = "Simulated-NVIDIA-H100-80GB-HBM3"
)

type nodeLabels map[string]string

func newLabelLab(t *testing.T, scenario string) *harness.Lab {
	lab := newLab(t, scenario)
	return lab.With("GFD_OUTPUT_FILE="+lab.Path(labelFile),
		"GFD_MACHINE_TYPE_FILE="+lab.Write("machine", "Standard PC (i440FX + PIIX, 1996)\n"))
}

func parseLabels(t testing.TB, lines string) nodeLabels {
	t.Helper()
	labels := nodeLabels{}
	for line := range strings.Lines(lines) {
		label, prefixed := strings.CutPrefix(line, "nvidia.com/")
		label, ended := strings.CutSuffix(label, "\n")
		name, value, paired := strings.Cut(label, "=")
		if !prefixed || !ended || !paired {
			t.Fatalf("%q is no label", line)
		}
		labels[name] = value
	}
	return labels
}

func labelsNow(lab *harness.Lab) nodeLabels { return parseLabels(lab.T, lab.Read(labelFile)) }

// wantLabels labels once, checks some labels, and returns the log.
func wantLabels(lab *harness.Lab, want nodeLabels, flags ...string) string {
	lab.T.Helper()
	log := lab.Run(append([]string{"gpuagent", "label", "--oneshot"}, flags...)...).Stderr
	got := labelsNow(lab)
	for name, value := range want {
		if found, has := got[name]; has == (value == absent) || has && found != value {
			lab.T.Errorf("%q: %s is %q, want %q", flags, name, found, value)
		}
	}
	return log
}

// changeScenario takes effect in the next round.
func changeScenario(lab *harness.Lab, scenario string) {
	harness.Must(lab.T, os.Rename(lab.Write("next.sim", scenario), lab.Getenv("NVMLSIM_SCENARIO")))
}

func TestLabelsOfAPlainNode(t *testing.T) {
	lab := newLabelLab(t, "cards 2 h100\nclique all 7")
	for _, bus := range []string{"18", "19"} {
		lab.Write("host/sys/bus/pci/devices/0000:"+bus+":00.0/class", "0x030200\n")
	}
	began := time.Now().Unix()
	if log := wantLabels(lab, nil); strings.Contains(log, "WARN") {
		t.Error(log)
	}
	got := labelsNow(lab)
	if stamp, _ := strconv.ParseInt(got["gfd.timestamp"], 10, 64); stamp < began || stamp > time.Now().Unix() {
		t.Errorf("the timestamp is %q", got["gfd.timestamp"])
	}
	want := nodeLabels{
		"cuda.driver.major": "560", "cuda.driver.minor": "35", "cuda.driver.rev": "03", "cuda.runtime.major": "12",
		"cuda.runtime.minor":        "6",
		"cuda.driver-version.major": "560", "cuda.driver-version.minor": "35", "cuda.driver-version.revision": "03",
		"cuda.driver-version.full":   "560.35.03",
		"cuda.runtime-version.major": "12", "cuda.runtime-version.minor": "6", "cuda.runtime-version.full": "12.6",
		"gpu.product": h100, "gpu.count": "2", "gpu.memory": "81559", "gpu.family": "hopper", "gpu.compute.major": "9",
		"gpu.compute.minor": "0",
		"gpu.replicas":      "1", "gpu.sharing-strategy": "none", "gpu.machine": "Standard-PC-i440FX-PIIX-1996",
		"gpu.mode":   "compute",
		"gpu.clique": "00010203-0405-0607-0809-0a0b0c0d0e0f.7", "mig.capable": "true", "mps.capable": "false",
		"vgpu.present": "false"}
	delete(got, "gfd.timestamp")
	if !maps.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
	files, _ := filepath.Glob(lab.Path("features.d/*"))
	if info, err := os.Stat(lab.Path(labelFile)); err != nil || info.Mode() != 0o644 || len(files) != 1 {
		t.Errorf("%q: %v, %v", files, info, err)
	}
	for _, stdout := range []string{"", "-"} {
		if printed := parseLabels(t, lab.Run("gpuagent", "label", "--oneshot", "--no-timestamp", "-o",
			stdout).Stdout); !maps.Equal(printed, want) {
			t.Errorf("-o %q printed %v", stdout, printed)
		}
	}
}

func TestLabelsOfOtherNodes(t *testing.T) {
	const split = "cards 2 h100\nmig 0 1g.10gb 1g.10gb\n"
	invalid := nodeLabels{
		"gpu.product": h100 + "-MIG-INVALID", "gpu.count": "0", "gpu.memory": "0", "gpu.replicas": "0",
		"gpu.sharing-strategy": "",
	}
	for name, test := range map[string]struct {
		scenario, strategy, says string
		want                     nodeLabels
	}{
		"no MIG": {
			"cards 1 t4\ndriver 550.120", "single", "",
			nodeLabels{
				"gpu.family": "turing", "mig.capable": "false", "mig.strategy": "single", "gpu.count": "1",
				"cuda.driver.rev": "", "gpu.clique": absent, "gpu.mode": "unknown",
			},
		},
		"unified memory": {
			"cards 1 gb10", "none", "",
			nodeLabels{"gpu.family": "blackwell", "gpu.memory": absent, "mig.strategy": absent},
		},
		"no cards": {"", "mixed", "lists no GPU", nodeLabels{"gpu.count": absent, "mig.capable": absent}},
		"two models": {
			"cards 1 t4\ncards 2 a100", "none", "2 models",
			nodeLabels{"gpu.family": "ampere", "gpu.count": "2", "gpu.memory": "40960", "mig.capable": "true"},
		},
		"two cliques": {
			"cards 2 b200\nclique 0 1\nclique 1 2", "none", "gpu.clique is left out", nodeLabels{"gpu.clique": absent},
		},
		"a lost card": {
			"cards 3 h100\ncall * 0 error=15", "none", "GPU 0 is left out: the GPU is lost",
			nodeLabels{"gpu.count": "2"},
		},
		"failing calls": {
			"cards 1 h100\ndriver odd\ncall Cuda all error=999\ncall Memory all error=999\ncall Mode all error=999",
			"none", "version is left out", nodeLabels{"gpu.count": "1",
				"gpu.memory": absent, "gpu.family": absent, "gpu.compute.major": absent, "cuda.runtime.major": absent,
				"cuda.driver.major": absent, "mig.capable": absent, "vgpu.present": absent},
		},
		"MIG ignored": {
			split + "mig 1", "none", "",
			nodeLabels{"gpu.product": h100, "gpu.count": "2", "gpu.replicas": "0", "mig-1g.10gb.count": absent},
		},
		"single": {
			split + "mig 1 1g.10gb", "single", "",
			nodeLabels{
				"gpu.product": h100 + "-MIG-1g.10gb", "gpu.count": "3", "gpu.memory": "10240", "gpu.replicas": "1",
				"gpu.family": "hopper", "gpu.multiprocessors": "16", "gpu.slices.gi": "1", "gpu.slices.ci": "1",
				"gpu.engines.copy": "1", "gpu.engines.ofa": "0",
			},
		},
		"single beside a whole card":  {split, "single", "GPU 1 has MIG off", invalid},
		"single beside an empty card": {split + "mig 1", "single", "GPU 1 has no slices", invalid},
		"single with two profiles":    {split + "mig 1 3g.40gb", "single", "1g.10gb, 3g.40gb", invalid},
		"mixed": {
			"cards 2 h100\nmig 0 1g.10gb 1g.10gb 1g.10gb+me 1c.3g.40gb", "mixed", "",
			nodeLabels{"mig.strategy": "mixed", "gpu.product": h100, "gpu.count": "2", "gpu.replicas": "1",
				"mig-1g.10gb.count": "2", "mig-1g.10gb.me.count": "1", "mig-1g.10gb.me.product": h100 +
					"-MIG-1g.10gb.me",
				"mig-1c.3g.40gb.memory": "40960", "mig-1c.3g.40gb.slices.gi": "3", "mig-1c.3g.40gb.slices.ci": "1",
				"mig-1c.3g.40gb.engines.decoder": "1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			harness.Contains(t, wantLabels(newLabelLab(t, test.scenario), test.want, "--mig-strategy", test.strategy),
				test.says)
		})
	}
}

func TestLabelSettingsComeFromFlagsThenVariablesThenTheFile(t *testing.T) {
	lab := newLabelLab(t, "cards 1 h100")
	lab = lab.With("GFD_CONFIG_FILE=" + lab.Write("plugin.yaml", `version: v1
flags: {migStrategy: single, plugin: {passDeviceSpecs: true}, gfd: {noTimestamp: true, outputFile: unused}}
sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 4}]}}`))
	wantLabels(lab, nodeLabels{
		"mig.strategy": "single", "gfd.timestamp": absent, "gpu.product": h100 + "-SHARED", "gpu.count": "1",
		"gpu.replicas": "4", "gpu.sharing-strategy": "time-slicing", "mps.capable": "false",
	})
	wantLabels(lab.With("MIG_STRATEGY=mixed"), nodeLabels{"mig.strategy": "mixed"})
	wantLabels(lab.With("MIG_STRATEGY=single", "GFD_MIG_STRATEGY=mixed"), nodeLabels{"mig.strategy": "mixed"})
	wantLabels(lab.With("GFD_MIG_STRATEGY=mixed", "GFD_ONESHOT=false"),
		nodeLabels{"mig.strategy": absent, "gpu.machine": "unknown"}, "--mig-strategy=none",
		"--machine-type-file=missing")
	wantLabels(lab,
		nodeLabels{"gpu.product": h100, "gpu.replicas": "2", "gpu.sharing-strategy": "mps", "mps.capable": "true"},
		"--config-file", lab.Write("plugin.json",
			`{"sharing": {"mps": {"renameByDefault": true, "resources": [{"name": "gpu", "replicas": 2}]}}}`))
	lab.With("GFD_ONESHOT=true", "GFD_NO_TIMESTAMP=false").Run("gpuagent", "label", "--output", "other")
	harness.Contains(t, lab.Read("other"), "gfd.timestamp=")
	harness.Contains(t, wantLabels(lab.With("GFD_USE_NODE_FEATURE_API=true"), nil), "has no effect")
}

func TestLabelExplainsMistakes(t *testing.T) {
	lab := newLabelLab(t, "cards 1 h100")
	lab.Write("v2", "version: v2")
	lab.Write("prose", "some words")
	lab.Write("lone", "sharing: {mps: {resources: [{name: gpu, replicas: 1}]}}")
	harness.Must(t, os.Symlink("machine", lab.Path("link")))
	for args, want := range map[string]struct {
		code int
		says string
	}{
		"--sleep-interval 60": {2, "such as 60s"}, "--sleep-interval 0s": {2, "such as 60s"},
		"--mig-strategy all": {2, "none, single or mixed"},
		"--oneshot true":     {2, "only flags"}, "--timeout 0": {2, "such as 30s"},
		"--config-file missing": {2, "no such file"}, "--config-file v2": {2, "want v1"},
		"--config-file prose": {2, "not the device plugin's"}, "--config-file lone": {2, "2 or more replicas"},
		"-o .": {1, "not a regular file"}, "-o link": {1, "not a regular file"},
		"-o machine/gfd": {1, "cannot write the labels"},
	} {
		if result := lab.Try(strings.Fields("gpuagent label " + args)...); result.Code != want.code ||
			!strings.Contains(result.Stderr, want.says) {
			t.Errorf("%s: %v", args, result)
		}
	}
	if result := lab.With("GFD_ONESHOT=perhaps").Try("gpuagent", "label"); result.Code != 2 ||
		!strings.Contains(result.Stderr, "GFD_ONESHOT") || lab.Read(labelFile) != "" {
		t.Error(result)
	}
}

func TestLabelLeavesTheFileAloneIfTheDriverFailsAtFirst(t *testing.T) {
	for fault, says := range map[string]string{
		"Init all error=9": "kernel driver is not loaded", "Memory 1 crash": "crashed",
		"Memory 1 hang":  "did not answer within",
		"* all error=15": "no GPU answers", "MigDeviceHandle all error=4": "NVIDIA_MIG_MONITOR_DEVICES",
	} {
		t.Run(fault, func(t *testing.T) {
			lab := newLabelLab(t, "cards 2 h100\nmig 0 1g.10gb\ncall "+fault)
			flags := []string{"--mig-strategy=mixed"}
			if strings.HasSuffix(fault, "hang") {
				flags = append(flags, "--timeout=100ms")
			}
			lab.Write(labelFile, "as it was")
			if result := lab.Try(append([]string{"gpuagent", "label"}, flags...)...); result.Code != 1 ||
				!strings.Contains(result.Stderr, says) || lab.Read(labelFile) != "as it was" {
				t.Errorf("%v\nthe file has %q", result, lab.Read(labelFile))
			}
			harness.Contains(t,
				wantLabels(lab.With("GFD_FAIL_ON_INIT_ERROR=false"), nodeLabels{"gpu.count": absent}, flags...), says)
		})
	}
}

func TestLabelFollowsTheNodeAndWithdrawsOnTERM(t *testing.T) {
	lab := newLabelLab(t, "cards 1 h100")
	labeller := lab.With("GFD_SLEEP_INTERVAL=50ms").Start("gpuagent", "label")
	awaitCount := func(count string) {
		t.Helper()
		lab.Await("the count "+count, func() bool {
			return lab.Read(labelFile) != "" && labelsNow(lab)["gpu.count"] == count
		})
	}
	awaitCount("1")
	first, stamp := lab.Read(labelFile), labelsNow(lab)["gfd.timestamp"]
	harness.Must(t, os.Link(lab.Path(labelFile), lab.Path("as-opened")))
	changeScenario(lab, "cards 1 h100\ncall Init all crash")
	awaitCount("")
	changeScenario(lab, "cards 2 h100")
	awaitCount("2")
	if lab.Read("as-opened") != first || labelsNow(lab)["gfd.timestamp"] != stamp {
		t.Error("the file was changed in place, or its timestamp moved")
	}
	harness.Must(t, os.Remove(lab.Path(labelFile)))
	awaitCount("2")
	sendTo(syscall.SIGTERM, labeller.PID)
	result := labeller.Wait()
	if left, _ := filepath.Glob(lab.Path("features.d/*")); result.Code != 0 || len(left) > 0 ||
		strings.Count(result.Stderr, "the labels stay as they are") != 1 {
		t.Errorf("%v\n%q stayed", result, left)
	}
}

func TestLabelReloadsOnHUPAndStopsThoughTheDriverHangs(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			lab := newLabelLab(t, "cards 1 h100")
			labeller := lab.With("NVMLSIM_LOG="+lab.Path("calls")).Start("gpuagent", "label",
				"--sleep-interval=infinite", "--timeout=1h", "--config-file", lab.Write("plugin.yaml", ""))
			lab.AwaitFile(labelFile)
			if holders := harness.Descendants(labeller.PID); len(holders) > 0 ||
				!strings.Contains(lab.Read("calls"), "nvmlShutdown") {
				t.Errorf("the driver is held between rounds: %v", holders)
			}
			lab.Write("plugin.yaml", "flags: {migStrategy: mixed}")
			sendTo(syscall.SIGHUP, labeller.PID)
			lab.Await("the new strategy", func() bool { return labelsNow(lab)["mig.strategy"] == "mixed" })

			before := lab.Read(labelFile)
			changeScenario(lab, "cards 1 h100\ncall Init all hang")
			sendTo(syscall.SIGHUP, labeller.PID)
			lab.Await("a third round", func() bool { return strings.Count(lab.Read("calls"), "nvmlInit") == 3 })
			probe := harness.Descendants(labeller.PID)[0].PID
			sendTo(signal, labeller.PID)
			if result := labeller.Wait(); signal == syscall.SIGTERM && result.Code != 0 ||
				lab.Read(labelFile) != before {
				t.Errorf("%v\nthe file has %q", result, lab.Read(labelFile))
			}
			lab.Await("the probe's end", func() bool { return harness.State(probe) == "" })
		})
	}
}
