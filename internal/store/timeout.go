package store

import (
	"errors"
	"time"
)

const (
	// callTimeout is how long one call on the storage may take before it counts as hung.
	callTimeout = 2 * time.Second
	// closingTimeout takes its place once the job has ended.
	closingTimeout = 700 * time.Millisecond
)

var errHung = errors.New("it does not answer")

// withTimeout makes a call that may never return. A result that comes too late goes to cleanUp.
func withTimeout[T any](closing <-chan struct{}, call func() (T, error), cleanUp func(T)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := call()
		done <- result{value, err}
	}()
	began := time.Now()
	timeout := time.NewTimer(callTimeout)
	defer timeout.Stop()
	for {
		select {
		case r := <-done:
			return r.value, r.err
		case <-closing:
			closing = nil
			timeout.Reset(closingTimeout - time.Since(began))
		case <-timeout.C:
			if len(done) > 0 { // both are ready when the whole process was stopped for a while
				continue
			}
			go func() {
				if late := <-done; late.err == nil {
					cleanUp(late.value)
				}
			}()
			var none T
			return none, errHung
		}
	}
}

func doWithTimeout(closing <-chan struct{}, call func() error) error {
	_, err := withTimeout(closing, func() (struct{}, error) { return struct{}{}, call() }, func(struct{}) {})
	return err
}
