package guard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/base/config/policy"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const notifyLimit = time.Minute

// notice is what the notify command reads: a finding, as in a report, with the step and the job.
type notice struct {
	diagnose.Finding
	Trigger      string              `json:"trigger"`
	Action       policy.Action       `json:"action"`
	DryRun       bool                `json:"dry_run"`
	DurationS    float64             `json:"duration_s"`
	Summary      string              `json:"summary"`
	Doubt        string              `json:"doubt"`
	At           record.Time         `json:"at"`
	RunID        string              `json:"run_id"`
	RunName      string              `json:"run_name"`
	Orchestrator record.Orchestrator `json:"orchestrator"`
	JobID        string              `json:"job_id"`
	StepID       string              `json:"step_id"`
	User         string              `json:"user"`
	Node         string              `json:"node"`
}

// notify starts the user's command, and does not wait for it.
func (g *Guard) notify(d *decision, summary string) {
	self := &g.Self
	n := notice{d.finding, d.escalation.trigger, d.Action, g.DryRun, d.lasted.Seconds(), summary, d.doubt, g.Now(),
		self.RunID, self.RunName, self.Orchestrator, self.JobID, self.StepID, self.User, self.Node}
	go func() {
		if err := runNotify(g.Notify, n); err != nil {
			g.Warn(fmt.Sprintf("the --notify command failed (%v); to see its output, redirect that to a file", err))
		}
	}()
}

// catchSignals undoes the recorder's ignoring of signals, which a child would inherit. They still have no effect.
var catchSignals = sync.OnceFunc(func() { signal.Notify(make(chan os.Signal, 1)) })

// runNotify gives the command a file and not a pipe, so that it can read on after the recorder has gone.
func runNotify(script string, n notice) error {
	fd, err := unix.MemfdCreate("gpuwrap-notice", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	input := os.NewFile(uintptr(fd), "notice")
	defer func() { _ = input.Close() }()
	err = json.NewEncoder(input).Encode(n)
	if _, seekErr := input.Seek(0, io.SeekStart); err != nil || seekErr != nil {
		return errors.Join(err, seekErr)
	}
	catchSignals()
	keepDescriptors()
	ctx, cancel := context.WithTimeout(context.Background(), notifyLimit)
	defer cancel()
	command := exec.CommandContext(ctx, "/bin/sh", "-c", script)
	command.Stdin, command.SysProcAttr = input, &syscall.SysProcAttr{Setsid: true}
	command.Cancel = func() error { return unix.Kill(-command.Process.Pid, unix.SIGKILL) }
	err = command.Run()
	if ctx.Err() != nil {
		return fmt.Errorf("it was killed after %v", notifyLimit)
	}
	return err
}

// keepDescriptors keeps from a child those that the recorder inherited or the driver opened.
func keepDescriptors() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > unix.Stderr {
			unix.CloseOnExec(fd)
		}
	}
}
