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
