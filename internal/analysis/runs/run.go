// Package runs joins recordings into runs, puts them on one timeline, and decides who owns each GPU's time.
// It works from facts and totals alone, and reads no rows.
package runs

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const (
	// A scheduler's job may do without its GPUs for hours, but an id that returns after a day is another job.
	reusedIDGap = 24 * time.Hour
	// People reuse a name much sooner.
	reusedNameGap = 10 * time.Minute
	// The components of a heterogeneous job start within moments of each other.
	sameJobStart = time.Minute
)

// Run is one scheduler job with all its steps, ranks and attempts, or one launch.
type Run struct {
	ID      string
	Members []*Member // in the order that they began
	// Attached are the traces that were added later. They have a part in no figure but the kernels'.
	Attached []*Member
}

// Member is a recording within its run.
type Member struct {
	*store.Recording
	// Stored is the recording as it was read. The one above has what the rest of the run tells of it too.
	Stored *store.Recording
	// Shift takes the recording's own times onto the run's timeline.
	Shift record.Time

	// The rest is for pods, whose facts above may be those of another recording of the same pod.
	RecordedID string // the run id as it was stored
	Wrapped    bool   // the agent's recording of a pod that also had wrappers
	Outranked  bool   // another recording has the last word on how this rank ended
	firstPod   string // the pod, or the first of those that it is a retry of
}

// Span is when the recording held its GPUs, on the run's timeline.
func (m *Member) Span() record.Span {
	return record.Span{From: m.StartedAt + m.Shift, To: m.EndedAt() + m.Shift}
}

// First is the recording that began first.
func (r *Run) First() *Member { return r.Members[0] }

// Span runs from the first start to the last end.
func (r *Run) Span() record.Span { return spanOf(r.Members) }

// Fact is the first value that is not empty among the recordings.
func (r *Run) Fact(get func(*record.Facts) string) string {
	for _, m := range r.Members {
		if value := get(&m.Facts); value != "" {
			return value
		}
	}
	return ""
}

// Attempt is one try at a run.
type Attempt struct {
	Number  int
	Members []*Member
	Span    record.Span
	// Elapsed is the length of the attempts before it.
	Elapsed time.Duration
}

// Attempts lists the run's attempts in order.
func (r *Run) Attempts() (attempts []Attempt) {
	for _, members := range groupBy(r.Members, func(m *Member) int { return m.Attempt }) {
		attempts = append(attempts, Attempt{Number: members[0].Attempt, Members: members, Span: spanOf(members)})
	}
	slices.SortFunc(attempts, func(a, b Attempt) int { return cmp.Compare(a.Number, b.Number) })
	for i := 1; i < len(attempts); i++ {
		attempts[i].Elapsed = attempts[i-1].Elapsed + attempts[i-1].Span.Duration()
	}
	return attempts
}

// Outcome is the state that takes precedence among the ranks, and the exit code of the first to end in it.
func (a Attempt) Outcome() (record.State, *int) {
	worst := slices.MinFunc(a.Deciding(), func(a, b *Member) int {
		return cmp.Or(cmp.Compare(slices.Index(record.States, a.State), slices.Index(record.States, b.State)),
			cmp.Compare(unknownExit(a), unknownExit(b)), cmp.Compare(a.Span().To, b.Span().To))
	})
	if worst.End == nil {
		return worst.State, nil
	}
	return worst.State, worst.End.ExitCode
}

func unknownExit(m *Member) int {
	if m.End == nil || m.End.ExitCode == nil {
		return 1
	}
	return 0
}

// join makes runs of recordings, oldest first.
func join(recordings []*store.Recording) (all []*Run) {
	members := make([]*Member, len(recordings))
	for i, recording := range recordings {
		members[i] = &Member{Recording: new(*recording), Stored: recording}
	}
	joinPods(members)
	for _, sameID := range groupBy(members, runKey) {
		alignWithinHosts(sameID)
		sortByStart(sameID)
		numberRounds(sameID)
		for i, part := range splitReuse(sameID) {
			alignAcrossHosts(part.members)
			sortByStart(part.members)
			settlePods(part.members)
			run := &Run{ID: part.members[0].RunID, Members: part.members}
			if i > 0 {
				run.ID = fmt.Sprintf("%s.%d", run.ID, i+1)
			}
			all = append(all, run)
		}
	}
	slices.SortFunc(all, compareRuns)
	return all
}

// compareRuns agrees with compareOutlines.
func compareRuns(a, b *Run) int {
	return cmp.Or(cmp.Compare(a.First().Span().From, b.First().Span().From), cmp.Compare(a.ID, b.ID),
		cmp.Compare(a.First().User, b.First().User))
}

func sortByStart(members []*Member) {
	slices.SortStableFunc(members, func(a, b *Member) int { return cmp.Compare(a.Span().From, b.Span().From) })
}

// slot is a task's place in a run.
type slot struct {
	attempt int
	step    string
	rank    int
}

func slotOf(m *Member) slot { return slot{m.Attempt, m.StepID, m.TaskRank} }

// use is one use of a run id.
type use struct {
	members   []*Member
	slots     map[slot]string // to the instance that filled it
	instances map[string]bool
	starts    map[int]record.Time // the scheduler's, by attempt
	attempt   int
	end       record.Time
}

// splitReuse tells apart the jobs that had the same id.
func splitReuse(members []*Member) (uses []*use) {
	for _, m := range members {
		at := slices.IndexFunc(uses, func(u *use) bool {
			return m.Instance != "" && u.instances[m.Instance] && u.admits(m)
		})
		if last := len(uses) - 1; at < 0 && last >= 0 && uses[last].admits(m) {
			at = last
		} else if at < 0 {
			at = len(uses)
			uses = append(uses,
				&use{slots: map[slot]string{}, instances: map[string]bool{}, starts: map[int]record.Time{}})
		}
		u := uses[at]
		u.members, u.attempt, u.end = append(u.members, m), max(u.attempt, m.Attempt), max(u.end, m.Span().To)
		u.slots[slotOf(m)], u.instances[m.Instance] = m.Instance, true
		u.starts[m.Attempt] = cmp.Or(u.starts[m.Attempt], m.JobStartedAt)
	}
	return uses
}

func (u *use) admits(m *Member) bool {
	instance, filled := u.slots[slotOf(m)]
	gap := m.Span().From.Sub(u.end)
	switch start := u.starts[m.Attempt]; {
	case u.precedes(m):
		return false
	case filled && instance != "" && m.Instance != "" && instance != m.Instance:
		return false
	case start != 0 && m.JobStartedAt != 0:
		return m.JobStartedAt.Sub(start).Abs() <= sameJobStart
	case m.JoinedByName && filled:
		return gap < reusedNameGap
	default:
		return gap < reusedIDGap || m.Attempt > u.attempt
	}
}

func spanOf(members []*Member) record.Span {
	span := members[0].Span()
	for _, m := range members {
		span.From, span.To = min(span.From, m.Span().From), max(span.To, m.Span().To)
	}
	return span
}

// groupBy keeps the order of first appearance.
func groupBy[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	positions := map[K]int{}
	for _, item := range items {
		at, known := positions[key(item)]
		if !known {
			at, groups = len(groups), append(groups, nil)
			positions[key(item)] = at
		}
		groups[at] = append(groups[at], item)
	}
	return groups
}
