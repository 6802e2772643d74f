package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// These findings have no cost, since the traced moments need not stand for the whole run.
const (
	exposedPct = 20
	// A launch-bound GPU ran at least minLaunches, of under shortKernelS on average, with launchGapPct in short gaps.
	launchGapPct = 30
	minLaunches  = 50
	shortKernelS = 100e-6
	// The others wait for a rank whose collectives take at most waitedRatio of theirs, if that costs waitedPct.
	waitedRatio = 0.8
	waitedPct   = 2
)

// WaitedFor is the rank that the others wait for.
type WaitedFor struct {
	Attempt int     `json:"attempt"`
	Rank    int     `json:"rank"`
	Node    *string `json:"node"`
	Device  *int    `json:"device"`
	// CollectiveS is its mean time in a communication kernel, and OthersCollectiveS the median of the others' means.
	CollectiveS       float64 `json:"collective_s"`
	OthersCollectiveS float64 `json:"others_collective_s"`
	// WaitPct is the share of the traced time that the difference comes to.
	WaitPct float64 `json:"wait_pct"`
}

// FindWaitedFor takes one attempt's GPUs, and is nil if none stands out.
// A collective ends on all ranks together, so the last to arrive spends the least time in it.
func FindWaitedFor(traced []series.Traced) *WaitedFor {
	peers := slices.DeleteFunc(slices.Clone(traced), func(t series.Traced) bool { return t.CommunicationCount == 0 })
	if len(peers) < 2 {
		return nil
	}
	mean := func(t series.Traced) float64 { return t.CommunicationS / float64(t.CommunicationCount) }
	slices.SortStableFunc(peers, func(a, b series.Traced) int { return cmp.Compare(mean(a), mean(b)) })
	late, typical := peers[0], peers[(len(peers)+1)/2]
	waitPct := typical.Pct((mean(typical) - mean(late)) * float64(typical.CommunicationCount))
	if mean(late) > waitedRatio*mean(typical) || waitPct < waitedPct {
		return nil
	}
	return &WaitedFor{late.Attempt, late.Rank, late.Node, late.Device, mean(late), mean(typical), waitPct}
}

func (w *WaitedFor) String() string {
	return fmt.Sprintf("The others wait for rank %d: it spends %s in a collective where they spend %s, "+
		"which costs them %s of the traced time.",
		w.Rank, text.ShortTime(w.CollectiveS), text.ShortTime(w.OthersCollectiveS), text.Percent(w.WaitPct))
}

func (d *diagnosis) exposedCommunication() {
	share := func(t series.Traced) float64 { return t.Pct(t.ExposedCommunicationS) }
	found, sum := d.tracedWhere(func(t series.Traced) bool { return share(t) >= exposedPct })
	if len(found) == 0 {
		return
	}
	hiddenPct := max(0, 100-100*sum.ExposedCommunicationS/sum.CommunicationS)
	f := Finding{
		Kind: ExposedCommunication,
		Message: fmt.Sprintf("On %s, %s of the traced time went to communication with no compute beside it. "+
			"Compute hid %s of the communication.", rankList(found), text.Percent(share(sum)), text.Percent(hiddenPct)),
		Advice: "Overlap collectives with compute (DDP's bucket_cap_mb, FSDP's prefetching), " +
			"or communicate less often or in lower precision (no_sync with gradient accumulation, bf16 reduction).",
		Figures: map[string]float64{"exposed_pct": share(sum), "hidden_pct": hiddenPct, "traced_s": sum.TracedS},
	}
	if late := FindWaitedFor(d.Traced); late != nil {
		f.Message += " " + late.String()
		f.Advice = fmt.Sprintf("See first why rank %d arrives late: compare its compute and idle time "+
			"with the others' in gpureport kernels. %s", late.Rank, f.Advice)
		f.Figures["waited_for_rank"] = float64(late.Rank)
	}
	d.reportTraced(f, found, func(t series.Traced) string { return text.Percent(share(t)) + " exposed communication" })
}

