package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// A sound link counts an error now and then. They are a finding at a rate, or from a total however long the run.
	minLinkErrors, linkErrorsPerHour, manyLinkErrors = 10, 120, 1000
	// Traffic counts from this many MiB/s, and has stopped below this share of what is usual for the node.
	minTrafficMBps, stoppedShare = 1, 0.05
	// A node's counters may be read only this often, so two nodes can be that far apart by chance.
	maxCounterPeriodS = 10
)

// fabricNode is what a node's ports counted. Each of its recordings read the same counters.
type fabricNode struct {
	name          string
	hosts         []*series.Host
	errors, downs float64
	firstError    int
	read          stretch
}

func (d *diagnosis) fabricNodes() (nodes []*fabricNode) {
	byName := map[string]*fabricNode{}
	for _, h := range d.Hosts {
		if h.Values[series.HostFabric] == nil && h.Values[series.HostLinkErrors] == nil {
			continue
		}
		n := byName[h.Facts.Node]
		if n == nil {
			n = &fabricNode{name: h.Facts.Node, firstError: d.Len, read: stretch{h.From, h.To}}
			byName[n.name], nodes = n, append(nodes, n)
		}
		n.hosts, n.read = append(n.hosts, h), stretch{min(n.read.from, h.From), max(n.read.to, h.To)}
	}
	for _, n := range nodes {
		n.errors, n.downs = n.count(series.HostLinkErrors), n.count(series.HostLinkDowns)
	}
	return nodes
}

// count takes the highest total among the ranks of each step, and notes when the first was counted.
func (n *fabricNode) count(signal series.HostSignal) (total float64) {
	byStep := map[string]float64{}
	for _, h := range n.hosts {
		own := 0.0
		for i, count := range h.Values[signal] {
			if count > 0 {
				own, n.firstError = own+float64(count), min(n.firstError, i*h.Width)
			}
		}
		total += max(0, own-byStep[h.Facts.StepID])
		byStep[h.Facts.StepID] = max(own, byStep[h.Facts.StepID])
	}
	return total
}

func (n *fabricNode) traffic(bucket int) float64 {
	for _, h := range n.hosts {
		if rate := h.At(series.HostFabric, bucket); series.Known(rate) {
			return rate
		}
	}
	return math.NaN()
}

// fabric finds links that counted errors or went down, and a node whose traffic stopped before the others'.
func (d *diagnosis) fabric() {
	nodes := d.fabricNodes()
	f := Finding{Kind: Fabric, Figures: map[string]float64{}}
	var sentences, suspects []string
	if first, at, lead := d.firstToStop(nodes); first != nil {
		suspects, f.Since, f.Figures["lead_s"] = append(suspects, first.name), new(d.Time(at)), lead
		sentences = append(sentences, fmt.Sprintf("Fabric traffic stopped on %s at %s, %s before any other node.",
			first.name, d.offset(at), text.Duration(lead)))
	}
	faulty := slices.DeleteFunc(nodes, func(n *fabricNode) bool {
		hours := d.Seconds(n.read.len()) / 3600
		return n.downs == 0 && n.errors < min(manyLinkErrors, max(minLinkErrors, linkErrorsPerHour*hours))
	})
	slices.SortStableFunc(faulty, func(a, b *fabricNode) int {
		return cmp.Or(cmp.Compare(b.downs, a.downs), cmp.Compare(b.errors, a.errors))
	})
	for i, n := range faulty {
		suspects = append(suspects, n.name)
		f.Figures["link_errors"] += n.errors
		f.Figures["link_downs"] += n.downs
		f.Since = new(min(*cmp.Or(f.Since, new(d.Time(d.Len))), d.Time(n.firstError)))
		if i < maxNamed {
			sentences = append(sentences, fmt.Sprintf("The fabric ports of %s counted %s, from %s.",
				n.name, n.faults(), d.offset(n.firstError)))
		}
	}
	if len(faulty) > maxNamed {
		sentences = append(sentences, "So did those of "+text.Plural(len(faulty)-maxNamed, "more node")+".")
	}
	if len(suspects) == 0 {
		return
	}
	f.Message = strings.Join(sentences, " ") + " These counters are the node's, and not the job's alone."
	f.Advice = "Send the site's admins this report, to check the cable and adapter; and " + d.avoidNodes(suspects) + "."
	d.report(f)
}

func (n *fabricNode) faults() string {
	errors := text.Plural(int(n.errors), "link error")
	downs := text.Plural(int(n.downs), "time") + " that a link went down"
	switch {
	case n.downs == 0:
		return errors
	case n.errors == 0:
		return downs
	default:
		return errors + " and " + downs
	}
}

// avoidNodes is avoid for nodes that may have no GPU.
func (d *diagnosis) avoidNodes(names []string) string {
	if d.job.Orchestrator == record.Standalone {
		return "use another node meanwhile"
	}
	var standIns []*profile
	for _, name := range names {
		standIns = append(standIns, &profile{Track: &series.Track{GPU: series.GPU{Node: name}}})
	}
	return d.avoid(standIns)
}

// firstToStop is nil unless one node fell silent for good clearly before every other, and the job suffered.
func (d *diagnosis) firstToStop(nodes []*fabricNode) (first *fabricNode, at int, lead float64) {
	at, next, margin := d.Len, d.Len, 0
	active := 0
	for _, n := range nodes {
		stop, repeats, known := n.lastTraffic()
		if !known {
			continue
		}
		active++
		width := n.hosts[0].Width
		margin = max(margin, 2*width, min(repeats, int(maxCounterPeriodS/d.Step.Seconds()))+width)
		if stop < at {
			first, at, stop = n, stop, at
		}
		next = min(next, stop)
	}
	// A node whose recording just ended has not been seen to fall silent.
	if active < 2 || next-at <= margin || first.read.to-at <= margin {
		return nil, 0, 0
	}
	silence := d.Seconds(first.read.to - at)
	endedBadly := d.job.State == record.Failed || d.job.State == record.Killed
	if !endedBadly && d.finding(Hang) == nil && silence < d.limits.HangMin.Seconds() {
		return nil, 0, 0
	}
	return first, at, d.Seconds(next - at)
}

// lastTraffic gives the bucket after a node's last traffic, and how many buckets usually repeat one reading.
// It is not known for a node that had traffic in under half of the time up to then.
func (n *fabricNode) lastTraffic() (stop, repeats int, known bool) {
	var rates []float64
	for b := n.read.from; b < n.read.to; b++ {
		if rate := n.traffic(b); rate >= minTrafficMBps {
			rates = append(rates, rate)
		}
	}
	floor := max(minTrafficMBps, stoppedShare*median(rates))
	spells := stretches(n.read, n.read.len(), func(b int) bool { return n.traffic(b) >= floor })
	if len(spells) == 0 || spells[0].len() < minReadings || 2*len(rates) < spells[0].len() {
		return 0, 0, false
	}
	return spells[0].to, n.hosts[0].Width * repeatsOf(n.hosts[0].Values[series.HostFabric]), true
}
