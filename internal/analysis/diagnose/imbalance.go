package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const (
	// The working time is judged in up to this many parts, so that a GPU which turns slow half-way is found.
	maxParts, minPerPart = 10, 12
	unlikePartShare      = 0.3
	// A difference must be this many standard errors.
	significance = 4
	// An imbalance that costs less of the time held is not reported, unless a card is at fault.
	notableImbalance = 0.01
)

// comparedSignal is a way in which a GPU can differ from its peers.
type comparedSignal struct {
	signal series.Signal
	name   string
	format func(float64) string
	// scale multiplies Thresholds.ImbalancePct, and least is the smallest difference in the signal's own unit.
	scale, least float64
}

// Waiting ranks spin at 100%, so utilization alone would miss most stragglers.
var comparedSignals = []comparedSignal{
	{series.Clock, "clock", func(mhz float64) string { return text.Number(mhz) + " MHz" }, 1, 100},
	{series.SMActive, "SM activity", text.Percent, 1.25, 10},
	{series.Util, "utilization", text.Percent, 1.25, 12},
	{series.Power, "power", text.Watts, 1, 10},
}

// outlier is a GPU that differs from its peers.
type outlier struct {
	*profile
	peers      []*profile
	by         comparedSignal
	own, usual float64
	parts      []stretch
}

func (o outlier) gap() float64 { return math.Abs(o.own-o.usual) / max(o.own, o.usual) }

// holdsUpPeers tells a straggler, which is slower or has more to do, from a GPU that has less to do.
func (o outlier) holdsUpPeers() bool { return o.by.signal == series.Clock || o.own > o.usual }

// slowCard is false of a low clock at the power limit, which heavier work explains as well.
func (o outlier) slowCard() bool {
	atLimit := o.atWork(series.PowerCap) > 0.5 || o.atWork(series.Power) >= 0.93*o.atWork(series.PowerLimit)
	return o.slowed || o.by.signal == series.Clock && !atLimit
}

// imbalance finds GPUs that are unlike the others of their model and step.
func (d *diagnosis) imbalance() {
	groups := map[[2]string][]*profile{}
	var outliers []outlier
	for _, p := range d.used {
		groups[[2]string{p.Name, p.Step}] = append(groups[[2]string{p.Name, p.Step}], p)
	}
	for _, p := range d.used {
		peers := groups[[2]string{p.Name, p.Step}]
		if len(peers) > 1 && peers[0] == p {
			outliers = append(outliers, d.outliersAmong(peers)...)
		}
	}
	if len(outliers) == 0 {
		return
	}
	slices.SortStableFunc(outliers, func(a, b outlier) int { return cmp.Compare(b.gap(), a.gap()) })
	f := Finding{Kind: Imbalance}
	worst := outliers[0]
	var gpus []*profile
	for _, o := range outliers {
		evidence := d.evidence(o.profile, o.parts[0].from,
			fmt.Sprintf("%s %s against %s", o.by.name, o.by.format(o.own), o.by.format(o.usual)))
		evidence.Hardware = o.slowCard() || d.faultsOf(o.profile) != nil
		gpus = append(gpus, o.profile)
		f.Evidence = append(f.Evidence, evidence)
		if !o.holdsUpPeers() {
			f.Losses = append(f.Losses, o.lose(o.profile))
		}
	}
	// Peers wait for the slowest only, however many stragglers there are.
	at := slices.IndexFunc(outliers, outlier.holdsUpPeers)
	if at >= 0 {
		for _, peer := range outliers[at].peers {
			if !slices.Contains(gpus, peer) {
				f.Losses = append(f.Losses, outliers[at].lose(peer))
			}
		}
	}
	held := 0.0
	for _, p := range d.gpus {
		held += sum(p.Held)
	}
	if lostIn(f.Losses...) < notableImbalance*held && !f.Evidence[0].Hardware {
		for _, loss := range f.Losses {
			d.giveBack(loss)
		}
		return
	}
	for _, o := range outliers {
		o.underfed = !o.holdsUpPeers() && o.by.signal != series.Power && o.usual >= d.limits.LowUtilizationPct
	}
	f.Figures = map[string]float64{"difference_pct": 100 * worst.gap()}
	f.Message = fmt.Sprintf("%s differed from the other GPUs from %s: %s.", d.who(gpus), d.offset(worst.parts[0].from),
		f.Evidence[0].Detail)
	switch {
	case f.Evidence[0].Hardware:
		f.Message += " The card itself was slow or faulty, and its peers wait for it."
		f.Advice = "Report the card to the admins, and " + d.avoid(gpus[:1]) + "."
	case worst.holdsUpPeers():
		f.Message += " The others seem to wait for it. Nothing points to the hardware."
		f.Advice = "Even out the work: look at the shard, sequence lengths or pipeline stage of " + worst.place() + "."
	default:
		f.Message += " Nothing points to the hardware."
		f.Advice = "See whether " + worst.place() +
			" has less work than the rest, or is starved by its data loader or CPU binding."
	}
	d.report(f)
}

func (o outlier) lose(p *profile) Loss {
	return p.take(p.work, func(b int) float64 {
		if slices.ContainsFunc(o.parts, func(part stretch) bool { return part.has(b) }) {
			return o.gap()
		}
		return 0
	})
}

