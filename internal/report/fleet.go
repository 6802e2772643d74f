package report

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/sacct"
	"github.com/gpuwrap/gpuwrap/internal/site"
	"github.com/gpuwrap/gpuwrap/internal/text"
)

// FleetOptions are fleet's flags.
type FleetOptions struct {
	// Filter picks the runs, and its Since and Until are the period. Without them, it is as long as the runs.
	Filter runs.Filter
	By     Grouping
	Site   site.Config
	// Allocations is nil without sacct's output.
	Allocations []sacct.Allocation
	Now         time.Time
}

const (
	mostWorstRuns = 10
	// loadedAtOnce bounds the memory for compacted runs whose rows must be read again.
	loadedAtOnce = 5000
	// fleetShards are added up side by side. Their number is fixed, so that sums round alike on every machine.
	fleetShards = 4
)

// fleetBuilder adds up runs.
type fleetBuilder struct {
	FleetOptions
	Fleet
	period  record.Span
	total   tally
	groups  map[groupKey]*tally
	bins    []tally
	lastBin int
	prices  map[string]*price
	worst   []worstRun // the worst first
	cards   cardNotes

	// Reused from run to run.
	usage     runUsage
	summaries summaryDecoder
}

type groupKey struct {
	value string
	known bool
}

type worstRun struct {
	entry *runs.Entry
	tally
}

// BuildFleet reports on the runs that pass the filter. It takes all runs, with their summaries and usage,
// since the others may share their GPUs.
func BuildFleet(ctx context.Context, catalog *runs.Catalog, all []*runs.Entry, options FleetOptions) (*Fleet, error) {
	all = runs.Filter{Since: options.Filter.Since, Until: options.Filter.Until}.Pick(all)
	picked := options.Filter.Pick(all)
	if err := completeUsage(ctx, catalog, all, picked, options.Site.Thresholds); err != nil {
		return nil, err
	}
	period, tenancy := periodOf(picked, options), tenancyOf(all)
	trend, places := binsOf(period, options.Now.Location()), make([]int, 0, len(picked))
	for i, entry := range all {
		if len(places) < len(picked) && picked[len(places)] == entry {
			places = append(places, i)
		}
	}
	var shards [fleetShards]*fleetBuilder
	var group sync.WaitGroup
	for number := range shards {
		shard := &fleetBuilder{FleetOptions: options, Fleet: Fleet{Trend: trend}, period: period, groups: map[groupKey]*tally{}, prices: map[string]*price{},
			bins: make([]tally, len(trend)), cards: cardNotes{seen: make([]cardSighting, len(tenancy.byUUID))}}
		shards[number] = shard
		group.Go(func() {
			for _, i := range places[number*len(places)/fleetShards : (number+1)*len(places)/fleetShards] {
				shard.addRun(i+1, all[i], tenancy.ofRun[i])
			}
		})
	}
	group.Wait()
	f := shards[0]
	f.Fleet = Fleet{FormatVersion: record.FormatVersion, Since: period.From, Until: period.To, By: string(options.By), Currency: orNil(options.Site.Currency),
		Groups: []FleetGroup{}, WorstRuns: []FleetRun{}, Trend: trend, Notes: []string{}}
	f.cards.enter()
	for _, later := range shards[1:] {
		f.merge(later)
	}
	if options.Allocations != nil {
		f.Accounting = account(options.Allocations, all, f.period)
	}
	f.Cards = suspectCards(tenancy)
	f.finish()
	return &f.Fleet, nil
}

func (f *fleetBuilder) merge(later *fleetBuilder) {
	f.total.merge(&later.total)
	for i := range f.bins {
		f.bins[i].merge(&later.bins[i])
	}
	for key, t := range later.groups {
		if f.groups[key] == nil {
			f.groups[key] = &tally{}
		}
		f.groups[key].merge(t)
	}
	for model, price := range later.prices {
		f.priceOf(model).missed = f.priceOf(model).missed || price.missed
	}
	for _, worst := range later.worst {
		f.rank(worst.entry, &worst.tally)
	}
	later.cards.enter()
}

