package runs

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Share is the part of one recording's view of one GPU that counts towards the run.
type Share struct {
	Member   *Member
	Position int // in the recording's GPUs
	// Held is the time for which this recording was the first to hold the GPU.
	Held time.Duration
	// Whole is set when all its rows count in full, so that its stored totals are the answer.
	Whole   bool
	Windows []Window
}

// GPU is the share's GPU.
func (s Share) GPU() *record.GPU { return &s.Member.GPUs[s.Position] }

// Totals are those of all the recording's rows for the GPU, owned or not.
func (s Share) Totals() *record.GPUTotals { return s.Member.Totals.GPU(s.Position) }

// Measured is when the recording has rows for the GPU, on the run's timeline.
func (s Share) Measured() []record.Span { return spans(s.Totals().Spans).shifted(s.Member.Shift) }

// Window is time in which a share's rows count, on the recording's own clock.
type Window struct {
	record.Span
	// OwnsCard is false where another slice of the same card carries its power and energy.
	OwnsCard bool
}

// Ignored returns the UUIDs that were merely visible and that the job is known not to have used.
func (r *Run) Ignored() map[string]bool {
	ignored, claimed := map[string]bool{}, map[string]bool{}
	for _, m := range r.Members {
		for _, gpu := range m.GPUs {
			claimed[gpu.UUID] = claimed[gpu.UUID] || gpu.Allocated || gpu.Use == record.UsedByJob
			if gpu.Use == record.NotUsed {
				ignored[gpu.UUID] = true
			}
		}
	}
	for uuid := range ignored {
		if claimed[uuid] {
			delete(ignored, uuid)
		}
	}
	return ignored
}

// IgnoredShares has each ignored GPU once, from the recording that measured it for longest.
func (r *Run) IgnoredShares() (shares []Share) {
	ignored, places := r.Ignored(), map[string]int{}
	for _, m := range r.Members {
		for position, gpu := range m.GPUs {
			share := Share{Member: m, Position: position}
			at, seen := places[gpu.UUID]
			switch {
			case !ignored[gpu.UUID]:
			case !seen:
				places[gpu.UUID] = len(shares)
				shares = append(shares, share)
			case share.Totals().MeasuredS > shares[at].Totals().MeasuredS:
				shares[at] = share
			}
		}
	}
	return shares
}

// Shares counts each GPU once. The recording that began first owns its time, and later ones fill the gaps.
func (r *Run) Shares() (shares []Share) {
	ignored := r.Ignored()
	held, measured, powered := map[string]spans{}, map[string]spans{}, map[string]spans{}
	for _, m := range r.Members {
		for position, gpu := range m.GPUs {
			if ignored[gpu.UUID] {
				continue
			}
			share := Share{Member: m, Position: position, Held: spans{m.Span()}.minus(held[gpu.UUID]).duration()}
			seen := spans(share.Totals().Spans).shifted(m.Shift)
			owned := seen.minus(measured[gpu.UUID])
			withPower := owned
			if gpu.ParentUUID != "" {
				withPower = nil
				if share.Totals().EnergyJ != nil {
					withPower = owned.minus(powered[gpu.ParentUUID])
					powered[gpu.ParentUUID] = powered[gpu.ParentUUID].union(withPower)
				}
			}
			share.setWindows(seen, owned, withPower)
			held[gpu.UUID], measured[gpu.UUID] = held[gpu.UUID].union(spans{m.Span()}), measured[gpu.UUID].union(seen)
			shares = append(shares, share)
		}
	}
	return shares
}

func (s *Share) setWindows(seen, owned, withPower spans) {
	noEnergy := s.GPU().ParentUUID != "" && s.Totals().EnergyJ == nil
	s.Whole = slices.Equal(seen, owned) && (noEnergy || slices.Equal(owned, withPower))
	if s.Whole {
		s.Windows = []Window{{always, !noEnergy}}
		return
	}
	for _, span := range withPower.shifted(-s.Member.Shift) {
		s.Windows = append(s.Windows, Window{span, true})
	}
	for _, span := range owned.minus(withPower).shifted(-s.Member.Shift) {
		s.Windows = append(s.Windows, Window{span, false})
	}
}

// MaxHeld is the most GPUs that some recordings held at once. The ranks of a launch hold theirs together,
// even if one ended before the next began.
func MaxHeld(members []*Member, ignored map[string]bool) (most int) {
	extent := map[*Member]record.Span{}
	for _, launch := range launches(members) {
		span := spanOf(launch)
		for _, m := range launch {
			extent[m] = span
		}
	}
	held := map[string]spans{}
	for _, m := range members {
		for _, gpu := range m.GPUs {
			if !ignored[gpu.UUID] {
				held[gpu.UUID] = held[gpu.UUID].union(spans{cmp.Or(extent[m], m.Span())})
			}
		}
	}
	type change struct {
		at record.Time
		by int
	}
	var changes []change
	for _, times := range held {
		for _, span := range times {
			changes = append(changes, change{span.From, 1}, change{max(span.To, span.From+1), -1})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.by, b.by)) })
	count := 0
	for _, c := range changes {
		count += c.by
		most = max(most, count)
	}
	return most
}
