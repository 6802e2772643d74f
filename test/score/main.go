// Command score runs the rules on generated runs, from the store up, and prints how they did as a Markdown table.
// It lists each miss on stderr.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/query"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

// trial is a run with its known causes.
type trial struct {
	name  string
	kinds []string
	// culprit, if there is one, must be the first GPU of the finding.
	culprit string
	write   func(dir string) error
}

func tuningSet(seed uint64) (trials []trial) {
	for _, c := range synth.Cases(seed) {
		name := fmt.Sprintf("%s (%s; %d GPUs, %v at %v, columns %d)", c.RunID, c.Story, c.GPUsPerNode*len(c.Nodes), c.Length, c.Interval, c.Columns)
		trials = append(trials, trial{name, strings.Fields(c.Kind), c.Culprit, c.Write})
	}
	return trials
}

func main() {
	seed := flag.Uint64("seed", 1, "the seed of the tuning set")
	keep := flag.String("keep", "", "also write the runs to this store")
	flag.Parse()
	if err := score(tuningSet(*seed), *keep); err != nil {
		fmt.Fprintln(os.Stderr, "score:", err)
		os.Exit(1)
	}
}

func score(trials []trial, keep string) error {
	cases, found, besides := map[string]int{}, map[string]int{}, map[string]int{}
	var healthy, alarmed int
	for _, t := range trials {
		findings, err := examine(t)
		if keep != "" {
			err = errors.Join(err, t.write(keep))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
		for _, kind := range t.kinds {
			cases[kind]++
			if slices.ContainsFunc(findings, func(f report.Finding) bool {
				return string(f.Kind) == kind && (t.culprit == "" || f.GPUs[0] == t.culprit)
			}) {
				found[kind]++
			} else {
				fmt.Fprintf(os.Stderr, "missed %s in %s\n", kind, t.name)
			}
		}
		for _, kind := range diagnose.Kinds {
			if len(t.kinds) > 0 && !slices.Contains(t.kinds, string(kind)) && slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Kind == kind }) {
				besides[string(kind)]++
			}
		}
		if len(t.kinds) > 0 {
			continue
		}
		if healthy++; len(findings) > 0 {
			alarmed++
			fmt.Fprintf(os.Stderr, "false %s in %s\n", findings[0].Kind, t.name)
		}
	}
	fmt.Println("| Kind | Runs | Found | Recall | Also given to runs with another fault |\n|---|---|---|---|---|")
	for _, kind := range diagnose.Kinds {
		k := string(kind)
		fmt.Printf("| `%s` | %d | %d | %.1f%% | %d |\n", k, cases[k], found[k], 100*float64(found[k])/float64(cases[k]), besides[k])
	}
	fmt.Printf("\n%d of %d healthy runs (%.1f%%) got a finding.\n", alarmed, healthy, 100*float64(alarmed)/float64(healthy))
	return nil
}

func examine(t trial) ([]report.Finding, error) {
	dir, err := os.MkdirTemp("", "gpuwrap-score-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := t.write(dir); err != nil {
		return nil, err
	}
	run, err := (&runs.Catalog{Dirs: []string{dir}}).Latest()
	if err != nil {
		return nil, err
	}
	db, err := query.Open(context.Background(), []*runs.Run{run})
	if err != nil {
		return nil, err
	}
	defer db.Close()
	result, err := report.Build(db, run, 0, diagnose.Defaults())
	if err != nil {
		return nil, err
	}
	return result.Findings, nil
}
