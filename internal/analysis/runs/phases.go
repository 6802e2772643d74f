package runs

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// Phases gives a recording's phases on the run's timeline, the first from the recording's start.
// Often only one rank marks, so a recording with no phases of its own follows leader, which may be nil.
func (m *Member) Phases(leader *Member) []record.Phase {
	source := m.phaseSource(leader)
	phases := []record.Phase{{StartedAt: min(m.Span().From, source.Span().From)}}
	for _, phase := range source.Totals.Phases {
		phase.StartedAt += source.Shift
		phases = record.AppendPhases(phases, phase)
	}
	return phases
}

func (m *Member) phaseSource(leader *Member) *Member {
	if !m.marksPhases() && leader != nil {
		return leader
	}
	return m
}

func (m *Member) marksPhases() bool {
	return slices.ContainsFunc(m.Totals.Phases, func(p record.Phase) bool { return p.Name != "" })
}

// Leaders maps each recording to the lowest rank of its step that marks phases, if there is one.
func (r *Run) Leaders() map[*Member]*Member {
	leaders := map[*Member]*Member{}
	for _, step := range groupBy(r.Members, func(m *Member) slot { return slot{attempt: m.Attempt, step: m.StepID} }) {
		marking := slices.DeleteFunc(slices.Clone(step), func(m *Member) bool { return !m.marksPhases() })
		slices.SortStableFunc(marking, func(a, b *Member) int { return cmp.Compare(a.TaskRank, b.TaskRank) })
		for _, m := range step {
			overlaps := func(other *Member) bool {
				return other.Span().From <= m.Span().To && m.Span().From <= other.Span().To
			}
			if at := slices.IndexFunc(marking, overlaps); at >= 0 {
				leaders[m] = marking[at]
			}
		}
	}
	for _, attempt := range r.Attempts() {
		if leader := joinLeaders(attempt.Members, leaders); leader != nil {
			for _, m := range attempt.Members {
				if m.Source == record.SourceHook || m.Wrapped && leaders[m] == nil {
					leaders[m] = leader
				}
			}
		}
	}
	return leaders
}

// joinLeaders makes one leader of all an attempt's, for a hook, whose recording spans the steps.
func joinLeaders(members []*Member, leaders map[*Member]*Member) *Member {
	joined := &store.Recording{Facts: record.Facts{StartedAt: spanOf(members).From}}
	for _, m := range members {
		if leaders[m] == m {
			joined.Totals.Phases = append(joined.Totals.Phases, m.Phases(nil)[1:]...)
		}
	}
	if len(joined.Totals.Phases) == 0 {
		return nil
	}
	slices.SortStableFunc(joined.Totals.Phases, func(a, b record.Phase) int {
		return cmp.Compare(a.StartedAt, b.StartedAt)
	})
	return &Member{Recording: joined}
}

// PhaseTime is how long any rank was in a phase, over all its occurrences, and the work that all ranks reported in it.
type PhaseTime struct {
	Name    string // empty before the first mark
	Seconds float64
	Count   int
	Work    *float64
}

// PhaseTimes lists the run's phases in order of first appearance.
func (r *Run) PhaseTimes() (times []PhaseTime) {
	leaders, positions := r.Leaders(), map[string]int{}
	var covered []spans
	for _, m := range r.Members {
		phases, own := m.Phases(nil), map[int]spans{}
		for i, phase := range phases {
			at, known := positions[phase.Name]
			if !known {
				at, times, covered = len(times), append(times, PhaseTime{Name: phase.Name}), append(covered, nil)
				positions[phase.Name] = at
			}
			times[at].Work = record.AddKnown(times[at].Work, phase.Work)
			span := record.Span{From: phase.StartedAt, To: m.Span().To}
			if i+1 < len(phases) {
				span.To = phases[i+1].StartedAt
			}
			if m.marksPhases() || leaders[m] == nil {
				own[at] = append(own[at], span)
			}
		}
		for at, occurrences := range own {
			covered[at], times[at].Count = covered[at].union(occurrences), max(times[at].Count, len(occurrences))
		}
	}
	for at := range times {
		times[at].Seconds = covered[at].duration().Seconds()
	}
	return times
}
