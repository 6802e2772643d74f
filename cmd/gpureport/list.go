package main

import (
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
)

func filterFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "name", Usage: "only runs or jobs with this `NAME`, which may be a glob"},
		&cli.StringSliceFlag{Name: "label", Usage: "only runs with this `KEY[=VALUE]`; repeatable", KeepSpace: true},
		&cli.StringFlag{Name: "user", Usage: "only this `USER`'s runs"},
		&cli.StringFlag{Name: "state", Usage: "only these `STATES`: running, killed, failed, completed, imported"},
		&cli.StringFlag{Name: "array", Usage: "only the elements of this array `JOB`"},
		&cli.StringFlag{Name: "since", Usage: "only runs that lasted until `WHEN` or later: 7d, 12h, 2026-03-01"},
		&cli.StringFlag{Name: "until", Usage: "only runs that began before `WHEN`"},
	}
}

func filterOf(c *cli.Context) (filter runs.Filter, err error) {
	filter = runs.Filter{
		Name: c.String("name"), Labels: c.StringSlice("label"), User: c.String("user"), Array: c.String("array"),
	}
	for state := range strings.FieldsFuncSeq(strings.ToLower(c.String("state")), func(r rune) bool {
		return r == ','
	}) {
		if !slices.Contains(record.States, record.State(state)) {
			return filter, cmdline.Usagef("--state %q: want running, killed, failed, completed or imported", state)
		}
		filter.States = append(filter.States, record.State(state))
	}
	for name, moment := range map[string]*time.Time{"since": &filter.Since, "until": &filter.Until} {
		if c.IsSet(name) {
			*moment, err = runs.ParseMoment(c.String(name), time.Now(), name == "until")
			if err != nil {
				return filter, cmdline.Usagef("--%s %q: %w", name, c.String(name), err)
			}
		}
	}
	return filter, nil
}

func listCommand() *cli.Command {
	return &cli.Command{
		Name: "list", Usage: "list runs, newest first", Flags: reportFlags(filterFlags()...), Action: list,
	}
}

func list(c *cli.Context) error {
	out, err := output(c)
	if err != nil {
		return err
	}
	filter, err := filterOf(c)
	if err != nil {
		return err
	}
	if c.NArg() > 0 {
		return cmdline.Usagef("list takes no run; to filter by name, use --name %q", c.Args().First())
	}
	return withReader(c, func(catalog *runs.Catalog, reader *report.Reader) error {
		task := readingStore(c)
		all := catalog.Entries()
		picked := filter.Pick(all)
		slices.Reverse(picked)
		listing, err := reader.List(picked)
		task.End()
		switch {
		case err != nil:
			return err
		case len(all) == 0:
			cmdline.Tell("gpureport", (&runs.EmptyError{Dirs: catalog.Dirs}).Error())
		case len(picked) == 0:
			cmdline.Tell("gpureport", "no run passes the filters")
		}
		return render.List(out, listing)
	})
}
