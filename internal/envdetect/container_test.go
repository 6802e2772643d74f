package envdetect

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// mountTable reads lines of "device root point type".
func mountTable(lines ...string) (mounts []*procfs.MountInfo) {
	for _, line := range lines {
		fields := strings.Fields(line)
		mounts = append(mounts,
			&procfs.MountInfo{MajorMinorVer: fields[0], Root: fields[1], MountPoint: fields[2], FSType: fields[3]})
	}
	return mounts
}

func TestContainerStore(t *testing.T) {
	contained := mountTable("0:47 / / overlay", "0:45 /home/ada /home/ada tmpfs", "0:45 /etc/passwd /etc/passwd tmpfs",
		"0:30 / /dev/shm tmpfs", `0:60 /ada /home/ada/my\040runs nfs4`)
	pyxis := mountTable("9:0 /data/user-1000/pyxis_4711.0 / ext4", "0:60 / /scratch lustre")
	apptainer := Env{"APPTAINER_CONTAINER": "a.sif"}
	for _, c := range []struct {
		env           Env
		mounts        []*procfs.MountInfo
		store, advice string
	}{
		{apptainer, contained, "/home/ada/.local/share/gpuwrap", "--bind"},
		{Env{"SINGULARITY_CONTAINER": "a.sif"}, contained, "/scratch/runs", "--bind"},
		{apptainer, contained, "/home/ada/my runs-2", "--bind"},
		{apptainer, contained, "/home/ada/my runs/gpuwrap", ""},
		{apptainer, contained, "/dev/shm/runs", ""},
		{apptainer, nil, "/unknown", ""},
		{Env{}, pyxis, "/root/.local/share/gpuwrap", "--container-mounts"},
		{Env{}, pyxis, "/scratch", ""},
		{Env{}, mountTable("8:1 / / ext4"), "/home/ada", ""},
	} {
		got := Container{Mounts: c.mounts, Store: c.store}.Cautions(Surroundings{Env: c.env},
			record.Task{JobID: "1"}, "")
		if (len(got) == 0) != (c.advice == "") ||
			len(got) > 0 && (!got[0].LosesData || !strings.Contains(got[0].Advice, c.advice)) {
			t.Errorf("store %s: got %+v, want advice %q", c.store, got, c.advice)
		}
	}
}

func TestContainerVariables(t *testing.T) {
	const inside = "APPTAINER_CONTAINER=a.sif "
	for _, c := range []struct {
		env, parent, cgroups string
		forced               record.Orchestrator
		want                 string
	}{
		{env: inside, parent: "slurmstepd", want: "Slurm's variables"},
		{env: inside + "CUDA_VISIBLE_DEVICES=0", parent: "flux-shell", want: "Flux's variables"},
		{
			env: inside, parent: "appinit", cgroups: "0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_0",
			want: "Slurm's variables",
		},
		{env: inside, parent: "appinit", want: "none of the host's variables"},
		{env: inside, parent: "slurmstepd", forced: record.Standalone},
		{env: inside + "SLURM_JOB_ID=7", parent: "slurmstepd"},
		{env: inside + "USER=ada", parent: "bash"},
		{env: inside + "CUDA_VISIBLE_DEVICES=0", parent: "bash"},
		{parent: "slurmstepd"},
	} {
		s := Surroundings{
			Env:     ParseEnv(strings.Fields(c.env)),
			Lineage: []Process{{PID: 9, Name: "gpuwrap"}, {PID: 8, Name: c.parent}},
		}
		got := Container{Cgroups: c.cgroups}.Cautions(s, Detect(s, Request{Force: c.forced}), c.forced)
		if (len(got) == 0) != (c.want == "") || len(got) > 0 && !strings.Contains(got[0].Message, c.want) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestContainerStoreBehindALink(t *testing.T) {
	target, _ := filepath.EvalSymlinks(t.TempDir())
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}
	if got := GatherContainer(Env{"APPTAINER_CONTAINER": "a.sif"}, link+"/not/yet").Store; got != target+"/not/yet" {
		t.Errorf("got %s, want it under %s", got, target)
	}
}

func TestOwner(t *testing.T) {
	const plain, asRoot = "0 0 4294967295\n", "0 1000 1\n1 100000 65536\n"
	passwd := map[int]string{0: "root", 1000: "ubuntu"}
	for _, c := range []struct {
		env          string
		uid          int
		uidMap, want string
	}{
		{"USER=stale", 1000, plain, "ubuntu"},
		{"USER=ada", 1234, plain, "ada"},
		{"", 1234, "", "1234"},
		{"FLUX_JOB_ID=f1 USER=ada", 0, asRoot, "ada"},
		{"FLUX_JOB_ID=f1 USER=ada", 0, "0 0 1\n", "ada"},
		{"FLUX_JOB_ID=f1 USER=root", 0, "0 0 1\n", "root"},
		{"FLUX_JOB_ID=f1 USER=stale", 0, plain, "root"},
		{"FLUX_JOB_ID=f1 USER=root", 0, asRoot, "ubuntu"},
		{"SLURM_JOB_ID=1 SLURM_JOB_UID=1000 USER=ada", 0, asRoot, "ada"},
		{"SLURM_JOB_ID=1 SLURM_JOB_UID=1000", 0, plain, "ubuntu"},
		{"SLURM_JOB_ID=1 SLURM_JOB_UID=1234 USER=root", 0, plain, "1234"},
		{"SLURM_JOB_ID=1 SLURM_JOB_UID=0 USER=root", 0, plain, "root"},
		{"FLUX_JOB_USERID=1000", 0, plain, "ubuntu"},
		{"KUBERNETES_SERVICE_HOST=h", 0, "0 165536 65536\n", "root"},
	} {
		if got := owner(ParseEnv(strings.Fields(c.env)), c.uid, c.uidMap, func(uid int) string {
			return passwd[uid]
		}); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
