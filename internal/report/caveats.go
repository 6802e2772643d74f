package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// maxNamedRuns keeps a caveat about a whole sweep to a few lines.
const maxNamedRuns = 8

// Caveat is a reason to doubt a comparison. Its text names the runs that it is about.
type Caveat struct {
	Text string
	Runs []*Run
}

var settingWords = strings.NewReplacer("gpu_", "GPU ", "_", " ")

// Figure is the one with a key of ComparedFigures.
func (g Group) Figure(key string) GroupFigure {
	return g.Figures[slices.IndexFunc(g.Figures, func(f GroupFigure) bool { return f.Metric == key })]
}

// SetupCaveats say what else differed, and which runs or groups had each value.
func (c Comparison) SetupCaveats() (all []string) {
	for _, setting := range c.Setup {
		var values []string
		holders := map[string][]string{}
		for i, group := range c.Groups {
			value := cmp.Or(strings.Join(setting.Values[i], " or "), "unknown")
			if holders[value] == nil {
				values = append(values, value)
			}
			name := group.Key
			if c.By == nil {
				name = c.nameOf(group.Runs[0])
			}
			holders[value] = append(holders[value], name)
		}
		slices.SortFunc(values, text.CompareNaturally)
		for i, value := range values {
			values[i] += " in " + listNames(holders[value])
		}
		all = append(all,
			fmt.Sprintf("The %s differed too: %s.", settingWords.Replace(setting.Name), strings.Join(values, "; ")))
	}
	return all
}

// RunCaveats are about how runs ended and were recorded, and include the runs' own notes.
func (c Comparison) RunCaveats() (all []Caveat) {
	add := func(before, after string, holds func(*Run) bool) {
		found := slices.DeleteFunc(slices.Clone(c.Runs), func(r *Run) bool { return !holds(r) })
		var names []string
		for _, run := range found {
			names = append(names, c.nameOf(run))
		}
		if len(found) > 0 {
			all = append(all, Caveat{before + listNames(names) + after, found})
		}
	}
	add("Did not complete, and so may have done less work: ", ".", func(r *Run) bool {
		return r.State != record.Completed && r.State != record.Imported
	})
	add("Incompletely recorded: ", ".", func(r *Run) bool {
		return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Kind == "incomplete" })
	})
	add("Utilization is unreliable, since a sensor was stuck at 0, in ", ".", (*Run).UtilStuck)
	add("No steady state was found in ", ".", func(r *Run) bool { return c.Steady && r.Steady == nil })
	add("Energy covers only part of the GPU time, so it is too low, in ", ".", func(r *Run) bool {
		return PartialEnergyPct(r.GPUs...) != nil
	})
	seen := map[string]bool{}
	for _, run := range c.Runs {
		for _, note := range run.Notes {
			if !seen[note] {
				add("On ", ": "+note, func(r *Run) bool { return slices.Contains(r.Notes, note) })
			}
			seen[note] = true
		}
	}
	return all
}

// nameOf has both of the names by which a table may show a run, and its user if another's run has the same id.
func (c Comparison) nameOf(run *Run) string {
	id := run.RunID
	if slices.ContainsFunc(c.Runs, func(other *Run) bool { return other.RunID == id && other.User != run.User }) {
		id = run.User + "/" + id
	}
	if run.Name() == "" || run.Name() == id {
		return id
	}
	return run.Name() + " (" + id + ")"
}

func listNames(names []string) string {
	if len(names) > maxNamedRuns {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamedRuns], ", "), len(names)-maxNamedRuns)
	}
	return strings.Join(names, ", ")
}
