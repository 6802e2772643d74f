package html

import (
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

// maxWorstSamples bounds the rows that are read for the worst runs' findings. The fleet's figures may need none.
const maxWorstSamples = 30e6

// worstRun is a run of the fleet's page, which opens to show its findings.
type worstRun struct {
	ID, Name, Summary string
	Findings          []finding
	// Excuse says why the findings are missing.
	Excuse      string
	user, runID string
	// flags are those that a command needs to find the same store.
	flags []string
}

// WorstRuns is where the fleet's page gets its worst runs' findings.
type WorstRuns struct {
	Catalog *runs.Catalog
	Entries []*runs.Entry
	Reader  *report.Reader
	Limits  diagnose.Thresholds
	// Flags are those that another command needs to find the same store.
	Flags []string
}

func worstRuns(worst []report.FleetRun) (all []worstRun) {
	var choices [][]string
	for _, run := range worst {
		choices = append(choices, []string{run.RunID, run.User + "/" + run.RunID})
	}
	for i, name := range distinct(choices) {
		run := worst[i]
		all = append(all, worstRun{
			ID: fmt.Sprint("worst-", i+1), Name: name, user: run.User, runID: run.RunID,
			Summary: list(valueOf(run.Name), run.User, text.Hours(run.LostGPUSeconds)+" GPU-hours lost"),
		})
	}
	return all
}

// Commands give the run's own reports.
func (r worstRun) Commands() []string {
	command := func(name string, more ...string) string {
		return text.ShellJoin(slices.Concat([]string{"gpureport", name, r.user + "/" + r.runID}, r.flags, more)...)
	}
	return []string{command("show"), command("html", "-o", "run.html")}
}

// AddFindings reads the worst runs of the fleet's page, from the worst down.
func (w WorstRuns) AddFindings(p *Page) {
	budget := maxWorstSamples
	for i := range p.Worst {
		run := &p.Worst[i]
		run.flags = w.Flags
		run.Findings, run.Excuse = w.findings(run, &budget)
	}
}

// findings takes the run's samples from the budget. A run that cannot be read leaves the rest of the page whole.
func (w WorstRuns) findings(worst *worstRun, budget *float64) (found []finding, excuse string) {
	at := slices.IndexFunc(w.Entries, func(e *runs.Entry) bool { return e.ID == worst.runID && e.User == worst.user })
	run := w.Catalog.Load(w.Entries[at : at+1])[0]
	if run == nil {
		return nil, "The run's files could not be read."
	}
	samples := 0.0
	for _, share := range run.Shares() {
		samples += float64(share.Totals().Samples)
	}
	if samples > *budget {
		return nil, "The run is too large to examine for this page."
	}
	*budget -= samples
	result, err := w.Reader.Run(run, 0, w.Limits)
	if err != nil {
		return nil, "The run's files could not be read: " + err.Error()
	}
	return (&Charted{report: result, clock: run.Attempts()}).findings(""), ""
}
