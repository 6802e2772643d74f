package recorder

import (
	"sync"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/guard"
	"github.com/gpuwrap/gpuwrap/internal/guard/policy"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Job is what the guard's orders are carried out on. Each method reports false if the job has ended.
type Job interface {
	Signal(syscall.Signal) bool
	Stop(grace time.Duration) bool
}

// obedience is the supervisor's part in the guard. It outlives a recorder, so an order is carried out once.
type obedience struct {
	job   Job
	mutex sync.Mutex
	seen  map[string]bool
	last  guard.Order // that reached the job
}

func (o *obedience) obey(order guard.Order) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.seen[order.ID] || o.last.Stops() {
		return
	}
	o.seen[order.ID] = true
	if order.Stops() && o.job.Stop(order.Grace) || !order.Stops() && o.job.Signal(order.Signal) {
		o.last = order
	}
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
	if end.ExitCode, end.Reason = new(policy.ExitStatus), order.Reason; end.Signal != int(syscall.SIGKILL) {
		end.Signal = int(order.Signal)
	}
	return end, true
}
