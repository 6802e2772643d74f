package report

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/text"
)

// cardHistory is how a card fared in the runs so far.
type cardHistory struct {
	FleetCard
	lastRun int
	// users had the flagged runs.
	users []string
}

func noteCards(number int, entry *runs.Entry, attempt *attemptUsage, gpus []*device) {
	for i := range attempt.tracks {
		track := &attempt.tracks[i]
		card := gpus[track.holding].card
		if card.history.RunCount == 0 {
			card.history.FleetCard = FleetCard{UUID: card.uuid, Node: track.node, Index: track.number, Name: track.name}
		}
		if card.history.lastRun != number {
			card.history.lastRun, card.history.RunCount = number, card.history.RunCount+1
		}
	}
	for _, f := range attempt.flags {
		card := &gpus[attempt.tracks[f.track].holding].card.history
		if f.kind == diagnose.HardwareError || !slices.Contains(card.Kinds, diagnose.HardwareError) {
			card.Detail = f.detail
		}
		card.Kinds, card.FlaggedRuns, card.users = insert(card.Kinds, f.kind), insert(card.FlaggedRuns, entry.ID), insert(card.users, entry.User)
		card.Hardware = card.Hardware || f.hardware
	}
}

// suspect leaves out a card that was only the odd one in one user's jobs: rank 0 gets the same card each time.
func (c *cardHistory) suspect() bool {
	repeated := len(c.FlaggedRuns) > 1
	return slices.Contains(c.Kinds, diagnose.HardwareError) || repeated && (c.Hardware || slices.Contains(c.Kinds, diagnose.Throttled)) ||
		len(c.users) > 1 && 2*len(c.FlaggedRuns) > c.RunCount
}

func suspectCards(t tenancy) []FleetCard {
	cards := []FleetCard{}
	for _, card := range t.byUUID {
		if card.history.suspect() {
			cards = append(cards, card.history.FleetCard)
		}
	}
	sound := func(c FleetCard) int {
		if slices.Contains(c.Kinds, diagnose.HardwareError) {
			return 0
		}
		return 1
	}
	slices.SortFunc(cards, func(a, b FleetCard) int {
		return cmp.Or(cmp.Compare(sound(a), sound(b)), cmp.Compare(len(b.FlaggedRuns), len(a.FlaggedRuns)), text.CompareNaturally(a.Node, b.Node), cmp.Compare(a.Index, b.Index), cmp.Compare(a.UUID, b.UUID))
	})
	return cards
}
