package report

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/query"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/text"
)

func (l ledger) gpus() []GPU { return l.mergeGPUs(l.shares, l.figures) }

// ignoredGPUs describes each from the first recording that saw it. None of this is in the run's totals.
func (l ledger) ignoredGPUs() []GPU {
	var shares []runs.Share
	seen := map[string]bool{}
	for _, m := range l.run.Members {
		for position, gpu := range m.GPUs {
			if l.ignored[gpu.UUID] && !seen[gpu.UUID] {
				seen[gpu.UUID], shares = true, append(shares, runs.Share{Member: m, Position: position})
			}
		}
	}
	return l.mergeGPUs(shares, func(share runs.Share) query.Figures { return query.Figures{Sums: share.Totals().Sums} })
}

func (l ledger) mergeGPUs(shares []runs.Share, figuresOf func(runs.Share) query.Figures) []GPU {
	gpus, positions := []GPU{}, map[string]int{}
	var figures []query.Figures
	for _, share := range shares {
		facts := share.GPU()
		at, known := positions[facts.UUID]
		if !known {
			at, positions[facts.UUID] = len(gpus), len(gpus)
			figures = append(figures, query.Figures{})
			gpus = append(gpus, GPU{RunID: l.run.ID, UUID: facts.UUID, Index: facts.Index, Node: share.Member.Node, Name: facts.Name, ParentUUID: orNil(facts.ParentUUID),
				Minor: facts.Minor, PCIBusID: orNil(facts.PCIBusID), DriverVersion: orNil(facts.DriverVersion), TaskRanks: []int{}, OtherUsers: []string{}})
		}
		figures[at].Add(figuresOf(share))
		gpus[at].take(share)
	}
	for i := range gpus {
		g, f := &gpus[i], figures[i]
		g.Samples, g.MeasuredGPUSeconds, g.GPUUtilPct, g.MemUsedPeakMiB, g.EnergyJ = f.Samples, f.MeasuredS, f.UtilPct(), f.MemUsedPeakMiB, f.EnergyJ
		g.energyS = f.EnergyS
		if g.Activity = activityOf(f); g.Ranks == nil {
			g.Ranks = g.TaskRanks
		}
	}
	// Under a device cgroup every rank's GPU has index 0, but its PCI address keeps the node's order.
	slices.SortStableFunc(gpus, func(a, b GPU) int {
		return cmp.Or(text.CompareNaturally(a.Node, b.Node), cmp.Compare(*cmp.Or(a.PCIBusID, new("")), *cmp.Or(b.PCIBusID, new(""))), cmp.Compare(a.Index, b.Index))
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
	g.PowerShared = g.Sharing != nil || len(g.OtherUsers) > 0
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
