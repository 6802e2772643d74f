package guard

import (
	"fmt"

	"github.com/gpuwrap/gpuwrap/internal/analysis/follow"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// RunForHooks is Run on the first node of a job that the Slurm hooks record. Its orders are for the whole job.
// Suspended may run a program, and is asked only while the GPUs are idle or hung.
func (g *Guard) RunForHooks(nodes int) {
	catchSignals()
	g.Self.TaskRank, g.Self.WorldSize, g.Self.NodeCount = 0, 0, nodes
	g.Run()
}

// hooksQuorum is checkQuorum for the hooks, which make one recording on each node. Wrappers must be quiet too.
func hooksQuorum(self *record.Facts, ranks []*follow.Rank) (r quorum, err error) {
	nodes := map[string]bool{}
	for _, rank := range ranks {
		switch {
		case rank.RecordingID == "" && rank.Problem != nil:
			return r, fmt.Errorf("it %s", rank.Problem)
		case rank.End != nil, rank.State != record.Running && !rank.Grew:
			continue
		case rank.Source == record.SourceHook:
			nodes[rank.Node], r.launch = true, append(r.launch, rank)
		case len(rank.GPUs) == 0 && rank.Choice.Settled:
			continue
		}
		r.everyone = append(r.everyone, rank)
	}
	if len(nodes) < self.NodeCount || !nodes[self.Node] {
		return r, fmt.Errorf("only %d of the job's %d nodes have a running recording", len(nodes), self.NodeCount)
	}
	return r, nil
}
