package slurmhook

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/prometheus/procfs"

	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// gres reads Slurm's configuration, and asks Slurm for what that leaves open.
func (j job) gres(slurm controller) envdetect.Gres {
	gres := envdetect.ReadGres(j.env, j.node)
	gres.Earlier = earlierGres(filepath.Join(StateDir, store.SafeName(j.node)+".gres"), slurmdStart(), gres)
	for version := &gres; version != nil; version = version.Earlier {
		if version.Counts == nil { // a dynamic node is not in slurm.conf
			version.Counts = envdetect.ParseGresCounts(slurm.nodeGres(j.node))
		}
		if version.AutoDetect != "" {
			version.SlurmRelease = slurm.release()
		}
	}
	return gres
}

// firstGres is the configuration as the first job under one slurmd found it.
type firstGres struct {
	SlurmdStart uint64
	Gres        envdetect.Gres
}

// earlierGres gives what the files said before, if they were edited under this slurmd: it may not have read them again.
func earlierGres(path string, slurmdStart uint64, now envdetect.Gres) *envdetect.Gres {
	var first firstGres
	data, _ := os.ReadFile(path) // the first job finds none
	if json.Unmarshal(data, &first) == nil && first.SlurmdStart == slurmdStart {
		if reflect.DeepEqual(first.Gres, now) {
			return nil
		}
		return &first.Gres
	}
	hasProblem := func(device envdetect.GresDevice) bool { return device.Problem != "" }
	if slurmdStart == 0 || now.Problem != "" || slices.ContainsFunc(now.Devices, hasProblem) {
		return nil
	}
	if data, err := json.Marshal(firstGres{slurmdStart, now}); err == nil {
		_ = os.WriteFile(path, data, 0o600) // the next job tries again
	}
	return nil
}

// slurmdStart is when the oldest slurmd began, in ticks since boot, or 0 if there is none.
func slurmdStart() (oldest uint64) {
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		stat, err := process.Stat()
		if err != nil || stat.Comm != "slurmd" || oldest != 0 && stat.Starttime > oldest {
			continue
		}
		if status, err := process.NewStatus(); err == nil && status.UIDs[0] == 0 {
			oldest = stat.Starttime
		}
	}
	return oldest
}
