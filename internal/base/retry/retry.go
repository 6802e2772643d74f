// Package retry says how long to wait before trying again.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Backoff gives growing delays with NextBackOff, and starts again after Reset. Use it from one goroutine.
type Backoff = backoff.ExponentialBackOff

// Network is the policy for every server: from half a second, doubling up to a minute.
// Its jitter keeps a cluster's nodes from all coming back at once.
func Network() *Backoff {
	return &Backoff{
		InitialInterval: 500 * time.Millisecond, MaxInterval: time.Minute, Multiplier: 2, RandomizationFactor: 0.2,
	}
}

// Local has no jitter. It is for a driver or a disk, where a late try loses samples.
func Local(first, longest time.Duration, factor float64) *Backoff {
	return &Backoff{InitialInterval: first, MaxInterval: longest, Multiplier: factor}
}

// Sleep returns after the delay, or as soon as ctx ends.
func Sleep(ctx context.Context, delay time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(delay):
	}
}
