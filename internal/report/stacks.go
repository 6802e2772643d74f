package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// Stacks that are this close in time are of one moment: a round of samples takes about as long.
	oneMoment    = 90 * time.Second
	listedPlaces = 10
)

// Stacks is where a run's processes were at one moment, and where its workers' time went.
type Stacks struct {
	RunID string       `json:"run_id"`
	State record.State `json:"state"`
	// Capture is nil for a run that has no stacks.
	Capture *query.Capture `json:"capture"`
	// OffsetS is the capture's time from the start of the run.
	OffsetS float64 `json:"-"`
	Summary string  `json:"summary"`
	// Groups has the workers first, and of those the odd ones.
	Groups []StackGroup `json:"groups"`
	// MissingRanks were recorded then, and gave no stack.
	MissingRanks []int         `json:"missing_ranks"`
	NCCL         *query.NCCL   `json:"nccl"`
	Places       []query.Place `json:"places"`
	// Unasked is set if no recording is a wrapper's.
	Unasked bool `json:"-"`
}

// ProcessStack is one process in a capture. Its rank is the one that a launcher gave it, or else its wrapper's.
type ProcessStack struct {
	Rank int    `json:"rank"`
	Node string `json:"node"`
	query.Stack
}

// Stacks reports on the last capture within a span, or on the last samples if there is none.
func (r *Reader) Stacks(run *runs.Run, within record.Span) (*Stacks, error) {
	attempts := run.Attempts()
	result := &Stacks{
		RunID: run.ID, Groups: []StackGroup{}, MissingRanks: []int{}, Places: []query.Place{},
		Unasked: !slices.ContainsFunc(run.Members, func(m *runs.Member) bool { return m.Source == record.SourceWrap }),
	}
	result.State, _ = attempts[len(attempts)-1].Outcome()
	if err := r.Select([]*runs.Run{run}, runs.NeedRows); err != nil {
		return nil, err
	}
	if err := r.useStacks(); err != nil {
		return nil, err
	}
	capture, err := r.LastCapture(within)
	if capture == nil {
		return result, err
	}
	result.Capture, result.OffsetS = capture, capture.At.Sub(run.Span().From).Seconds()
	moment := momentOf(capture, within)
	processes, err := r.processStacks(run, moment, false)
	if err != nil {
		return nil, err
	}
	result.Groups, result.MissingRanks = groupStacks(processes), missingRanks(run, capture.At, processes)
	result.Summary = describeGroups(result.Groups)
	result.NCCL, err = r.LastNCCL(moment)
	if err != nil {
		return nil, err
	}
	places, err := r.Places(query.PlaceFilter{Spans: []record.Span{run.Span()}, Limit: listedPlaces})
	result.Places = append(result.Places, places...)
	return result, err
}

// momentOf is the time in which the other ranks' stacks show the same state of affairs as a capture.
func momentOf(capture *query.Capture, within record.Span) record.Span {
	before := oneMoment
	if capture.WaitedS != nil {
		before = time.Duration(*capture.WaitedS * float64(time.Second))
	}
	return record.Span{From: max(within.From, capture.At.Add(-before)), To: min(within.To, capture.At.Add(oneMoment))}
}

func (r *Reader) useStacks() error {
	if r.streams[record.StacksStream] {
		return nil
	}
	if err := r.UseStream(record.StacksStream); err != nil {
		return err
	}
	return r.PlaceStacks()
}

func (r *Reader) processStacks(run *runs.Run, span record.Span, workersOnly bool) ([]ProcessStack, error) {
	rows, err := r.LastStacks(span, workersOnly)
	members := map[string]*runs.Member{}
	for _, m := range run.Members {
		members[m.RecordingID] = m
	}
	processes := make([]ProcessStack, len(rows))
	for i, row := range rows {
		m := members[row.RecordingID]
		processes[i] = ProcessStack{Rank: *cmp.Or(row.WorkerRank, &m.TaskRank), Node: m.Node, Stack: row}
	}
	slices.SortStableFunc(processes, func(a, b ProcessStack) int { return cmp.Compare(a.Rank, b.Rank) })
	return processes, err
}

func missingRanks(run *runs.Run, at record.Time, processes []ProcessStack) []int {
	answered := map[string]bool{}
	for _, p := range processes {
		answered[p.RecordingID] = true
	}
	missing := []int{}
	for _, m := range run.Members {
		recording := m.Span().From <= at && (at <= m.Span().To || m.State == record.Running)
		if recording && m.Source == record.SourceWrap && !answered[m.RecordingID] {
			missing = append(missing, m.TaskRank)
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing)
}
