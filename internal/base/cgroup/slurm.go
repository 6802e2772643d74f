package cgroup

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// OfSlurmJob finds a job's cgroups from outside it. They exist from its first step on the node.
func OfSlurmJob(root, job string) (groups Groups, found bool) {
	groups.mount = filepath.Join(root, "sys/fs/cgroup")
	tops := mountedGroups(root)
	look := func(pattern string, controllers ...string) {
		mount := filepath.Join(groups.mount, strings.Join(controllers, ""))
		for _, top := range tops {
			dirs, _ := filepath.Glob(filepath.Join(mount, top, pattern, "job_"+job))
			if len(dirs) > 0 {
				membership := procfs.Cgroup{Controllers: controllers, Path: strings.TrimPrefix(dirs[0], mount)}
				groups.memberships = append(groups.memberships, membership)
				return
			}
		}
	}
	look("system.slice/*slurmstepd.scope")
	for _, controller := range []string{"memory", "cpuacct", "freezer"} {
		look("slurm*/uid_*", controller)
	}
	return groups, len(groups.memberships) > 0
}

// mountedGroups are where Slurm's own may begin: its CgroupMountpoint may show only a part of a hierarchy.
func mountedGroups(root string) []string {
	tops := []string{"/"}
	proc, err := procfs.NewFS(filepath.Join(root, "proc"))
	if err != nil {
		return tops
	}
	mounts, _ := proc.GetMounts()
	for _, mount := range mounts {
		if strings.HasPrefix(mount.FSType, "cgroup") && !slices.Contains(tops, mount.Root) {
			tops = append(tops, mount.Root)
		}
	}
	return tops
}

// UpToSlurmJob drops the ancestors above a Slurm job's cgroup, and reports whether the group is in one.
func (g Group) UpToSlurmJob() (Group, bool) {
	at := slices.IndexFunc(g.Dirs, func(dir string) bool {
		return strings.HasPrefix(filepath.Base(dir), "job_") || strings.HasSuffix(filepath.Dir(dir), "slurmstepd.scope")
	})
	if at >= 0 {
		g.Dirs = g.Dirs[:at+1]
	}
	return g, at >= 0
}