// completeUsage works out what no index has: for the runs that were picked from rows, and for the rest from footers.
func completeUsage(ctx context.Context, catalog *runs.Catalog, all, picked []*runs.Entry, limits diagnose.Thresholds) error {
	basis := BasisOf(limits)
	for batch := range slices.Chunk(slices.DeleteFunc(slices.Clone(picked), basis.Holds), loadedAtOnce) {
		var entries []*runs.Entry
		var selected []*runs.Run
		for i, run := range catalog.Load(batch) {
			if batch[i].Usage = ""; run != nil {
				entries, selected = append(entries, batch[i]), append(selected, run)
			}
		}
		usage, err := readUsage(ctx, selected, limits)
		if err != nil {
			return err
		}
		for i, entry := range entries {
			entry.Usage = usage[i]
		}
	}
	for _, entry := range all {
		if entry.Usage == "" && entry.Run != nil {
			entry.Usage = usageOf(entry.Run, nil, limits).encode(basis)
		}
	}
	return nil
}

func periodOf(picked []*runs.Entry, options FleetOptions) record.Span {
	period := record.Span{From: math.MaxInt64, To: math.MinInt64}
	for _, entry := range picked {
		period = record.Span{From: min(period.From, entry.Span.From), To: max(period.To, entry.Span.To)}
	}
	for _, allocation := range options.Allocations {
		period = record.Span{From: min(period.From, allocation.From), To: max(period.To, allocation.To)}
	}
	if len(picked)+len(options.Allocations) == 0 {
		period = record.Span{From: record.TimeOf(options.Now), To: record.TimeOf(options.Now)}
	}
	if !options.Filter.Since.IsZero() {
		period = record.Span{From: record.TimeOf(options.Filter.Since), To: max(period.To, record.TimeOf(options.Now))}
	}
	if !options.Filter.Until.IsZero() {
		period.To = record.TimeOf(options.Filter.Until)
	}
	period.From = min(period.From, period.To)
	return period
}

// binsOf divides the period at whole hours, days, weeks, months or years.
func binsOf(period record.Span, zone *time.Location) []FleetBin {
	bins, day := []FleetBin{}, 24*time.Hour
	for from := period.From; from < period.To; from = bins[len(bins)-1].To {
		t := from.UTC().In(zone)
		next := time.Date(t.Year()+1, 1, 1, 0, 0, 0, 0, zone)
		switch length := period.Duration(); {
		case length <= day+time.Hour:
			next = t.Add(time.Hour - time.Duration(t.Minute()*60+t.Second())*time.Second - time.Duration(t.Nanosecond()))
		case length <= 32*day:
			next = time.Date(t.Year(), t.Month(), t.Day()+1, 0, 0, 0, 0, zone)
		case length <= 190*day:
			next = time.Date(t.Year(), t.Month(), t.Day()+7-(int(t.Weekday())+6)%7, 0, 0, 0, 0, zone)
		case length <= 1000*day:
			next = time.Date(t.Year(), t.Month()+1, 1, 0, 0, 0, 0, zone)
		}
		if !next.After(t) { // the clocks skipped midnight
			next = t.Add(time.Hour)
		}
		bins = append(bins, FleetBin{From: from, To: min(record.TimeOf(next), period.To)})
	}
	return bins
}

// addRun gathers what falls to one bin and one group before it adds that to the tallies, since most runs have one of each.
func (f *fleetBuilder) addRun(number int, entry *runs.Entry, gpus []*device) {
	var own, part tally
	var partBin int
	var partGroup, group groupKey
	flush := func() {
		if part.runs == 0 {
			return
		}
		grouped := f.groups[partGroup]
		if grouped == nil {
			grouped = &tally{}
			f.groups[partGroup] = grouped
		}
		for _, t := range [...]*tally{&own, &f.total, grouped, &f.bins[partBin]} {
			t.add(number, &part)
		}
		part = tally{}
	}
	take := func(bin int) *tally {
		if bin != partBin || group != partGroup {
			flush()
		}
		part.runs, partBin, partGroup = 1, bin, group
		return &part
	}
	group = f.groupOf(entry)
	f.usage.decodeAttempts(entry.Usage, len(gpus))
	for i := range f.usage.attempts {
		attempt := &f.usage.attempts[i]
		for t := range attempt.tracks {
			track := &attempt.tracks[t]
			switch f.FleetOptions.By {
			case ByNode:
				group = groupKey{track.node, track.node != ""}
			case byCard:
				group = groupKey{track.name, track.name != ""}
			}
			f.charge(track, gpus[track.holding], take)
		}
		if common(attempt.span, f.period).Duration() > 0 {
			f.cards.note(number, entry, attempt, gpus)
		}
	}
	if flush(); own.lostS > 0 {
		f.rank(entry, &own)
	}
}

