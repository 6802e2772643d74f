package report

import (
	"cmp"
	"slices"
	"sort"

	"github.com/gpuwrap/gpuwrap/internal/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/query"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/series"
	"github.com/gpuwrap/gpuwrap/internal/site"
)

// tally is a FleetUsage that is being added up.
type tally struct {
	FleetUsage
	util               query.Mean
	sharedS, noEnergyS float64
	last               *runs.Run
}

// add expects the parts of one run before any of the next.
func (t *tally) add(run *runs.Run, part *tally) {
	if t.last != run {
		t.last, t.RunCount = run, t.RunCount+1
	}
	t.GPUSeconds, t.MeasuredGPUSeconds, t.LostGPUSeconds = t.GPUSeconds+part.GPUSeconds, t.MeasuredGPUSeconds+part.MeasuredGPUSeconds, t.LostGPUSeconds+part.LostGPUSeconds
	t.UnpricedGPUSeconds, t.sharedS, t.noEnergyS = t.UnpricedGPUSeconds+part.UnpricedGPUSeconds, t.sharedS+part.sharedS, t.noEnergyS+part.noEnergyS
	t.util = query.Mean{Seconds: t.util.Seconds + part.util.Seconds, Weighted: t.util.Weighted + part.util.Weighted}
	t.EnergyJ, t.Cost, t.LostCost = record.AddKnown(t.EnergyJ, part.EnergyJ), record.AddKnown(t.Cost, part.Cost), record.AddKnown(t.LostCost, part.LostCost)
	for kind, seconds := range part.LostByKind {
		t.lose(kind, seconds)
	}
}

func (t *tally) lose(kind diagnose.Kind, seconds float64) {
	if t.LostByKind == nil {
		t.LostByKind = map[diagnose.Kind]float64{}
	}
	if seconds > 0 {
		t.LostByKind[kind] += seconds
	}
}

func (t *tally) usage(config site.Config) FleetUsage {
	t.lose("", 0) // an empty object, and not null
	t.GPUUtilPct, t.EnergyKWh = t.util.Value(), ratio(t.EnergyJ, new(3.6e6))
	if t.EnergyKWh != nil && config.CO2GramsPerKWh != nil {
		t.CO2Kg = new(*t.EnergyKWh * *config.CO2GramsPerKWh / 1000)
	}
	return t.FleetUsage
}

func common(a, b record.Span) record.Span {
	return record.Span{From: max(a.From, b.From), To: max(a.From, b.From, min(a.To, b.To))}
}

// spanPicker gives some of a recording's time on a GPU, on the run's timeline, and what to file it under.
type spanPicker func(m *runs.Member, position int) (key string, spans []record.Span)

func heldSpans(m *runs.Member, position int) (string, []record.Span) {
	return m.GPUs[position].UUID, []record.Span{m.Span()}
}

func measuredSpans(m *runs.Member, position int) (key string, spans []record.Span) {
	for _, span := range m.Totals.GPU(position).Spans {
		spans = append(spans, record.Span{From: span.From + m.Shift, To: span.To + m.Shift})
	}
	return m.GPUs[position].UUID, spans
}

// poweredSpans are filed by card, since each run on a slice reads the whole card's energy.
func poweredSpans(m *runs.Member, position int) (card string, spans []record.Span) {
	if m.Totals.GPU(position).EnergyJ != nil {
		_, spans = measuredSpans(m, position)
	}
	return m.GPUs[position].Card(), spans
}

func spansOf(run *runs.Run, pick spanPicker) map[string][]record.Span {
	all, ignored := map[string][]record.Span{}, run.Ignored()
	for _, m := range run.Members {
		for position, gpu := range m.GPUs {
			if key, spans := pick(m, position); !ignored[gpu.UUID] {
				all[key] = append(all[key], spans...)
			}
		}
	}
	for key, spans := range all {
		all[key] = series.Merge(spans)
	}
	return all
}

// tenants is how many runs had a GPU, from each of some moments on.
type tenants []tenantCount

type tenantCount struct {
	from  record.Time
	count int
}

