package slurmhook

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/config/policy"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/collect/guard"
	"github.com/gpuwrap/gpuwrap/internal/collect/recorder"
	"github.com/gpuwrap/gpuwrap/internal/collect/slurmctl"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const cancelTimeout = 30 * time.Second

// jobGuard does for the recorder's guard what only root can.
type jobGuard struct {
	job   job
	slurm controller
	warn  func(string)
	// reason is set once the job has been cancelled.
	reason atomic.Pointer[string]
}

// plan is nil unless the site has a guard, and this node is the one to judge the job.
func (g *jobGuard) plan(asked policy.Policy) *recorder.HookGuard {
	nodes := g.job.nodes()
	if !asked.Enabled() || !g.job.isFirstNode() {
		return nil
	} else if len(nodes) == 0 {
		g.warn("the guard is off, since Slurm did not tell the Prolog the job's nodes")
		return nil
	}
	// A Prolog knows only the nodes of its own component, and the others may be at work.
	asked.DryRun = asked.DryRun || g.job.env["SLURM_HET_JOB_ID"] != ""
	return &recorder.HookGuard{Policy: asked, JobID: g.job.id, Nodes: len(nodes), Tell: g.tell, Obey: g.obey}
}

// tell writes to the node's log, and to the output of a batch job.
func (g *jobGuard) tell(line string) {
	g.warn(line)
	output := slurmctl.Show([]string{g.slurm.bin}, controllerPatience, g.job.id)["StdOut"]
	if output == "" {
		return
	}
	if err := g.job.appendAsOwner(output, text.Printable(line)); err != nil {
		g.warn(err.Error())
	}
}

func (g *jobGuard) obey(order guard.Order) {
	g.reason.Store(&order.Reason) // first, since the Epilog may come before scancel returns
	if err := g.slurm.cancel(); err != nil {
		g.reason.Store(nil)
		g.warn(fmt.Sprintf("the guard did not cancel the job: %v", err))
	}
}

// cancel names an array's element as 4711_7. One element has the array's own id, which would cancel them all.
func (c controller) cancel() error {
	values, err := c.describe(cancelTimeout, "%i", "%T")
	if err != nil {
		return err
	} else if values == nil || values[1] != "RUNNING" {
		return errors.New("it is no longer running")
	}
	_, err = c.run(cancelTimeout, "scancel", values[0])
	return err
}

// explain gives the guard's reason to a job that it cancelled.
func (g *jobGuard) explain(end record.End) record.End {
	reason := g.reason.Load()
	if reason == nil {
		return end
	}
	end.Reason = *reason
	if end.State() == record.Completed {
		end.ExitCode = nil // it was stopped, however well it took that
	}
	return end
}
