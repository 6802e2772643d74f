package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Run selects a run and reports on it. With buckets above 0, its GPUs get timelines of at most that length.
func (r *Reader) Run(run *runs.Run, buckets int, limits diagnose.Thresholds) (*Run, error) {
	times, err := r.selectRun(run)
	if err != nil {
		return nil, err
	}
	all, err := r.ScanSeries(query.Fine, times != nil)
	if err != nil {
		return nil, err
	}
	result, err := r.describe(run, times)
	if err != nil {
		return nil, err
	}
	if err := r.AddHosts(all); err != nil {
		return nil, err
	}
	if err := r.addTraced(all); err != nil {
		return nil, err
	}
	results, err := r.Diagnose(run, all[0], limits)
	if err != nil {
		return nil, err
	}
	result.Steady, err = r.steady(all[0], result.judge(run, all[0], results))
	if err != nil {
		return nil, err
	}
	if buckets > 0 {
		result.addTimelines(run, all[0], buckets)
	}
	return result, r.addStacks(run, all[0], result.Findings)
}

// RunFigures is Run without what rests on its course over time: the verdict, findings, steady state and timelines.
func (r *Reader) RunFigures(run *runs.Run) (*Run, error) {
	times, err := r.selectRun(run)
	if err != nil {
		return nil, err
	}
	if err := r.Scan(times != nil); err != nil {
		return nil, err
	}
	result, err := r.describe(run, times)
	if err != nil {
		return nil, err
	}
	result.Verdict.Skipped = true
	for i, attempt := range run.Attempts() {
		result.Attempts[i].Verdict.Skipped = true
		result.explain(i, failureOf(run, attempt, nil))
	}
	return result, nil
}

// selectRun returns the run's phases, if it has any.
func (r *Reader) selectRun(run *runs.Run) ([]runs.PhaseTime, error) {
	times := run.PhaseTimes()
	if len(times) < 2 {
		times = nil
	}
	return times, r.Select([]*runs.Run{run}, runs.NeedRows)
}

// describe gives the figures of the run that was scanned.
func (r *Reader) describe(run *runs.Run, times []runs.PhaseTime) (*Run, error) {
	figures, err := r.Figures(query.OfRun, query.OfAttempt, query.OfGPU, query.OfIgnoredGPU, query.OfPhase)
	if err != nil {
		return nil, err
	}
	hosts, err := r.hosts()
	if err != nil {
		return nil, err
	}
	hostUse, err := r.HostUse()
	if err != nil {
		return nil, err
	}
	l := newRunFigures(0, run, figures)
	result := &Run{
		Activity: l.of(query.OfRun, "").Activity, Host: hosts[l.part(query.OfRun, "")], HostUse: hostUse,
		GPUs: l.gpus(), IgnoredGPUs: l.ignoredGPUs(), Events: events(run), Phases: l.phases(times),
	}
	result.Kernels, err = r.kernelsOf(run)
	if err != nil {
		return nil, err
	}
	result.Summary, result.Attempts = l.summary()
	result.Notes = notes(run, result)
	return result, nil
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
			all = append(all, Event{
				At: e.At + m.Shift, Kind: e.Kind, Cause: e.Cause, Node: m.Node, TaskRank: m.TaskRank,
				UUID: orNil(e.UUID), Code: orNil(e.Code), Message: e.Message,
			})
		}
	}
	slices.SortStableFunc(all, func(a, b Event) int { return cmp.Compare(a.At, b.At) })
	// Every rank that shares a GPU hears of its Xid, each at its next tick.
	return slices.DeleteFunc(all, func(e Event) bool {
		if e.Kind != record.EventXid || e.UUID == nil || e.Code == nil {
			return false
		}
		key := xid{*e.UUID, *e.Code}
		if last, seen := lastXid[key]; seen && last.TaskRank != e.TaskRank &&
			e.At.Sub(last.At) < 2*max(time.Second, run.First().Interval()) {
			return true
		}
		lastXid[key] = e
		return false
	})
}

func (l runFigures) phases(times []runs.PhaseTime) []Phase {
	all := []Phase{}
	for _, t := range times {
		f := l.of(query.OfPhase, t.Name)
		phase := Phase{
			Name: orNil(t.Name), Count: t.Count, DurationS: t.Seconds, MeasuredGPUSeconds: f.MeasuredS, Work: t.Work,
			GPUUtilPct: f.GPUUtilPct, SMActivePct: f.SMActivePct, PowerW: f.PowerW, EnergyJ: f.EnergyJ,
		}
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
