package cupti

import (
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// maxWindows bounds the windows that are summed at once, and so the recorder's memory.
const maxWindows = 64

// Result is one process's finished window, or why it stood down.
type Result struct {
	Rows  []record.StreamRow
	Event *record.Event
}

// Receiver takes the windows of the job's processes.
type Receiver struct {
	// Results is closed after Stop, when every connection has ended.
	Results  chan Result
	listener int
}

// Receive accepts on an Injection's listener until Stop.
func Receive(listener int, anchor clock.Anchor, window time.Duration) *Receiver {
	unix.CloseOnExec(listener)
	r := &Receiver{Results: make(chan Result, maxWindows), listener: listener}
	go r.accept(anchor, window)
	return r
}

func (r *Receiver) accept(anchor clock.Anchor, window time.Duration) {
	var readers sync.WaitGroup
	turns := make(chan struct{}, maxWindows)
	for {
		turns <- struct{}{}
		fd, _, err := unix.Accept4(r.listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if errors.Is(err, unix.EINTR) {
			<-turns
			continue
		}
		if err != nil {
			break
		}
		readers.Go(func() {
			connection := os.NewFile(uintptr(fd), "trace")
			// A killed process's fork may keep the connection open for ever.
			_ = connection.SetReadDeadline(time.Now().Add(window + time.Minute))
			result := readWindow(connection, anchor)
			_ = connection.Close()
			if result.Event != nil || len(result.Rows) > 0 {
				r.Results <- result
			}
			<-turns
		})
	}
	readers.Wait()
	close(r.Results)
}

// Stop refuses new connections. Those that wait are still read.
func (r *Receiver) Stop() { _ = unix.Shutdown(r.listener, unix.SHUT_RD) }