func (d *diagnosis) launchBound() {
	meanS := func(t series.Traced) float64 { return (t.TracedS - t.IdleS) / float64(t.KernelCount) }
	share := func(t series.Traced) float64 { return t.Pct(t.LaunchGapS) }
	found, sum := d.tracedWhere(func(t series.Traced) bool {
		return t.KernelCount >= minLaunches && meanS(t) < shortKernelS && share(t) >= launchGapPct
	})
	if len(found) == 0 {
		return
	}
	d.reportTraced(Finding{
		Kind: LaunchBound,
		Message: fmt.Sprintf("On %s, the GPU spent %s of the traced time waiting for the next launch, "+
			"between kernels of %s on average.",
			rankList(found), text.Percent(share(sum)), text.ShortTime(meanS(sum))),
		Advice: "Launch fewer, larger kernels: use torch.compile, CUDA graphs, fused optimizers or a larger batch. " +
			"A profiler that records stacks or shapes widens these gaps.",
		Figures: map[string]float64{"launch_gap_pct": share(sum), "mean_kernel_s": meanS(sum), "traced_s": sum.TracedS},
	}, found, func(t series.Traced) string { return text.Percent(share(t)) + " in gaps between kernels" })
}

// tracedWhere gives the GPUs that pass a test, and the sums that the rules need of them.
func (d *diagnosis) tracedWhere(test func(series.Traced) bool) (found []series.Traced, sum series.Traced) {
	for _, t := range d.Traced {
		if !test(t) {
			continue
		}
		found = append(found, t)
		sum.TracedS += t.TracedS
		sum.CommunicationS += t.CommunicationS
		sum.ExposedCommunicationS += t.ExposedCommunicationS
		sum.IdleS += t.IdleS
		sum.LaunchGapS += t.LaunchGapS
		sum.KernelCount += t.KernelCount
	}
	return found, sum
}

func rankList(traced []series.Traced) string {
	var ranks []int
	for _, t := range traced {
		ranks = append(ranks, t.Rank)
	}
	slices.Sort(ranks)
	ranks = slices.Compact(ranks)
	if len(ranks) == 1 {
		return "rank " + text.Ranges(ranks)
	}
	return "ranks " + text.Ranges(ranks)
}

// reportTraced adds the evidence. A profiler's trace has no UUID, so its GPU is known only if its rank had just one.
func (d *diagnosis) reportTraced(f Finding, found []series.Traced, detail func(series.Traced) string) {
	byRank := map[int][]*profile{}
	for _, p := range d.gpus {
		if len(p.Ranks) == 1 {
			byRank[p.Ranks[0]] = append(byRank[p.Ranks[0]], p)
		}
	}
	for _, t := range found {
		e := Evidence{
			UUID: *cmp.Or(t.UUID, new("")), Node: *cmp.Or(t.Node, new("")), Index: *cmp.Or(t.Device, new(0)),
			Ranks: []int{t.Rank}, Since: &t.StartedAt, Detail: detail(t),
		}
		for _, p := range byRank[t.Rank] {
			if p.UUID == e.UUID || e.UUID == "" && len(byRank[t.Rank]) == 1 {
				e.UUID, e.Node, e.Index = p.UUID, p.Node, p.Number
			}
		}
		f.Evidence = append(f.Evidence, e)
	}
	d.report(f)
	reported := d.finding(f.Kind)
	reported.GPUs = slices.DeleteFunc(reported.GPUs, func(uuid string) bool { return uuid == "" })
	reported.Since = nil // the trace began then, not the trouble
}

// ExamineKernels runs only the rules on kernels, for one attempt's GPUs.
func ExamineKernels(traced []series.Traced) []Finding {
	if len(traced) == 0 {
		return nil
	}
	d := &diagnosis{Series: &series.Series{Traced: traced}, job: Job{Attempt: traced[0].Attempt}}
	d.exposedCommunication()
	d.launchBound()
	return d.result.Findings
}
