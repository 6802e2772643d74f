package report

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// suspectCards puts those with errors first.
func suspectCards(histories []query.CardHistory) []FleetCard {
	cards := []FleetCard{}
	for _, h := range histories {
		card := FleetCard{
			UUID: h.UUID, Node: h.Node, Index: h.Index, Name: h.Name, RunCount: h.RunCount,
			FlaggedRuns: h.FlaggedRuns, Hardware: h.Hardware, Detail: h.Detail,
		}
		for _, kind := range h.Kinds {
			card.Kinds = append(card.Kinds, diagnose.Kind(kind))
		}
		if card.suspect(h.UserCount) {
			cards = append(cards, card)
		}
	}
	sound := func(c FleetCard) int {
		if slices.Contains(c.Kinds, diagnose.HardwareError) {
			return 0
		}
		return 1
	}
	slices.SortFunc(cards, func(a, b FleetCard) int {
		return cmp.Or(cmp.Compare(sound(a), sound(b)), cmp.Compare(len(b.FlaggedRuns), len(a.FlaggedRuns)),
			text.CompareNaturally(a.Node, b.Node), cmp.Compare(a.Index, b.Index), cmp.Compare(a.UUID, b.UUID))
	})
	return cards
}

// suspect leaves out a card that was only the odd one in one user's jobs: rank 0 gets the same card each time.
func (c FleetCard) suspect(users int) bool {
	slow := c.Hardware || slices.Contains(c.Kinds, diagnose.Throttled)
	usuallyOdd := users > 1 && 2*len(c.FlaggedRuns) > c.RunCount
	return slices.Contains(c.Kinds, diagnose.HardwareError) || slow && len(c.FlaggedRuns) > 1 || usuallyOdd
}
