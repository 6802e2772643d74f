package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/analysis/site"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report/sacct"
)

// FleetOptions are fleet's flags.
type FleetOptions struct {
	// Filter picks the runs, and its Since and Until are the period. Without them, it is as long as the runs.
	Filter runs.Filter
	By     Grouping
	Site   site.Config
	// Allocations is nil without sacct's output.
	Allocations []sacct.Allocation
	SacctNotes  []string
	Now         time.Time
}

const maxWorstRuns = 10

// Fleet reports on the runs that pass the filter. It takes all runs, since the others may share their GPUs.
// A picked run that has no current usage in the summaries must have been read: see runs.Catalog.Refresh.
func (r *Reader) Fleet(all []*runs.Entry, options FleetOptions) (*Fleet, error) {
	all = runs.Filter{Since: options.Filter.Since, Until: options.Filter.Until}.Pick(all)
	return r.fleetOf(all, options.Filter.Pick(all), options, maxWorstRuns)
}

// fleetOf takes the picked runs in the order that they have in all.
func (r *Reader) fleetOf(all, picked []*runs.Entry, options FleetOptions, worstRuns int) (*Fleet, error) {
	if err := r.loadUsage(all, picked, options.Site.Thresholds); err != nil {
		return nil, err
	}
	period := periodOf(picked, options)
	question := query.FleetQuestion{
		Bins: binsOf(period, options.Now.Location()), RateOf: options.Site.Rates.For, WorstRuns: worstRuns,
	}
	for _, part := range options.By.Parts() {
		name, label, _ := strings.Cut(string(part), ":")
		question.By = append(question.By, query.GroupKey{Name: name, Label: label})
	}
	answer, err := r.DB.Fleet(question)
	if err != nil {
		return nil, err
	}
	f := &Fleet{
		FormatVersion: record.FormatVersion, Since: period.From, Until: period.To, By: string(options.By),
		Currency: orNil(options.Site.Currency), Groups: []FleetGroup{}, WorstRuns: []FleetRun{}, Trend: []FleetBin{},
		Cards: suspectCards(answer.Cards), Notes: []string{},
	}
	if options.Allocations != nil {
		f.Notes = append(f.Notes, options.SacctNotes...)
		f.Accounting, err = r.Account(allocationsIn(period, options.Allocations))
		if err != nil {
			return nil, err
		}
	}
	worst := f.take(answer, question.Bins, all, options.Site)
	summaries, err := r.List(worst)
	for i, summary := range summaries {
		f.WorstRuns[i].Name = orNil(summary.Name())
	}
	return f, err
}

// loadUsage works out what the summaries lack: for the runs that were picked from rows, and for the rest from footers.
func (r *Reader) loadUsage(all, picked []*runs.Entry, limits diagnose.Thresholds) error {
	listing := runs.ListingOf(all, picked)
	var wanted []*runs.Run
	var others Digest
	for i, entry := range all {
		switch {
		case entry.Run == nil:
		case listing.Runs[i].Picked:
			wanted = append(wanted, entry.Run)
		default:
			summary, _ := newRunFigures(0, entry.Run, nil).summary()
			others.Add(Digest{[]Summary{summary}, outlineUsage(entry.Run)})
		}
	}
	digest, err := r.Digest(wanted, limits)
	if err != nil {
		return err
	}
	digest.Add(others)
	return r.LoadListing(listing, digest.Tables())
}

func allocationsIn(period record.Span, all []sacct.Allocation) (within []query.Allocation) {
	for _, allocation := range all {
		span := common(allocation.Span, period)
		if span.Duration() <= 0 {
			continue
		}
		// 4711+1, a component of a heterogeneous job, is in the run of job 4711.
		leader, _, _ := strings.Cut(allocation.JobID, "+")
		within = append(within, query.Allocation{
			RawID: allocation.RawID, LeaderID: leader, Job: cmp.Or(allocation.RawID, allocation.JobID),
			Cluster: allocation.Cluster, From: int64(span.From), To: int64(span.To), GPUs: allocation.GPUs,
		})
	}
	return within
}

