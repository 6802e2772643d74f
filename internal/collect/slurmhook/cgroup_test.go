package slurmhook

import (
	"strings"
	"testing"

	"github.com/prometheus/procfs"
)

func TestCgroupsOutsideSlurm(t *testing.T) {
	mounts := []*procfs.MountInfo{
		{FSType: "cgroup2", Root: "/", MountPoint: "/v2"},
		{FSType: "cgroup", Root: "/", MountPoint: "/cpu", SuperOptions: map[string]string{"cpu": "", "cpuacct": ""}},
		{FSType: "cgroup", Root: "/pod", MountPoint: "/devices", SuperOptions: map[string]string{"devices": ""}},
		{FSType: "cgroup", Root: "/", MountPoint: "/systemd", SuperOptions: map[string]string{"name": "systemd"}},
	}
	for cgroups, want := range map[string]string{
		"0::/system.slice/slurmstepd.scope/job_7/step_extern/slurm\n":       "/v2/system.slice/gpuwrap-hooks",
		"0::/system.slice/n1_slurmstepd.scope/job_7/step_extern/slurm\n":    "/v2/system.slice/gpuwrap-hooks",
		"0::/system.slice/slurmd.service\n":                                 "/v2/system.slice/gpuwrap-hooks",
		"3:cpu,cpuacct:/slurm/uid_5/job_7\n2:devices:/pod/slurm_n1/uid_5\n": "/cpu /devices",
		"1:name=systemd:/system.slice/slurmd.service\n0::/\n":               "/systemd/system.slice",
		"0::/kubepods.slice/slurm-worker\n2:devices:/pod\n":                 "",
	} {
		if got := strings.Join(cgroupsOutsideSlurm(cgroups, mounts), " "); got != want {
			t.Errorf("%q: got %q, want %q", cgroups, got, want)
		}
	}
}
