package record

import (
	"slices"
	"syscall"
)

// End is how the job ended. With no ExitCode, the wrapper itself was killed.
type End struct {
	At       Time   `json:"at"`
	ExitCode *int   `json:"exit_code"` // 128+Signal after a signal
	Signal   int    `json:"signal,omitempty"`
	Reason   string `json:"reason,omitempty"` // empty unless there is evidence
	// Inferred is set where the evidence points to the reason, and does not state it.
	Inferred bool `json:"reason_inferred,omitempty"`
	PID      int  `json:"pid,omitempty"` // of the job's first process
	// Exception is the last line of one that names no rank.
	Exception string `json:"exception,omitempty"`
	// Workers are the ranks below a launcher that were seen to fail, in that order.
	Workers []Exit `json:"workers,omitempty"`
	// Logged are the failures that the job's output tells of, which may be those of other nodes too.
	Logged []Exit `json:"logged,omitempty"`
}

// Exit is how one rank's process ended. All but the rank may be unknown.
type Exit struct {
	Rank      int    `json:"rank"`
	Node      string `json:"node,omitempty"`
	PID       int    `json:"pid,omitempty"`
	At        Time   `json:"at,omitempty"`
	ExitCode  *int   `json:"exit_code,omitempty"` // 128+Signal after a signal
	Signal    int    `json:"signal,omitempty"`
	Exception string `json:"exception,omitempty"`
}

// Stop is a request from outside that the job end. It is stored at once, since a KILL may follow.
type Stop struct {
	At     Time   `json:"at"`
	Signal int    `json:"signal"`
	Reason string `json:"reason,omitempty"` // as the scheduler gave it
}

// The reasons for which a job is stopped.
const (
	EndTimeLimit   = "time_limit"
	EndPreempted   = "preempted"
	EndRequeued    = "requeued"
	EndNodeFailure = "node_failure"
	EndOutOfMemory = "out_of_memory"
	EndCancelled   = "cancelled"
	EndEvicted     = "evicted"
	EndDeleted     = "deleted"

	EndGuardIdle       = "guard_idle"
	EndGuardHang       = "guard_hang"
	EndGuardNoProgress = "guard_no_progress"
)

// IsCrash reports whether a signal is one that a program brings on itself.
func IsCrash(signal int) bool {
	return slices.Contains([]syscall.Signal{
		syscall.SIGSEGV, syscall.SIGABRT, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGILL,
		syscall.SIGTRAP, syscall.SIGSYS,
	}, syscall.Signal(signal))
}

// State tells a job that was stopped from outside from one that failed or crashed.
func (e End) State() State {
	switch {
	case e.ExitCode == nil, e.Signal != 0 && !IsCrash(e.Signal):
		return Killed
	// A shell whose child got the scheduler's TERM first exits with this status, and does not die of its own.
	case e.Reason != "" && *e.ExitCode == 128+int(syscall.SIGTERM):
		return Killed
	case *e.ExitCode != 0:
		return Failed
	default:
		return Completed
	}
}

// EndState is the state of a recording that has ended.
// A launcher such as torchrun answers the scheduler's TERM with status 1, which is no failure of the job's.
func (f *Facts) EndState() State {
	state := f.End.State()
	stopped := f.Stop != nil && (f.Stop.Reason != "" || f.End.Reason != "" && !f.End.Inferred)
	if state == Failed && f.End.Signal == 0 && stopped {
		return Killed
	}
	return state
}

// masked is a copy, since facts share their end.
func (e End) masked() *End {
	e.Exception, e.Workers, e.Logged = MaskText(e.Exception), slices.Clone(e.Workers), slices.Clone(e.Logged)
	for _, exits := range [][]Exit{e.Workers, e.Logged} {
		for i := range exits {
			exits[i].Exception = MaskText(exits[i].Exception)
		}
	}
	return &e
}
