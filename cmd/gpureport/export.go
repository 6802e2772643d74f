package main

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/progress"
	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
)

var formatOfSuffix = map[string]string{".parquet": "parquet", ".ndjson": "ndjson", ".jsonl": "ndjson", ".json": "json"}

func outputFlag() cli.Flag {
	return &cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write to `FILE`, not stdout"}
}

func exportCommand() *cli.Command {
	return &cli.Command{
		Name: "export", Usage: "write runs' samples to one file", ArgsUsage: "[RUN...]", Action: export,
		Description: "With no RUN it takes all runs that match the filters or, with no filter, the latest.",
		Flags: append([]cli.Flag{dirFlag(), outputFlag(),
			&cli.StringFlag{
				Name: "format", Usage: "csv, ndjson, json, parquet or gpu-metrics",
				DefaultText: "by the file's suffix, or csv",
			},
			&cli.BoolFlag{
				Name: "raw", Usage: "keep all ranks' rows; by default a shared GPU appears once",
				DisableDefaultText: true,
			}}, slices.Concat(filterFlags(), logFlags())...),
	}
}

func export(c *cli.Context) error {
	path := c.String("output")
	format := cmp.Or(c.String("format"), formatOfSuffix[filepath.Ext(path)], "csv")
	terminal := (path == "" || path == "-") && render.For(os.Stdout, render.Text).Terminal
	if !slices.Contains([]string{"csv", "ndjson", "json", "parquet", "gpu-metrics"}, format) {
		return cmdline.Usagef("--format %q: want csv, ndjson, json, parquet or gpu-metrics", format)
	} else if format == "parquet" && terminal {
		return cmdline.Usagef("cannot print Parquet to a terminal; give -o FILE")
	}
	return withReader(c, func(catalog *runs.Catalog, reader *report.Reader) error {
		selected, err := exportedRuns(c, catalog)
		if err != nil {
			return err
		}
		rows, err := reader.SelectForExport(selected, c.Bool("raw"))
		if err != nil {
			return err
		}
		return writeWhole(path, func(out io.Writer) error {
			if format == "parquet" {
				return reader.WriteParquet(out, rows)
			}
			samples, count, err := reader.Samples(rows)
			if err != nil {
				return err
			}
			if goesToFile(path) { // rows that go elsewhere may end up on the terminal
				samples = counted(c, samples, count)
			}
			switch format {
			case "csv":
				return samples.WriteCSV(out, terminal)
			case "ndjson":
				return samples.WriteNDJSON(out)
			case "json":
				return samples.WriteJSON(out)
			default:
				return render.GPUMetrics(out, selected, samples)
			}
		})
	})
}

// exportedRuns has each run once.
func exportedRuns(c *cli.Context, catalog *runs.Catalog) (selected []*runs.Run, err error) {
	filter, err := filterOf(c)
	switch {
	case err != nil:
		return nil, err
	case c.NArg() == 0 && hasFilters(c):
		selected = selectRuns(c, catalog, filter)
	case c.NArg() == 0:
		return runOrElements(c, catalog, "")
	}
	for _, name := range c.Args().Slice() {
		named, err := runOrElements(c, catalog, name)
		if err != nil {
			return nil, err
		}
		selected = runs.AppendNew(selected, filter.Apply(named)...)
	}
	if len(selected) == 0 {
		return nil, errors.New("no run matches the filters (gpureport list takes the same ones)")
	}
	return selected, nil
}

func goesToFile(path string) bool {
	info, err := os.Stat(path)
	if path == "" || path == "-" {
		info, err = os.Stdout.Stat()
	}
	return err != nil || info.Mode().IsRegular()
}

// counted shows progress as a table's rows are read.
func counted(c *cli.Context, t table.Table, count int64) table.Table {
	return table.Table{Columns: t.Columns, Rows: func(yield func([]table.Cell, error) bool) {
		task := progress.Begin(c.Context, "writing rows", count)
		defer task.End()
		for cells, err := range t.Rows {
			task.Advance(1)
			if !yield(cells, err) {
				return
			}
		}
	}}
}
