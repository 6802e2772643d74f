package envdetect

import (
	"fmt"
	"strings"
	"testing"
)

func TestHookChoice(t *testing.T) {
	for _, c := range []struct{ gres, variables, want string }{
		{"", "SLURM_JOB_GPUS=0,1", "[2 3]"},
		{"AutoDetect=nvml", "SLURM_JOB_GPUS=0", "[2]"},
		{"Name=gpu File=/dev/nvidia[0-3]", "SLURM_JOB_GPUS=0,1", "[0 1]"},
		{"Name=gpu File=/dev/nvidia[1,3] # not nvidia0", "SLURM_JOB_GPUS=1", "[3]"},
		{"Name=gpu File=/dev/nvidia3\nName=gpu File=/dev/nvidia0", "SLURM_JOB_GPUS=0", "[3]"},
		{"AutoDetect=nvml\nName=gpu File=/dev/nvidia[1,3]", "SLURM_JOB_GPUS=0", "[3]"},
		{"NodeName=gpu[01-04] Name=gpu File=/dev/nvidia0\nnodename=a,gpu[05-12] name=gpu \\\n file=/dev/nvidia[1-2]\nName=shard File=/dev/nvidia0", "SLURM_JOB_GPUS=0", "[1]"},
		{"Name=gpu File=/dev/nvidia[1,3]", "SLURM_JOB_GPUS=0 CUDA_VISIBLE_DEVICES=GPU-22", "[2]"},
	} {
		var got []int
		// The driver's order is not that of the device files.
		for _, device := range ChooseForHook(envOf(c.variables), ParseGres(c.gres, "gpu07"), cardsOf("2,3,0,1")).Devices {
			got = append(got, *device.Minor)
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%q with %s: minors %v, want %s", c.gres, c.variables, got, c.want)
		}
	}
	if got := strings.Join(ExpandHostlist("r[1-2]n[09-10],x"), " "); got != "r1n09 r1n10 r2n09 r2n10 x" {
		t.Error(got)
	}
}

func FuzzGres(f *testing.F) {
	f.Add("NodeName=n[1-9] Name=gpu File=/dev/nvidia[0-1,3]")
	f.Add("Name=gpu File=[0-9999999][0-9999999][")
	f.Fuzz(func(t *testing.T, contents string) {
		for _, device := range ChooseForHook(Env{"SLURM_JOB_GPUS": "1,0"}, ParseGres(contents, "n1"), cardsOf("0,1")).Devices {
			if (device.UUID == "") == (device.Err == nil) {
				t.Errorf("%+v", device)
			}
		}
	})
}
