package html

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

const maxEvidence = 16

type finding struct {
	Kind, Tone, Cost, Context, Message, Advice string
	Evidence                                   []string
	// Runs is as in a row. Target is nil if the finding's run has no charts.
	Runs   string
	Target *target
}

// target is what a click shows in the charts: some GPUs of a run, and perhaps a moment.
type target struct {
	Run  int
	GPUs string // positions among the chart's, with spaces between
	At   string // elapsed seconds
}

func (c *Charted) target(uuids ...string) *target {
	if c.chart == nil || len(c.chart.Lines) == 0 {
		return nil
	}
	var positions []string
	for _, uuid := range uuids {
		if position, charted := c.positions[uuid]; charted {
			positions = append(positions, strconv.Itoa(position))
		}
	}
	return &target{Run: c.number, GPUs: strings.Join(positions, " ")}
}

// at adds a moment.
func (t *target) at(elapsed float64) *target {
	if t != nil {
		t.At = strconv.FormatFloat(elapsed, 'f', 3, 64)
	}
	return t
}

func toneOf(f report.Finding, r *report.Run) string {
	if slices.Contains(diagnose.GraveKinds, f.Kind) || valueOf(f.LostGPUSeconds) > valueOf(r.GPUSeconds)/4 {
		return bad
	}
	return warning
}

func (c *Charted) findings(context string) (all []finding) {
	for _, f := range c.report.Findings {
		shown := finding{
			Kind: sentence(words(f.Kind)), Tone: toneOf(f, c.report),
			Cost:    phrase("", f.LostGPUSeconds, text.Hours, " GPU-hours lost"),
			Context: context, Message: f.Message, Advice: f.Advice, Evidence: c.evidence(f), Runs: numbersOf(c),
		}
		if len(f.GPUs) > 0 || f.Since != nil {
			shown.Target = c.target(f.GPUs...)
		}
		if c.report.AttemptCount > 1 {
			shown.Context = list(context, fmt.Sprintf("attempt %d", f.Attempt))
		}
		if f.Since != nil {
			shown.Context = list(shown.Context, "from "+moment(*f.Since))
			shown.Target = shown.Target.at(c.clock.elapsed(*f.Since))
		}
		all = append(all, shown)
	}
	return all
}

func (c *Charted) evidence(f report.Finding) (lines []string) {
	for _, e := range f.Evidence[:min(len(f.Evidence), maxEvidence)] {
		place := diagnose.Place(e.Node, e.Index, e.Ranks)
		if e.Since != nil {
			place += ", from " + moment(*e.Since)
		}
		lines = append(lines, place+": "+e.Detail)
	}
	if more := len(f.Evidence) - maxEvidence; more > 0 {
		lines = append(lines, "and "+text.Plural(more, "more GPU"))
	}
	return lines
}
