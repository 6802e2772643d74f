package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
	"github.com/gpuwrap/gpuwrap/internal/report/sacct"
)

func fleetFlags() []cli.Flag {
	return slices.Concat([]cli.Flag{
		&cli.StringSliceFlag{
			Name: "by", DefaultText: "user",
			Usage: "group by `KEY[,KEY]`: user, account, partition, namespace, node, card, label:KEY and more",
		},
		&cli.StringSliceFlag{
			Name: "rate", Usage: "the price of a GPU-hour, as `[MODEL=]PRICE`: H100=2.50; repeatable", KeepSpace: true,
		},
		&cli.StringFlag{Name: "co2", Usage: "`GRAMS` of CO2 for each kWh"},
		&cli.StringFlag{Name: "sacct", Usage: "a `FILE` (- for stdin) from: " + sacct.Command},
	}, filterFlags())
}

func fleetCommand() *cli.Command {
	return &cli.Command{
		Name: "fleet", Usage: "add up what many runs held, wasted and cost in a period",
		Flags: append(showFlags(), fleetFlags()...), Action: fleet,
	}
}

func fleet(c *cli.Context) error {
	out, err := output(c)
	if err != nil {
		return err
	}
	if c.NArg() > 0 {
		return cmdline.Usagef("fleet takes no run; to filter by name, use --name %q", c.Args().First())
	}
	options, err := fleetOptions(c)
	if err != nil {
		return err
	}
	return withReader(c, func(catalog *runs.Catalog, reader *report.Reader) error {
		task := readingStore(c)
		all := entriesForFleet(catalog, options)
		result, err := reader.Fleet(all, options)
		task.End()
		switch {
		case err != nil:
			return err
		case len(all) == 0:
			cmdline.Tell("gpureport", (&runs.EmptyError{Dirs: catalog.Dirs}).Error())
		case result.Total.RunCount == 0:
			cmdline.Tell("gpureport", "no run that matches the filters held a GPU in the period")
		}
		return render.Fleet(out, result)
	})
}

// entriesForFleet lists all runs, and reads the picked ones whose stored losses rest on other thresholds.
func entriesForFleet(catalog *runs.Catalog, options report.FleetOptions) []*runs.Entry {
	all := catalog.Entries()
	catalog.Refresh(options.Filter.Pick(all), report.BasisOf(options.Site.Thresholds))
	return all
}

// groupingOf reads --by.
func groupingOf(c *cli.Context, unset report.Grouping) (report.Grouping, error) {
	if !c.IsSet("by") {
		return unset, nil
	}
	by, err := report.ParseGrouping(c.StringSlice("by")...)
	if err != nil {
		return "", cmdline.Usagef("--by: %w", err)
	}
	return by, nil
}

func fleetOptions(c *cli.Context) (options report.FleetOptions, err error) {
	options = report.FleetOptions{Site: loadSite(c), Now: time.Now()}
	options.Filter, err = filterOf(c)
	if err != nil {
		return options, err
	}
	if until := options.Filter.Until; !until.IsZero() && !options.Filter.Since.Before(until) {
		return options, cmdline.Usagef("--since %q is not before --until %q", c.String("since"), c.String("until"))
	}
	options.By, err = groupingOf(c, "user")
	if err != nil {
		return options, err
	}
	for _, rate := range c.StringSlice("rate") {
		model, price, named := strings.Cut(rate, "=")
		if !named {
			model, price = "", rate
		}
		if err := options.Site.Rates.Set(model, price); err != nil {
			return options, cmdline.Usagef("--rate %q: %w", rate, err)
		}
	}
	if c.IsSet("co2") {
		if err := options.Site.Set("co2_g_per_kwh", c.String("co2")); err != nil {
			return options, cmdline.Usagef("--co2 %q: %w", c.String("co2"), err)
		}
	}
	if c.IsSet("sacct") {
		err = readSacct(c.String("sacct"), &options)
		if err != nil {
			return options, fmt.Errorf("--sacct %s: %w", c.String("sacct"), err)
		}
	}
	return options, nil
}
