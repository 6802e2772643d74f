package harness

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

// Compile builds a C file from the harness's testdata into the lab, and returns the result's path.
func (l *Lab) Compile(name string, flags ...string) string {
	l.T.Helper()
	l.Run(append([]string{"cc", "-O1", "-o", l.Path(name), filepath.Join(Root(), "test/harness/testdata", name+".c")},
		flags...)...)
	return l.Path(name)
}

// AwaitPID waits for a file in the lab's directory to hold a PID.
func (l *Lab) AwaitPID(name string) int {
	l.T.Helper()
	pid, err := strconv.Atoi(l.AwaitFile(name))
	Must(l.T, err)
	return pid
}

// SignalCount is how often the program count-signals has logged a signal.
func (l *Lab) SignalCount(log string, signal syscall.Signal) int {
	return strings.Count(l.Read(log), fmt.Sprintf("%02d\n", int(signal)))
}

// Descendant is a process below another.
type Descendant struct {
	PID  int
	Name string
}

// Descendants lists what a process has started, parents before their children.
func Descendants(root int) (found []Descendant) {
	processes, _ := procfs.AllProcs()
	children := map[int][]Descendant{}
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil && stat.State != "Z" {
			children[stat.PPID] = append(children[stat.PPID], Descendant{stat.PID, stat.Comm})
		}
	}
	found = slices.Clone(children[root])
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
	}
	return found
}

// RecorderName is the recorder's name in ps.
const RecorderName = "gpuwrap-record"

// AwaitRecorder returns the PID of a wrapper's recorder, once that is running.
func (l *Lab) AwaitRecorder(wrapper int) (pid int) {
	l.T.Helper()
	l.Await("the recorder", func() bool {
		for _, process := range Descendants(wrapper) {
			if process.Name == RecorderName {
				pid = process.PID
			}
		}
		return pid != 0
	})
	return pid
}

// State is a process's letter in ps, and empty once it has ended.
func State(pid int) string {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return ""
	}
	stat, _ := process.Stat()
	return strings.TrimPrefix(stat.State, "Z")
}

// Until is a shell command that waits for a file in the lab's directory.
func Until(name string) string { return "until [ -e " + name + " ]; do sleep 0.05; done" }

// AwaitRows waits until the store has at least that many rows that meet an SQL condition.
func (l *Lab) AwaitRows(count float64, condition string) {
	l.T.Helper()
	l.Await(fmt.Sprintf("%g rows with %s", count, condition), func() bool {
		return l.Number("count(*) FROM samples WHERE "+condition) >= count
	})
}
