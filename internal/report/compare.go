package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Comparison sets runs, or groups of them, beside the first.
type Comparison struct {
	FormatVersion int          `json:"format_version"`
	Runs          []*Run       `json:"runs"`
	Differences   []Difference `json:"differences"`
	By            *string      `json:"by"`
	Steady        bool         `json:"steady"`
	// Groups has a group for each run, unless By is set.
	Groups []Group `json:"groups"`
	// Setup is what else differed between the groups, or within one.
	Setup []Setting `json:"setup"`
	// Parameters are the arguments and labels that differed.
	Parameters []Setting `json:"parameters"`
	Checks     []Check   `json:"checks"`
	Notes      []string  `json:"notes"`
	// SlowerKernels is nil unless the baseline and another group were traced.
	SlowerKernels []SlowerKernel `json:"slower_kernels"`
	KernelNotes   []string       `json:"kernel_notes,omitempty"`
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

// Group is some runs that count as repeats of one another.
type Group struct {
	Key     string        `json:"key"`
	RunIDs  []string      `json:"run_ids"`
	Figures []GroupFigure `json:"figures"` // in the order of ComparedFigures
	Runs    []*Run        `json:"-"`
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
	{"work_per_s", func(r *Run) *float64 { return ratio(r.Work, &r.DurationS) }},
	{"work_per_j", func(r *Run) *float64 { return ratio(r.Work, r.EnergyJ) }},
}

func ratio(a, b *float64) *float64 {
	if a == nil || b == nil || *b <= 0 {
		return nil
	}
	return new(*a / *b)
}

// CompareOptions are compare's flags.
type CompareOptions struct {
	By       Grouping
	Baseline string // the key of a group; by default the first run's
	Steady   bool
	Limits   []Limit
}

// Compare takes the first run as the baseline.
func Compare(all []*Run) Comparison {
	c, _ := CompareOptions{}.Compare(all) // only a grouping or a baseline can fail
	return c
}

// Compare fails if the runs make fewer than two groups, or none is the baseline.
func (o CompareOptions) Compare(all []*Run) (Comparison, error) {
	c := Comparison{
		FormatVersion: record.FormatVersion, By: orNil(string(o.By)), Steady: o.Steady, Checks: []Check{},
		Notes: []string{},
	}
	if err := c.group(all, o); err != nil {
		return c, err
	}
	for i := range c.Groups {
		for _, figure := range ComparedFigures {
			c.Groups[i].Figures = append(c.Groups[i].Figures, summarize(figure.Key, c.values(c.Groups[i], figure)))
			if at := len(c.Groups[i].Figures) - 1; i > 0 {
				c.Groups[i].Figures[at].setAgainst(c.Groups[0].Figures[at])
			}
		}
		c.Runs = append(c.Runs, c.Groups[i].Runs...)
	}
	for _, run := range c.Runs[1:] {
		for _, figure := range ComparedFigures {
			c.Differences = append(c.Differences, figure.Difference(c.view(c.Runs[0]), c.view(run)))
		}
	}
	c.Setup, c.Parameters = setup(c.Groups), groupParameters(c.Groups)
	c.compareKernels()
	for _, limit := range o.Limits {
		c.Checks = append(c.Checks, limit.check(c.Groups)...)
	}
	for _, caveat := range c.RunCaveats() {
		c.Notes = append(c.Notes, caveat.String())
	}
	return c, nil
}

func (c *Comparison) group(all []*Run, o CompareOptions) error {
	var keys []string
	without := 0
	for _, run := range all {
		key, at := &run.RunID, -1
		if o.By != "" {
			key = o.By.keyOf(&run.Summary)
			if key == nil {
				without++
				continue
			}
			at = slices.Index(keys, *key)
		}
		if at < 0 {
			at, keys, c.Groups = len(keys), append(keys, *key), append(c.Groups, Group{Key: *key})
		}
		c.Groups[at].RunIDs, c.Groups[at].Runs = append(c.Groups[at].RunIDs, run.RunID), append(c.Groups[at].Runs, run)
	}
	if o.By != "" && len(keys) < 2 {
		return fmt.Errorf(
			"by %s, the %s make %s, and compare needs two; gpureport list --format json shows what they have", o.By,
			text.Plural(len(all), "run"), text.Plural(len(keys), "group"))
	}
	if without > 0 {
		c.Notes = append(c.Notes, fmt.Sprintf("Left out: %s with no %s.", text.Plural(without, "run"), o.By))
	}
	at, err := c.findBaseline(keys, cmp.Or(o.Baseline, keys[0]))
	if err != nil {
		return err
	}
	c.Groups = slices.Concat(c.Groups[at:at+1], c.Groups[:at], c.Groups[at+1:])
	return nil
}

// findBaseline takes a group's key, or else what one of its runs is called.
func (c *Comparison) findBaseline(keys []string, name string) (int, error) {
	if at := slices.Index(keys, name); at >= 0 {
		return at, nil
	}
	var found []string
	for _, group := range c.Groups {
		if slices.ContainsFunc(group.Runs, func(run *Run) bool { return run.isCalled(name) }) {
			found = insert(found, group.Key)
		}
	}
	switch len(found) {
	case 0:
		return 0, fmt.Errorf("the baseline %q is none of: %s", name, strings.Join(keys, ", "))
	case 1:
		return slices.Index(keys, found[0]), nil
	default:
		return 0, fmt.Errorf("the baseline %q fits %s; give one of those, or take repeats together with --by name",
			name, strings.Join(found, ", "))
	}
}

func (s *Summary) isCalled(name string) bool {
	names := []string{s.RunID, s.User + "/" + s.RunID, s.Name(), orZero(s.JobName), orZero(s.JobID)}
	if s.ArrayJobID != nil {
		names = append(names, *s.ArrayJobID+"_"+orZero(s.ArrayTaskID))
	}
	return slices.Contains(names, record.MaskName(name))
}

// view is the run or, for the steady state, a run that has only those figures. All its work counts as done then.
func (c *Comparison) view(run *Run) *Run {
	if !c.Steady {
		return run
	}
	view := &Run{Summary: Summary{RunID: run.RunID, Work: run.Work}}
	if s := run.Steady; s != nil {
		view.Usage = Usage{
			DurationS: s.DurationS, GPUSeconds: &s.GPUSeconds, GPUUtilPct: s.GPUUtilPct, EnergyJ: s.EnergyJ,
			MemUsedPeakMiB: s.MemUsedPeakMiB,
		}
		view.SMActivePct, view.PowerW = s.SMActivePct, s.PowerW
	}
	return view
}

func (c *Comparison) values(g Group, figure Compared) (known []float64) {
	for _, run := range g.Runs {
		if value := figure.Of(c.view(run)); value != nil && (!c.Steady || run.Steady != nil) {
			known = append(known, *value)
		}
	}
	return known
}

// Difference is unknown wherever either side is.
func (f Compared) Difference(baseline, run *Run) Difference {
	d := Difference{RunID: run.RunID, Metric: f.Key, Value: f.Of(run), Baseline: f.Of(baseline)}
	d.Change, d.ChangePct = change(d.Baseline, d.Value)
	return d
}

func change(baseline, value *float64) (by, pct *float64) {
	if value != nil && baseline != nil {
		by = new(*value - *baseline)
		if *baseline != 0 {
			pct = new(*by / *baseline * 100)
		}
	}
	return by, pct
}
