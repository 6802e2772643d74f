package harness

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// JobUser is who submits the test cluster's jobs.
const JobUser = "nobody"

// SlurmOptions shape a test cluster.
type SlurmOptions struct {
	// ConstrainDevices also means proctrack/cgroup; without it the tracker is proctrack/linuxproc.
	ConstrainDevices bool
	// ConstrainMemory makes --mem a limit. It needs ConstrainDevices.
	ConstrainMemory bool
	// Gres is each node's Gres in slurm.conf, if not gpu:4.
	Gres string
	// Configure may prepare files before the daemons start, and returns lines for slurm.conf.
	Configure func(*Lab) string
}

// Slurm is a real cluster in namespaces of its own: nodes n1 and n2, with four GPUs each.
// Its Lab runs commands inside, as JobUser.
type Slurm struct {
	*Lab
	// Admin runs commands inside as root.
	Admin *Lab
}

// StartSlurm starts a cluster that ends with the test. The scenario describes each node's cards.
func StartSlurm(t *testing.T, scenario string, options SlurmOptions) *Slurm {
	t.Helper()
	NeedRoot(t)
	Tool(t, "", "slurmctld")
	lab := New(t, scenario).Shareable()
	dir, cgroup, extra := lab.Path("slurm"), "", ""
	lab = lab.With("SLURM_CONF="+filepath.Join(dir, "slurm.conf"), "NVMLSIM_DEV="+filepath.Join(dir, "dev"))
	if options.Configure != nil {
		extra = options.Configure(lab)
	}
	lab.Write("slurm/extra.conf", extra+"\n")
	lab.Write("slurm/node-gres", cmp.Or(options.Gres, "gpu:4"))
	if options.ConstrainDevices {
		cgroup = filepath.Base(lab.Dir)
		t.Cleanup(func() { removeCgroups(lab, cgroup) })
	}
	if options.ConstrainMemory {
		lab.Write("slurm/constrain-memory", "")
	}
	init := lab.Command("unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child",
		filepath.Join(Root(), "test/harness/slurm-up.sh"), dir, cgroup)
	_, err := init.StdinPipe() // if the test dies, this closes and the cluster ends
	Must(t, err)
	unshare := lab.StartCommand(init)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(lab.Try("sh", "-c", "grep -v -i mpi slurm/log/slurm*.log | tail -n 60").Stdout)
		}
	})
	lab.AwaitFile("slurm/ready")

	admin := lab.With()
	admin.Prefix = []string{
		"nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", unshare.PID),
		fmt.Sprintf("--mount=/proc/%d/ns/mnt", unshare.PID),
		fmt.Sprintf("--pid=/proc/%d/ns/pid_for_children", unshare.PID), "--", "env", "-C", lab.Dir,
	}
	return &Slurm{Lab: admin.As(JobUser), Admin: admin}
}

// ownMemoryCgroup is the path of this process's under cgroup v1. A cluster's is below it, and so within its limit.
func ownMemoryCgroup() string {
	groups, _ := os.ReadFile("/proc/self/cgroup")
	_, rest, _ := strings.Cut(string(groups), ":memory:")
	path, _, _ := strings.Cut(rest, "\n")
	return path
}

func removeCgroups(lab *Lab, name string) {
	for _, controller := range []string{"devices", "freezer", "memory" + ownMemoryCgroup()} {
		path := filepath.Join("/sys/fs/cgroup", controller, name)
		if exec.Command("test", "-d", path).Run() == nil {
			lab.Await("the cluster's cgroups to empty", func() bool {
				return exec.Command("find", path, "-depth", "-type", "d", "-delete").Run() == nil
			})
		}
	}
}

// Shareable returns the same lab with a store that all users can write, and programs that all can run
// wherever the checkout is.
func (l *Lab) Shareable() *Lab {
	l.T.Helper()
	Must(l.T, errors.Join(os.Mkdir(l.Store, 0o777), os.Chmod(l.Store, 0o777|os.ModeSticky)))
	for name, from := range map[string]string{"bin": BinDir(l.T), "lib": SimulatorDir(l.T)} {
		l.Run("sh", "-c", `cp -rl "$0" "$1" 2>/dev/null || cp -rT "$0" "$1"`, from, l.Path(name))
	}
	return l.With("PATH="+l.Path("bin")+":/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin",
		"LD_LIBRARY_PATH="+l.Path("lib"))
}

// As returns the same lab with commands run as another user. It needs root.
func (l *Lab) As(user string) *Lab {
	other := l.With("USER=" + user)
	other.Prefix = slices.Concat(l.Prefix, []string{"setpriv", "--reuid", user, "--regid", "65534", "--clear-groups"})
	return other
}

// Submit runs sbatch, and returns the job's id.
func (s *Slurm) Submit(args ...string) string {
	s.T.Helper()
	return strings.TrimSpace(s.Run(append([]string{"sbatch", "--parsable"}, args...)...).Stdout)
}

// AwaitEnd waits until a job, or every element of an array, has left the queue.
func (s *Slurm) AwaitEnd(job string) {
	s.T.Helper()
	s.Await("job "+job+" to end", func() bool {
		return !slices.Contains(strings.Fields(s.Run("squeue", "-h", "-o", "%A %F").Stdout), job)
	})
}
