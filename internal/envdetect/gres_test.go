package envdetect

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
)

// configure writes the files of a cluster, and gives the variables that lead to them. It skips an empty file.
func configure(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, contents := range files {
		if contents == "" {
			continue
		}
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(contents), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return fmt.Sprintf("SLURM_CONF=%s/slurm.conf GPUWRAP_HOST_ROOT=%[1]s SLURM_CLUSTER_NAME=Lab ", dir)
}

// mixedCards are two H100s and then two A100s, with the minors 2, 3, 0 and 1.
func mixedCards() []gpu.Device {
	cards := cardsOf("2,3,0,1")
	cards[0].Name, cards[1].Name = "NVIDIA H100 PCIe", "NVIDIA H100 PCIe"
	return cards
}

// migCards are a card in two slices, with minor 1, and two whole cards.
func migCards() []gpu.Device {
	cards := cardsOf("1,0,2")
	for i, profile := range []string{"3g.20gb", "1g.5gb"} {
		slice := gpu.Device{GPU: cards[0].GPU, GPUInstance: i + 1}
		slice.UUID, slice.Name = "MIG-"+profile, "A100 MIG "+profile
		cards[0].Slices, cards[0].MIGEnabled = append(cards[0].Slices, slice), true
	}
	return cards
}

func amdCards() []gpu.Device {
	cards := cardsOf("128,129,130")
	for i, address := range []string{"0000:c1:00.0", "0000:05:00.0", "0000:85:00.0"} {
		cards[i].Vendor, cards[i].PCIBusID = gpu.AMD, address
	}
	return cards
}

// describe names cards by minor and slices by UUID. "?" is a choice that is unknown, and says so.
func describe(chosen Chosen) string {
	var names []string
	for _, device := range chosen.Devices {
		switch {
		case device.Err != nil:
		case device.GPUInstance > 0:
			names = append(names, device.UUID)
		default:
			names = append(names, fmt.Sprint(*device.Minor))
		}
	}
	if len(names) == 0 && chosen.Uncertain && !chosen.Settled {
		return "?"
	}
	return strings.Join(names, "+")
}

func TestSlurmNumbering(t *testing.T) {
	const (
		typed  = "Name=gpu Type=h100 File=/dev/nvidia[2-3]\nName=gpu Type=a100 File=/dev/nvidia[0-1]"
		listed = "Name=gpu File=/dev/nvidia[0-3]"
		nvml   = "AutoDetect=nvml\n"
		slices = "Name=gpu MultipleFiles=/dev/nvidia1,/dev/nvidia-caps/nvidia-cap[156-157]\n" +
			"Name=gpu File=/dev/nvidia0\n"
		migGres = "gpu:a100:2,gpu:a100_3g.20gb:1,gpu:1g.5gb:1"
	)
	failed := cardsOf("2,3,0,1")
	failed[1] = gpu.Device{Err: os.ErrDeadlineExceeded}
	for name, c := range map[string]struct {
		gres, gresConf string
		cards          []gpu.Device // mixedCards by default
		release        int
		everyVendor    bool   // Slurm sets all vendors' variables
		want           string // for the numbers 0, 1, and so on
	}{
		"listed":              {gres: "gpu:4", gresConf: listed, want: "0 1 2 3 ?"},
		"some cards":          {gres: "gpu:2", gresConf: "Name=gpu File=/dev/nvidia[3,1] # not nvidia0", want: "3 1 ?"},
		"slurm.conf's order":  {gres: "gpu:a100:2,shard:8,gpu:H100:2", gresConf: typed, want: "0 1 2 3"},
		"fewer of a type":     {gres: "gpu:h100,gpu:a100:no_consume:2", gresConf: typed, want: "2 0 1 ?"},
		"no types in Gres":    {gres: "gpu:4", gresConf: typed, want: "2 3 0 1"},
		"types, unknown Gres": {gresConf: typed, want: "?"},
		"unknown Gres":        {gresConf: listed, want: "0 1 2 3"},
		"no gres.conf":        {gres: "gpu:4", want: "?"},
		"Include":             {gres: "gpu:2", gresConf: "Include more.conf\nName=gpu File=/dev/nvidia0", want: "3 0"},
		"a missing Include":   {gres: "gpu:4", gresConf: "Include gone.conf\n" + listed, want: "?"},
		"an endless Include":  {gres: "gpu:4", gresConf: "Include gres.conf", want: "?"},
		"no device's file":    {gres: "gpu:2", gresConf: "Name=gpu File=/dev/tty[0-1]", want: "? ?"},
		"an absent card":      {gres: "gpu:2", gresConf: "Name=gpu File=/dev/nvidia[7,0]", want: "? 0"},
		"two cards as one": {gres: "gpu:2", want: "0+1 2",
			gresConf: "Name=gpu MultipleFiles=/dev/nvidia[0-1],/dev/nvidiactl\nName=gpu File=/dev/nvidia2"},
		"a node's own lines come last": {gres: "gpu:3", want: "3 1 2",
			gresConf: "NodeName=gpu[01-04] Name=gpu File=/dev/nvidia0\n" +
				"nodename=a,gpu[05-12] name = gpu \\\n file=\"/dev/nvidia[1-2]\"\nName=gpu File=/dev/nvidia3"},

		"nvml":                  {gres: "gpu:a100:2,gpu:h100:2", gresConf: nvml, want: "2 3 0 1"},
		"nvml, one type":        {gres: "gpu:a100:2", gresConf: nvml, want: "0 1 ?"},
		"nvml, the first files": {gres: "gpu:3", gresConf: nvml, want: "2 0 1"},
		"nvml with files":       {gres: "gpu:4", gresConf: nvml + listed, want: "2 3 0 1"},
		"nvml not built in":     {gres: "gpu:4", gresConf: nvml + listed, everyVendor: true, want: "0 1 2 3"},
		"nvml or not":           {gres: "gpu:4", gresConf: nvml + listed + " Flags=nvidia_gpu_env", want: "?"},
		"nvml, a card is gone":  {gres: "gpu:4", gresConf: nvml, cards: cardsOf("2,0,1"), want: "?"},
		"nvml, a file is gone":  {gres: "gpu:4", gresConf: nvml + listed, cards: cardsOf("2,0,1"), want: "?"},
		"nvml, a card hangs":    {gres: "gpu:4", gresConf: nvml, cards: failed, want: "2 ? 0 1"},
		"nvml, off here": {
			gres: "gpu:4", gresConf: "NodeName=gpu07 AutoDetect=off\n" + nvml + listed, want: "0 1 2 3",
		},
		"nvml, a made-up type": {gres: "gpu:big:4", gresConf: nvml + listed + " Type=big", everyVendor: true,
			want: "0 1 2 3"},
		"nvidia": {gres: "gpu:4", gresConf: "AutoDetect=nvidia", want: "0 1 2 3"},
		"rsmi":   {gres: "gpu:mi250:3", gresConf: "AutoDetect=rsmi", cards: amdCards(), want: "129 130 128"},
		"AMD files": {gres: "gpu:2", gresConf: "Name=gpu File=/dev/dri/renderD130,/dev/dri/card1", cards: amdCards(),
			want: "130 128"},

		"MIG files": {gres: "gpu:2", gresConf: slices, cards: migCards(), want: "MIG-1g.5gb 0"},
		"MIG files, unlisted": {
			gres: "gpu:2", gresConf: strings.Replace(slices, "156", "155", 1), cards: migCards(), want: "? 0",
		},
		"MIG in 22.05": {
			gres: migGres, gresConf: nvml, cards: migCards(), release: 22, want: "MIG-3g.20gb 0 MIG-1g.5gb 2",
		},
		"MIG in 23.02": {
			gres: migGres, gresConf: nvml, cards: migCards(), release: 23, want: "0 2 MIG-3g.20gb MIG-1g.5gb",
		},
		"MIG in either": {gres: migGres, gresConf: nvml, cards: migCards(), want: "? ? ? ?"},
	} {
		variables := configure(t, map[string]string{
			"slurm.conf": "Include %c-nodes.conf",
			"lab-nodes.conf": "NodeName=DEFAULT Gres=" + c.gres +
				"\nNodeName=gpu01 Gres=gpu:9\nNodeName=gpu[05-12] CPUs=8",
			"gres.conf": c.gresConf,
			"more.conf": "Name=gpu File=/dev/nvidia3",

			"proc/driver/nvidia-caps/mig-minors":          "config 1\ngpu1/gi2/access 156\ngpu1/gi2/ci0/access 157\n",
			"sys/class/drm/card1/device/drm/renderD128/x": "x",
		})
		if c.cards == nil {
			c.cards = mixedCards()
		}
		var got []string
		for number := range strings.Fields(c.want) {
			env := envOf(variables + fmt.Sprintf("SLURM_JOB_GPUS=%d CUDA_VISIBLE_DEVICES=%[1]d", number))
			if c.everyVendor {
				env["ROCR_VISIBLE_DEVICES"] = env[cudaVisible]
			}
			gres := ReadGres(env, "gpu07")
			gres.SlurmRelease = c.release
			got = append(got, describe(ChooseForHook(env, gres, c.cards)))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestHookTakesUUIDsAsTheyAre(t *testing.T) {
	gres := Gres{Devices: []GresDevice{{Files: "a", Minors: []int{2}}, {Files: "b", Minors: []int{1}}}}
	for variables, want := range map[string]string{
		"SLURM_JOB_GPUS=0 CUDA_VISIBLE_DEVICES=GPU-00":         "0",
		"SLURM_JOB_GPUS=0,1 CUDA_VISIBLE_DEVICES=0,MIG-1g.5gb": "2+MIG-1g.5gb",
		"SLURM_JOB_GPUS=0 CUDA_VISIBLE_DEVICES=MIG-gone":       "?",
		"SLURM_JOB_GPUS=x": "?",
	} {
		if got := describe(ChooseForHook(envOf(variables), gres, migCards())); got != want {
			t.Errorf("%s: got %s, want %s", variables, got, want)
		}
	}
}

func TestWrapperDoesNotTakeSlurmsNumbersForTheDrivers(t *testing.T) {
	const step = "SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_GPUS_ON_NODE=1 "
	for _, c := range []struct {
		variables, gresConf string
		cards               []gpu.Device
		want                string
	}{
		{"SLURM_STEP_GPUS=0", "Name=gpu File=/dev/nvidia[0-3] Flags=no_gpu_env", mixedCards(), "0"},
		{"SLURM_STEP_GPUS=0", "", mixedCards(), "?"},
		{"SLURM_STEP_GPUS=1", "", cardsOf("0,1,2"), "1"},
		{"SLURM_STEP_GPUS=3", "", cardsOf("1"), "1"}, // the cgroup has chosen
		{"CUDA_VISIBLE_DEVICES=0", "", migCards(), "?"},
		{"CUDA_VISIBLE_DEVICES=MIG-1g.5gb", "", migCards(), "MIG-1g.5gb"},
	} {
		env := envOf(configure(t, map[string]string{"gres.conf": c.gresConf}) + step + c.variables)
		chosen := Choose(Detect(Surroundings{Env: env}, Request{}), env, c.cards)
		if got := describe(chosen); got != c.want {
			t.Errorf("%s with %q: got %s, want %s: %s", c.variables, c.gresConf, got, c.want, chosen.Reason)
		}
	}
}

func TestExpandHostlist(t *testing.T) {
	if got := strings.Join(ExpandHostlist("r[1-2]n[09-10],x"), " "); got != "r1n09 r1n10 r2n09 r2n10 x" {
		t.Error(got)
	}
}

func FuzzGres(f *testing.F) {
	f.Add("NodeName=n[1-9] Name=gpu File=/dev/nvidia[0-1,3]", "")
	f.Add("Name=gpu File=[0-9999999][0-9999999][", "gpu:2")
	f.Add("AutoDetect=nvml\nName=gpu Type=a MultipleFiles=/dev/nvidia0,/dev/nvidia-cap1", "gpu:a:1,gpu:a100(S:0)")
	f.Fuzz(func(t *testing.T, gresConf, counts string) {
		env := envOf(configure(t, map[string]string{"gres.conf": cmp.Or(gresConf, "#")}) + "SLURM_JOB_GPUS=1,0")
		gres := ReadGres(env, "n1")
		gres.Counts = ParseGresCounts(counts)
		for _, device := range ChooseForHook(env, gres, migCards()).Devices {
			if (device.UUID == "") == (device.Err == nil) {
				t.Errorf("%+v", device)
			}
		}
	})
}
