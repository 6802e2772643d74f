package main

import (
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
)

func nowCommand() *cli.Command {
	flags := reportFlags(append([]cli.Flag{
		&cli.StringFlag{
			Name: "for", Usage: "the `TIME` for which a GPU must have been idle or hung", DefaultText: "2m",
		},
		allFlag(), siteFlag(),
	}, filterFlags()...)...)
	return &cli.Command{
		Name: "now", Usage: "list the running jobs whose GPUs are idle or hung now", Action: now,
		Flags: slices.DeleteFunc(flags, func(flag cli.Flag) bool {
			return slices.Contains([]string{"state", "since", "until"}, flag.Names()[0])
		}),
	}
}

func now(c *cli.Context) error {
	out, err := output(c)
	if err != nil {
		return err
	}
	if c.NArg() > 0 {
		return cmdline.Usagef("now takes no run; to follow one, use: gpureport watch RUN")
	}
	filter, err := filterOf(c)
	if err != nil {
		return err
	}
	filter.States = []record.State{record.Running}
	limits := loadSite(c).Thresholds
	if c.IsSet("for") {
		least, err := time.ParseDuration(c.String("for"))
		if err != nil || least <= 0 {
			return cmdline.Usagef("--for %q: want a duration such as 90s, 30m or 2h", c.String("for"))
		}
		limits.IdleMin, limits.HangMin = least, least
	}
	return withReader(c, func(catalog *runs.Catalog, reader *report.Reader) error {
		running, err := reader.Now(selectRuns(c, catalog, filter), limits)
		if err != nil {
			return err
		}
		return render.Now(out, running)
	})
}
