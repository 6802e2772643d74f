package recorder

import (
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/config/policy"
	"github.com/gpuwrap/gpuwrap/internal/collect/guard"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Job is what the guard's orders are carried out on. Checkpoint and Stop report whether they sent a signal.
type Job interface {
	SetRecorder(pid int)
	Checkpoint(signal syscall.Signal, orKill bool, grace time.Duration) bool
	Stop(grace time.Duration) bool
}

// orderExecutor is the supervisor's part in the guard. It outlives a recorder, so an order is carried out once.
type orderExecutor struct {
	job    Job
	policy policy.Policy
	mutex  sync.Mutex
	seen   map[string]bool
	last   guard.Order // that reached the job
}

// obey reports whether the order was a checkpoint signal that no process handles, and that was therefore withheld.
func (o *orderExecutor) obey(order guard.Order) (withheld bool) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.seen[order.ID] || o.last.Stops() {
		return false
	}
	o.seen[order.ID] = true
	var sent bool
	if order.Stops() {
		sent = o.job.Stop(order.Grace)
	} else {
		sent = o.job.Checkpoint(order.Signal, o.isLastStep(order), order.Grace)
	}
	if sent {
		o.last = order
	}
	return !sent && !order.Stops()
}

// execute carries out an order, and corrects the guard's announcement if no signal went out.
func (c *Client) execute(order guard.Order) {
	if c.plan.Hook != nil {
		c.plan.Hook.Guard.Obey(order)
	} else if c.orders.obey(order) {
		line := warning("no process of the job handles " + unix.SignalName(order.Signal) + ", so it was not sent")
		c.say(remark{line, line})
	}
}

// isLastStep reports whether no other signal follows the order's. Only then may it kill a job that has no handler.
func (o *orderExecutor) isLastStep(order guard.Order) bool {
	steps := map[string][]policy.Step{
		record.EndGuardIdle: o.policy.OnIdle, record.EndGuardHang: o.policy.OnHang,
		record.EndGuardNoProgress: o.policy.OnNoProgress,
	}[order.Reason]
	for _, step := range slices.Backward(steps) {
		if step.Action != policy.Warn {
			return step.Action.Signal() == order.Signal
		}
	}
	return true
}

// Guarded gives the end to record and to exit with, if it was the guard that ended the job. That includes a job
// that died of its checkpoint signal, and one that answered TERM by exiting with 0.
func (c *Client) Guarded(end record.End) (_ record.End, byGuard bool) {
	c.orders.mutex.Lock()
	defer c.orders.mutex.Unlock()
	order := c.orders.last
	if !order.Stops() && (order.Signal == 0 || int(order.Signal) != end.Signal) {
		return end, false
	}
	end.ExitCode, end.Reason = new(policy.ExitStatus), order.Reason
	if end.Signal != int(syscall.SIGKILL) {
		end.Signal = int(order.Signal)
	}
	return end, true
}
