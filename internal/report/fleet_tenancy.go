package report

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
)

// tenants is how many runs had a GPU over time.
type tenants struct {
	// spans has them all, until count has found where they overlap.
	spans  []record.Span
	counts []tenantCount // none if they never do, as on most GPUs
}

type tenantCount struct {
	from  record.Time
	count int
}

func (t *tenants) count() {
	overlap := false
	for i := 1; i < len(t.spans) && !overlap; i++ {
		overlap = t.spans[i].From < t.spans[i-1].To
	}
	if !overlap {
		return
	}
	for _, span := range t.spans {
		t.counts = append(t.counts, tenantCount{span.From, 1}, tenantCount{span.To, -1})
	}
	slices.SortFunc(t.counts, func(a, b tenantCount) int { return cmp.Compare(a.from, b.from) })
	for i := 1; i < len(t.counts); i++ {
		t.counts[i].count += t.counts[i-1].count
	}
}

// at gives the tenants just after a moment, but at least one, and cuts until short where their number changes.
func (t *tenants) at(moment, until record.Time) (count float64, to record.Time) {
	if t.counts == nil {
		return 1, until
	}
	next, _ := slices.BinarySearchFunc(t.counts, moment+1, func(c tenantCount, from record.Time) int { return cmp.Compare(c.from, from) })
	if next < len(t.counts) {
		until = min(until, t.counts[next].from)
	}
	if next > 0 {
		count = float64(t.counts[next-1].count)
	}
	return max(1, count), until
}

// cover is how much of a span has any tenant.
func (t *tenants) cover(span record.Span) (seconds float64) {
	if t.counts == nil {
		first, _ := slices.BinarySearchFunc(t.spans, span.From, func(s record.Span, from record.Time) int { return cmp.Compare(s.To, from) })
		for i := first; i < len(t.spans) && t.spans[i].From < span.To; i++ {
			seconds += common(span, t.spans[i]).Duration().Seconds()
		}
		return seconds
	}
	first, _ := slices.BinarySearchFunc(t.counts, span.From, func(c tenantCount, from record.Time) int { return cmp.Compare(c.from, from) })
	for i := max(1, first); i < len(t.counts) && t.counts[i-1].from < span.To; i++ {
		if t.counts[i-1].count > 0 {
			seconds += common(span, record.Span{From: t.counts[i-1].from, To: t.counts[i].from}).Duration().Seconds()
		}
	}
	return seconds
}

// device is a GPU or a card, over all the runs.
type device struct {
	uuid   string
	number int
	card   *device
	// held is by the runs that had it, and powered by those that read its energy.
	held, powered tenants
	history       cardHistory
}

// tenancy knows each run's devices, in the order of its holdings.
type tenancy struct {
	byUUID map[string]*device
	ofRun  [][]*device
}

func tenancyOf(all []*runs.Entry) tenancy {
	t := tenancy{map[string]*device{}, make([][]*device, len(all))}
	named := func(uuid string) *device {
		d := t.byUUID[uuid]
		if d == nil {
			d = &device{uuid: uuid, number: len(t.byUUID)}
			d.card, t.byUUID[uuid] = d, d
		}
		return d
	}
	var u runUsage
	var spare []*device
	for i, entry := range all {
		u.decodeHoldings(entry.Usage)
		if len(spare) < len(u.holdings) {
			spare = make([]*device, len(u.holdings)+4096)
		}
		t.ofRun[i], spare = spare[:len(u.holdings)], spare[len(u.holdings):]
		for at := range u.holdings {
			h := &u.holdings[at]
			d := named(h.uuid)
			if h.card != h.uuid {
				d.card = named(h.card)
			}
			t.ofRun[i][at], d.held.spans, d.card.powered.spans = d, append(d.held.spans, h.held...), append(d.card.powered.spans, h.powered...)
		}
	}
	for _, d := range t.byUUID {
		d.held.count()
		d.powered.count()
	}
	return t
}
