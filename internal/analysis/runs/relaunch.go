package runs

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// hasAgent picks the workers of a torchrun on several nodes, where no scheduler names the job.
// Instance is the node's agent.
func hasAgent(m *Member) bool { return m.Launcher == "torchrun" && m.JoinedByName && m.Instance != "" }

// numberRounds gives such workers, which come in order of their start,
// one Instance for each launch and one Attempt for each round.
// torchrun restarts all workers together, but only the agent whose worker failed counts the restart.
func numberRounds(members []*Member) {
	launchOf, nextAttempt := map[string]string{}, map[string]int{} // by agent, and by launch
	for _, round := range rounds(members) {
		launch := round[0].Instance
		if at := slices.IndexFunc(round, func(m *Member) bool { return launchOf[m.Instance] != "" }); at >= 0 {
			launch = launchOf[round[at].Instance]
		}
		attempt := nextAttempt[launch]
		for _, m := range round {
			attempt = max(attempt, m.Attempt)
		}
		nextAttempt[launch] = attempt + 1
		for _, m := range round {
			launchOf[m.Instance] = launch
			m.Instance, m.Attempt = launch, attempt
		}
	}
}

// rounds groups the workers that were started together: each rank once, and all with one world size.
func rounds(members []*Member) (all [][]*Member) {
	var ranks map[int]bool
	for _, m := range members {
		if !hasAgent(m) {
			continue
		}
		if last := len(all) - 1; last < 0 || ranks[m.TaskRank] || all[last][0].WorldSize != m.WorldSize {
			all, ranks = append(all, nil), map[int]bool{}
		}
		all[len(all)-1], ranks[m.TaskRank] = append(all[len(all)-1], m), true
	}
	return all
}

// precedes reports whether m belongs to a later launch, however soon it came.
func (u *use) precedes(m *Member) bool {
	switch {
	case hasAgent(m):
		return !u.instances[m.Instance]
	case m.Orchestrator != record.Standalone || !m.JoinedByName || m.Instance != "" && u.instances[m.Instance] ||
		m.Span().From <= u.end:
		return false
	}
	// All its ranks have ended. One rank alone may be the steps of a script, which share a name on purpose.
	_, again := u.slots[slotOf(m)]
	resized := m.WorldSize != 0 && u.members[0].WorldSize != 0 && m.WorldSize != u.members[0].WorldSize
	return (again && len(u.slots) > 1 || resized) && !slices.ContainsFunc(u.members, (*Member).Active)
}
