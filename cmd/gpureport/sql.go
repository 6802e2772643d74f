package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/decode"
	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
)

// mentions spares a query the work of filling a view that it cannot read.
func mentions(statement, view string) bool {
	return regexp.MustCompile(`(?i)\b` + view + `\b`).MatchString(statement)
}

func viewNames() string {
	names := "samples (every row), gpu_samples (each GPU once), "
	for _, stream := range record.Streams {
		names += stream.Name + ", "
	}
	return names + "ranks, runs and findings"
}

func sqlCommand() *cli.Command {
	return &cli.Command{
		Name: "sql", Usage: "query the store with DuckDB's SQL", ArgsUsage: "QUERY",
		Description: "The views are " + viewNames() + ".\n" +
			"A QUERY of - is read from stdin. Filters narrow the runs that the views hold.",
		Flags: reportFlags(append(filterFlags(), allFlag(), siteFlag())...), Action: runSQL,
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
		read, err := io.ReadAll(decode.Text(os.Stdin))
		if err != nil {
			return fmt.Errorf("cannot read the query: %w", err)
		}
		statement = string(read)
	}
	if c.NArg() != 1 || strings.TrimSpace(statement) == "" {
		return cmdline.Usagef("give one query, in quotes: gpureport sql 'SELECT run_id, energy_j FROM runs'")
	}
	limits := loadSite(c).Thresholds
	return withReader(c, func(catalog *runs.Catalog, reader *report.Reader) error {
		if err := createViews(reader, selectRuns(c, catalog, filter), statement, limits); err != nil {
			return err
		}
		result, err := reader.Query(statement)
		if err != nil {
			return err
		}
		return render.Result(out, result)
	})
}

func createViews(
	reader *report.Reader, selected []*runs.Run, statement string, limits diagnose.Thresholds,
) (err error) {
	var findings []report.FindingRow
	if mentions(statement, "findings") { // first, since it selects runs in batches
		findings, err = reader.FindingRows(selected, limits)
	}
	if err != nil {
		return err
	}
	var ranks []report.Rank
	var summaries []report.Summary
	if mentions(statement, "runs") || mentions(statement, "ranks") {
		ranks, summaries, err = reader.Ranks(selected)
	} else {
		err = reader.Select(selected, runs.NeedRows)
	}
	if err != nil {
		return err
	}
	isRead := func(stream *record.Stream) bool { return mentions(statement, stream.Name) }
	if err := reader.UseStreamViews(isRead); err != nil {
		return err
	}
	return errors.Join(
		reader.UseAllFiles(), reader.CreateTable("ranks", table.Of(ranks)),
		reader.CreateTable("runs", table.Of(summaries)), reader.CreateTable("findings", table.Of(findings)))
}
