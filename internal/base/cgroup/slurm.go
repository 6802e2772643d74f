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
	look := func(pattern string, controllers ...string) {
		mount := filepath.Join(groups.mount, strings.Join(controllers, ""))
		dirs, _ := filepath.Glob(filepath.Join(mount, pattern, "job_"+job))
		if len(dirs) > 0 {
			membership := procfs.Cgroup{Controllers: controllers, Path: strings.TrimPrefix(dirs[0], mount)}
			groups.memberships = append(groups.memberships, membership)
		}
	}
	look("system.slice/*slurmstepd.scope")
	for _, controller := range []string{"memory", "cpuacct", "cpuset", "freezer"} {
		look("slurm*/uid_*", controller)
	}
	return groups, len(groups.memberships) > 0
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
