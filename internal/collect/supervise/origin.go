package supervise

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// wrapperTitle is the wrapper's whole command line in ps. park.c sets it.
const wrapperTitle = "gpuwrap"

// origin is how a signal's sender is related to the job.
type origin int

const (
	outsider origin = iota // to whom the wrapper's PID stands for the job
	child                  // of the job's tree, to which the wrapper's PID stands for the job's parent
	orphan                 // adopted by the wrapper, whose PID then stands for init
)

// wakePromptly asks for the shortest time slice, with which Linux 6.12 and later run this thread as soon as a signal
// wakes it. It must see who sent the signal before the sender has gone.
func wakePromptly() {
	attributes, err := unix.SchedGetAttr(0, 0)
	if err != nil || attributes.Policy != unix.SCHED_NORMAL || attributes.Nice < 0 {
		return
	}
	attributes.Runtime, attributes.Flags = uint64(100*time.Microsecond), unix.SCHED_FLAG_RESET_ON_FORK
	_ = unix.SchedSetAttr(0, attributes, 0)
}

func (r *relay) originOf(s receivedSignal) origin {
	switch {
	case s.sender == 0:
		return outsider
	case s.sender == r.job:
		return child
	case os.Getpid() == 1: // in a container, "kill 1" is the way to reach the main program
		return outsider
	case s.branch == r.job:
		return child
	case !hasVariables(cmp.Or(s.branch, s.sender), r.variables):
		return outsider
	case s.branch == s.sender:
		return orphan
	default:
		return child
	}
}

func (r *relay) hasSignalForParent() bool {
	return slices.ContainsFunc(r.pending, func(p pendingSignal) bool { return p.origin == child })
}

func hasVariables(pid int, variables []string) bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	environment, _ := process.Environ()
	return slices.ContainsFunc(variables, func(variable string) bool { return slices.Contains(environment, variable) })
}

func commandLineHas(pid int, text string) bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	arguments, _ := process.CmdLine()
	return strings.Contains(strings.Join(arguments, " "), text)
}
