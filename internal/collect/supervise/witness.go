package supervise

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// pingPatience is the wait for a witness that is short of CPU. After it, the signal is forwarded.
const pingPatience = 500 * time.Millisecond

// report is a witness's receivedSignal, stamped when the wrapper read it: a stalled wrapper reads both sides together.
type report struct {
	receivedSignal
	at time.Time
}

type witness struct {
	helper
	reports    []report
	unanswered int // pings
}

func (w *witness) request(request byte) bool {
	return w.fd >= 0 && unix.Sendto(w.fd, []byte{request}, unix.MSG_NOSIGNAL|unix.MSG_DONTWAIT, nil) == nil
}

func (w *witness) collect() {
	if w.fd < 0 {
		return
	}
	open := readSightings(w.fd, func(s receivedSignal) {
		if s.signal == 0 {
			w.unanswered--
		} else {
			w.reports = append(w.reports, report{s, time.Now()})
		}
	})
	if !open {
		_ = unix.Close(w.fd)
		w.fd, w.unanswered = -1, 0
	}
}

// catchUp returns once the witness has reported all it has received. One that is already behind is not waited for.
func (w *witness) catchUp() {
	w.collect()
	if w.unanswered > 0 || !w.request(requestPing) {
		return
	}
	w.unanswered++
	for deadline := time.Now().Add(pingPatience); w.unanswered > 0 && time.Now().Before(deadline); w.collect() {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(w.fd), Events: unix.POLLIN}},
			int(time.Until(deadline).Milliseconds())+1)
	}
}

// answers reports whether the witness's silence about a signal means that it did not get it.
func (w *witness) answers() bool { return w.fd >= 0 && w.unanswered == 0 }

// claim uses up the witness's report of the same signal from the same sender.
func (w *witness) claim(s receivedSignal) bool {
	at := slices.IndexFunc(w.reports, func(r report) bool { return r.signal == s.signal && r.sender == s.sender })
	if at >= 0 {
		w.reports = slices.Delete(w.reports, at, at+1)
	}
	return at >= 0
}

// takeTerminalSignals removes and returns the signals that the terminal sent to the witness.
func (w *witness) takeTerminalSignals() (signals []unix.Signal) {
	w.reports = slices.DeleteFunc(w.reports, func(r report) bool {
		if r.fromTerminal() {
			signals = append(signals, r.signal)
		}
		return r.fromTerminal()
	})
	return signals
}
