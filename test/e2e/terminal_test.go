package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// ptySession is a program on a pseudo-terminal.
type ptySession struct {
	*harness.Lab
	process *harness.Process
	master  *os.File
	drained chan struct{}
	mutex   sync.Mutex
	screen  strings.Builder
}

func onPTY(lab *harness.Lab, args ...string) *ptySession {
	master, slave, err := pty.Open()
	harness.Must(lab.T, err)
	harness.Must(lab.T, pty.Setsize(master, &pty.Winsize{Rows: 40, Cols: 80}))
	command := lab.With("TERM=xterm", "PS1=ready>").Command(args...)
	command.Stdin, command.Stdout, command.Stderr = slave, slave, slave
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	s := &ptySession{Lab: lab, process: lab.StartCommand(command), master: master, drained: make(chan struct{})}
	harness.Must(lab.T, slave.Close())
	lab.T.Cleanup(func() {
		if lab.T.Failed() {
			lab.T.Log(s.text())
		}
		_ = master.Close()
	})
	go func() {
		_, _ = io.Copy(s, master)
		close(s.drained)
	}()
	return s
}

func (s *ptySession) Write(data []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.screen.Write(data)
}

func (s *ptySession) text() string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.screen.String()
}

// output waits for the program to end.
func (s *ptySession) output() string {
	s.process.Wait()
	<-s.drained
	return s.text()
}

func (s *ptySession) send(keys string) {
	_, err := s.master.WriteString(keys)
	harness.Must(s.T, err)
}

func (s *ptySession) expect(text string) {
	s.T.Helper()
	s.Await(text+" on the terminal", func() bool { return strings.Contains(s.text(), text) })
}

func interactiveShell(lab *harness.Lab) *ptySession {
	s := onPTY(lab, "env", "--default-signal", "bash", "--norc", "--noediting", "-i")
	s.expect("ready>")
	return s
}

func TestControlKeysArriveOnce(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"same", "group"} {
		t.Run(mode, func(t *testing.T) {
			lab := newLab(t, steadyCard)
			lab.Compile("count-signals")
			shell := interactiveShell(lab)
			shell.send("gpuwrap -- ./count-signals log " + mode + "; echo status=$?\n")
			job := countingJob{
				Lab: lab, pid: lab.AwaitPID("log.pid"),
				wrapper: &harness.Process{PID: harness.Descendants(shell.process.PID)[0].PID},
			}
			for key, signal := range map[string]syscall.Signal{
				"\x03": syscall.SIGINT, "\x1c": syscall.SIGQUIT, "\x1a": syscall.SIGTSTP,
			} {
				shell.send(key)
				lab.Await(signal.String(), func() bool { return lab.SignalCount("log", signal) > 0 })
				job.settle()
				job.want(signal, 1)
			}
			lab.Write("log.stop", "")
			shell.expect("status=0")
		})
	}
}

func TestSuspendResumeAndRead(t *testing.T) {
	t.Parallel()
	for name, prefix := range map[string]string{"plain": "", "own group": "timeout 600 "} {
		t.Run(name, func(t *testing.T) {
			lab := newLab(t, steadyCard)
			lab.Write("reader", "#!/bin/sh\necho $$ > pid\nwhile read -r line; do echo \"got <$line>\"; done\n")
			shell := interactiveShell(lab)
			shell.send("gpuwrap -- " + prefix + "./reader\n")
			job := lab.AwaitPID("pid")
			shell.send("one\n")
			shell.expect("got <one>")

			shell.send("\x1a")
			shell.expect("Stopped")
			lab.Await("the job to stop", func() bool { return harness.State(job) == "T" })
			shell.send("fg\n")
			lab.Await("the job to go on", func() bool { return harness.State(job) != "T" })
			shell.send("two\n")
			shell.expect("got <two>")

			shell.send("\x03")
			shell.expect("gpureport show")
			shell.send("echo status=$?\n")
			shell.expect("status=130")
		})
	}
}

func TestABackgroundJobLeavesTheTerminalAlone(t *testing.T) {
	lab := newLab(t, steadyCard)
	shell := interactiveShell(lab)
	shell.send("stty tostop; gpuwrap -- timeout 600 sh -c 'echo $$ > pid; " + harness.Until("stop") + "' &\n")
	lab.AwaitPID("pid")
	lab.AwaitRows(2, "true")
	shell.send("echo mine-$((6*7)); touch stop; wait $!; echo status=$?\n")
	shell.expect("mine-42")
	shell.expect("status=0")
}

// pager reads the terminal, as less does, once the file "page" exists.
const pager = `#!/bin/sh
echo $$ > pager.pid
until [ -e page ]; do sleep 0.05; done
while read -r key </dev/tty; do echo "pager <$key>"; done
`

// startPipeline returns once the wrapper has had time to notice the job's own group.
func startPipeline(t *testing.T, job string) (*harness.Lab, *ptySession) {
	lab := newLab(t, steadyCard)
	lab.Write("pager", pager)
	lab.Write("job", "#!/bin/sh\necho $$ > pid\n"+job+"\nexec sleep 600\n")
	shell := interactiveShell(lab)
	shell.send("gpuwrap -- timeout 600 ./job | ./pager\n")
	lab.AwaitPID("pid")
	lab.AwaitRows(2, "true")
	return lab, shell
}

func (s *ptySession) suspendAndResume(pids ...int) {
	s.T.Helper()
	s.send("\x1a")
	s.expect("Stopped")
	for _, pid := range pids {
		s.Await("the pipeline to stop", func() bool { return harness.State(pid) == "T" })
	}
	s.send("fg\n")
	for _, pid := range pids {
		s.Await("the pipeline to go on", func() bool { return harness.State(pid) != "T" })
	}
}

func TestAPagerKeepsTheTerminal(t *testing.T) {
	lab, shell := startPipeline(t, "")
	lab.Write("page", "")
	shell.send("one\n")
	shell.expect("pager <one>")
	shell.suspendAndResume(lab.AwaitPID("pid"), lab.AwaitPID("pager.pid"))
	shell.send("two\n")
	shell.expect("pager <two>")
	shell.send("\x03")
	shell.expect("gpureport show")
}

func TestAJobAndItsPagerBothReadTheTerminal(t *testing.T) {
	lab, shell := startPipeline(t, `read -r answer; echo "job <$answer>" >&2`)
	shell.send("one\n")
	shell.expect("job <one>")
	shell.suspendAndResume(lab.AwaitPID("pid"), lab.AwaitPID("pager.pid"))
	lab.Write("page", "")
	shell.send("two\n")
	shell.expect("pager <two>")
	shell.send("\x03")
	shell.expect("gpureport show")
}

// A stop that comes just after the job was given the terminal is the user's, and must not be undone.
func TestSuspendRightAfterTheJobGetsTheTerminal(t *testing.T) {
	lab := newLab(t, steadyCard)
	shell := interactiveShell(lab)
	shell.send("gpuwrap -- timeout 600 sleep 600\n")
	for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline); time.Sleep(200 * time.Microsecond) {
		group, _ := unix.IoctlGetInt(int(shell.master.Fd()), unix.TIOCGPGRP)
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", group))
		if string(name) == "timeout\n" {
			break
		}
	}
	shell.send("\x1a")
	shell.expect("Stopped")
	shell.send("kill -KILL %1\n")
}
