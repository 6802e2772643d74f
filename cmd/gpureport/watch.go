package main

import (
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report/watch"
)

const shortestRefresh = 100 * time.Millisecond

func watchCommand() *cli.Command {
	return &cli.Command{
		Name: "watch", Usage: "follow a running job until it ends (by default the latest), or wait for a pending one",
		ArgsUsage: "[RUN]", Action: watchRun,
		Flags: []cli.Flag{
			dirFlag(), siteFlag(),
			&cli.StringFlag{
				Name: "refresh", Usage: "the `TIME` between refreshes",
				DefaultText: "2s, or 10s above 64 ranks",
			},
		},
	}
}

func watchRun(c *cli.Context) error {
	if c.NArg() > 1 {
		return cmdline.Usagef("watch takes one run")
	}
	options := watch.Options{Limits: loadSite(c).Thresholds, In: os.Stdin, Out: os.Stdout, Warn: warn}
	if c.IsSet("refresh") {
		var err error
		options.Refresh, err = time.ParseDuration(c.String("refresh"))
		if err != nil || options.Refresh < shortestRefresh {
			return cmdline.Usagef("--refresh %q: want a duration of at least 100ms, such as 5s", c.String("refresh"))
		}
	}
	var run *runs.Run
	err := withCatalog(c, func(catalog *runs.Catalog) (err error) {
		if c.NArg() == 1 {
			run, err = findRun(c, catalog, c.Args().First())
		} else {
			run, err = catalog.Latest()
		}
		run, err = watch.AwaitStart(c.Context, catalog, c.Args().First(), run, err, options)
		if err == nil {
			options.ShowCommand = text.ShellJoin("gpureport", "show", run.ID)
			if settings := (config.Settings{Dir: catalog.Dirs[0]}); c.IsSet("dir") && !settings.IsDefaultDir() {
				options.ShowCommand += " " + text.ShellJoin("--dir", settings.Dir)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return watch.Watch(c.Context, run, options)
}
