package main

import (
	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/analysis/site"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
)

func allFlag() cli.Flag {
	return &cli.BoolFlag{Name: "all", Usage: "in text, leave nothing out of a long table", DisableDefaultText: true}
}

func siteFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "report-config", Usage: "the `FILE` of thresholds and rates [$" + site.Variable + "]",
		DefaultText: site.File,
	}
}

// loadSite applies --report-config.
func loadSite(c *cli.Context) site.Config {
	config, warnings := site.Load(c.String("report-config"))
	for _, warning := range warnings {
		warn(warning)
	}
	return config
}

func showFlags() []cli.Flag { return reportFlags(allFlag(), siteFlag()) }

// runFlags are those of show, and of gpureport alone.
func runFlags() []cli.Flag {
	return append(showFlags(), &cli.BoolFlag{
		Name: "no-findings", Usage: "give only the figures, which is quicker for a large run", DisableDefaultText: true,
	})
}

func showCommand() *cli.Command {
	return &cli.Command{
		Name: "show", Usage: "report on a run (by default the latest), or on an array's elements", ArgsUsage: "[RUN]",
		Flags: runFlags(), Action: show,
	}
}

func show(c *cli.Context) error {
	out, err := output(c)
	if err != nil {
		return err
	}
	buckets := 0
	if out.Format == render.Text {
		buckets = render.TimelineBuckets
	}
	limits := loadSite(c).Thresholds
	if c.NArg() > 1 {
		return errOneRun(c)
	}
	return withReader(c, func(catalog *runs.Catalog, reader *report.Reader) error {
		found, err := runOrElements(c, catalog, c.Args().First())
		if err != nil {
			return err
		} else if len(found) > 1 {
			return showArray(c, out, reader, found, &limits)
		}
		run := found[0]
		build := func() (*report.Run, error) { return reader.Run(run, buckets, limits) }
		if c.Bool("no-findings") || out.Format == render.CSV { // which has none
			build = func() (*report.Run, error) { return reader.RunFigures(run) }
		}
		result, err := build()
		if err != nil {
			return err
		}
		return render.Show(out, result)
	})
}

func showArray(
	c *cli.Context, out render.Output, reader *report.Reader, found []*runs.Run, limits *diagnose.Thresholds,
) error {
	if c.Bool("no-findings") {
		limits = nil
	}
	elements, err := reader.Array(found, limits)
	if err != nil {
		return err
	}
	return render.Array(out, elements)
}

func ranksCommand() *cli.Command {
	return &cli.Command{
		Name: "ranks", Usage: "list a run's ranks, with their GPUs and why they were chosen", ArgsUsage: "[RUN]",
		Flags: reportFlags(allFlag()),
		Action: func(c *cli.Context) error {
			out, err := output(c)
			if err != nil {
				return err
			}
			return withRun(c, func(run *runs.Run, reader *report.Reader) error {
				ranks, _, err := reader.Ranks([]*runs.Run{run})
				if err != nil {
					return err
				}
				return render.Ranks(out, ranks)
			})
		},
	}
}
