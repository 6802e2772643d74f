package recorder

import "github.com/gpuwrap/gpuwrap/internal/gpu/suspects"

// Quarantine keeps a recorder away from a card for a while.
type Quarantine = suspects.Quarantine

// oneCardAtATime is nil unless an earlier recorder died.
func (s *session) oneCardAtATime() func(index int, call func() error) error {
	if s.plan.Facts == nil {
		return nil
	}
	link := s.link
	return suspects.OneCardAtATime(s.plan.Quarantined, s.plan.Anchor.Now, func(index int) {
		link.send(message{Asking: &index})
	})
}
