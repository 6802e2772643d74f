package supervise

import (
	"os"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// terminal keeps the controlling terminal with a job that makes its own process group, as timeout does.
// Unwrapped, such a job would have led the foreground group already.
type terminal struct {
	fd      int // -1 unless the wrapper leads a process group on a terminal
	job     int
	started time.Time
	given   bool
}

func openTerminal(job int) terminal {
	t := terminal{fd: -1, job: job, started: time.Now()}
	if unix.Getpgrp() == os.Getpid() {
		if fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0); err == nil {
			t.fd = fd
		}
	}
	return t
}

func (t *terminal) foreground() int {
	group, _ := unix.IoctlGetUint32(t.fd, unix.TIOCGPGRP)
	return int(group)
}

// followJob hands the terminal over if the wrapper has it and the job has moved.
func (t *terminal) followJob() bool {
	if t.fd < 0 || t.foreground() != os.Getpid() {
		return false
	}
	if group, _ := unix.Getpgid(t.job); group != t.job {
		return false
	}
	if giveTerminal(t.fd, t.job); t.foreground() != t.job {
		return false
	}
	// After a stop, the shell's own CONT is on its way through the relay.
	if !t.given && anyStoppedIn(t.job) {
		_ = unix.Kill(-t.job, unix.SIGCONT)
	}
	t.given = true
	return true
}

// anyStoppedIn reports whether a member of the group touched the terminal before it had it.
func anyStoppedIn(group int) bool {
	time.Sleep(10 * time.Millisecond) // a stop in flight takes a moment to show
	processes, err := procfs.AllProcs()
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil && stat.PGRP == group && stat.State == "T" {
			return true
		}
	}
	return err != nil
}

// nextCheck is short at first, when jobs change group. Nothing announces it.
func (t *terminal) nextCheck() time.Duration {
	if t.fd < 0 {
		return forever
	}
	return min(max(time.Since(t.started)/10, 10*time.Millisecond), 500*time.Millisecond)
}

func (t *terminal) takeBack() {
	if t.fd >= 0 && t.foreground() == t.job {
		giveTerminal(t.fd, os.Getpid())
	}
}
