package report

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/series"
	"github.com/gpuwrap/gpuwrap/internal/text"
)

// cardHistory is how a card fared in the runs so far.
type cardHistory struct {
	FleetCard
	last *runs.Run
	// users had the flagged runs.
	users []string
}

func (f *fleetBuilder) noteCards(run *runs.Run, s *series.Series, findings []Finding) {
	byUUID := map[string]*cardHistory{}
	for _, track := range s.Tracks {
		if f.cards[track.Card()] == nil {
			f.cards[track.Card()] = &cardHistory{FleetCard: FleetCard{UUID: track.Card(), Node: track.Node, Index: track.Number, Name: track.Name}}
		}
		card := f.cards[track.Card()]
		if byUUID[track.UUID] = card; card.last != run {
			card.last, card.RunCount = run, card.RunCount+1
		}
	}
	// The kinds come in order of how much they tell, so that the detail is the most telling.
	for _, kind := range []diagnose.Kind{diagnose.Imbalance, diagnose.Throttled, diagnose.HardwareError} {
		at := slices.IndexFunc(findings, func(finding Finding) bool { return finding.Kind == kind })
		if at < 0 {
			continue
		}
		for _, evidence := range findings[at].Evidence {
			card := byUUID[evidence.UUID]
			if kind == diagnose.HardwareError || !slices.Contains(card.Kinds, diagnose.HardwareError) {
				card.Detail = evidence.Detail
			}
			card.Kinds, card.FlaggedRuns, card.users = insert(card.Kinds, kind), insert(card.FlaggedRuns, run.ID), insert(card.users, run.First().User)
			card.Hardware = card.Hardware || evidence.Hardware
		}
	}
}

// suspect leaves out a card that was only the odd one in one user's jobs: rank 0 gets the same card each time.
func (c *cardHistory) suspect() bool {
	repeated := len(c.FlaggedRuns) > 1
	return slices.Contains(c.Kinds, diagnose.HardwareError) || repeated && (c.Hardware || slices.Contains(c.Kinds, diagnose.Throttled)) ||
		len(c.users) > 1 && 2*len(c.FlaggedRuns) > c.RunCount
}

func (f *fleetBuilder) suspectCards() []FleetCard {
	cards := []FleetCard{}
	for _, card := range f.cards {
		if card.suspect() {
			cards = append(cards, card.FleetCard)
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
