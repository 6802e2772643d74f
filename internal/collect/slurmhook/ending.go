package slurmhook

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// endOf reads the Epilog's wait status.
func endOf(env envdetect.Env) *record.End {
	var end record.End
	if !setStatus(&end, env["SLURM_JOB_EXIT_CODE2"]) {
		if status, err := strconv.ParseUint(env["SLURM_JOB_EXIT_CODE"], 10, 16); err == nil {
			setStatus(&end, fmt.Sprintf("%d:%d", status>>8, status&0x7f))
		}
	}
	return &end
}

// setStatus reads Slurm's "CODE:SIGNAL".
func setStatus(end *record.End, status string) bool {
	var code, signal uint8
	if _, err := fmt.Sscanf(status, "%d:%d", &code, &signal); err != nil {
		return false
	}
	end.ExitCode, end.Signal = new(int(code)), int(signal)
	if signal != 0 {
		end.ExitCode = new(128 + int(signal&0x7f))
	}
	return true
}

// jobRecord is what "scontrol show job" says.
type jobRecord map[string]string

func (c controller) show() jobRecord {
	output, _ := c.run(controllerPatience, "scontrol", "show", "job", c.job)
	return parseJobRecord(output, c.job)
}

// parseJobRecord reads only the lines that hold no user's text, and StdOut, which has a line to itself.
func parseJobRecord(output, job string) jobRecord {
	fields := jobRecord{}
	for block := range strings.SplitSeq(output, "\n\n") { // an array's id shows all its elements
		if !strings.HasPrefix(block, "JobId="+job+" ") {
			continue
		}
		for line := range strings.Lines(block) {
			switch key, rest, _ := strings.Cut(strings.TrimSpace(line), "="); key {
			case "StdOut":
				fields[key] = rest
			case "JobState", "Requeue", "PreemptEligibleTime", "PreemptTime":
				for _, field := range strings.Fields(line) {
					name, value, _ := strings.Cut(field, "=")
					fields[name] = value
				}
			}
		}
	}
	return fields
}

// correct mends the Epilog's status, which is 0 for a job that Slurm itself stopped.
func (r jobRecord) correct(end record.End, attempt string) record.End {
	if restarts := r["Restarts"]; restarts != "" && attempt != "" && restarts != attempt {
		return record.End{At: end.At} // requeued, and its status is gone already
	}
	if *end.ExitCode == 0 {
		setStatus(&end, r["ExitCode"])
	}
	switch preempted := r["PreemptTime"]; {
	case r["Reason"] == "TimeLimit":
		end.Reason = record.EndTimeLimit
	case r["Reason"] == "OutOfMemory":
		end.Reason = record.EndOutOfMemory
	case preempted != "" && preempted != "None":
		end.Reason = record.EndPreempted
	}
	if end.Reason != "" && *end.ExitCode == 0 {
		end.ExitCode = nil // it was stopped, however well it took that
	}
	return end
}

// appendAsOwner adds a line to the job's output. The path is the user's to choose, so it is opened with their rights.
func (j job) appendAsOwner(path, line string) error {
	uid, uidErr := strconv.ParseUint(j.env["SLURM_JOB_UID"], 10, 32)
	gid, gidErr := strconv.ParseUint(j.env["SLURM_JOB_GID"], 10, 32)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return fmt.Errorf("cannot tell the job's owner: %w", err)
	}
	owner := &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	if account, err := user.LookupId(j.env["SLURM_JOB_UID"]); err == nil {
		groups, _ := account.GroupIds()
		for _, group := range groups {
			if id, err := strconv.ParseUint(group, 10, 32); err == nil {
				owner.Groups = append(owner.Groups, uint32(id))
			}
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	command := exec.CommandContext(ctx, "/bin/sh", "-c",
		`[ ! -f "$1" ] || printf '%s\n' "$2" >> "$1"`, "sh", path, line)
	command.Env, command.SysProcAttr = []string{}, &syscall.SysProcAttr{Credential: owner}
	if err := command.Run(); err != nil {
		return fmt.Errorf("cannot add the summary to %s: %w", path, err)
	}
	return nil
}
