package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// MaxNamedRuns keeps a caveat about a whole sweep to a few lines.
const MaxNamedRuns = 8

// Caveat is a reason to doubt a comparison. It is kept in parts, so that the page can leave out hidden runs.
type Caveat struct {
	Before, After string
	Lists         []NameList
	// Contrast says that the caveat holds only while it has two lists or more.
	Contrast bool
}

// NameList is some words, and the runs or groups of which they are true.
type NameList struct {
	Before string
	Names  []Named
}

// Named is a run or a group.
type Named struct {
	Name string
	Runs []*Run
}

func (c Caveat) String() string {
	var lists []string
	for _, list := range c.Lists {
		lists = append(lists, list.Before+listNames(list.Names))
	}
	return c.Before + strings.Join(lists, "; ") + c.After
}

var settingWords = strings.NewReplacer("gpu_", "GPU ", "_", " ")

// Figure is the one with a key of ComparedFigures.
func (g Group) Figure(key string) GroupFigure {
	return g.Figures[slices.IndexFunc(g.Figures, func(f GroupFigure) bool { return f.Metric == key })]
}

// SetupCaveats say what else differed, and which runs or groups had each value.
func (c Comparison) SetupCaveats() (all []Caveat) {
	for _, setting := range c.Setup {
		var values []string
		holders := map[string][]Named{}
		for i, group := range c.Groups {
			value := cmp.Or(strings.Join(setting.Values[i], " or "), "unknown")
			if holders[value] == nil {
				values = append(values, value)
			}
			name := group.Key
			if c.By == nil {
				name = c.nameOf(group.Runs[0])
			}
			holders[value] = append(holders[value], Named{name, group.Runs})
		}
		slices.SortFunc(values, text.CompareNaturally)
		mixed := slices.ContainsFunc(setting.Values, func(inGroup []string) bool { return len(inGroup) > 1 })
		caveat := Caveat{
			Before: "The " + settingWords.Replace(setting.Name) + " differed too: ", After: ".", Contrast: !mixed,
		}
		for _, value := range values {
			caveat.Lists = append(caveat.Lists, NameList{value + " in ", holders[value]})
		}
		all = append(all, caveat)
	}
	return all
}

// RunCaveats are about how runs ended and were recorded, and include the runs' own notes.
func (c Comparison) RunCaveats() (all []Caveat) {
	add := func(before, after string, holds func(*Run) bool) {
		var names []Named
		for _, run := range c.Runs {
			if holds(run) {
				names = append(names, Named{c.nameOf(run), []*Run{run}})
			}
		}
		if len(names) > 0 {
			all = append(all, Caveat{Before: before, After: after, Lists: []NameList{{Names: names}}})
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

func listNames(all []Named) string {
	var names []string
	for _, named := range all[:min(len(all), MaxNamedRuns)] {
		names = append(names, named.Name)
	}
	if more := len(all) - len(names); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}