// rank keeps the worst runs, and of two that are as bad, the earlier.
func (f *fleetBuilder) rank(entry *runs.Entry, own *tally) {
	at := len(f.worst)
	for at > 0 && cmp.Or(cmp.Compare(own.lostS, f.worst[at-1].lostS), cmp.Compare(own.heldS, f.worst[at-1].heldS)) > 0 {
		at--
	}
	if at < mostWorstRuns {
		f.worst = slices.Insert(f.worst[:min(len(f.worst), mostWorstRuns-1)], at, worstRun{entry, *own})
	}
}

// summaryOf is good for names and labels, and valid until the next call.
func (d *summaryDecoder) summaryOf(entry *runs.Entry) *Summary {
	if entry.Run == nil {
		return d.decode(entry)
	}
	summary, _ := newLedger(entry.Run, nil).summary()
	return &summary
}

func (f *fleetBuilder) groupOf(entry *runs.Entry) groupKey {
	if by := f.FleetOptions.By; by == byUser || by == ByNode || by == byCard {
		return groupKey{entry.User, entry.User != ""}
	} else if key := by.keyOf(f.summaries.summaryOf(entry)); key != nil {
		return groupKey{*key, true}
	}
	return groupKey{}
}

func byWaste(a, b FleetUsage) int {
	return cmp.Or(cmp.Compare(b.LostGPUSeconds, a.LostGPUSeconds), cmp.Compare(b.GPUSeconds, a.GPUSeconds))
}

func (f *fleetBuilder) finish() {
	f.Total = f.total.usage(f.Site)
	for _, key := range slices.SortedFunc(maps.Keys(f.groups), func(a, b groupKey) int { return text.CompareNaturally(a.value, b.value) }) {
		group := FleetGroup{FleetUsage: f.groups[key].usage(f.Site)}
		if key.known {
			group.Key = &key.value
		}
		f.Groups = append(f.Groups, group)
	}
	slices.SortStableFunc(f.Groups, func(a, b FleetGroup) int { return byWaste(a.FleetUsage, b.FleetUsage) })
	for _, worst := range f.worst {
		usage := worst.usage(f.Site)
		cause := slices.MaxFunc(diagnose.Kinds, func(a, b diagnose.Kind) int { return cmp.Compare(usage.LostByKind[a], usage.LostByKind[b]) })
		f.WorstRuns = append(f.WorstRuns, FleetRun{RunID: worst.entry.ID, Name: orNil(f.summaries.summaryOf(worst.entry).Name()), User: worst.entry.User, Cause: cause, FleetUsage: usage})
	}
	var unpriced []string
	for model, price := range f.prices {
		if price.missed {
			unpriced = insert(unpriced, cmp.Or(model, "unnamed"))
		}
	}
	for i := range f.Trend {
		f.Trend[i].FleetUsage = f.bins[i].usage(f.Site)
	}
	note := func(holds bool, format string, args ...any) {
		if holds {
			f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
		}
	}
	note(f.total.sharedS > 0, "Runs shared GPUs for %s GPU-hours, which are divided equally among them.", text.Hours(f.total.sharedS))
	note(f.Total.EnergyJ != nil && f.total.noEnergyS > 1e-6, "Energy and CO2 leave out %s GPU-hours with no reading of power.", text.Hours(f.total.noEnergyS))
	note(len(f.Site.Rates) > 0 && len(unpriced) > 0, "The cost leaves out %s GPU-hours on cards with no rate: %s.", text.Hours(f.Total.UnpricedGPUSeconds), strings.Join(unpriced, ", "))
}
