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
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// A place is named if it has this share of at least minSamples. A second one needs less.
	minSamples                  = 5
	minPlacePct, minRunnerUpPct = 25, 15
)

// In these kinds the ranks are stuck, or the GPUs waited throughout, or only now and then.
var (
	stuckKinds        = []diagnose.Kind{diagnose.Hang, diagnose.NoProgress}
	idleKinds         = []diagnose.Kind{diagnose.SlowStart, diagnose.IdleTail}
	intermittentKinds = append([]diagnose.Kind{diagnose.PeriodicStalls, diagnose.LowUtilization}, causeKinds...)
	causeKinds        = []diagnose.Kind{diagnose.CPUStarved, diagnose.IOBound}
)

// addStacks tells findings where the job's code was. readings has each attempt's series.
func (r *Reader) addStacks(run *runs.Run, readings []*series.Series, findings []Finding) error {
	if !slices.ContainsFunc(run.Members, hasStacks) {
		return nil
	}
	attempts := run.Attempts()
	for i := range findings {
		f := &findings[i]
		at := slices.IndexFunc(attempts, func(a runs.Attempt) bool { return a.Number == f.Attempt })
		if at < 0 || !slices.Contains(slices.Concat(stuckKinds, idleKinds, intermittentKinds), f.Kind) {
			continue
		}
		if err := r.explain(run, f, spansOf(f, findings, readings[at])); err != nil {
			return err
		}
	}
	return nil
}

func hasStacks(m *runs.Member) bool { return m.Stored.HasStream(record.StacksStream) }

func isCompleted(m *runs.Member) bool { return m.State == record.Completed }

func (r *Reader) explain(run *runs.Run, f *Finding, lost []record.Span) error {
	if len(lost) == 0 {
		return nil
	}
	if err := r.useStacks(); err != nil {
		return err
	}
	if slices.Contains(stuckKinds, f.Kind) || f.Kind == diagnose.IdleTail {
		explained, err := r.addGroups(run, f, record.Span{From: lost[0].From, To: lost[len(lost)-1].To})
		if explained || err != nil {
			return err
		}
	}
	return r.addPlaces(run, f, lost)
}

// spansOf is the time that a finding is about. Stalls may have given their losses to the finding of their cause.
func spansOf(f *Finding, findings []Finding, s *series.Series) []record.Span {
	if f.Kind == diagnose.NoProgress && f.Since != nil {
		stopped := time.Duration(f.Figures["stopped_s"] * float64(time.Second))
		return []record.Span{{From: *f.Since, To: f.Since.Add(stopped)}}
	}
	losses := f.Losses
	for _, other := range findings {
		isCause := other.Attempt == f.Attempt && slices.Contains(causeKinds, other.Kind)
		if isCause && f.Kind == diagnose.PeriodicStalls {
			losses = slices.Concat(losses, other.Losses)
		}
	}
	return lostSpans(s, losses)
}

// lostSpans is when any GPU lost time.
func lostSpans(s *series.Series, losses []diagnose.Loss) (spans []record.Span) {
	for b := range s.Len {
		lost := func(loss diagnose.Loss) bool { return b < len(loss.Seconds) && loss.Seconds[b] > 0 }
		if slices.ContainsFunc(losses, lost) {
			spans = append(spans, record.Span{From: s.Time(b), To: s.Time(b + 1)})
		}
	}
	return series.Merge(spans)
}

// addGroups says where each rank was. Idle GPUs get that only if some rank waits for its peers: a hang, on a backend
// that does not spin.
func (r *Reader) addGroups(run *runs.Run, f *Finding, during record.Span) (added bool, err error) {
	processes, err := r.processStacks(run, during, true)
	if err != nil {
		return false, err
	}
	groups := groupStacks(processes)
	waits := slices.ContainsFunc(groups, func(g StackGroup) bool { return g.WaitsForPeers })
	if len(groups) == 0 || !slices.Contains(stuckKinds, f.Kind) && !waits {
		return false, nil
	}
	f.Message += " Stacks: " + describeGroups(groups) + "."
	if missing := missingRanks(run, processes[0].At, processes); len(missing) > 0 {
		f.Message += " No stack came from rank " + text.Ranges(missing) + "."
	}
	whole := "For full stacks, run " + text.ShellJoin("gpureport", "stacks", run.ID) + ". "
	if suspect := suspectAmong(groups); suspect != nil {
		whole = fmt.Sprintf("Find out why %s. %s", suspect.clause(suspect.Who()), whole)
		putFirst(f, suspect)
	}
	if f.Kind == diagnose.IdleTail && !slices.ContainsFunc(run.Members, isCompleted) {
		f.Advice = "Set a timeout on collectives, so that a hang ends the job."
	}
	f.Advice = whole + f.Advice
	status, err := r.LastNCCL(during)
	f.Message = strings.TrimSpace(f.Message + " " + DescribeNCCL(status, namedGroups))
	return true, err
}

