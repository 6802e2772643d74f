package report

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

func (l runFigures) gpus() []GPU { return l.mergeGPUs(l.shares, query.OfGPU) }

// ignoredGPUs are in none of the run's totals.
func (l runFigures) ignoredGPUs() []GPU {
	return l.mergeGPUs(l.run.IgnoredShares(), query.OfIgnoredGPU)
}

func (l runFigures) mergeGPUs(shares []runs.Share, level query.Level) []GPU {
	gpus, positions := []GPU{}, map[string]int{}
	for _, share := range shares {
		facts := share.GPU()
		at, known := positions[facts.UUID]
		if !known {
			at, positions[facts.UUID] = len(gpus), len(gpus)
			gpus = append(gpus, GPU{
				RunID: l.run.ID, UUID: facts.UUID, Index: facts.Index, Node: share.Member.Node, Name: facts.Name,
				ParentUUID: orNil(facts.ParentUUID),
				Minor:      facts.Minor, PCIBusID: orNil(facts.PCIBusID), DriverVersion: orNil(facts.DriverVersion),
				TaskRanks: []int{}, OtherUsers: []string{},
			})
		}
		gpus[at].take(share)
	}
	for i := range gpus {
		g, f := &gpus[i], l.of(level, gpus[i].UUID)
		g.Samples, g.MeasuredGPUSeconds, g.energyS = f.Samples, f.MeasuredS, f.EnergyS
		g.GPUUtilPct, g.MemUsedPeakMiB, g.EnergyJ, g.Activity = f.GPUUtilPct, f.MemUsedPeakMiB, f.EnergyJ, f.Activity
		if g.Ranks == nil {
			g.Ranks = g.TaskRanks
		}
	}
	// Under a device cgroup every rank's GPU has index 0, but its PCI address keeps the node's order.
	slices.SortStableFunc(gpus, func(a, b GPU) int {
		return cmp.Or(text.CompareNaturally(a.Node, b.Node), cmp.Compare(orZero(a.PCIBusID), orZero(b.PCIBusID)),
			cmp.Compare(a.Index, b.Index))
	})
	return gpus
}

func (g *GPU) take(share runs.Share) {
	facts := share.GPU()
	g.GPUSeconds += share.Held.Seconds()
	if share.Member.IsRank() {
		g.TaskRanks = insert(g.TaskRanks, share.Member.TaskRank)
	}
	if facts.WorkerRank != nil {
		g.Ranks = insert(g.Ranks, *facts.WorkerRank)
	}
	for _, user := range facts.OtherUsers {
		g.OtherUsers = insert(g.OtherUsers, user)
	}
	g.Allocated, g.Sharing = g.Allocated || facts.Allocated, cmp.Or(g.Sharing, orNil(facts.Sharing))
	g.PowerShared = g.PowerShared || facts.PowerShared() || len(g.OtherUsers) > 0
	if facts.Use == record.UsedByJob || facts.Use == record.NotUsed && g.UsedByJob == nil {
		g.UsedByJob = new(facts.Use == record.UsedByJob)
	}
}

// insert adds to a sorted set.
func insert[T cmp.Ordered](set []T, value T) []T {
	if at, found := slices.BinarySearch(set, value); !found {
		return slices.Insert(set, at, value)
	}
	return set
}
