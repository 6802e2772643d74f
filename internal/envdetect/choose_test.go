package envdetect

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

func envOf(variables string) Env { return ParseEnv(strings.Fields(variables)) }

func recorded(t *testing.T, name string) Env {
	t.Helper()
	data, err := os.ReadFile("testdata/environments/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return ParseEnv(strings.Split(string(data), "\n"))
}

// cardsOf lists the given minors as a driver does: numbered from 0.
func cardsOf(minors string) (cards []gpu.Device) {
	for index, minor := range plainNumbers(minors) {
		cards = append(cards, gpu.Device{
			GPU: record.GPU{
				UUID: fmt.Sprintf("GPU-%d%d", minor, minor), Index: index, Minor: &minor, Name: "A100",
				Vendor: gpu.NVIDIA,
			},
		})
	}
	return cards
}

func choose(env Env, cards []gpu.Device) (string, Chosen) {
	chosen := Choose(Detect(Surroundings{Env: env}, Request{}), env, cards)
	var minors []string
	for _, device := range chosen.Devices {
		minors = append(minors, fmt.Sprint(*device.Minor))
	}
	if len(minors) == 0 {
		return "none", chosen
	}
	return strings.Join(minors, ","), chosen
}

func TestRecordedEnvironments(t *testing.T) {
	index, err := os.ReadFile("testdata/environments/index.tsv")
	if err != nil {
		t.Fatal(err)
	}
	decidable := 0
	for _, line := range strings.Split(strings.TrimSpace(string(index)), "\n")[1:] {
		row := strings.Split(line, "\t")
		file, listed, want := row[0], row[3], row[4]
		env := recorded(t, file)
		got, chosen := choose(env, cardsOf(listed))
		if want == "undecidable" {
			if strings.Contains(file, "affinity-off") && !chosen.Uncertain {
				t.Errorf("%s must be uncertain", file)
			}
			continue
		}
		decidable++
		if got != want || chosen.Uncertain || chosen.Reason == "" {
			t.Errorf("%s: got %s, want %s (%+v)", file, got, want, chosen.Choice)
		}
		// A site can turn the variable off. Slurm's others must then lead to the same GPUs.
		delete(env, cudaVisible)
		if strings.HasPrefix(file, "slurm") {
			if got, chosen := choose(env, cardsOf(listed)); got != want {
				t.Errorf("%s without %s: got %s, want %s (%s)", file, cudaVisible, got, want, chosen.Reason)
			}
		}
	}
	t.Logf("%d decidable rows", decidable)
	if decidable < 170 {
		t.Error("rows are missing")
	}
}

func TestCUDAGrammar(t *testing.T) {
	for value, want := range map[string]string{
		"": "none", "-1": "none", "NoDevFiles": "none", "2,1": "2,1", "0,2,-1,1": "0,2", " 1 , 3": "1,3", "1,": "1",
		"+1": "1", "GPU-2,GPU-00": "2,0",
		"0,0": "none!", "0,9,1": "0!", "0-3": "0!", "1x,2": "1,2!", "0,GPU-1": "0!", "GPU-1,2": "1!", "GPU-": "none!",
		"GPU-9": "none!", "all": "none!", "99999999999999999999": "none!",
	} {
		got, chosen := choose(Env{cudaVisible: value}, cardsOf("0,1,2,3"))
		if chosen.Problem != "" {
			got += "!"
		}
		if got != want {
			t.Errorf("%q: got %s, want %s (! is a warning): %s", value, got, want, chosen.Reason)
		}
	}
}

func TestMixedCardsAreUncertain(t *testing.T) {
	cards := cardsOf("0,1")
	cards[0].Name = "T4"
	for variables, want := range map[string]bool{
		"CUDA_VISIBLE_DEVICES=0": true, "CUDA_VISIBLE_DEVICES=0 CUDA_DEVICE_ORDER=PCI_BUS_ID": false,
		"CUDA_VISIBLE_DEVICES=GPU-0": false, "CUDA_VISIBLE_DEVICES=1,0": false, "": false,
	} {
		if _, chosen := choose(envOf(variables), cards); chosen.Uncertain != want {
			t.Errorf("%s: %+v", variables, chosen.Choice)
		}
	}
}

func TestStandingOfTheChosen(t *testing.T) {
	for variables, want := range map[string]string{
		"":                               "0,1 false ",
		"NVIDIA_VISIBLE_DEVICES=void":    "0,1 false ",
		"CUDA_VISIBLE_DEVICES=1":         "1 true ",
		"CUDA_MPS_PIPE_DIRECTORY=/run/m": "0,1 false mps",
		"KUBERNETES_SERVICE_HOST=x NVIDIA_VISIBLE_DEVICES=2,3":         "0,1 true ",
		"KUBERNETES_SERVICE_HOST=x NVIDIA_VISIBLE_DEVICES=GPU-00::3":   "0,1 true time-slice",
		"SLURM_JOB_ID=1 CUDA_VISIBLE_DEVICES=0 SLURM_SHARDS_ON_NODE=1": "0 true shard",
	} {
		minors, chosen := choose(envOf(variables), cardsOf("0,1"))
		if got := fmt.Sprint(minors, " ", chosen.Devices[0].Allocated, " ", chosen.Devices[0].Sharing); got != want {
			t.Errorf("%s: got %q, want %q", variables, got, want)
		}
	}
}

func FuzzVisibleDevices(f *testing.F) {
	for _, seed := range []string{"0,1", "GPU-0,GPU-1", "MIG-GPU-00/1/0", "MIG-a", "0-3", ",,", "GPU-0,0,0"} {
		f.Add(seed)
	}
	cards := cardsOf("0,1,2")
	cards[0].Slices = []gpu.Device{{GPU: record.GPU{UUID: "MIG-aa"}, GPUInstance: 1}}
	f.Fuzz(func(t *testing.T, value string) {
		for _, r := range []resolved{resolveCUDA(value, cards), resolveROCm(value, cards)} {
			for i, device := range r.devices {
				if device.UUID == "" || containsDevice(r.devices[:i], device) {
					t.Errorf("%q gives %+v", value, r.devices)
				}
			}
		}
	})
}
