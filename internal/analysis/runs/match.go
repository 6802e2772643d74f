package runs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const nearestCount = 5

// EmptyError is a store with no runs.
type EmptyError struct{ Dirs []string }

func (e *EmptyError) Error() string {
	return "no runs in " + strings.Join(e.Dirs, " or ") + "\n" +
		"Record one with:  gpuwrap -- COMMAND    (or: srun gpuwrap -- COMMAND)\n" +
		"If yours are elsewhere, give --dir or set GPUWRAP_DIR."
}

// LookupError is a name that fits no run, or several.
type LookupError struct {
	Name       string
	Ambiguous  bool
	Candidates []*Run
}

func (e *LookupError) Error() string {
	if e.Ambiguous {
		return fmt.Sprintf("%q is ambiguous: it matches %d runs. Give one's id:", e.Name, len(e.Candidates))
	}
	return fmt.Sprintf("no run matches %q. The nearest are:", e.Name)
}

// ArrayElement is "4711_7", or empty.
func ArrayElement(facts *record.Facts) string {
	if facts.ArrayJobID == "" {
		return ""
	}
	return facts.ArrayJobID + "_" + facts.ArrayTaskID
}

// aliases lists what a recording's run may be called, best first.
func aliases(run *Run, m *Member) [][]string {
	inner := ""
	if m.Orchestrator == record.Flux && m.StepID != record.BatchStep {
		inner = m.StepID[strings.LastIndexByte(m.StepID, '/')+1:]
	}
	return [][]string{
		{run.ID, m.User + "/" + run.ID},
		{m.RecordedID, m.JobID, envdetect.ASCIIJobID(m.JobID), ArrayElement(&m.Facts), m.RunName},
		{m.ArrayJobID, m.JobName, m.PodName, inner, envdetect.ASCIIJobID(inner)},
	}
}

// Named gives those of some runs that a name fits best, as Find would.
func Named(all []*Run, name string) []*Run { return match(all, record.MaskName(name)) }

func match(all []*Run, name string) (found []*Run) {
	const noMatch = 3
	best := noMatch
	for _, run := range all {
		level := noMatch
		for _, m := range run.Members {
			if at := slices.IndexFunc(aliases(run, m), func(names []string) bool {
				return slices.Contains(names, name)
			}); at >= 0 && name != "" {
				level = min(level, at)
			}
		}
		if level < best {
			best, found = level, nil
		}
		if level == best && level != noMatch {
			found = append(found, run)
		}
	}
	return found
}

// nearest ranks by spelling, and then by recency.
func nearest(all []*Entry, name string) []*Entry {
	name = strings.ToLower(name[:min(len(name), 100)])
	distances := make(map[*Entry]int, len(all))
	for _, entry := range all {
		distance := len(name)
		for _, alias := range append([]string{entry.ID, entry.User + "/" + entry.ID}, entry.Aliases...) {
			alias = strings.ToLower(alias[:min(len(alias), 100)])
			if strings.Contains(alias, name) {
				distance = 0
			} else if len(alias)-len(name) < distance {
				distance = min(distance, levenshtein.ComputeDistance(name, alias))
			}
		}
		distances[entry] = distance
	}
	ranked := slices.Clone(all)
	slices.Reverse(ranked)
	slices.SortStableFunc(ranked, func(a, b *Entry) int { return cmp.Compare(distances[a], distances[b]) })
	return ranked[:min(len(ranked), nearestCount)]
}
