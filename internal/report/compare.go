package report

import "github.com/gpuwrap/gpuwrap/internal/record"

// Comparison sets runs beside the first.
type Comparison struct {
	FormatVersion int          `json:"format_version"`
	Runs          []*Run       `json:"runs"`
	Differences   []Difference `json:"differences"`
}

// Difference is one figure of one run against the first run's. Metric is the figure's key in a run.
type Difference struct {
	RunID     string   `json:"run_id"`
	Metric    string   `json:"metric"`
	Value     *float64 `json:"value"`
	Baseline  *float64 `json:"baseline"`
	Change    *float64 `json:"change"`
	ChangePct *float64 `json:"change_pct"`
}

// Compared is a figure that compare shows.
type Compared struct {
	Key string
	Of  func(*Run) *float64
}

// ComparedFigures are in the order in which they are shown.
var ComparedFigures = []Compared{
	{"duration_s", func(r *Run) *float64 { return &r.DurationS }},
	{"gpu_seconds", func(r *Run) *float64 { return r.GPUSeconds }},
	{"gpu_util_pct", func(r *Run) *float64 { return r.GPUUtilPct }},
	{"sm_active_pct", func(r *Run) *float64 { return r.SMActivePct }},
	{"mem_used_peak_mib", func(r *Run) *float64 { return r.MemUsedPeakMiB }},
	{"power_w", func(r *Run) *float64 { return r.PowerW }},
	{"energy_j", func(r *Run) *float64 { return r.EnergyJ }},
}

// Compare takes the first run as the baseline.
func Compare(all []*Run) Comparison {
	c := Comparison{FormatVersion: record.FormatVersion, Runs: all}
	for _, run := range all[1:] {
		for _, figure := range ComparedFigures {
			c.Differences = append(c.Differences, figure.Difference(all[0], run))
		}
	}
	return c
}

// Difference is unknown wherever either side is.
func (f Compared) Difference(baseline, run *Run) Difference {
	d := Difference{RunID: run.RunID, Metric: f.Key, Value: f.Of(run), Baseline: f.Of(baseline)}
	if d.Value != nil && d.Baseline != nil {
		if d.Change = new(*d.Value - *d.Baseline); *d.Baseline != 0 {
			d.ChangePct = new(*d.Change / *d.Baseline * 100)
		}
	}
	return d
}
