// Command score prints how the rules do on real traces, or on generated runs, from the store up.
// It lists their errors on stderr.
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

func secondSet() (trials []trial) {
	for _, c := range heldout.Cases() {
		trials = append(trials, trial{name: c.Name, runID: c.RunID, kinds: c.Want, write: c.Write})
	}
	return trials
}

func main() {
	generated := flag.String("generated", "", "score the generated `SET` (tuning or second), and no traces")
	seed := flag.Uint64("seed", 1, "the seed of the tuning set")
	verbose := flag.Bool("v", false, "list every finding on the traces")
	flag.Parse()
	var err error
	switch *generated {
	case "":
		err = scoreFolders(flag.Args(), *verbose)
	case "tuning":
		err = scoreGenerated(tuningSet(*seed))
	case "second":
		err = scoreGenerated(secondSet())
	default:
		err = fmt.Errorf("no set %q: want tuning or second", *generated)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "score:", err)
		os.Exit(1)
	}
}

func scoreFolders(dirs []string, verbose bool) error {
	traces, absent := findTraces(dirs)
	if len(traces) == 0 {
		fmt.Printf("Real traces: none in %v. test/score/traces.tsv gives their sources.\n", dirs)
		return nil
	}
	if err := scoreReal(traces, verbose, os.Stderr); err != nil {
		return err
	}
	if absent > 0 {
		fmt.Printf("%d more are not here. test/score/traces.tsv gives their sources.\n", absent)
	}
	return nil
}

func scoreGenerated(trials []trial) error {
	findings, err := examine(trials)
	if err != nil {
		return err
	}
	score(trials, findings, os.Stderr)
	return nil
}

func score(trials []trial, byRun map[string][]report.Finding, misses io.Writer) {
	cases, found := map[string]int{}, map[string]int{}
	var healthy, alarmed int
	for _, t := range trials {
		// A generated run's end says nothing of its readings.
		findings := slices.DeleteFunc(byRun[t.runID], func(f report.Finding) bool { return f.Kind == "failed" })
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
		if cases[k] == 0 {
			continue
		}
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
	byRun, err := examineStore(dir)
	if err != nil {
		return nil, err
	}
	for _, t := range trials {
		if _, read := byRun[t.runID]; !read {
			return nil, fmt.Errorf("%s is not in the store", t.name)
		}
	}
	return byRun, nil
}

func examineStore(dir string) (map[string][]report.Finding, error) {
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
			results, err := reader.Diagnose(run, readings[i], diagnose.Defaults())
			if err != nil {
				return nil, err
			}
			byRun[run.ID] = nil
			for _, result := range results {
				byRun[run.ID] = append(byRun[run.ID], result.Findings...)
			}
		}
	}
	return byRun, nil
}
