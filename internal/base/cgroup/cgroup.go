// Package cgroup finds a process's control groups and reads their limits, in versions 1 and 2.
package cgroup

import (
	"bytes"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/prometheus/procfs"
)

// Groups are the cgroups that a process is in.
type Groups struct {
	mount       string
	memberships []procfs.Cgroup
}

// Group is a place in one hierarchy.
type Group struct {
	// Dirs are its directory and then its ancestors', as far as they can be seen.
	Dirs []string
	V1   bool
}

// Of reads a process's cgroups, or with a pid of 0 this one's. root is where /proc and /sys are.
// What cannot be read gives groups with no directories.
func Of(root string, pid int) Groups {
	groups := Groups{mount: filepath.Join(root, "sys/fs/cgroup")}
	proc, err := procfs.NewFS(filepath.Join(root, "proc"))
	if err != nil {
		return groups
	}
	process, err := proc.Proc(pid)
	if pid == 0 {
		process, err = proc.Self()
	}
	if err == nil {
		groups.memberships, _ = process.Cgroups()
	}
	return groups
}

// Controller gives the group that has a controller such as "memory": version 1's if there is one, or else Unified.
func (g Groups) Controller(name string) Group {
	for _, membership := range g.memberships {
		if slices.Contains(membership.Controllers, name) {
			return Group{Dirs: visibleDirs(filepath.Join(g.mount, name), membership.Path), V1: true}
		}
	}
	return g.Unified()
}

// Unified gives the group of version 2.
func (g Groups) Unified() Group {
	mount := g.mount
	beside := filepath.Join(mount, "unified") // where it is mounted beside version 1
	if isDir(beside) {
		mount = beside
	}
	for _, membership := range g.memberships {
		if len(membership.Controllers) == 0 {
			return Group{Dirs: visibleDirs(mount, membership.Path)}
		}
	}
	return Group{}
}

// visibleDirs passes over those that are missing: a container may have its own cgroup mounted as the root.
func visibleDirs(mount, group string) (dirs []string) {
	for group, last := path.Join("/", group), ""; group != last; group, last = path.Dir(group), group {
		dir := filepath.Join(mount, group)
		if isDir(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Limit is the lowest limit on a group or an ancestor. With none, Value is infinite and Dir empty.
type Limit struct {
	Value float64
	// Dir is the outermost cgroup that sets it.
	Dir string
}

func (g Group) lowest(limitIn func(dir string) (float64, bool)) Limit {
	limit := Limit{Value: math.Inf(1)}
	for _, dir := range g.Dirs {
		value, limited := limitIn(dir)
		if limited && value <= limit.Value {
			limit = Limit{value, dir}
		}
	}
	return limit
}

// Version 1 writes "no limit" as the largest number of pages.
const unlimitedBytes = 1 << 62

// MemoryLimit is in bytes. It counts memory.high, past which a job all but stops.
func (g Group) MemoryLimit() Limit {
	files := []string{"memory.max", "memory.high"}
	if g.V1 {
		files = []string{"memory.limit_in_bytes"}
	}
	return g.lowest(func(dir string) (float64, bool) {
		lowest := math.Inf(1)
		for _, file := range files {
			if limit, ok := Number(filepath.Join(dir, file)); ok {
				lowest = min(lowest, limit)
			}
		}
		return lowest, lowest < unlimitedBytes
	})
}

// CPUQuota is in cores.
func (g Group) CPUQuota() Limit {
	return g.lowest(func(dir string) (float64, bool) {
		var quota, period float64
		if g.V1 {
			quota, _ = Number(filepath.Join(dir, "cpu.cfs_quota_us"))
			period, _ = Number(filepath.Join(dir, "cpu.cfs_period_us"))
		} else {
			text, _ := os.ReadFile(filepath.Join(dir, "cpu.max"))
			quotaText, periodText, _ := bytes.Cut(text, []byte(" "))
			quota, _ = parse(quotaText)
			period, _ = parse(periodText)
		}
		return quota / period, quota > 0 && period > 0
	})
}

// OOMKills counts the processes of the memory cgroup that the kernel has killed for memory.
func (g Groups) OOMKills() (int, bool) {
	memory, file := g.Controller("memory"), "memory.events"
	if memory.V1 {
		file = "memory.oom_control"
	}
	// In version 2 the innermost cgroups may not have the controller.
	for _, dir := range memory.Dirs {
		if kills, ok := Field(filepath.Join(dir, file), "oom_kill"); ok {
			return int(kills), true
		}
	}
	return 0, false
}

// Number reads a file that holds one number.
func Number(path string) (float64, bool) {
	text, _ := os.ReadFile(path)
	return parse(text)
}

// Field reads one line of a file of "KEY NUMBER" lines.
func Field(path, key string) (float64, bool) {
	text, _ := os.ReadFile(path)
	return FieldIn(text, key)
}

// FieldIn is Field for a file that has been read.
func FieldIn(text []byte, key string) (float64, bool) {
	for line := range bytes.Lines(text) {
		name, value, _ := bytes.Cut(line, []byte(" "))
		if string(name) == key {
			return parse(value)
		}
	}
	return 0, false
}

func parse(text []byte) (float64, bool) {
	number, err := strconv.ParseInt(string(bytes.TrimSpace(text)), 10, 64)
	return float64(number), err == nil
}
