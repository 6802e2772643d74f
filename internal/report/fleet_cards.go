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
	// users had the flagged runs.
	users []string
}

// cardNotes is what some runs tell of their cards.
type cardNotes struct {
	seen  []cardSighting // by device
	flags []cardFlag
}

type cardSighting struct {
	card          *device
	node, name    string
	index         int
	runs, lastRun int
}

type cardFlag struct {
	flag
	card  *device
	entry *runs.Entry
}

func (n *cardNotes) note(number int, entry *runs.Entry, attempt *attemptUsage, gpus []*device) {
	for i := range attempt.tracks {
		track := &attempt.tracks[i]
		card := gpus[track.holding].card
		seen := &n.seen[card.number]
		if seen.card == nil {
			*seen = cardSighting{card: card, node: track.node, name: track.name, index: track.number}
		}
		if seen.lastRun != number {
			seen.lastRun, seen.runs = number, seen.runs+1
		}
	}
	for _, f := range attempt.flags {
		n.flags = append(n.flags, cardFlag{f, gpus[attempt.tracks[f.track].holding].card, entry})
	}
}

// enter adds the notes to the cards' histories, after those of earlier runs.
func (n *cardNotes) enter() {
	for _, seen := range n.seen {
		if seen.card == nil {
			continue
		}
		card := &seen.card.history
		if card.RunCount == 0 {
			card.FleetCard = FleetCard{UUID: seen.card.uuid, Node: seen.node, Index: seen.index, Name: seen.name}
		}
		card.RunCount += seen.runs
	}
	for _, f := range n.flags {
		card := &f.card.history
		if f.kind == diagnose.HardwareError || !slices.Contains(card.Kinds, diagnose.HardwareError) {
			card.Detail = f.detail
		}
		card.Kinds, card.FlaggedRuns, card.users = insert(card.Kinds, f.kind), insert(card.FlaggedRuns, f.entry.ID), insert(card.users, f.entry.User)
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
