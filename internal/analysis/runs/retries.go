package runs

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// deletionGrace is how long before a deleted pod's end its replacement may start.
const deletionGrace = time.Minute

// IsRank is false for a recording that stands beside the ranks: a hook's, or the agent's of a pod that has wrappers.
func (m *Member) IsRank() bool { return m.Source != record.SourceHook && !m.Wrapped }

// settlePods works out what Kubernetes does not tell a pod. The members are one run's, in order of their start.
func settlePods(members []*Member) {
	if !inPod(members[0]) {
		return
	}
	// The agent's user names the namespace, which says more than a uid in an image.
	if at := slices.IndexFunc(members, func(m *Member) bool { return m.Source == record.SourceAgent }); at >= 0 {
		for _, m := range members {
			m.User = members[at].User
		}
	}
	numberJobSet(members)
	if slices.ContainsFunc(members, func(m *Member) bool { return m.Attempt != 0 }) {
		return // torchrun has counted the restarts
	}
	retries := findRetries(members)
	numberAttempts(members, retries)
	firstPods := map[string]string{} // by pod
	for _, m := range members {
		if retry := retries[m]; retry != nil {
			firstPods[retry.PodName], m.Outranked = cmp.Or(firstPods[m.PodName], m.PodName), retry.Attempt == m.Attempt
		}
	}
	for _, m := range members {
		m.firstPod = cmp.Or(firstPods[m.PodName], m.PodName)
	}
}

// numberJobSet counts the pods through all a JobSet's Jobs, where neither index tells them apart by itself.
func numberJobSet(members []*Member) {
	type place struct {
		group string
		index int
	}
	members = slices.DeleteFunc(slices.Clone(members), func(m *Member) bool { return m.PodGroup == "" })
	pods := groupBy(members, func(m *Member) place { return place{m.PodGroup, m.PodIndex} })
	if len(pods) == len(groupBy(members, func(m *Member) int { return m.TaskRank })) {
		return
	}
	slices.SortFunc(pods, func(a, b []*Member) int {
		return cmp.Or(text.CompareNaturally(a[0].PodGroup, b[0].PodGroup), cmp.Compare(a[0].PodIndex, b[0].PodIndex))
	})
	for rank, pod := range pods {
		for _, m := range pod {
			m.TaskRank = rank
		}
	}
}

// findRetries maps each recording that failed to the one that took its place.
func findRetries(members []*Member) map[*Member]*Member {
	retries := map[*Member]*Member{}
	deciding := slices.DeleteFunc(slices.Clone(members), func(m *Member) bool { return m.Outranked })
	for _, rank := range groupBy(deciding, func(m *Member) int { return m.TaskRank }) {
		var failed []*Member
		for _, m := range rank {
			if at := slices.IndexFunc(failed, m.follows); at >= 0 {
				retries[failed[at]] = m
				failed = slices.Delete(failed, at, at+1)
			}
			if m.State == record.Failed || m.State == record.Killed {
				failed = append(failed, m)
			}
		}
	}
	return retries
}

// follows tells a retry from a pod that merely ran beside another: those of a plain Job all have rank 0.
func (m *Member) follows(failed *Member) bool {
	lead, overlap := time.Second, failed.Span().To.Sub(m.Span().From) // the agent sees an end that much late
	if failed.End != nil && slices.Contains([]string{record.EndDeleted, record.EndEvicted, record.EndPreempted},
		failed.End.Reason) {
		lead = deletionGrace
	}
	return overlap <= min(lead, failed.Span().Duration()/2) && (m.Active() || m.Span().To >= failed.Span().To)
}

// numberAttempts begins an attempt where all the pods failed, and were all retried after the last had ended.
// A pod that is retried beside the other ranks stays in their attempt.
func numberAttempts(members []*Member, retries map[*Member]*Member) {
	attempt, idleFrom, anyRetried, allRetried := 0, record.Time(0), false, true
	for _, m := range members {
		if anyRetried && allRetried && m.Span().From >= idleFrom {
			attempt, anyRetried = attempt+1, false
		}
		m.Attempt, idleFrom = attempt, max(idleFrom, m.Span().To)
		anyRetried, allRetried = anyRetried || retries[m] != nil, allRetried && (m.Outranked || retries[m] != nil)
	}
}

// Deciding lists the recordings whose ends make up the attempt's.
func (a Attempt) Deciding() []*Member {
	if deciding := slices.DeleteFunc(slices.Clone(a.Members), func(m *Member) bool {
		return m.Outranked
	}); len(deciding) > 0 {
		return deciding
	}
	return a.Members
}
