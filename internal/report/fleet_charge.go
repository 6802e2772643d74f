package report

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/query"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/site"
)

// tally is a FleetUsage that is being added up.
type tally struct {
	runs, lastRun                        int
	heldS, sharedS, noEnergyS, unpricedS float64
	lostS, cost, lostCost                float64
	knowsEnergy, priced                  bool
	amounts
}

// add expects the parts of one run before any of the next. Runs are numbered from 1.
func (t *tally) add(run int, part *tally) {
	if t.lastRun != run {
		t.lastRun, t.runs = run, t.runs+1
	}
	t.sum(part)
}

// merge takes in a tally of other runs.
func (t *tally) merge(other *tally) {
	t.runs += other.runs
	t.sum(other)
}

func (t *tally) sum(part *tally) {
	t.heldS, t.sharedS, t.noEnergyS, t.unpricedS = t.heldS+part.heldS, t.sharedS+part.sharedS, t.noEnergyS+part.noEnergyS, t.unpricedS+part.unpricedS
	t.lostS, t.cost, t.lostCost = t.lostS+part.lostS, t.cost+part.cost, t.lostCost+part.lostCost
	t.knowsEnergy, t.priced = t.knowsEnergy || part.knowsEnergy, t.priced || part.priced
	for i := range t.amounts {
		t.amounts[i] += part.amounts[i]
	}
}

func (t *tally) usage(config site.Config) FleetUsage {
	u := FleetUsage{RunCount: t.runs, GPUSeconds: t.heldS, MeasuredGPUSeconds: t.amounts[measuredS], LostGPUSeconds: t.lostS, UnpricedGPUSeconds: t.unpricedS,
		GPUUtilPct: query.Mean{Seconds: t.amounts[utilS], Weighted: t.amounts[utilPctS]}.Value(), LostByKind: map[diagnose.Kind]float64{}}
	for i, kind := range diagnose.Kinds {
		if seconds := t.amounts[firstLoss+i]; seconds > 0 {
			u.LostByKind[kind] = seconds
		}
	}
	if t.knowsEnergy {
		u.EnergyJ, u.EnergyKWh = new(t.amounts[energyJ]), new(t.amounts[energyJ]/3.6e6)
	}
	if t.priced {
		u.Cost, u.LostCost = new(t.cost), new(t.lostCost)
	}
	if u.EnergyKWh != nil && config.CO2GramsPerKWh != nil {
		u.CO2Kg = new(*u.EnergyKWh * *config.CO2GramsPerKWh / 1000)
	}
	return u
}

func common(a, b record.Span) record.Span {
	return record.Span{From: max(a.From, b.From), To: max(a.From, b.From, min(a.To, b.To))}
}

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

// charge cuts a track's time in the period into parts that each lie in one bin, and have one number of tenants.
func (f *fleetBuilder) charge(track *trackUsage, gpu *device, take func(bin int) *tally) {
	price := f.priceOf(track.name)
	for i := range track.stretches {
		s := &track.stretches[i]
		for span := common(s.Span, f.period); span.From < span.To; {
			bin := f.binOf(span.From)
			holders, to := gpu.held.at(span.From, min(span.To, f.Trend[bin].To))
			readers, to := gpu.card.powered.at(span.From, to)
			share, held, lost, part := float64(to-span.From)/float64(s.To-s.From), float64(to-span.From)/1e6/holders, 0.0, take(bin)
			for place, amount := range s.amounts[:s.used] {
				if place == energyJ {
					part.amounts[place] += amount * share / readers
				} else if part.amounts[place] += amount * share / holders; place >= firstLoss {
					lost += amount * share / holders
				}
			}
			part.heldS, part.lostS, part.knowsEnergy = part.heldS+held, part.lostS+lost, part.knowsEnergy || s.knowsEnergy
			if price.known {
				part.cost, part.lostCost, part.priced = part.cost+price.rate*held/3600, part.lostCost+price.rate*lost/3600, true
			} else {
				part.unpricedS, price.missed = part.unpricedS+held, true
			}
			if holders > 1 {
				part.sharedS += held
			}
			if !track.hasEnergy {
				part.noEnergyS += held - gpu.card.powered.cover(record.Span{From: span.From, To: to})/holders
			}
			span.From = to
		}
	}
}

func (f *fleetBuilder) binOf(moment record.Time) int {
	if bin := &f.Trend[f.lastBin]; moment < bin.From || moment >= bin.To {
		f.lastBin, _ = slices.BinarySearchFunc(f.Trend, moment+1, func(bin FleetBin, to record.Time) int { return cmp.Compare(bin.To, to) })
	}
	return f.lastBin
}

// price is a model's rate.
type price struct {
	rate float64
	// missed is set once a card with no rate has been charged for.
	known, missed bool
}

func (f *fleetBuilder) priceOf(model string) *price {
	p := f.prices[model]
	if p == nil {
		p = &price{}
		p.rate, p.known = f.Site.Rates.For(model)
		f.prices[model] = p
	}
	return p
}
