package main

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// earlySettings reads what the supervisor needs: the guard and the trace.
// It gives up on a site file that hangs, since the job must start.
func earlySettings(overrides []string) (settings config.Settings, known bool) {
	const patience = 250 * time.Millisecond
	for _, override := range overrides {
		name, value, _ := strings.Cut(override, "=")
		_ = os.Setenv(name, value) // the job has its own copy already
	}
	loaded := make(chan config.Settings, 1)
	go func() {
		settings, _ := config.Load() // the recorder gives the warnings
		loaded <- settings
	}()
	select {
	case settings = <-loaded:
		return settings, true
	case <-time.After(patience):
		_ = settings.Set("trace", os.Getenv(config.Variable("trace"))) // a bad or empty one is off
		return settings, false
	}
}

// containerRuntimes can give a job a /dev/shm of its own.
var containerRuntimes = []string{"apptainer", "singularity", "docker", "podman", "enroot", "ch-run", "bwrap"}

func startsContainer(command []string) bool {
	words := strings.Fields(strings.Join(command, " "))
	return slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains(containerRuntimes, filepath.Base(word))
	})
}

// mayChangeUser reports whether the job needs a file for marks that any user can write to. The path of such a file
// works in this /dev/shm only, so a job that may take it to other nodes or into a container does without.
func mayChangeUser(command []string) bool {
	if os.Geteuid() != 0 || startsContainer(command) {
		return false
	}
	mapped, _ := os.ReadFile("/proc/self/uid_map")
	fields := strings.Fields(string(mapped))
	if len(fields) == 3 && fields[2] == "1" { // a container's only user
		return false
	}
	nodes, _ := strconv.Atoi(os.Getenv("SLURM_JOB_NUM_NODES"))
	inBatchScript := nodes > 1 && os.Getenv("SLURM_STEP_ID") == ""
	isLauncher := envdetect.ReachWarning(record.Task{}, nil, command) != ""
	return !inBatchScript && !isLauncher
}
