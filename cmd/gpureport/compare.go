package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
)

func compareCommand() *cli.Command {
	flags := slices.Concat(reportFlags(
		&cli.StringSliceFlag{
			Name:  "by",
			Usage: "compare groups of repeats, by `KEY[,KEY]`: orchestrator, name, card, element, label:KEY and more",
		},
		&cli.StringFlag{Name: "baseline", Usage: "the `GROUP` or run to compare against", DefaultText: "the first"},
		&cli.BoolFlag{Name: "steady", Usage: "leave out start-up and the idle tail", DisableDefaultText: true},
		&cli.StringSliceFlag{Name: "fail-if", Usage: "exit with 1 on a `CONDITION` such as 'energy_j>+5%'; repeatable"},
		allFlag(), siteFlag()), filterFlags())
	for _, flag := range flags {
		if format, ok := flag.(*cli.StringFlag); ok && format.Name == "format" {
			format.Usage = "text, json, csv or markdown"
		}
	}
	return &cli.Command{
		Name: "compare", Usage: "show runs or groups side by side, with their changes from the first",
		ArgsUsage: "[RUN...]", Flags: flags, Action: compare,
	}
}

func compare(c *cli.Context) error {
	out, err := compareOutput(c)
	if err != nil {
		return err
	}
	options, err := compareOptions(c)
	if err != nil {
		return err
	}
	limits := loadSite(c).Thresholds
	return withReader(c, func(catalog *runs.Catalog, reader *report.Reader) error {
		picked, err := comparedRuns(c, catalog)
		if err != nil {
			return err
		}
		results := make([]*report.Run, len(picked))
		for i, run := range picked {
			results[i], err = reader.Run(run, 0, limits)
			if err != nil {
				return err
			}
		}
		comparison, err := options.Compare(results)
		if err != nil {
			return err
		}
		// A failed check outranks a closed pipe.
		return cmp.Or(failedChecks(comparison.Checks), render.Compare(out, comparison))
	})
}

func compareOutput(c *cli.Context) (render.Output, error) {
	if format := c.String("format"); format == string(render.Markdown) || format == "md" {
		return render.For(os.Stdout, render.Markdown), nil
	}
	out, err := output(c)
	if err != nil {
		err = cmdline.Usagef("--format %q: want text, json, csv or markdown", c.String("format"))
	}
	return out, err
}

func compareOptions(c *cli.Context) (options report.CompareOptions, err error) {
	options = report.CompareOptions{Baseline: c.String("baseline"), Steady: c.Bool("steady")}
	options.By, err = groupingOf(c, "")
	if err != nil {
		return options, err
	} else if slices.Contains(options.By.Parts(), report.ByNode) {
		return options, cmdline.Usagef("--by node: a run may have many nodes; use gpureport fleet --by node")
	}
	for _, condition := range c.StringSlice("fail-if") {
		limit, err := report.ParseLimit(condition)
		if err != nil {
			return options, cmdline.Usagef("--fail-if %q: %w", condition, err)
		}
		options.Limits = append(options.Limits, limit)
	}
	return options, nil
}

// comparedRuns are those that are named and match the filters or, if none is named, all that match.
func comparedRuns(c *cli.Context, catalog *runs.Catalog) (picked []*runs.Run, err error) {
	filter, err := filterOf(c)
	if err != nil {
		return nil, err
	}
	filtered := hasFilters(c)
	if c.NArg() == 0 && (filtered || c.IsSet("by")) {
		picked = selectRuns(c, catalog, filter)
	}
	for _, name := range c.Args().Slice() {
		named, err := runsNamed(c, catalog, name)
		if err != nil {
			return nil, err
		}
		// A run that is named twice is no repeat.
		picked = append(picked, slices.DeleteFunc(named, func(run *runs.Run) bool {
			return c.IsSet("by") && slices.ContainsFunc(picked, func(other *runs.Run) bool {
				return other.First().RecordingID == run.First().RecordingID
			})
		})...)
	}
	picked = filter.Apply(picked)
	if filter.Array != "" || c.NArg() == 1 {
		runs.SortByElement(picked)
	}
	picked, err = withBaseline(c, catalog, picked)
	if err != nil {
		return nil, err
	}
	if len(picked) < 2 && (filtered || c.IsSet("by")) {
		return nil, fmt.Errorf("compare needs two runs or more, and found %s (gpureport list takes the same filters)",
			text.Plural(len(picked), "run"))
	} else if len(picked) < 2 {
		return nil,
			cmdline.Usagef("compare needs two runs or more: gpureport compare RUN RUN... (gpureport list names them)")
	}
	return picked, nil
}

// withBaseline adds the run that --baseline names, if it is none of the others.
func withBaseline(c *cli.Context, catalog *runs.Catalog, picked []*runs.Run) ([]*runs.Run, error) {
	name := c.String("baseline")
	if name == "" || c.IsSet("by") || len(runs.Named(picked, name)) > 0 {
		return picked, nil
	}
	run, err := findRun(c, catalog, name)
	if err != nil {
		return nil, fmt.Errorf("--baseline: %w", err)
	}
	return runs.AppendNew(picked, run), nil
}

// runsNamed takes an array job for its elements, and a name for all its runs, if it stands alone or there are groups.
func runsNamed(c *cli.Context, catalog *runs.Catalog, name string) ([]*runs.Run, error) {
	several := c.NArg() == 1 || c.IsSet("by")
	run, err := findRun(c, catalog, name)
	if lookup, ok := errors.AsType[*runs.LookupError](err); ok && lookup.Ambiguous && several {
		return lookup.Candidates, nil
	}
	if several && name != "" && (err != nil || run.First().ArrayJobID == name) {
		if elements := selectRuns(c, catalog, runs.Filter{Array: name}); len(elements) > 0 {
			return elements, nil
		}
	}
	return []*runs.Run{run}, err
}

func failedChecks(checks []report.Check) error {
	var failures []string
	for _, check := range checks {
		if check.Failed {
			failures = append(failures, fmt.Sprintf("--fail-if '%s': %s", check.Condition, check.Message))
		}
	}
	if len(failures) == 0 {
		return nil
	}
	return errors.New(strings.Join(failures, "; "))
}
