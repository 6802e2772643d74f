package harness

import (
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Trace runs a command that must succeed. Each time that it is about to make one of some system calls,
// it is held there while visit runs.
func (l *Lab) Trace(calls []uint64, visit func(), args ...string) {
	l.T.Helper()
	l.trace(args, func(_ int, call enteredCall) {
		if slices.Contains(calls, call.number) {
			visit()
		}
	})
}

// TraceOpens is Trace for the calls that open a path below a directory.
func (l *Lab) TraceOpens(dir string, visit func(), args ...string) {
	l.T.Helper()
	l.trace(args, func(thread int, call enteredCall) {
		if start := make([]byte, len(dir)); call.number == unix.SYS_OPENAT {
			if _, err := unix.PtracePeekData(thread, uintptr(call.args[1]), start); err == nil && string(start) == dir {
				visit()
			}
		}
	})
}

func (l *Lab) trace(args []string, visit func(thread int, call enteredCall)) {
	l.T.Helper()
	runtime.LockOSThread() // the tracer is a thread
	defer runtime.UnlockOSThread()
	command := l.Command(args...)
	command.SysProcAttr = &syscall.SysProcAttr{Ptrace: true, Setpgid: true}
	Must(l.T, command.Start())
	pid := command.Process.Pid
	defer func() { _ = command.Process.Kill(); _ = command.Process.Release() }()
	for first := true; ; first = false {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-pid, &status, unix.WALL, nil)
		Must(l.T, err)
		if first {
			Must(l.T,
				unix.PtraceSetOptions(pid, unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL))
		}
		passed := 0
		switch signal := status.StopSignal(); {
		case !status.Stopped() && thread == pid:
			if status != 0 {
				l.T.Fatalf("%q: wait status %#x", args, status)
			}
			return
		case signal == unix.SIGTRAP|0x80:
			if call, entering := callOf(thread); entering {
				visit(thread, call)
			}
		case status.Stopped() && signal != unix.SIGTRAP && signal != unix.SIGSTOP:
			passed = int(signal)
		}
		_ = unix.PtraceSyscall(thread, passed) // it may have ended
	}
}

// enteredCall is the start of struct ptrace_syscall_info.
type enteredCall struct {
	op     uint8
	_      [23]byte
	number uint64
	args   [6]uint64
}

func callOf(thread int) (call enteredCall, entering bool) {
	_, _, failure := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(call),
		uintptr(unsafe.Pointer(&call)), 0, 0)
	return call, failure == 0 && call.op == unix.PTRACE_SYSCALL_INFO_ENTRY
}
