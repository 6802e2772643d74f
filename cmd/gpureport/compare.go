package main

import (
	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/query"
	"github.com/gpuwrap/gpuwrap/internal/render"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/runs"
)

func compareCommand() *cli.Command {
	return &cli.Command{Name: "compare", Usage: "set runs side by side, with their changes from the first", ArgsUsage: "RUN RUN...", Flags: reportFlags(), Action: compare}
}

func compare(c *cli.Context) error {
	out, err := output(c)
	if err != nil {
		return err
	}
	if c.NArg() < 2 {
		return cmdline.Usagef("compare needs two runs or more: gpureport compare RUN RUN... (gpureport list names them)")
	}
	limits := loadSite(c).Thresholds
	return withCatalog(c, func(catalog *runs.Catalog) error {
		results := make([]*report.Run, c.NArg())
		for i, name := range c.Args().Slice() {
			run, err := findRun(c, catalog, name)
			if err == nil {
				err = withDB(c, []*runs.Run{run}, func(db *query.DB) (err error) {
					results[i], err = report.Build(db, run, 0, limits)
					return err
				})
			}
			if err != nil {
				return err
			}
		}
		return render.Compare(out, report.Compare(results))
	})
}
