// Package suspects finds the card that crashes the driver, so that the other cards can go on being read.
package suspects

import (
	"errors"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// A card that crashed the driver is left alone for this long, and four times longer after each crash.
	firstQuarantine = time.Second
	maxQuarantine   = 6 * time.Hour
	// turnPatience keeps a card that hangs from holding up the others for long.
	turnPatience = 300 * time.Millisecond
)

var errQuarantined = errors.New("asking about it crashes the driver")

// Quarantine keeps a process away from a card for a while.
type Quarantine struct {
	Until  record.Time
	Length time.Duration
}

// Again is the quarantine after one more crash.
func (s Quarantine) Again(now record.Time) Quarantine {
	length := min(max(firstQuarantine, 4*s.Length), maxQuarantine)
	return Quarantine{now.Add(length), length}
}

// OneCardAtATime is how a process calls the driver after its predecessor crashed. Through asking it tells its parent
// the index of each card that it asks about, so that the next crash has a culprit.
func OneCardAtATime(
	quarantined map[int]Quarantine, now func() record.Time, asking func(index int),
) func(index int, call func() error) error {
	turn := make(chan struct{}, 1)
	turn <- struct{}{}
	return func(index int, call func() error) error {
		if now() < quarantined[index].Until {
			return errQuarantined
		}
		select {
		case <-turn:
		case <-time.After(turnPatience):
		}
		defer func() {
			select {
			case turn <- struct{}{}:
			default:
			}
		}()
		asking(index)
		return call()
	}
}
