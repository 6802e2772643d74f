package runs

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// clockOf names the monotonic clock that a recording used. It is empty if that is unknown.
func clockOf(m *Member) string {
	if m.Host.BootID == "" {
		return ""
	}
	return m.Host.BootID + m.Host.TimeNamespace
}

// alignWithinHosts undoes steps in the wall clock between one recording's start and the next on the same machine.
func alignWithinHosts(members []*Member) {
	for _, sameClock := range groupBy(members, clockOf) {
		if clockOf(sameClock[0]) == "" {
			continue
		}
		first := slices.MinFunc(sameClock, func(a, b *Member) int {
			return cmp.Compare(a.Host.MonotonicUS, b.Host.MonotonicUS)
		})
		for _, m := range sameClock {
			m.Shift = first.StartedAt + record.Time(m.Host.MonotonicUS-first.Host.MonotonicUS) - m.StartedAt
		}
	}
}

// launches groups the ranks that one srun, flux run or mpirun started together. Pods start when they can.
func launches(members []*Member) [][]*Member {
	together := slices.DeleteFunc(slices.Clone(members), func(m *Member) bool {
		return m.Orchestrator == record.Kubernetes || m.StepID == record.BatchStep || m.Source != record.SourceWrap
	})
	groups := groupBy(together, func(m *Member) slot { return slot{attempt: m.Attempt, step: m.StepID} })
	return slices.DeleteFunc(groups, func(group []*Member) bool {
		return !slices.ContainsFunc(group, func(m *Member) bool { return m.TaskRank != group[0].TaskRank })
	})
}

// alignAcrossHosts undoes skew between nodes, by taking it that a launch begins on all its nodes at once.
func alignAcrossHosts(members []*Member) {
	skews := map[string]record.Time{}
	for _, launch := range launches(members) {
		hosts := groupBy(launch, clockOf)
		reference := hosts[max(0, slices.IndexFunc(hosts, func(host []*Member) bool {
			_, placed := skews[clockOf(host[0])]
			return placed
		}))]
		start := spanOf(reference).From + skews[clockOf(reference[0])]
		for _, host := range hosts {
			if _, placed := skews[clockOf(host[0])]; !placed && clockOf(host[0]) != "" {
				skews[clockOf(host[0])] = start - spanOf(host).From
			}
		}
	}
	for _, m := range members {
		m.Shift += skews[clockOf(m)]
	}
}
