package main

import (
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/html"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
)

func htmlCommand() *cli.Command {
	shared := fleetFlags()
	for _, flag := range shared {
		if by, ok := flag.(*cli.StringSliceFlag); ok && by.Name == "by" {
			by.DefaultText = "user, with --fleet"
		}
	}
	return &cli.Command{
		Name: "html", Usage: "write one offline page for a run, a comparison or the fleet",
		ArgsUsage: "[RUN...]", Action: writeHTML,
		Description: "One RUN, or none for the latest, gives that run. Several, a filter or --by give a comparison, " +
			"as in compare.\n" +
			"--fleet gives what fleet does, and takes its flags.",
		Flags: append([]cli.Flag{dirFlag(), outputFlag(), siteFlag(),
			&cli.BoolFlag{Name: "fleet", Usage: "report on all runs that match the filters", DisableDefaultText: true},
			&cli.StringFlag{
				Name: "baseline", Usage: "the `GROUP` or run to compare against", DefaultText: "the first",
			},
			&cli.BoolFlag{
				Name: "steady", Usage: "compare without start-up and the idle tail", DisableDefaultText: true,
			}}, shared...),
	}
}

func writeHTML(c *cli.Context) error {
	path := c.String("output")
	if (path == "" || path == "-") && render.For(os.Stdout, render.Text).Terminal {
		return cmdline.Usagef("cannot print HTML to a terminal; give -o FILE")
	}
	build, foreign := runPage, []string{"baseline", "steady", "rate", "co2", "sacct"}
	if c.Bool("fleet") {
		build, foreign = fleetPage, foreign[:2]
	} else if c.NArg() > 1 || hasFilters(c) || c.IsSet("by") {
		build, foreign = comparisonPage, foreign[2:]
	}
	switch at := slices.IndexFunc(foreign, c.IsSet); {
	case at < 0:
	case foreign[at] == "baseline" || foreign[at] == "steady":
		return cmdline.Usagef("--%s is for a comparison: gpureport html RUN RUN... -o FILE", foreign[at])
	default:
		return cmdline.Usagef("--%s is for the fleet: gpureport html --fleet -o FILE", foreign[at])
	}
	page, err := build(c)
	if err != nil {
		return err
	}
	return writeWhole(path, page.Write)
}

func runPage(c *cli.Context) (page *html.Page, err error) {
	limits := loadSite(c).Thresholds
	err = withRun(c, func(run *runs.Run, reader *report.Reader) error {
		charted, err := html.Chart(reader, run, limits, 1)
		if err == nil {
			page = html.ForRun(charted)
		}
		return err
	})
	return page, err
}

func comparisonPage(c *cli.Context) (page *html.Page, err error) {
	options, err := compareOptions(c)
	if err != nil {
		return nil, err
	}
	limits := loadSite(c).Thresholds
	err = withReader(c, func(catalog *runs.Catalog, reader *report.Reader) error {
		picked, err := comparedRuns(c, catalog)
		if err != nil {
			return err
		}
		charted := make([]*html.Charted, len(picked))
		for i, run := range picked {
			charted[i], err = html.Chart(reader, run, limits, len(picked))
			if err != nil {
				return err
			}
		}
		page, err = html.ForComparison(charted, options)
		return err
	})
	return page, err
}

func fleetPage(c *cli.Context) (page *html.Page, err error) {
	if c.NArg() > 0 {
		return nil, cmdline.Usagef("--fleet takes no run; to filter by name, use --name %q", c.Args().First())
	}
	options, err := fleetOptions(c)
	if err != nil {
		return nil, err
	}
	err = withReader(c, func(catalog *runs.Catalog, reader *report.Reader) error {
		defer readingStore(c).End()
		all := entriesForFleet(catalog, options)
		if len(all) == 0 {
			return &runs.EmptyError{Dirs: catalog.Dirs}
		}
		result, err := reader.Fleet(all, options)
		if err != nil {
			return err
		}
		worst := html.WorstRuns{Catalog: catalog, Entries: all, Reader: reader, Limits: options.Site.Thresholds}
		if c.IsSet("dir") {
			worst.Flags = []string{"--dir", c.String("dir")}
		}
		page = html.ForFleet(result)
		worst.AddFindings(page)
		return nil
	})
	return page, err
}
