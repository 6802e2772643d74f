package supervise

// #cgo CFLAGS: -Wall -Wextra -Wno-unused-parameter
// #include "native.h"
import "C"

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	requestPing    = C.WITNESS_PING
	requestWatch   = C.WITNESS_WATCH
	requestUnwatch = C.WITNESS_UNWATCH
)

// receivedSignal is a signal as the wrapper or a witness received it.
type receivedSignal struct {
	signal unix.Signal
	code   int // si_code: positive if the kernel sent it
	sender int
	branch int // the wrapper's child that the sender is, or descends from; 0 if there is none
	value  uint64
}

// helper is a process that the constructor forked, and the socket to it.
type helper struct {
	pid int // 0 if there is none
	fd  int // -1 likewise
}

func prepared() (job, inner, outer helper, err error) {
	convert := func(h C.struct_helper) helper { return helper{int(h.pid), int(h.fd)} }
	if p := C.gw_prepared; p.job.pid != 0 {
		return convert(p.job), convert(p.inner), convert(p.outer), nil
	} else if p.error != 0 {
		return job, inner, outer, unix.Errno(p.error)
	}
	return job, inner, outer, errors.New("the command line has no command after --")
}

// readSightings takes all that a socket holds, without waiting. It reports false once the other end is gone.
func readSightings(fd int, each func(receivedSignal)) (open bool) {
	for {
		var raw C.struct_sighting
		count, _, err := unix.Recvfrom(fd, unsafe.Slice((*byte)(unsafe.Pointer(&raw)), unsafe.Sizeof(raw)),
			unix.MSG_DONTWAIT)
		if err != nil || count == 0 {
			return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR)
		}
		each(receivedSignal{
			unix.Signal(raw.signal), int(raw.code), int(raw.sender), int(raw.branch), uint64(raw.value),
		})
	}
}

func catchSignals() (fd int, err error) {
	result, err := C.gw_catch_signals()
	if result < 0 {
		return -1, err
	}
	return int(result), nil
}

func queueSignal(pid int, s receivedSignal) {
	C.gw_queue_signal(C.pid_t(pid), C.int(s.signal), C.uint64_t(s.value))
}

func raiseDefault(signal unix.Signal) { C.gw_raise_default(C.int(signal)) }

func giveTerminal(tty, group int) { C.gw_give_terminal(C.int(tty), C.pid_t(group)) }
