package runs

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Coverage compares what an attempt recorded with what it was given. A zero for the latter is unknown.
type Coverage struct {
	Ranks, WorldSize int
	Nodes, JobNodes  int
	GPUs, JobGPUs    int // distinct GPUs recorded, and allocated
}

// Coverage goes by the step with the most ranks.
func (a Attempt) Coverage(ignored map[string]bool) Coverage {
	var c Coverage
	var widest []*Member
	for _, step := range groupBy(onlyRanks(a.Members), func(m *Member) string { return m.StepID }) {
		ranks := len(groupBy(step, rankOf))
		worldSize := slices.MaxFunc(step, func(a, b *Member) int {
			return cmp.Compare(a.WorldSize, b.WorldSize)
		}).WorldSize
		if worldSize > 0 { // a pod that is retried elsewhere is still one rank
			ranks = len(groupBy(step, func(m *Member) int { return m.TaskRank }))
		}
		if cmp.Or(cmp.Compare(max(ranks, worldSize), max(c.Ranks, c.WorldSize)), cmp.Compare(c.Ranks, ranks)) > 0 {
			c.Ranks, c.WorldSize, widest = ranks, worldSize, step
		}
	}

	var perNode []int
	all, anyAllocated := map[string]bool{}, false
	for _, node := range groupBy(a.Members, func(m *Member) string { return m.Node }) {
		uuids, given := uuidsOf(node, ignored), 0
		maps.Copy(all, uuids)
		for _, m := range node {
			given = max(given, m.GPUsOnNode)
			c.JobNodes = max(c.JobNodes, m.NodeCount)
			c.JobGPUs = max(c.JobGPUs, m.GPUsInJob)
			anyAllocated = anyAllocated || m.GPUsOnNode > 0 || m.Orchestrator != record.Standalone &&
				slices.ContainsFunc(m.GPUs, func(g record.GPU) bool { return g.Allocated })
		}
		perNode = append(perNode, max(given, len(uuids)))
	}
	c.Nodes, c.GPUs = len(perNode), len(all)
	if c.JobGPUs == 0 && anyAllocated {
		c.JobGPUs = c.estimateJobGPUs(perNode, widest, ignored)
	}
	if c.JobGPUs > 0 {
		c.JobGPUs = max(c.JobGPUs, c.GPUs)
	}
	return c
}

// onlyRanks leaves out the recordings that are of nodes or pods and not of ranks, unless there are no others.
func onlyRanks(members []*Member) []*Member {
	if ranks := slices.DeleteFunc(slices.Clone(members), func(m *Member) bool { return !m.IsRank() }); len(ranks) > 0 {
		return ranks
	}
	return members
}

type rankKey struct {
	rank      int
	node, pod string
}

func rankOf(m *Member) rankKey {
	if m.firstPod != "" {
		return rankKey{rank: m.TaskRank, pod: m.firstPod}
	}
	return rankKey{m.TaskRank, m.Node, m.PodName}
}

// estimateJobGPUs takes it that the nodes and ranks which left no recording were like the rest.
func (c Coverage) estimateJobGPUs(perNode []int, step []*Member, ignored map[string]bool) int {
	if c.Ranks < c.WorldSize && c.hasOwnGPUs(step, ignored) {
		return c.WorldSize * len(step[0].GPUs)
	}
	// Flux's test instances give every node one name, so only missing ranks show a missing node.
	missing := max(0, c.JobNodes-c.Nodes)
	if step[0].Orchestrator != record.Slurm && c.Ranks >= c.WorldSize {
		missing = 0
	}
	total := missing * slices.Max(perNode)
	for _, count := range perNode {
		total += count
	}
	if missing == 0 && step[0].GPUsOnNode == 0 {
		return c.GPUs
	}
	return total
}

// hasOwnGPUs reports whether each rank is known to have had as many GPUs as the next, and to itself.
func (c Coverage) hasOwnGPUs(step []*Member, ignored map[string]bool) bool {
	each := len(step[0].GPUs)
	alike := !slices.ContainsFunc(step, func(m *Member) bool { return len(m.GPUs) != each || m.GPUsOnNode > 0 })
	provable := c.Ranks > c.Nodes || c.WorldSize == c.JobNodes || step[0].Orchestrator == record.Kubernetes
	return alike && provable && len(uuidsOf(step, ignored)) == each*c.Ranks
}

func uuidsOf(members []*Member, ignored map[string]bool) map[string]bool {
	uuids := map[string]bool{}
	for _, m := range members {
		for _, gpu := range m.GPUs {
			if !ignored[gpu.UUID] {
				uuids[gpu.UUID] = true
			}
		}
	}
	return uuids
}
