package report

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/query"
	"github.com/gpuwrap/gpuwrap/internal/record"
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
