package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/render"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/table"
)

// Filling runs and ranks takes a scan, which a query that cannot read them is spared.
var needsSummaries = regexp.MustCompile(`(?i)\b(runs|ranks)\b`)

func sqlCommand() *cli.Command {
	return &cli.Command{
		Name: "sql", Usage: "query the store with DuckDB's SQL", ArgsUsage: "QUERY",
		Description: "The views are samples (every row), gpu_samples (each GPU once), ranks and runs.\nA QUERY of - is read from stdin. Filters narrow the runs that the views hold.",
		Flags:       reportFlags(filterFlags()...), Action: runSQL,
	}
}

func runSQL(c *cli.Context) error {
	out, err := output(c)
	if err != nil {
		return err
	}
	filter, err := filterOf(c)
	if err != nil {
		return err
	}
	statement := c.Args().First()
	if statement == "-" {
		read, err := io.ReadAll(os.Stdin)
		if err != nil {
			return fmt.Errorf("cannot read the query: %w", err)
		}
		statement = strings.TrimPrefix(string(read), "\uFEFF")
	}
	if c.NArg() != 1 || strings.TrimSpace(statement) == "" {
		return cmdline.Usagef("give one query, in quotes: gpureport sql 'SELECT run_id, energy_j FROM runs'")
	}
	return withReader(c, func(catalog *runs.Catalog, reader *report.Reader) error {
		if err := createViews(reader, selectRuns(c, catalog, filter), needsSummaries.MatchString(statement)); err != nil {
			return err
		}
		result, err := reader.Query(statement)
		if err != nil {
			return err
		}
		return render.Result(out, result)
	})
}

func createViews(reader *report.Reader, selected []*runs.Run, withSummaries bool) (err error) {
	var ranks []report.Rank
	var summaries []report.Summary
	if withSummaries {
		ranks, summaries, err = reader.Ranks(selected)
	} else {
		err = reader.Select(selected, runs.NeedRows)
	}
	if err != nil {
		return err
	}
	return errors.Join(
		reader.UseAllFiles(), reader.CreateTable("ranks", table.Of(ranks)), reader.CreateTable("runs", table.Of(summaries)))
}
