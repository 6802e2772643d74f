package report

import (
	"iter"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// batches divides runs into groups that one scan can hold.
func batches(all []*runs.Run) iter.Seq[[]*runs.Run] {
	return func(yield func([]*runs.Run) bool) {
		from, cells, recordings := 0, 0, 0
		for i, run := range all {
			cells, recordings = cells+cellsOf(run), recordings+len(run.Members)
			if i < len(all)-1 && cells < batchCells && recordings < batchRecordings {
				continue
			}
			if !yield(all[from : i+1]) {
				return
			}
			from, cells, recordings = i+1, 0, 0
		}
	}
}

// eachSeries visits some runs in order, with a series for each attempt.
func (r *Reader) eachSeries(selected []*runs.Run, visit func(*runs.Run, []*series.Series)) error {
	for batch := range batches(selected) {
		readings, err := r.Series(batch)
		if err != nil {
			return err
		}
		for i, run := range batch {
			visit(run, readings[i])
		}
	}
	return nil
}

// Findings gives each run's findings, the costliest first. It is quicker than Run for many runs.
func (r *Reader) Findings(selected []*runs.Run, limits diagnose.Thresholds) (all [][]Finding, err error) {
	err = r.eachSeries(selected, func(run *runs.Run, readings []*series.Series) {
		findings := []Finding{}
		for i, attempt := range run.Attempts() {
			for _, finding := range Examine(run, attempt, readings[i], limits).Findings {
				finding.Losses = nil // they would keep every run's series in memory
				findings = append(findings, finding)
			}
		}
		diagnose.Rank(findings)
		all = append(all, findings)
	})
	return all, err
}

// FindingRow is a row of the findings view.
type FindingRow struct {
	RunID     string  `json:"run_id"`
	User      string  `json:"user"`
	Account   *string `json:"account"`
	Partition *string `json:"partition"`
	Finding
	// Evidence hides the finding's own, which is too deep for a table.
	Evidence []struct{} `json:"-"`
}

// FindingRows has a row for each finding in each attempt of some runs.
func (r *Reader) FindingRows(selected []*runs.Run, limits diagnose.Thresholds) (rows []FindingRow, err error) {
	all, err := r.Findings(selected, limits)
	for i, findings := range all {
		run := selected[i]
		account := orNil(run.Fact(func(f *record.Facts) string { return f.Account }))
		partition := orNil(run.Fact(func(f *record.Facts) string { return f.Partition }))
		for _, finding := range findings {
			rows = append(rows, FindingRow{run.ID, run.First().User, account, partition, finding, nil})
		}
	}
	return rows, err
}
