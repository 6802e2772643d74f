package report

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// TopKernels is how many kernels a run's report names, and kernelsPerRank how many each rank's row does.
const TopKernels, kernelsPerRank = 15, 5

// Kernels is what a run's GPUs were busy with while they were traced.
type Kernels struct {
	Ranks []TracedRank `json:"ranks"`
	// WaitedFor is of the last attempt that was traced.
	WaitedFor *diagnose.WaitedFor `json:"waited_for"`
	// Top is the first of All, which has the longest in sum first.
	Top []query.Kernel `json:"top_kernels"`
	All []query.Kernel `json:"-"`
}

// TracedRank is one GPU of one rank.
type TracedRank struct {
	RunID string `json:"run_id"`
	series.Traced
	Top []query.Kernel `json:"top_kernels" table:"-"`
}

// KernelReport is the result of gpureport kernels.
type KernelReport struct {
	FormatVersion int     `json:"format_version"`
	RunID         string  `json:"run_id"`
	RunName       *string `json:"run_name"`
	Kernels
	Findings []Finding `json:"findings"`
}

// HasKernels reads no rows.
func HasKernels(run *runs.Run) bool {
	return slices.ContainsFunc(run.Recordings(), func(m *runs.Member) bool {
		return m.Stored.HasStream(record.KernelsStream)
	})
}

// KernelReport selects a run and reports on its kernels, all of which are in Top. It reads no GPU rows.
func (r *Reader) KernelReport(run *runs.Run) (*KernelReport, error) {
	result := &KernelReport{
		FormatVersion: record.FormatVersion, RunID: run.ID, RunName: orNil(run.First().RunName),
		Kernels: Kernels{Ranks: []TracedRank{}, Top: []query.Kernel{}}, Findings: []Finding{},
	}
	if !HasKernels(run) {
		return result, nil
	}
	if err := r.Select([]*runs.Run{run}, runs.NeedSummaries); err != nil {
		return nil, err
	}
	traced, err := r.tracedAttempts()
	if err != nil {
		return nil, err
	}
	kernels, err := r.kernels(run, traced[0])
	if kernels == nil {
		return result, err
	}
	result.Kernels = *kernels
	result.Top = result.All
	for _, attempt := range traced[0] {
		result.Findings = append(result.Findings, diagnose.ExamineKernels(attempt)...)
	}
	return result, nil
}

// tracedAttempts has the traced GPUs of each attempt of each selected run.
func (r *Reader) tracedAttempts() ([][][]series.Traced, error) {
	if err := r.UseStream(record.KernelsStream); err != nil {
		return nil, err
	}
	gpus, err := r.TracedGPUs()
	all := make([][][]series.Traced, len(r.selected))
	for i, run := range r.selected {
		attempts := run.Attempts()
		all[i] = make([][]series.Traced, len(attempts))
		for ; len(gpus) > 0 && gpus[0].Run == i; gpus = gpus[1:] {
			at := max(0, slices.IndexFunc(attempts, func(a runs.Attempt) bool { return a.Number == gpus[0].Attempt }))
			all[i][at] = append(all[i][at], gpus[0].Traced)
		}
	}
	return all, err
}

// addTraced gives the rules the kernels. readings has the series of each attempt of each selected run.
func (r *Reader) addTraced(readings [][]*series.Series) error {
	if !slices.ContainsFunc(r.selected, HasKernels) {
		return nil
	}
	all, err := r.tracedAttempts()
	for i, attempts := range all {
		for j, traced := range attempts {
			readings[i][j].Traced = traced
		}
	}
	return err
}

// kernelsOf takes the selected run, and is nil if it was not traced.
func (r *Reader) kernelsOf(run *runs.Run) (*Kernels, error) {
	if !HasKernels(run) {
		return nil, nil
	}
	traced, err := r.tracedAttempts()
	if err != nil {
		return nil, err
	}
	return r.kernels(run, traced[0])
}

func (r *Reader) kernels(run *runs.Run, attempts [][]series.Traced) (*Kernels, error) {
	result := &Kernels{All: []query.Kernel{}}
	positions := map[tracedKey]int{}
	for _, traced := range attempts {
		for _, gpu := range traced {
			positions[keyOfTraced(gpu)] = len(result.Ranks)
			result.Ranks = append(result.Ranks, TracedRank{run.ID, gpu, []query.Kernel{}})
		}
		if len(traced) > 0 {
			result.WaitedFor = diagnose.FindWaitedFor(traced)
		}
	}
	if len(result.Ranks) == 0 {
		return nil, nil
	}
	ofRun, err := r.Kernels(0)
	if err != nil {
		return nil, err
	}
	for _, row := range ofRun {
		result.All = append(result.All, row.Kernel)
	}
	result.Top = result.All[:min(len(result.All), TopKernels)]
	ofGPUs, err := r.Kernels(kernelsPerRank)
	for _, row := range ofGPUs {
		rank := &result.Ranks[positions[keyOfTraced(row.Traced)]]
		rank.Top = append(rank.Top, row.Kernel)
	}
	return result, err
}

type tracedKey struct {
	attempt, rank, device int
	node, uuid            string
}

func keyOfTraced(t series.Traced) tracedKey {
	return tracedKey{t.Attempt, t.Rank, orZero(t.Device), orZero(t.Node), orZero(t.UUID)}
}
