// Command score runs the rules on generated runs, from the store up, and prints how they did as a Markdown table.
// It lists the misses on stderr.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/test/heldout"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

// trial is a run with its known causes.
type trial struct {
	name, runID string
	kinds       []string
	// culprit, if there is one, must be the first GPU of the finding.
	culprit string
	write   func(dir string) error
}

func tuningSet(seed uint64) (trials []trial) {
	for _, c := range synth.Cases(seed) {
		name := fmt.Sprintf("%s (%s; %d GPUs, %v at %v, columns %d)", c.RunID, c.Story, c.GPUsPerNode*len(c.Nodes),
			c.Length, c.Interval, c.Columns)
		trials = append(trials, trial{name, c.RunID, strings.Fields(c.Kind), c.Culprit, c.Write})
	}
	return trials
}

func heldOutSet() (trials []trial) {
	for _, c := range heldout.Cases() {
		trials = append(trials, trial{name: c.Name, runID: c.RunID, kinds: c.Want, write: c.Write})
	}
	return trials
}

func main() {
	seed := flag.Uint64("seed", 1, "the seed of the tuning set")
	heldOut := flag.Bool("held-out", false, "score the held-out set")
	flag.Parse()
	trials := tuningSet(*seed)
	if *heldOut {
		trials = heldOutSet()
	}
	findings, err := examine(trials)
	if err != nil {
		fmt.Fprintln(os.Stderr, "score:", err)
		os.Exit(1)
	}
	score(trials, findings, os.Stderr)
}

func score(trials []trial, byRun map[string][]report.Finding, misses io.Writer) {
	cases, found := map[string]int{}, map[string]int{}
	var healthy, alarmed int
	for _, t := range trials {
		findings := byRun[t.runID]
		for _, kind := range t.kinds {
			cases[kind]++
			if slices.ContainsFunc(findings, func(f report.Finding) bool {
				return string(f.Kind) == kind && (t.culprit == "" || f.GPUs[0] == t.culprit)
			}) {
				found[kind]++
			} else {
				_, _ = fmt.Fprintf(misses, "missed %s in %s\n", kind, t.name)
			}
		}
		if len(t.kinds) > 0 {
			continue
		}
		healthy++
		if len(findings) > 0 {
			alarmed++
			_, _ = fmt.Fprintf(misses, "false %s in %s\n", findings[0].Kind, t.name)
		}
	}
	fmt.Println("| Kind | Runs | Found | Recall |\n|---|---|---|---|")
	for _, kind := range diagnose.Kinds {
		k := string(kind)
		fmt.Printf("| `%s` | %d | %d | %.1f%% |\n", k, cases[k], found[k], 100*float64(found[k])/float64(cases[k]))
	}
	fmt.Printf("\n%d of %d healthy runs (%.1f%%) got a finding.\n", alarmed, healthy,
		100*float64(alarmed)/float64(healthy))
}

// examine gives each run's findings, at show's resolution.
func examine(trials []trial) (map[string][]report.Finding, error) {
	dir, err := os.MkdirTemp("", "gpuwrap-score-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	for _, t := range trials {
		if err := t.write(dir); err != nil {
			return nil, fmt.Errorf("%s: %w", t.name, err)
		}
	}
	byRun := map[string][]report.Finding{}
	reader, err := report.Open(context.Background(), query.DefaultLimits())
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for batch := range slices.Chunk((&runs.Catalog{Dirs: []string{dir}}).All(), 30) {
		readings, err := reader.Series(batch)
		if err != nil {
			return nil, err
		}
		for i, run := range batch {
			byRun[run.ID] = report.Examine(run, run.Attempts()[0], readings[i][0], diagnose.Defaults()).Findings
		}
	}
	if at := slices.IndexFunc(trials, func(t trial) bool { _, read := byRun[t.runID]; return !read }); at >= 0 {
		return nil, fmt.Errorf("%s is not in the store", trials[at].name)
	}
	return byRun, nil
}