// take puts each total in its place, and returns the worst runs.
func (f *Fleet) take(
	answer query.FleetAnswer, bins []record.Span, all []*runs.Entry, config site.Config,
) []*runs.Entry {
	var worst []*runs.Entry
	f.Total = fleetUsage(query.FleetTotal{}, config)
	for _, bin := range bins {
		f.Trend = append(f.Trend, FleetBin{bin.From, bin.To, f.Total})
	}
	for _, total := range answer.Totals {
		usage := fleetUsage(total, config)
		switch total.Level {
		case query.OfFleet:
			f.Total = usage
			f.addNotes(total, answer.Unpriced, config)
		case query.OfGroup:
			group := FleetGroup{Key: joinKeys(total.Keys), Keys: map[Grouping]*string{}, FleetUsage: usage}
			for i, part := range Grouping(f.By).Parts() {
				group.Keys[part] = total.Keys[i]
			}
			f.Groups = append(f.Groups, group)
		case query.OfBin:
			f.Trend[total.Number].FleetUsage = usage
		default:
			entry := all[total.Number]
			cause := slices.MaxFunc(diagnose.Kinds, func(a, b diagnose.Kind) int {
				return cmp.Compare(usage.LostByKind[a], usage.LostByKind[b])
			})
			f.WorstRuns = append(f.WorstRuns,
				FleetRun{RunID: entry.ID, User: entry.User, Cause: cause, FleetUsage: usage})
			worst = append(worst, entry)
		}
	}
	slices.SortFunc(f.Groups, func(a, b FleetGroup) int {
		return cmp.Or(cmp.Compare(b.LostGPUSeconds, a.LostGPUSeconds), cmp.Compare(b.GPUSeconds, a.GPUSeconds),
			text.CompareNaturally(orZero(a.Key), orZero(b.Key)))
	})
	return worst
}

func fleetUsage(t query.FleetTotal, config site.Config) FleetUsage {
	u := FleetUsage{
		RunCount: t.RunCount, GPUSeconds: t.HeldS, MeasuredGPUSeconds: t.MeasuredS, GPUUtilPct: t.GPUUtilPct,
		LostGPUSeconds: t.LostS, LostByKind: map[diagnose.Kind]float64{}, EnergyJ: t.EnergyJ,
		Cost: t.Cost, LostCost: t.LostCost, UnpricedGPUSeconds: t.UnpricedS,
		FailedRunCount: t.FailedRuns, FailedGPUSeconds: t.FailedS,
		KilledRunCount: t.KilledRuns, KilledGPUSeconds: t.KilledS, StuckGPUSeconds: t.StuckS,
	}
	for kind, seconds := range t.LostByKind {
		u.LostByKind[diagnose.Kind(kind)] = seconds
	}
	if t.EnergyJ != nil {
		u.EnergyKWh = new(*t.EnergyJ / 3.6e6)
		u.PartialEnergyPct = partialPct(t.HeldS-t.NoEnergyS, t.HeldS)
	}
	if u.EnergyKWh != nil && config.CO2GramsPerKWh != nil {
		u.CO2Kg = new(*u.EnergyKWh * *config.CO2GramsPerKWh / 1000)
	}
	return u
}

func (f *Fleet) addNotes(total query.FleetTotal, unpriced []string, config site.Config) {
	note := func(format string, args ...any) { f.Notes = append(f.Notes, fmt.Sprintf(format, args...)) }
	if total.SharedS > 0 {
		note("Runs shared GPUs for %s GPU-hours, which are divided equally among them.", text.Hours(total.SharedS))
	}
	if total.StuckS > 0 {
		note("Utilization is too low, since a sensor was stuck at 0 on GPUs that were held for %s GPU-hours. "+
			"Its zeros are not counted as lost.", text.Hours(total.StuckS))
	}
	if total.EnergyJ != nil && total.NoEnergyS > 1e-6 {
		note("Energy and CO2 leave out %s GPU-hours with no reading of power.", text.Hours(total.NoEnergyS))
	}
	if len(config.Rates) > 0 && len(unpriced) > 0 {
		var models []string
		for _, model := range unpriced {
			models = insert(models, cmp.Or(model, "unnamed"))
		}
		note("The cost leaves out %s GPU-hours on cards with no rate: %s.",
			text.Hours(total.UnpricedS), strings.Join(models, ", "))
	}
}
