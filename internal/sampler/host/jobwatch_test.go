package host

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

func TestAReapedChildCountsOnce(t *testing.T) {
	tree := &Tree{
		members: map[int]usage{1: {cpuTicks: 10}, 2: {parent: 1, cpuTicks: 500}, 3: {parent: 99, cpuTicks: 40}},
	}
	// 2 used 30 more and was waited for by 1. 3 was an orphan, whose total went elsewhere. 4 is new.
	if got := tree.gain(map[int]usage{1: {cpuTicks: 540}, 4: {parent: 1, cpuTicks: 5}}).cpuTicks; got != 35 {
		t.Errorf("gained %g ticks, want 35", got)
	}
}

func TestATreeFollowsProcessesAndNotThreads(t *testing.T) {
	tree, now := NewTree(os.Getppid()), record.Time(0)
	read := func() {
		now += 10e6
		tree.Values(now)
	}
	read()
	read()
	named := filepath.Join(t.TempDir(), "a) b (c")
	if err := os.Symlink("/bin/sh", named); err != nil {
		t.Fatal(err)
	}
	var children []*exec.Cmd
	for range maxHeldOpen + 3 {
		child := exec.Command(named, "-c", "read line")
		if _, err := child.StdinPipe(); err != nil || child.Start() != nil {
			t.Fatal("cannot start a child")
		}
		children = append(children, child)
	}
	threads := make(chan int)
	for range 20 { // more than the runtime has to spare
		go func() {
			runtime.LockOSThread()
			threads <- unix.Gettid()
			<-t.Context().Done()
		}()
	}
	for range 20 {
		thread := <-threads
		read()
		if thread != os.Getpid() && tree.files[thread] != nil {
			t.Errorf("thread %d is taken for a process", thread)
		}
	}
	for _, child := range children {
		if member := tree.members[child.Process.Pid]; member.parent != os.Getpid() || !member.ioKnown {
			t.Errorf("child %d: %+v", child.Process.Pid, member)
		}
		_, _ = child.Process.Kill(), child.Wait()
		read()
		if tree.files[child.Process.Pid] != nil {
			t.Errorf("child %d is followed after its end", child.Process.Pid)
		}
	}
}

func TestWhyAJobEnded(t *testing.T) {
	root := t.TempDir()
	write := func(name, contents string) {
		path := filepath.Join(root, name)
		if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(contents), 0o644) != nil {
			t.Fatal("cannot write", name)
		}
	}
	write("proc/self/cgroup", "0::/job\n")
	write("sys/fs/cgroup/job/memory.events", "oom 9\noom_kill 2\n")
	ending, killed := WatchEnding(root), record.End{At: 100e6, ExitCode: new(137), Signal: 9}
	for want, got := range map[string]string{
		"": ending.Reason(record.Task{JobEndsAt: 900e6},
			killed) + ending.Reason(record.Task{JobEndsAt: 90e6}, record.End{At: 100e6, ExitCode: new(0)}),
		record.EndTimeLimit: ending.Reason(record.Task{JobEndsAt: 90e6}, killed),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	write("sys/fs/cgroup/job/memory.events", "oom 9\noom_kill 3\n")
	if got := ending.Reason(record.Task{}, killed); got != record.EndOutOfMemory {
		t.Errorf("after an OOM kill: %q", got)
	}
}
