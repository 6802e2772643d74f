package runs

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// holdingsOf gathers a run's shares, which are numbered from first, by attempt and GPU.
func holdingsOf(shares []Share, first int) map[int][]*dataset.Holding {
	type key struct {
		attempt int
		uuid    string
	}
	byAttempt, byKey := map[int][]*dataset.Holding{}, map[key]*dataset.Holding{}
	sharesOf := map[*dataset.Holding][]Share{}
	for i, share := range shares {
		k := key{share.Member.Attempt, share.GPU().UUID}
		h := byKey[k]
		if h == nil {
			h = &dataset.Holding{GPU: series.GPU{GPU: *share.GPU(), Node: share.Member.Node, Number: share.GPU().Index}}
			byKey[k] = h
			byAttempt[k.attempt] = append(byAttempt[k.attempt], h)
		}
		h.Shares = append(h.Shares, first+i)
		sharesOf[h] = append(sharesOf[h], share)
	}
	for h, shares := range sharesOf {
		describeUse(&h.GPU, shares)
		describeTime(h, shares)
	}
	for _, held := range byAttempt {
		slices.SortStableFunc(held, func(a, b *dataset.Holding) int {
			return cmp.Or(text.CompareNaturally(a.GPU.Node, b.GPU.Node),
				cmp.Compare(a.GPU.PCIBusID, b.GPU.PCIBusID), cmp.Compare(a.GPU.Index, b.GPU.Index))
		})
		renumber(held)
	}
	return byAttempt
}

// describeUse says which ranks had a GPU, and in which step.
func describeUse(gpu *series.GPU, shares []Share) {
	var workers, tasks []int
	var longest *Member
	for _, share := range shares {
		m, seen := share.Member, share.GPU()
		gpu.Allocated = gpu.Allocated || seen.Allocated
		if seen.WorkerRank != nil {
			workers = append(workers, *seen.WorkerRank)
		}
		// A hook's or a batch script's recording is no rank.
		if !m.IsRank() || m.Source == record.SourceImport || m.StepID == record.BatchStep {
			continue
		}
		tasks = append(tasks, m.TaskRank)
		if longest == nil || m.Span().Duration() > longest.Span().Duration() {
			longest, gpu.Step = m, m.StepID
		}
	}
	if len(workers) > 0 {
		tasks = workers
	}
	slices.Sort(tasks)
	gpu.Ranks = slices.Compact(tasks)
}

// describeTime takes the interval from the rows, since an imported log may not keep to its own.
func describeTime(h *dataset.Holding, shares []Share) {
	var longest record.Sums
	for _, share := range shares {
		totals := share.Totals()
		h.Held = append(h.Held, share.Member.Span())
		h.Measured = append(h.Measured, share.Measured()...)
		if len(share.Windows) > 0 && totals.MeasuredS > longest.MeasuredS {
			longest = totals.Sums
		}
	}
	h.Held, h.Measured = series.Merge(h.Held), series.Merge(h.Measured)
	if longest.Samples > 1 {
		seconds := longest.MeasuredS / float64(longest.Samples-1)
		h.Interval = time.Duration(seconds * float64(time.Second)).Round(time.Millisecond)
	}
}

// renumber goes by device numbers on a node where a device cgroup gave several cards one index.
func renumber(held []*dataset.Holding) {
	type place struct {
		node  string
		index int
	}
	cards, clashes := map[place]string{}, map[string]bool{}
	for _, h := range held {
		at := place{h.GPU.Node, h.GPU.Index}
		if other, seen := cards[at]; seen && other != h.GPU.PCIBusID {
			clashes[at.node] = true
		}
		cards[at] = h.GPU.PCIBusID
	}
	for _, h := range held {
		if clashes[h.GPU.Node] && h.GPU.Minor != nil {
			h.GPU.Number = *h.GPU.Minor
		}
	}
}
