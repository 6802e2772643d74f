package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/transfer/ingest"
)

// ownIndex has the source and the model-made labels of public logs, which the repository does not hold.
//
//go:embed traces.tsv
var ownIndex string

// trace is a log of a real job, with its labels.
type trace struct {
	path, flags string
	// Each of required is one finding, or several with | between them of which any will do.
	required, forbidden []string
}

// readIndex lists the traces of an index, and counts those that are not in the folder.
func readIndex(index, dir string) (present []trace, absent int) {
	lines := strings.Split(strings.TrimSpace(index), "\n")
	header := strings.Split(lines[0], "\t")
	for _, line := range lines[1:] {
		cells := map[string]string{}
		for i, cell := range strings.SplitN(line, "\t", len(header)) {
			cells[header[i]] = cell
		}
		list := func(column string) []string { return strings.Fields(strings.ReplaceAll(cells[column], ",", " ")) }
		t := trace{filepath.Join(dir, cells["file"]), cells["import_flags"], list("must_find"), list("must_not_find")}
		if _, err := os.Stat(t.path); err != nil {
			absent++
			continue
		}
		present = append(present, t)
	}
	return present, absent
}

// findTraces reads each folder by its own index.tsv, or else by traces.tsv.
func findTraces(dirs []string) (all []trace, absent int) {
	for _, dir := range dirs {
		index, _ := os.ReadFile(filepath.Join(dir, "index.tsv"))
		present, missing := readIndex(cmp.Or(string(index), ownIndex), dir)
		all = append(all, present...)
		absent += missing
	}
	return all, absent
}

func (t trace) store(dir string) (runID string, err error) {
	request := &ingest.Request{Files: []string{t.path}, Dir: dir, User: "score"}
	flags := flag.NewFlagSet(t.path, flag.ContinueOnError)
	flags.DurationVar(&request.Interval, "interval", 0, "")
	flags.IntVar(&request.GPUs, "gpus", 0, "")
	flags.Func("columns", "", func(value string) (err error) {
		request.Columns, err = ingest.ParseColumns(value)
		return err
	})
	flags.Func("start", "", func(value string) (err error) {
		request.Start, err = ingest.ParseStart(value, time.Local)
		return err
	})
	if err := flags.Parse(strings.Fields(t.flags)); err != nil {
		return "", err
	}
	result, err := ingest.Import(context.Background(), request)
	if err != nil {
		return "", err
	}
	if len(result.Runs) != 1 {
		return "", errors.New("want one run in a trace")
	}
	return result.Runs[0].ID, nil
}

// scoreReal prints how the rules do on traces, and lists their errors. A trace that does not import is an error too.
func scoreReal(traces []trace, verbose bool, errs io.Writer) error {
	dir, err := os.MkdirTemp("", "gpuwrap-score-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	runIDs := make([]string, len(traces))
	for i, t := range traces {
		runIDs[i], err = t.store(dir)
		if err != nil {
			_, _ = fmt.Fprintf(errs, "cannot import %s: %v\n", t.path, err)
		}
	}
	byRun, err := examineStore(dir)
	if err != nil {
		return err
	}
	var required, found, alarmed int
	for i, t := range traces {
		findings, name := byRun[runIDs[i]], filepath.Base(t.path)
		if verbose {
			describe(errs, name, findings)
		}
		for _, kinds := range t.required {
			required++
			if len(among(findings, strings.Split(kinds, "|"))) > 0 {
				found++
			} else {
				_, _ = fmt.Fprintf(errs, "missed %s in %s\n", kinds, name)
			}
		}
		if wrong := among(findings, t.forbidden); len(wrong) > 0 {
			alarmed++
			_, _ = fmt.Fprintf(errs, "false %v in %s\n", wrong, name)
		}
	}
	fmt.Printf("Real traces: %d of %d required findings (%.1f%%); a false finding on %d of %d traces (%.1f%%).\n",
		found, required, 100*float64(found)/float64(max(1, required)),
		alarmed, len(traces), 100*float64(alarmed)/float64(len(traces)))
	return nil
}

// among lists those of some kinds that were found.
func among(findings []report.Finding, kinds []string) []string {
	return slices.DeleteFunc(slices.Clone(kinds), func(kind string) bool {
		return !slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Kind == diagnose.Kind(kind) })
	})
}

func describe(out io.Writer, name string, findings []report.Finding) {
	for _, f := range findings {
		_, _ = fmt.Fprintf(out, "%s: %s: %s -> %s\n", name, f.Kind, f.Message, f.Advice)
	}
}
