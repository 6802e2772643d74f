package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/query"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/series"
)

// Build reports on the one run that db was opened on. With buckets above 0, its GPUs get timelines of at most that length.
func Build(db *query.DB, run *runs.Run, buckets int, limits diagnose.Thresholds) (*Run, error) {
	r, err := read(db, run, &query.Fine)
	if err != nil {
		return nil, err
	}
	r.Findings = []Finding{}
	r.judge(run, limits)
	if buckets > 0 {
		r.addTimelines(run, buckets)
	}
	return r, nil
}

// Figures is Build without what rests on the run's course over time: the verdict, findings, steady state and timelines.
func Figures(db *query.DB, run *runs.Run) (*Run, error) {
	r, err := read(db, run, nil)
	if err != nil {
		return nil, err
	}
	r.Verdict.Skipped = true
	for i := range r.Attempts {
		r.Attempts[i].Verdict.Skipped = true
	}
	return r, nil
}

func read(db *query.DB, run *runs.Run, resolution *query.Resolution) (*Run, error) {
	times := run.PhaseTimes()
	if len(times) < 2 {
		times = nil
	}
	readings, err := db.Read([]*runs.Run{run}, query.Wanted{Shares: true, Hosts: true, Phases: times != nil, Series: resolution})
	if err != nil {
		return nil, err
	}
	l := newLedger(run, readings.Shares)
	r := &Run{Host: meanHost(readings.Hosts), Events: events(run), Phases: phases(times, readings.Phases)}
	r.Summary, r.Attempts = l.summary()
	var all query.Figures
	for _, share := range l.shares {
		all.Add(l.figures(share))
	}
	r.Activity = activityOf(all)
	r.GPUs, r.IgnoredGPUs = l.gpus(), l.ignoredGPUs()
	r.Notes = notes(run, r)
	if resolution != nil {
		r.Series = readings.Series[0]
	}
	return r, nil
}

func activityOf(f query.Figures) Activity {
	a := Activity{PowerW: f.Power.Value(), PowerPeakW: f.PowerPeak, PowerLimitW: f.PowerLimit, SMActivePct: f.SMActive.Value(),
		TensorActivePct: f.TensorActive.Value(), MemTotalMiB: f.MemTotal, JobMemPeakMiB: f.JobMemPeak, TempPeakC: f.TempPeak}
	switch {
	case f.EnergyFromCounter && f.EnergyIntegrated:
		a.EnergyMethod = new("mixed")
	case f.EnergyFromCounter:
		a.EnergyMethod = new(record.EnergyFromCounter.String())
	case f.EnergyIntegrated:
		a.EnergyMethod = new(record.EnergyIntegrated.String())
	}
	return a
}

func meanHost(hosts map[string]query.Host) (mean query.Host) {
	ids := slices.Sorted(maps.Keys(hosts)) // in order, so that a report repeats exactly
	average := func(get func(query.Host) *float64) *float64 {
		var m query.Mean
		for _, id := range ids {
			if value := get(hosts[id]); value != nil {
				m.Seconds, m.Weighted = m.Seconds+1, m.Weighted+*value
			}
		}
		return m.Value()
	}
	for _, host := range hosts {
		mean.RSSPeakMiB = record.MaxKnown(mean.RSSPeakMiB, host.RSSPeakMiB)
	}
	mean.CPUPct = average(func(h query.Host) *float64 { return h.CPUPct })
	mean.ReadMBps = average(func(h query.Host) *float64 { return h.ReadMBps })
	mean.WriteMBps = average(func(h query.Host) *float64 { return h.WriteMBps })
	return mean
}

func events(run *runs.Run) []Event {
	all := []Event{}
	type xid struct {
		uuid string
		code int
	}
	lastXid := map[xid]Event{}
	for _, m := range run.Members {
		for _, e := range m.Events {
			all = append(all, Event{e.At + m.Shift, e.Kind, m.Node, m.TaskRank, orNil(e.UUID), orNil(e.Code), e.Message})
		}
	}
	slices.SortStableFunc(all, func(a, b Event) int { return cmp.Compare(a.At, b.At) })
	// Every rank that shares a GPU hears of its Xid, each at its next tick.
	return slices.DeleteFunc(all, func(e Event) bool {
		if e.Kind != record.EventXid || e.UUID == nil || e.Code == nil {
			return false
		}
		key := xid{*e.UUID, *e.Code}
		if last, seen := lastXid[key]; seen && last.TaskRank != e.TaskRank && e.At.Sub(last.At) < 2*max(time.Second, run.First().Interval()) {
			return true
		}
		lastXid[key] = e
		return false
	})
}

func phases(times []runs.PhaseTime, figures map[string]query.Phase) []Phase {
	all := []Phase{}
	for _, t := range times {
		phase := Phase{Name: orNil(t.Name), Count: t.Count, DurationS: t.Seconds, Phase: figures[t.Name], Work: t.Work}
		if t.Work != nil && t.Seconds > 0 {
			phase.WorkPerS = new(*t.Work / t.Seconds)
		}
		// The moment before a script's first mark is no phase.
		if t.Name != "" || t.Work != nil || phase.MeasuredGPUSeconds > 0 {
			all = append(all, phase)
		}
	}
	return all
}

// addTimelines lays the attempts end to end.
func (r *Run) addTimelines(run *runs.Run, buckets int) {
	// A bucket needs more than a tick's worth of time, or jitter would leave some empty.
	if interval := slices.MaxFunc(run.Members, func(a, b *runs.Member) int { return cmp.Compare(a.IntervalS, b.IntervalS) }).IntervalS; interval > 0 {
		buckets = max(1, min(buckets, int(r.DurationS/interval/1.2)))
	}
	width, means := time.Duration(r.DurationS*float64(time.Second))/time.Duration(buckets)+time.Microsecond, map[string][]query.Mean{}
	for i, attempt := range run.Attempts() {
		for _, track := range r.Series[i].Tracks {
			if means[track.UUID] == nil {
				means[track.UUID] = make([]query.Mean, buckets)
			}
			for at := range buckets {
				from, m := attempt.Span.From.Add(time.Duration(at)*width-attempt.Elapsed), &means[track.UUID][at]
				r.Series[i].Overlap(record.Span{From: from, To: min(from.Add(width), attempt.Span.To)}, func(b int, seconds float64) {
					if util := track.Values[series.Util].At(b); series.Known(util) {
						m.Seconds, m.Weighted = m.Seconds+seconds, m.Weighted+util*seconds
					}
				})
			}
		}
	}
	for i := range r.GPUs {
		for _, m := range means[r.GPUs[i].UUID] {
			r.GPUs[i].Timeline = append(r.GPUs[i].Timeline, m.Value())
		}
	}
}
