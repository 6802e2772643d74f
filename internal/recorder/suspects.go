package recorder

import (
	"errors"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// A card that crashed the driver is left alone for this long, and four times longer after each crash.
	firstShun   = time.Second
	longestShun = 6 * time.Hour
	// turnPatience keeps a card that hangs from holding up the others for long.
	turnPatience = 300 * time.Millisecond
)

var errShunned = errors.New("asking about it crashes the driver")

// Shun keeps a recorder away from a card for a while.
type Shun struct {
	Until  record.Time
	Length time.Duration
}

// again is the shun after one more crash.
func (s Shun) again(now record.Time) Shun {
	length := min(max(firstShun, 4*s.Length), longestShun)
	return Shun{now.Add(length), length}
}

// oneCardAtATime is how a recorder calls the driver after a crash. It tells the supervisor which card it asks about,
// so that the next crash has a culprit and the other cards can go on.
func (s *session) oneCardAtATime() func(index int, call func() error) error {
	if s.plan.Facts == nil {
		return nil
	}
	turn, link, plan := make(chan struct{}, 1), s.link, s.plan
	turn <- struct{}{}
	return func(index int, call func() error) error {
		if plan.Anchor.Now() < plan.Shunned[index].Until {
			return errShunned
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
		link.send(message{Asking: &index})
		return call()
	}
}
