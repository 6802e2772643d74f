package report

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/query"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/sacct"
	"github.com/gpuwrap/gpuwrap/internal/series"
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
	// The runs share this many buckets, so that a large fleet is read more coarsely than show reads one run.
	fleetCells, fewestFleetBuckets = 1 << 20, 96
	// One scan takes at most this many buckets and recordings, unless a single run has more.
	batchCells, batchRecordings = 1 << 18, 1000
	mostWorstRuns               = 10
)

// fleetBuilder adds up runs.
type fleetBuilder struct {
	FleetOptions
	Fleet
	period   record.Span
	tenancy  tenancy
	total    tally
	groups   map[groupKey]*tally
	bins     []tally
	cards    map[string]*cardHistory
	unpriced []string
}

type groupKey struct {
	value string
	known bool
}

// BuildFleet reports on the runs that pass the filter. It takes all runs, since the others may share their GPUs.
func BuildFleet(ctx context.Context, all []*runs.Run, options FleetOptions) (*Fleet, error) {
	all = runs.Filter{Since: options.Filter.Since, Until: options.Filter.Until}.Apply(all)
	picked := options.Filter.Apply(all)
	f := &fleetBuilder{FleetOptions: options, period: periodOf(picked, options), tenancy: tenancyOf(all), groups: map[groupKey]*tally{}, cards: map[string]*cardHistory{}}
	f.Fleet = Fleet{FormatVersion: record.FormatVersion, Since: f.period.From, Until: f.period.To, By: string(options.By), Currency: orNil(options.Site.Currency),
		Groups: []FleetGroup{}, WorstRuns: []FleetRun{}, Trend: binsOf(f.period, options.Now.Location()), Notes: []string{}}
	f.bins = make([]tally, len(f.Trend))
	gpus, total := make([]int, len(picked)), 1
	for i, run := range picked {
		gpus[i] = len(spansOf(run, heldSpans))
		total += gpus[i]
	}
	resolution := query.Resolution{Buckets: min(query.Fine.Buckets, max(fewestFleetBuckets, fleetCells/total)), Cells: query.Fine.Cells}
	for from, to := 0, 0; from < len(picked); from = to {
		for cells, recordings := 0, 0; to < len(picked) && cells < batchCells && recordings < batchRecordings; to++ {
			cells, recordings = cells+gpus[to]*resolution.Buckets, recordings+len(picked[to].Members)
		}
		if err := f.addBatch(ctx, picked[from:to], resolution); err != nil {
			return nil, err
		}
	}
	if options.Allocations != nil {
		f.Accounting = account(options.Allocations, all, f.period)
	}
	f.finish()
	return &f.Fleet, nil
}

func periodOf(picked []*runs.Run, options FleetOptions) record.Span {
	var spans []record.Span
	for _, run := range picked {
		spans = append(spans, run.Span())
	}
	for _, allocation := range options.Allocations {
		spans = append(spans, allocation.Span)
	}
	period := record.Span{From: record.TimeOf(options.Now), To: record.TimeOf(options.Now)}
	if spans = series.Merge(spans); len(spans) > 0 {
		period = record.Span{From: spans[0].From, To: spans[len(spans)-1].To}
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

func (f *fleetBuilder) addBatch(ctx context.Context, batch []*runs.Run, resolution query.Resolution) error {
	db, err := query.Open(ctx, batch)
	if err != nil {
		return err
	}
	defer db.Close()
	readings, err := db.Series(batch, resolution)
	if err != nil {
		return err
	}
	for i, run := range batch {
		f.addRun(run, readings[i])
	}
	return nil
}

func (f *fleetBuilder) addRun(run *runs.Run, readings []*series.Series) {
	summary, _ := newLedger(run, nil).summary()
	var own tally
	for i, attempt := range run.Attempts() {
		findings := Examine(run, attempt, readings[i], f.Site.Thresholds).Findings
		losses := lossesByTrack(findings)
		for _, track := range readings[i].Tracks {
			group := f.groupOf(&summary, track)
			f.charge(readings[i], track, losses[track], func(bin int, part *tally) {
				if f.groups[group] == nil {
					f.groups[group] = &tally{}
				}
				for _, t := range []*tally{&own, &f.total, f.groups[group], &f.bins[bin]} {
					t.add(run, part)
				}
			})
		}
		if common(attempt.Span, f.period).Duration() > 0 {
			f.noteCards(run, readings[i], findings)
		}
	}
	if own.LostGPUSeconds > 0 {
		cause := slices.MaxFunc(diagnose.Kinds, func(a, b diagnose.Kind) int { return cmp.Compare(own.LostByKind[a], own.LostByKind[b]) })
		f.WorstRuns = append(f.WorstRuns, FleetRun{RunID: run.ID, Name: orNil(summary.Name()), User: summary.User, Cause: cause, FleetUsage: own.usage(f.Site)})
	}
}

func (f *fleetBuilder) groupOf(summary *Summary, track *series.Track) groupKey {
	key := f.FleetOptions.By.keyOf(summary)
	if byTrack, ok := map[Grouping]string{ByNode: track.Node, "card": track.Name}[f.FleetOptions.By]; ok {
		key = orNil(byTrack)
	}
	return groupKey{*cmp.Or(key, new("")), key != nil}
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
	slices.SortStableFunc(f.WorstRuns, func(a, b FleetRun) int { return byWaste(a.FleetUsage, b.FleetUsage) })
	f.WorstRuns, f.Cards = f.WorstRuns[:min(len(f.WorstRuns), mostWorstRuns)], f.suspectCards()
	for i := range f.Trend {
		f.Trend[i].FleetUsage = f.bins[i].usage(f.Site)
	}
	note := func(holds bool, format string, args ...any) {
		if holds {
			f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
		}
	}
	note(f.total.sharedS > 0, "Runs shared GPUs for %s GPU-hours, which are divided equally among them.", text.Hours(f.total.sharedS))
	note(f.Total.EnergyJ != nil && f.total.noEnergyS > 0, "Energy and CO2 leave out %s GPU-hours with no reading of power.", text.Hours(f.total.noEnergyS))
	note(len(f.Site.Rates) > 0 && len(f.unpriced) > 0, "The cost leaves out %s GPU-hours on cards with no rate: %s.", text.Hours(f.Total.UnpricedGPUSeconds), strings.Join(f.unpriced, ", "))
}
