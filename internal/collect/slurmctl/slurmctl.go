// Package slurmctl asks Slurm's controller about a job, through Slurm's own commands.
package slurmctl

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Run looks for the program in some directories, and then in the usual ones.
func Run(dirs []string, patience time.Duration, program string, args ...string) (string, error) {
	dirs = slices.Concat(dirs, []string{"/usr/bin", "/usr/local/bin", "/opt/slurm/bin"})
	at := slices.IndexFunc(dirs, func(dir string) bool {
		_, err := os.Stat(filepath.Join(dir, program))
		return filepath.IsAbs(dir) && err == nil
	})
	if at < 0 {
		return "", fmt.Errorf("%s was not found; set hook_slurm_bin", program)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	command := exec.CommandContext(ctx, filepath.Join(dirs[at], program), args...)
	command.Env = append(os.Environ(), "SLURM_TIME_FORMAT=%s")
	output, err := command.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", program, err, strings.TrimSpace(string(failure.Stderr)))
	}
	return string(output), err
}

// Job is what "scontrol show job" says. It is empty if the controller did not answer.
type Job map[string]string

// Show asks about one job.
func Show(dirs []string, patience time.Duration, id string) Job {
	output, _ := Run(dirs, patience, "scontrol", "show", "job", id)
	return ParseJob(output, id)
}

// ParseJob reads only the lines that hold no user's text, and the paths of the output, which have lines to themselves.
func ParseJob(output, id string) Job {
	fields := Job{}
	for block := range strings.SplitSeq(output, "\n\n") { // an array's id shows all its elements
		if !strings.HasPrefix(block, "JobId="+id+" ") {
			continue
		}
		for line := range strings.Lines(block) {
			switch key, rest, _ := strings.Cut(strings.TrimSpace(line), "="); key {
			case "StdOut", "StdErr":
				fields[key] = rest
			case "JobState", "Requeue", "PreemptEligibleTime", "PreemptTime", "StartTime":
				for _, field := range strings.Fields(line) {
					name, value, _ := strings.Cut(field, "=")
					fields[name] = value
				}
			}
		}
	}
	return fields
}

// EndsAt is a running job's time limit, or 0. Slurm gives a job with no limit a year.
func (j Job) EndsAt() record.Time {
	seconds, err := strconv.ParseUint(j["EndTime"], 10, 34)
	if err != nil || j["JobState"] != "RUNNING" {
		return 0
	}
	return record.TimeOf(time.Unix(int64(seconds), 0))
}

// IsEnding reports whether the controller has the job down as over.
func (j Job) IsEnding() bool {
	return !slices.Contains([]string{"", "RUNNING", "SUSPENDED", "STOPPED", "CONFIGURING"}, j["JobState"])
}

// WasRequeued reports whether the job has gone past an attempt. Its status is then gone too.
func (j Job) WasRequeued(attempt int) bool {
	restarts, err := strconv.Atoi(j["Restarts"])
	return err == nil && restarts > attempt
}

// StopReason is why Slurm stopped an attempt, or empty. notice is the reason that it last gave in the job's output,
// which alone tells a cancellation from a job's own end, and why a job was requeued.
func (j Job) StopReason(attempt int, notice string) string {
	requeues := slices.Contains([]string{record.EndRequeued, record.EndPreempted, record.EndNodeFailure}, notice)
	switch preempted := j["PreemptTime"]; {
	case j.WasRequeued(attempt) && requeues:
		return notice
	case j.WasRequeued(attempt):
		return record.EndRequeued
	case j["Reason"] == "TimeLimit", j["JobState"] == "TIMEOUT":
		return record.EndTimeLimit
	case j["Reason"] == "OutOfMemory", j["JobState"] == "OUT_OF_MEMORY":
		return record.EndOutOfMemory
	case j["Reason"] == "NodeDown", j["JobState"] == "NODE_FAIL":
		return record.EndNodeFailure
	case preempted != "" && preempted != "None":
		return record.EndPreempted
	case j["JobState"] == "CANCELLED":
		return record.EndCancelled
	case j.IsEnding() && (attempt == 0 || !requeues): // or else it is an earlier attempt's
		return notice
	default:
		return ""
	}
}
