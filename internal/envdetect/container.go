package envdetect

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// A store that hangs must not hold up the recording.
const resolvePatience = 500 * time.Millisecond

// Container is what shows, from inside, how a container was started.
type Container struct {
	Mounts  []*procfs.MountInfo
	Cgroups string // /proc/self/cgroup
	Store   string // with links resolved
}

// Caution is a way in which a container spoils a recording, and the cure.
type Caution struct {
	Message, Advice string
	LosesData       bool
}

// GatherContainer reads this process's mounts. Outside a container it leaves the store alone.
func GatherContainer(env Env, store string) Container {
	cgroups, _ := os.ReadFile("/proc/self/cgroup")
	c := Container{Cgroups: string(cgroups), Store: store}
	c.Mounts, _ = procfs.GetMounts()
	if inApptainer(env) || c.isEnroot() || inPod(env) {
		resolved := make(chan string, 1)
		go func() { resolved <- resolveExisting(store) }()
		select {
		case c.Store = <-resolved:
		case <-time.After(resolvePatience):
		}
	}
	return c
}

// resolveExisting follows the links in as much of a path as exists.
func resolveExisting(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolveExisting(parent), filepath.Base(path))
	}
	return path
}

// Cautions lists what is wrong with the container, if this is one. forced is the user's --env.
func (c Container) Cautions(s Surroundings, task record.Task, forced record.Orchestrator) (cautions []Caution) {
	cautions = c.lostVariables(s, task, forced)
	if inPod(s.Env) && !inApptainer(s.Env) && !c.isEnroot() {
		return append(cautions, c.podCautions()...)
	}
	var bind string
	switch {
	case inApptainer(s.Env):
		bind = "Pass --bind DIR --env GPUWRAP_DIR=DIR to apptainer"
	case c.isEnroot():
		bind = "Pass --container-mounts DIR:DIR to srun, or --mount DIR:DIR to enroot, and set GPUWRAP_DIR=DIR"
	}
	if bind != "" && c.isPrivate(c.Store) {
		cautions = append(cautions, Caution{LosesData: true,
			Message: fmt.Sprintf(
				"the store %s is not persistent: it is inside the container, so the recording will be lost with it",
				c.Store),
			Advice: bind + ", with DIR on shared storage."})
	}
	return cautions
}

// JobIsHidden reports whether a container may have dropped the variables by which a scheduler gave the task its GPUs.
func JobIsHidden(s Surroundings, task record.Task, forced record.Orchestrator) bool {
	cgroups, _ := os.ReadFile("/proc/self/cgroup")
	return len(Container{Cgroups: string(cgroups)}.lostVariables(s, task, forced)) > 0
}

func (c Container) lostVariables(s Surroundings, task record.Task, forced record.Orchestrator) []Caution {
	const (
		effect = "each rank is a run of its own. Unless a variable picks GPUs, " +
			"only those are recorded on which the job's processes are seen"
		advice = "Put gpuwrap before apptainer, " +
			"or pass each task's SLURM_* or FLUX_* variables and CUDA_VISIBLE_DEVICES " +
			"with --env or as APPTAINERENV_NAME, which gpuwrap's apptainer/keep-job-env does."
	)
	if !inApptainer(s.Env) || task.JobID != "" || forced == record.Standalone {
		return nil
	}
	if scheduler := c.launchedBy(s); scheduler != "" {
		cause := scheduler + "'s variables are missing in this container (--cleanenv or --containall?), so "
		return []Caution{{Message: cause + effect, Advice: advice}}
	}
	// In a PID namespace the scheduler may leave no trace, but a cleared environment shows.
	telling := s.Env.first("USER", "LOGNAME", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPUWRAP_RANK")
	if telling != "" || task.Launcher != "" {
		return nil
	}
	const cause = "this container has none of the host's variables (--cleanenv or --containall?), so under a scheduler "
	return []Caution{
		{Message: cause + effect, Advice: advice + " With no scheduler, pass --env GPUWRAP_ENV=standalone."},
	}
}

// launchedBy names the scheduler that started this process, by signs that outlast its variables.
func (c Container) launchedBy(s Surroundings) string {
	for _, process := range s.Lineage {
		switch {
		case strings.HasPrefix(process.Name, "flux-shell"):
			return "Flux"
		case strings.HasPrefix(process.Name, "slurmstepd"):
			return "Slurm"
		}
	}
	if strings.Contains(c.Cgroups, "slurm") && strings.Contains(c.Cgroups, "/step_") {
		return "Slurm"
	}
	return ""
}

func inApptainer(env Env) bool {
	return env.first("APPTAINER_CONTAINER", "SINGULARITY_CONTAINER") != ""
}

// isEnroot goes by where the root was unpacked, since enroot sets no variable.
func (c Container) isEnroot() bool {
	root := c.mountOf("/")
	return root != nil && (strings.Contains(root.Root, "/enroot") || strings.Contains(root.Root, "/pyxis_"))
}

// isPrivate is true of the image, and of the scratch space that --contain gives for a home and /tmp.
// A tmpfs bound from the host is neither: the scratch space is the one that Apptainer's own files are on.
func (c Container) isPrivate(path string) bool {
	mount := c.mountOf(path)
	if mount == nil {
		return false
	}
	return mount.MountPoint == "/" || slices.ContainsFunc(c.Mounts, func(own *procfs.MountInfo) bool {
		return own.MajorMinorVer == mount.MajorMinorVer && (own.FSType == "tmpfs" || own.FSType == "ramfs") &&
			slices.Contains([]string{"/etc/passwd", "/etc/group", "/etc/resolv.conf", "/.singularity.d/libs"},
				own.MountPoint)
	})
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func (c Container) mountOf(path string) (found *procfs.MountInfo) {
	longest := -1
	for _, mount := range c.Mounts {
		point := strings.TrimSuffix(mountEscapes.Replace(mount.MountPoint), "/")
		if strings.HasPrefix(path+"/", point+"/") && len(point) >= longest {
			longest, found = len(point), mount
		}
	}
	return found
}
