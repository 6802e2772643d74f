package slurmhook

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/collect/ending"
	"github.com/gpuwrap/gpuwrap/internal/collect/slurmctl"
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

// explain asks the controller how the job ended, and reads the end of its stderr.
func (j job) explain(end record.End, slurm controller) (record.End, slurmctl.Job) {
	shown := slurmctl.Show([]string{slurm.bin}, controllerPatience, j.id)
	tail, _ := j.runAsOwner(`[ -f "$1" ] && exec tail -c "$2" < "$1"`, shown["StdErr"], strconv.Itoa(ending.TailBytes))
	if len(tail) >= ending.TailBytes {
		tail = ending.WholeLines(tail)
	}
	attempt, err := strconv.Atoi(j.env["SLURM_JOB_RESTART_COUNT"])
	if err != nil {
		attempt, _ = strconv.Atoi(shown["Restarts"])
	}
	end = correct(end, shown, attempt, ending.SlurmNotice(tail, "JOB "+j.id))
	if end.State() != record.Completed {
		ending.AddOutput(&end, tail)
	}
	return end, shown
}

// correct mends the Epilog's status, which is 0 for a job that Slurm itself stopped.
func correct(end record.End, shown slurmctl.Job, attempt int, notice string) record.End {
	end.Reason = shown.StopReason(attempt, notice)
	if shown.WasRequeued(attempt) {
		return record.End{At: end.At, Reason: end.Reason} // its status is gone already
	}
	if *end.ExitCode == 0 {
		setStatus(&end, shown["ExitCode"])
		if end.Reason == "" && end.Signal == int(syscall.SIGTERM) {
			end.Reason = record.EndCancelled
		}
	}
	if end.Reason != "" && *end.ExitCode == 0 {
		end.ExitCode = nil // it was stopped, however well it took that
	}
	return end
}

// appendAsOwner adds some lines to the job's output.
func (j job) appendAsOwner(path, lines string) error {
	if _, err := j.runAsOwner(`[ ! -f "$1" ] || printf '%s\n' "$2" >> "$1"`, path, lines); err != nil {
		return fmt.Errorf("cannot add the summary to %s: %w", path, err)
	}
	return nil
}

// runAsOwner is for the job's files. Their paths are the user's to choose, so they are opened with the user's rights.
func (j job) runAsOwner(script string, args ...string) (stdout string, err error) {
	uid, uidErr := strconv.ParseUint(j.env["SLURM_JOB_UID"], 10, 32)
	gid, gidErr := strconv.ParseUint(j.env["SLURM_JOB_GID"], 10, 32)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return "", fmt.Errorf("cannot tell the job's owner: %w", err)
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
	command := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", script, "sh"}, args...)...)
	command.Env, command.SysProcAttr = []string{"PATH=/usr/bin:/bin"}, &syscall.SysProcAttr{Credential: owner}
	// A process that a file server holds may outlast its KILL, so nothing waits for it.
	type result struct {
		stdout []byte
		err    error
	}
	done := make(chan result, 1)
	go func() {
		stdout, err := command.Output()
		done <- result{stdout, err}
	}()
	select {
	case r := <-done:
		return string(r.stdout), r.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