// tenancy says how many runs held each GPU, and how many read each card's energy.
type tenancy struct{ held, powered map[string]tenants }

func tenancyOf(all []*runs.Run) tenancy {
	count := func(pick spanPicker) map[string]tenants {
		changes := map[string]tenants{}
		for _, run := range all {
			for key, spans := range spansOf(run, pick) {
				for _, span := range spans {
					changes[key] = append(changes[key], tenantCount{span.From, 1}, tenantCount{span.To, -1})
				}
			}
		}
		for _, list := range changes {
			slices.SortFunc(list, func(a, b tenantCount) int { return cmp.Compare(a.from, b.from) })
			for i := 1; i < len(list); i++ {
				list[i].count += list[i-1].count
			}
		}
		return changes
	}
	return tenancy{count(heldSpans), count(poweredSpans)}
}

// at gives the tenants just after a moment, and cuts until short where their number changes.
func (t tenants) at(moment, until record.Time) (count float64, to record.Time) {
	next := sort.Search(len(t), func(i int) bool { return t[i].from > moment })
	if next < len(t) {
		until = min(until, t[next].from)
	}
	if next > 0 {
		count = float64(t[next-1].count)
	}
	return count, until
}

type kindLoss struct {
	kind    diagnose.Kind
	seconds []float32
}

func lossesByTrack(findings []Finding) map[*series.Track][]kindLoss {
	losses := map[*series.Track][]kindLoss{}
	for _, finding := range findings {
		for _, loss := range finding.Losses {
			losses[loss.Track] = append(losses[loss.Track], kindLoss{finding.Kind, loss.Seconds})
		}
	}
	return losses
}

// charge cuts a track's time in the period into parts that each lie in one bin, and have one number of tenants.
func (f *fleetBuilder) charge(s *series.Series, track *series.Track, losses []kindLoss, take func(bin int, part *tally)) {
	rate, priced := f.Site.Rates.For(track.Name)
	for _, span := range track.Spans {
		for span = common(span, f.period); span.From < span.To; {
			bin := sort.Search(len(f.Trend), func(i int) bool { return f.Trend[i].To > span.From })
			holders, to := f.tenancy.held[track.UUID].at(span.From, min(span.To, f.Trend[bin].To))
			readers, to := f.tenancy.powered[track.Card()].at(span.From, to)
			part := partOf(s, track, losses, record.Span{From: span.From, To: to}, max(1, holders), max(1, readers))
			if priced {
				part.Cost, part.LostCost = new(rate*part.GPUSeconds/3600), new(rate*part.LostGPUSeconds/3600)
			} else {
				part.UnpricedGPUSeconds, f.unpriced = part.GPUSeconds, insert(f.unpriced, cmp.Or(track.Name, "unnamed"))
			}
			if holders > 1 {
				part.sharedS = part.GPUSeconds
			}
			if readers == 0 && track.Values[series.Energy] == nil {
				part.noEnergyS = part.GPUSeconds
			}
			take(bin, part)
			span.From = to
		}
	}
}

// partOf takes what a bucket has as even over its time.
func partOf(s *series.Series, track *series.Track, losses []kindLoss, span record.Span, holders, readers float64) *tally {
	part := &tally{FleetUsage: FleetUsage{GPUSeconds: span.Duration().Seconds() / holders}}
	s.Overlap(span, func(b int, seconds float64) {
		share := seconds / float64(track.Held[b])
		measured := share * float64(track.Measured[b]) / holders
		part.MeasuredGPUSeconds += measured
		if util := track.Values[series.Util].At(b); series.Known(util) {
			part.util = query.Mean{Seconds: part.util.Seconds + measured, Weighted: part.util.Weighted + util*measured}
		}
		if joules := share * track.Values[series.Energy].At(b) / readers; series.Known(joules) {
			part.EnergyJ = record.AddKnown(part.EnergyJ, &joules)
		}
		for _, loss := range losses {
			lost := share * float64(loss.seconds[b]) / holders
			part.LostGPUSeconds += lost
			part.lose(loss.kind, lost)
		}
	})
	return part
}