func (p *profile) comparable(signal series.Signal, b int) bool {
	// A slice's power is its card's, and an idle card lowers its clock.
	misleads := signal == series.Power && p.ParentUUID != "" ||
		signal == series.Clock && (p.quiet[b] > 0.1 || p.at(series.Util, b) < usuallyBusyPct)
	return p.work.has(b) && !p.hung.has(b) && series.Known(p.at(signal, b)) && !misleads
}

func (d *diagnosis) outliersAmong(peers []*profile) (outliers []outlier) {
	found := map[*profile]bool{}
	for _, by := range comparedSignals {
		usual := d.usualOf(peers, by.signal)
		if len(peers) < 4 { // so few say less about what is usual
			by.scale *= 4.0 / 3
		}
		var unlike []outlier
		for i, p := range peers {
			if len(peers) == 2 { // the median of two is like neither
				usual = d.usualOf(peers[1-i:2-i], by.signal)
			}
			o, differs := d.unlike(p, by, usual)
			if differs && (by.signal != series.Clock || o.own < o.usual) {
				o.peers = peers
				unlike = append(unlike, o)
			}
		}
		if len(peers) > 2 && 2*len(unlike) > len(peers) {
			unlike = lesserGroup(unlike)
		}
		unlike = slices.DeleteFunc(unlike, func(o outlier) bool { return found[o.profile] })
		if len(peers) == 2 && len(unlike)+len(outliers) > 1 {
			unlike = slices.DeleteFunc(unlike, func(o outlier) bool { return len(outliers) > 0 || !o.oddOfTwo() })
		}
		for _, o := range unlike {
			found[o.profile] = true
			outliers = append(outliers, o)
		}
	}
	return outliers
}

// lesserGroup takes GPUs that fall into two groups, so that the median is like none of them. It sets those that do
// less against the others. Whole nodes that differ only in the weight of their kernels have different parts of the
// model, as the stages of a pipeline do, and that is no imbalance.
func lesserGroup(unlike []outlier) (lower []outlier) {
	var higher []outlier
	for _, o := range unlike {
		if o.own < o.usual {
			lower = append(lower, o)
		} else {
			higher = append(higher, o)
		}
	}
	if len(lower) == 0 || len(higher) == 0 {
		return nil
	}
	byNode := !slices.ContainsFunc(lower, func(low outlier) bool {
		return slices.ContainsFunc(higher, func(high outlier) bool { return high.Node == low.Node })
	})
	if byNode && medianOf(lower, func(o outlier) float64 { return o.atWork(series.Util) }) >= pinnedPct {
		return nil
	}
	usual := medianOf(higher, func(o outlier) float64 { return o.own })
	for i := range lower {
		lower[i].usual = usual
	}
	return lower
}

// usualOf is the median of some GPUs in each bucket in which most of them can be compared.
func (d *diagnosis) usualOf(peers []*profile, signal series.Signal) []float64 {
	usual := make([]float64, d.Len)
	values := make([]float64, 0, len(peers))
	for b := range usual {
		values = values[:0]
		for _, p := range peers {
			if p.comparable(signal, b) {
				values = append(values, p.at(signal, b))
			}
		}
		usual[b] = math.NaN()
		if 2*len(values) > len(peers) {
			usual[b] = median(values)
		}
	}
	return usual
}

// unlike looks for parts of the working time in which a GPU differs from the usual, in one direction, beyond its noise.
func (d *diagnosis) unlike(p *profile, by comparedSignal, usual []float64) (outlier, bool) {
	var buckets []int
	for b := p.work.from; b < p.work.to; b++ {
		if p.comparable(by.signal, b) && series.Known(usual[b]) {
			buckets = append(buckets, b)
		}
	}
	if len(buckets) < minReadings/2 || d.Seconds(len(buckets)) < d.limits.MinRun.Seconds() {
		return outlier{}, false
	}
	count := max(1, min(maxParts, len(buckets)/minPerPart, int(2*d.Seconds(len(buckets))/d.limits.MinRun.Seconds())))
	var sides [2]struct {
		own, usual mean
		parts      []stretch
	}
	for i := range count {
		part := buckets[i*len(buckets)/count : (i+1)*len(buckets)/count]
		var own, others, squares mean
		for _, b := range part {
			own.add(p.at(by.signal, b), 1)
			others.add(usual[b], 1)
			squares.add(math.Pow(p.at(by.signal, b)-usual[b], 2), 1)
		}
		difference := own.value() - others.value()
		noise := math.Sqrt(max(0, squares.value()-difference*difference) / float64(len(part)))
		if math.Abs(difference) >= max(by.least, significance*noise,
			by.scale*d.limits.ImbalancePct/100*others.value()) {
			side := &sides[int(max(0, math.Copysign(1, difference)))]
			side.own.add(own.value(), 1)
			side.usual.add(others.value(), 1)
			side.parts = append(side.parts, stretch{part[0], part[len(part)-1] + 1})
		}
	}
	for _, side := range sides {
		if float64(len(side.parts)) >= unlikePartShare*float64(count) {
			return outlier{profile: p, by: by, own: side.own.value(), usual: side.usual.value(), parts: side.parts},
				true
		}
	}
	return outlier{}, false
}

// oddOfTwo picks one of two GPUs that differ: a throttled one; else the busier, if the other spins; else the less busy.
func (o outlier) oddOfTwo() bool {
	if o.peers[0].slowed != o.peers[1].slowed {
		return o.slowed
	}
	spins := min(o.peers[0].atWork(series.Util), o.peers[1].atWork(series.Util)) >= pinnedPct
	return o.holdsUpPeers() == spins
}
