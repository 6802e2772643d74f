package slurmhook

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// ownCgroup is made beside Slurm's under cgroup v2, where a cgroup that has children can hold no process.
const ownCgroup = "gpuwrap-hooks"

// slurmCgroup matches the top of Slurm's cgroups: v1's, v2's, and slurmd's own under systemd.
var slurmCgroup = regexp.MustCompile(`/(slurm|slurm_[^/]+|[^/]*slurmstepd\.scope|slurmd[^/]*\.service)(/|$)`)

// leaveSlurmCgroups moves this process out of Slurm's cgroups, and no further.
//
// Under PrologFlags=RunInJob a Prolog starts in the job's extern step. What stays there sees only the job's GPUs,
// counts against its memory, and is killed or waited for before the Epilog. What stays in slurmd's is stopped with it.
func leaveSlurmCgroups() error {
	cgroups, cgroupsErr := os.ReadFile("/proc/self/cgroup")
	mounts, mountsErr := procfs.GetMounts()
	err := errors.Join(cgroupsErr, mountsErr)
	for _, dir := range cgroupsOutsideSlurm(string(cgroups), mounts) {
		err = errors.Join(err, joinCgroup(dir))
	}
	if err != nil {
		return fmt.Errorf("cannot leave Slurm's cgroups, so the recording may end early: %w", err)
	}
	return nil
}

func joinCgroup(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(os.Getpid())), 0o644)
}

// cgroupsOutsideSlurm gives a directory for each line of /proc/self/cgroup that is in Slurm's part of its hierarchy.
func cgroupsOutsideSlurm(cgroups string, mounts []*procfs.MountInfo) (dirs []string) {
	for line := range strings.SplitSeq(cgroups, "\n") {
		fields := strings.SplitN(line, ":", 3)
		if len(fields) < 3 {
			continue
		}
		controllers, path := fields[1], fields[2]
		top := slurmCgroup.FindStringIndex(path)
		if top == nil {
			continue
		}
		target := path[:top[0]] + "/"
		if controllers == "" {
			target += ownCgroup + "/"
		}
		at := slices.IndexFunc(mounts, func(mount *procfs.MountInfo) bool {
			return isHierarchy(mount, controllers) && strings.HasPrefix(target, strings.TrimSuffix(mount.Root, "/")+"/")
		})
		if at >= 0 {
			dirs = append(dirs, filepath.Join(mounts[at].MountPoint, strings.TrimPrefix(target, mounts[at].Root)))
		}
	}
	return dirs
}

// isHierarchy takes controllers such as "cpu,cpuacct" or "name=systemd", and none for cgroup v2.
func isHierarchy(mount *procfs.MountInfo, controllers string) bool {
	if controllers == "" {
		return mount.FSType == "cgroup2"
	}
	first, _, _ := strings.Cut(controllers, ",")
	option, want, _ := strings.Cut(first, "=")
	value, found := mount.SuperOptions[option]
	return mount.FSType == "cgroup" && found && value == want
}
