package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// maxRescans allows for the ranks of a large job sealing one after another.
const maxRescans = 50

func dirFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "dir", Usage: "the `DIR` of recordings (the store) [$GPUWRAP_DIR]", DefaultText: "~/.local/share/gpuwrap",
	}
}

// reportFlags has the flags for logs too, except in a command that picks its runs by filters and so takes no RUN.
func reportFlags(more ...cli.Flag) []cli.Flag {
	flags := append([]cli.Flag{dirFlag(), &cli.StringFlag{Name: "format", Value: "text", Usage: "text, json or csv"}},
		more...)
	if slices.ContainsFunc(more, func(flag cli.Flag) bool { return flag.Names()[0] == "since" }) {
		return flags
	}
	return append(flags, logFlags()...)
}

func userName() string { return cmp.Or(envdetect.UserName(os.Geteuid()), os.Getenv("USER")) }

func warn(message string) { cmdline.Tell("gpureport", "warning: "+message) }

func output(c *cli.Context) (render.Output, error) {
	format := render.Format(c.String("format"))
	if !slices.Contains([]render.Format{render.Text, render.JSON, render.CSV}, format) {
		return render.Output{}, cmdline.Usagef("--format %q: want text, json or csv", format)
	}
	out := render.For(os.Stdout, format)
	out.All = c.Bool("all")
	return out, nil
}

// loadSettings applies --dir.
func loadSettings(c *cli.Context) (config.Settings, error) {
	settings, warnings := config.Load()
	for _, warning := range warnings {
		warn(warning)
	}
	if c.IsSet("dir") {
		if err := settings.Set("dir", c.String("dir")); err != nil {
			return settings, cmdline.Usagef("--dir: %w", err)
		}
	}
	return settings, nil
}

// withCatalog runs work, and runs it again whenever the store changed under it or a file proved damaged.
// So work must print nothing until its queries have succeeded.
func withCatalog(c *cli.Context, work func(*runs.Catalog) error) error {
	settings, err := loadSettings(c)
	if err != nil {
		return err
	}
	catalog := &runs.Catalog{Dirs: settings.Stores(), User: userName()}
	logs := &openLogs{}
	defer logs.close()
	c.Context = context.WithValue(withProgress(c.Context), openLogsKey{}, logs)
	for range maxRescans {
		catalog.Reset()
		err = work(catalog)
		if damage, ok := errors.AsType[*dataset.DamageError](err); ok {
			catalog.Skip = append(catalog.Skip, damage.Problems...)
		} else if !errors.Is(err, store.ErrChanged) {
			break
		}
	}
	_, notFound := errors.AsType[*runs.LookupError](err)
	_, empty := errors.AsType[*runs.EmptyError](err)
	coversAll := slices.Contains([]string{"list", "fleet", "sql", "now", "digest"}, c.Command.Name) || c.Bool("fleet")
	tellOfProblems(catalog, coversAll || notFound || empty)
	return err
}

// withReader is withCatalog for work that needs DuckDB.
func withReader(c *cli.Context, work func(*runs.Catalog, *report.Reader) error) error {
	return withCatalog(c, func(catalog *runs.Catalog) error {
		reader, err := report.Open(c.Context, query.DefaultLimits())
		if err != nil {
			return err
		}
		defer reader.Close()
		return work(catalog, reader)
	})
}

// withRun opens the run that the command names, or the latest.
func withRun(c *cli.Context, work func(*runs.Run, *report.Reader) error) error {
	if c.NArg() > 1 {
		return errOneRun(c)
	}
	return withReader(c, func(catalog *runs.Catalog, reader *report.Reader) error {
		find := func() (*runs.Run, error) {
			defer readingStore(c).End()
			return catalog.Latest()
		}
		if c.NArg() == 1 {
			find = func() (*runs.Run, error) { return findRun(c, catalog, c.Args().First()) }
		}
		run, err := find()
		if err != nil {
			return err
		}
		return work(run, reader)
	})
}

func errOneRun(c *cli.Context) error {
	return cmdline.Usagef("%s takes one run; to see several, use: gpureport compare RUN RUN...", c.Command.Name)
}

// runOrElements gives the run with a name, or all the elements if it is an array's id. With no RUN it is the latest.
func runOrElements(c *cli.Context, catalog *runs.Catalog, name string) ([]*runs.Run, error) {
	if c.NArg() == 0 {
		defer readingStore(c).End()
		run, err := catalog.Latest()
		return []*runs.Run{run}, err
	}
	run, err := findRun(c, catalog, name)
	defer readingStore(c).End()
	if elements := catalog.Elements(name, run, err); len(elements) > 0 {
		return elements, nil
	}
	return []*runs.Run{run}, err
}

// findRun resolves a RUN argument, which may be a log. Its run lasts until withCatalog returns.
func findRun(c *cli.Context, catalog *runs.Catalog, name string) (*runs.Run, error) {
	if logs, ok := c.Context.Value(openLogsKey{}).(*openLogs); ok && isLog(catalog, name) {
		return logs.open(c, name)
	}
	defer readingStore(c).End()
	return catalog.Find(name)
}

func selectRuns(c *cli.Context, catalog *runs.Catalog, filter runs.Filter) []*runs.Run {
	defer readingStore(c).End()
	return catalog.Select(filter)
}

func summarize(ctx context.Context, selected []*runs.Run) ([]report.Summary, error) {
	reader, err := report.Open(ctx, query.DefaultLimits())
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return reader.Summaries(selected)
}
