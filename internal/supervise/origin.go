package supervise

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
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

func (r *relay) originOf(s sighting) origin {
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
