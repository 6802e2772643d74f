package cgroup

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestLimitsOfBothVersions(t *testing.T) {
	for _, c := range []struct {
		name, member string
		files        map[string]string
		want         string
	}{
		{"nothing to read", "", nil, "{+Inf } {+Inf } 0 false"},
		{"v2, on ancestors", "0::/a/b/c", map[string]string{
			"a/memory.max": "100\n", "a/b/memory.max": "100\n", "a/b/memory.events": "oom 9\noom_kill 2\n",
			"a/b/c/cpu.max": "max 100000\n", "a/b/cpu.max": "150000 100000\n", "other/memory.max": "1\n",
		}, "{100 /a} {1.5 /a/b} 2 true"},
		{"v1, beside v2", "4:memory:/a/b\n2:cpu,cpuacct:/a\n0::/", map[string]string{
			"memory/memory.limit_in_bytes": "9223372036854771712\n", "memory/a/b/memory.limit_in_bytes": "7\n",
			"memory/a/b/memory.oom_control": "oom_kill_disable 0\noom_kill 3\n", "unified/memory.max": "1\n",
			"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n",
			"cpu/a/cpu.cfs_quota_us": "50000\n", "cpu/a/cpu.cfs_period_us": "100000\n",
		}, "{7 /memory/a/b} {0.5 /cpu/a} 3 true"},
		{"a container's cgroup as the root", "4:memory:/docker/abc", map[string]string{
			"memory/memory.limit_in_bytes": "64\n",
		}, "{64 /memory} {+Inf } 0 false"},
	} {
		root := harness.WriteFiles(t, t.TempDir(), map[string]string{"proc/7/cgroup": c.member})
		mount := harness.WriteFiles(t, root+"/sys/fs/cgroup", c.files)
		groups := Of(root, 7)
		kills, known := groups.OOMKills()
		got := fmt.Sprint(groups.Controller("memory").MemoryLimit(), groups.Controller("cpu").CPUQuota(), kills, known)
		got = strings.ReplaceAll(got, mount, "")
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestASlurmJobIsFoundFromOutside(t *testing.T) {
	for _, dir := range []string{"system.slice/slurmstepd.scope/job_12", "memory/slurm_n1/uid_1000/job_12"} {
		root := harness.WriteFiles(t, t.TempDir(), map[string]string{"sys/fs/cgroup/" + dir + "/cgroup.procs": ""})
		if _, found := OfSlurmJob(root, "1"); found {
			t.Errorf("job 1 is found in %s", dir)
		}
		groups, _ := OfSlurmJob(root, "12")
		memory, inJob := groups.Controller("memory").UpToSlurmJob()
		if !inJob || len(memory.Dirs) != 1 || !strings.HasSuffix(memory.Dirs[0], dir) {
			t.Errorf("%s: got %v", dir, memory)
		}
	}
}
