package query

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/series"
	"github.com/gpuwrap/gpuwrap/internal/text"
)

// holding is all that one attempt's recordings have of one GPU.
type holding struct {
	gpu            series.GPU
	shares         []runs.Share
	held, measured []record.Span
}

// holdingsOf is keyed by attempt, and in the order of the nodes' own GPUs.
func holdingsOf(run *runs.Run) map[int][]*holding {
	type key struct {
		attempt int
		uuid    string
	}
	byAttempt, byKey := map[int][]*holding{}, map[key]*holding{}
	for _, share := range run.Shares() {
		k := key{share.Member.Attempt, share.GPU().UUID}
		if byKey[k] == nil {
			byKey[k] = &holding{gpu: series.GPU{GPU: *share.GPU(), Node: share.Member.Node, Number: share.GPU().Index}}
			byAttempt[k.attempt] = append(byAttempt[k.attempt], byKey[k])
		}
		byKey[k].shares = append(byKey[k].shares, share)
	}
	for _, held := range byAttempt {
		for _, h := range held {
			h.describe()
		}
		slices.SortStableFunc(held, func(a, b *holding) int {
			return cmp.Or(text.CompareNaturally(a.gpu.Node, b.gpu.Node), cmp.Compare(a.gpu.PCIBusID, b.gpu.PCIBusID), cmp.Compare(a.gpu.Index, b.gpu.Index))
		})
		renumber(held)
	}
	return byAttempt
}

func (h *holding) describe() {
	var workers, tasks []int
	var longest *runs.Member
	for _, share := range h.shares {
		m, gpu := share.Member, share.GPU()
		h.held = append(h.held, m.Span())
		for _, span := range share.Totals().Spans {
			h.measured = append(h.measured, record.Span{From: span.From + m.Shift, To: span.To + m.Shift})
		}
		if h.gpu.Allocated = h.gpu.Allocated || gpu.Allocated; gpu.WorkerRank != nil {
			workers = append(workers, *gpu.WorkerRank)
		}
		// A hook's or a batch script's recording is no rank.
		if m.IsRank() && m.Source != record.SourceImport && m.StepID != record.BatchStep {
			if tasks = append(tasks, m.TaskRank); longest == nil || m.Span().Duration() > longest.Span().Duration() {
				longest, h.gpu.Step = m, m.StepID
			}
		}
	}
	if len(workers) > 0 {
		tasks = workers
	}
	slices.Sort(tasks)
	h.gpu.Ranks, h.held, h.measured = slices.Compact(tasks), series.Merge(h.held), series.Merge(h.measured)
}

// renumber goes by device numbers on a node where a device cgroup gave several cards one index.
func renumber(held []*holding) {
	type place struct {
		node  string
		index int
	}
	cards, clashes := map[place]string{}, map[string]bool{}
	for _, h := range held {
		at := place{h.gpu.Node, h.gpu.Index}
		if other, seen := cards[at]; seen && other != h.gpu.PCIBusID {
			clashes[at.node] = true
		}
		cards[at] = h.gpu.PCIBusID
	}
	for _, h := range held {
		if clashes[h.gpu.Node] && h.gpu.Minor != nil {
			h.gpu.Number = *h.gpu.Minor
		}
	}
}