// suspectAmong is the smallest group that the rest may be waiting for, or nil.
func suspectAmong(groups []StackGroup) *StackGroup {
	at := slices.IndexFunc(groups, func(g StackGroup) bool { return !g.WaitsForPeers })
	switch {
	case len(groups) < 2:
		return nil
	case at >= 0 && (groups[at].Odd || groups[0].WaitsForPeers):
		return &groups[at]
	case groups[0].Odd:
		return &groups[0]
	default:
		return nil
	}
}

// putFirst moves the suspect's GPUs to the front of the evidence.
func putFirst(f *Finding, suspect *StackGroup) {
	order := func(e diagnose.Evidence) int {
		isOn := func(p ProcessStack) bool { return p.Node == e.Node && slices.Contains(e.Ranks, p.Rank) }
		if slices.ContainsFunc(suspect.Processes, isOn) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(f.Evidence, func(a, b diagnose.Evidence) int { return cmp.Compare(order(a), order(b)) })
	f.GPUs = f.GPUs[:0]
	for _, evidence := range f.Evidence {
		f.GPUs = append(f.GPUs, evidence.UUID)
	}
}

// addPlaces says where the workers were while the finding's GPUs waited. Where waits are too short for the readings
// to tell, it can only say where all their time went.
func (r *Reader) addPlaces(run *runs.Run, f *Finding, lost []record.Span) error {
	intermittent := slices.Contains(intermittentKinds, f.Kind)
	filter := query.PlaceFilter{Spans: lost, Recordings: recordingsOf(run, f.GPUs), WaitingOnly: intermittent, Limit: 2}
	places, err := r.clearPlaces(filter)
	whole := "the waiting"
	if err == nil && len(places) == 0 && intermittent {
		filter.Spans, filter.WaitingOnly = []record.Span{{From: lost[0].From, To: lost[len(lost)-1].To}}, false
		places, err = r.clearPlaces(filter)
		whole = "the workers' time"
	}
	if len(places) == 0 {
		return err
	}
	top := places[0]
	f.Message += fmt.Sprintf(" %s of %s was %s", text.Percent(top.TimePct), whole,
		describePlace(top.Function, top.Location))
	if len(places) > 1 && places[1].TimePct >= minRunnerUpPct {
		f.Message += fmt.Sprintf(", and %s %s", text.Percent(places[1].TimePct),
			describePlace(places[1].Function, places[1].Location))
	}
	f.Message += fmt.Sprintf(" (of %s).", text.Plural(top.OfSamples, "stack sample"))
	f.Figures["stack_pct"], f.Figures["stack_samples"] = top.TimePct, float64(top.OfSamples)
	return nil
}

// clearPlaces is empty unless a line, or else a function, stands out.
func (r *Reader) clearPlaces(filter query.PlaceFilter) ([]query.Place, error) {
	for _, filter.ByFile = range []bool{false, true} {
		places, err := r.Places(filter)
		if err != nil || len(places) == 0 || places[0].OfSamples < minSamples {
			return nil, err
		}
		if places[0].TimePct >= minPlacePct {
			return places, nil
		}
	}
	return nil, nil
}

func recordingsOf(run *runs.Run, uuids []string) (ids []string) {
	wanted := map[string]bool{}
	for _, uuid := range uuids {
		wanted[uuid] = true
	}
	for _, m := range run.Members {
		if slices.ContainsFunc(m.GPUs, func(gpu record.GPU) bool { return wanted[gpu.UUID] }) {
			ids = append(ids, m.RecordingID)
		}
	}
	return ids
}
