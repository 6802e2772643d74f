package supervise

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	// forwardPatience is the wait for a parent that handles a checkpoint signal to pass it on to its children.
	forwardPatience = time.Second
	forwardPause    = 10 * time.Millisecond
	// forkedWithoutExec is the kernel's PF_FORKNOEXEC.
	forkedWithoutExec = 0x40
)

var (
	// launchers catch a signal only to end the job with it, or to pass it to a child that may have no handler.
	launchers = []string{"torchrun", "pt_elastic", "accelerate", "deepspeed", "timeout", "gpuwrap", "gpuwrap-record",
		"witness", "tini", "docker-init", "dumb-init"}
	shells = []string{"sh", "bash", "dash", "ash", "ksh", "mksh", "zsh", "busybox"}
)

// handlers is the processes that should get a checkpoint signal.
type handlers struct {
	// levels[n] has those with n handlers among their ancestors.
	levels [][]int
	// doubtful has the shells that catch the signal, but perhaps only to clean up before they die of it.
	doubtful []int
}

func findHandlers(tree processTree, signal unix.Signal) [][]int {
	var found handlers
	for _, root := range tree.roots() {
		found.search(tree, root, signal, 0, false)
	}
	if len(found.levels) == 0 && len(found.doubtful) > 0 {
		return [][]int{found.doubtful[:1]}
	}
	return found.levels
}

// search goes down from a process. inherits says that its parent is a program with a handler, which a fork copies.
func (h *handlers) search(tree processTree, process procfs.ProcStat, signal unix.Signal, level int, inherits bool) {
	state, shell := readSignalState(process.PID), isShell(process.PID)
	switch {
	case inherits && process.Flags&forkedWithoutExec != 0: // a data loader must not run its trainer's handler
	case isLauncher(process) || !handles(process.PID, state, signal, shell):
		inherits = false
	case shell && (signal == unix.SIGINT || state.caught.has(unix.SIGVTALRM)): // with an EXIT trap, bash catches all
		h.doubtful, inherits = append(h.doubtful, process.PID), false
	default:
		if level == len(h.levels) {
			h.levels = append(h.levels, nil)
		}
		h.levels[level] = append(h.levels[level], process.PID)
		level, inherits = level+1, !shell
		// Python and Go catch these in any program, so a trainer's helpers would seem to handle them.
		if !shell && (signal == unix.SIGINT || signal == unix.SIGHUP) {
			return
		}
	}
	for _, child := range tree[process.PID] {
		h.search(tree, child, signal, level, inherits)
	}
}

// handles reports whether a process has a handler for the signal, or takes it with signalfd or sigwait.
func handles(pid int, state signalState, signal unix.Signal, shell bool) bool {
	if state.caught.has(signal) || shell {
		return state.caught.has(signal)
	}
	if state.blocked.has(signal) {
		return !state.blocked.has(unix.SIGSEGV) // all are blocked for a moment, round a fork
	}
	// For as long as sigwait waits, the kernel shows the signal as not blocked.
	place, _ := os.ReadFile(fmt.Sprintf("/proc/%d/wchan", pid))
	return strings.Contains(string(place), "sigtimedwait")
}

// isShell goes by the executable, since a script's process is named after the script.
func isShell(pid int) bool {
	executable, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	return slices.Contains(shells, filepath.Base(strings.TrimSuffix(executable, " (deleted)")))
}

func isLauncher(process procfs.ProcStat) bool {
	// A fork keeps its parent's name, and may be a worker.
	return slices.Contains(launchers, process.Comm) &&
		(process.Flags&forkedWithoutExec == 0 || process.Comm == "witness")
}

// signalOnce gives each process the signal once, whether or not its parent passes the signal on.
// Children are held stopped meanwhile, since the kernel merges the copies of a signal that is pending.
func signalOnce(levels [][]int, signal unix.Signal) {
	held := map[int]bool{}
	for _, pid := range slices.Concat(levels[1:]...) {
		held[pid] = !readSignalState(pid).stopped && unix.Kill(pid, unix.SIGSTOP) == nil
	}
	awaitEach(slices.Concat(levels[1:]...), func(state signalState) bool { return state.stopped })
	for depth, level := range levels {
		if depth > 0 {
			awaitEach(level, func(state signalState) bool { return state.pending.has(signal) })
		}
		for _, pid := range level {
			_ = unix.Kill(pid, signal)
			if held[pid] {
				_ = unix.Kill(pid, unix.SIGCONT)
			}
		}
	}
}

func awaitEach(pids []int, holds func(signalState) bool) {
	deadline := time.Now().Add(forwardPatience)
	for _, pid := range pids {
		for !holds(readSignalState(pid)) && time.Now().Before(deadline) {
			time.Sleep(forwardPause)
		}
	}
}
