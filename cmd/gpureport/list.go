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
		&cli.StringSliceFlag{Name: "account", Usage: "only runs charged to these `ACCOUNTS`"},
		&cli.StringSliceFlag{Name: "partition", Usage: "only runs in these `PARTITIONS`"},
		&cli.StringSliceFlag{Name: "state", Usage: "only these `STATES`: running, killed, failed, completed, imported"},
		&cli.StringFlag{Name: "array", Usage: "only the elements of this array `JOB`"},
		&cli.StringFlag{
			Name: "since", Usage: "only runs that lasted until `WHEN` or later: 7d, 12h, 2026-03, 2026-03-01",
		},
		&cli.StringFlag{Name: "until", Usage: "only runs that began before `WHEN`"},
	}
}

func hasFilters(c *cli.Context) bool {
	return slices.ContainsFunc(filterFlags(), func(flag cli.Flag) bool { return c.IsSet(flag.Names()[0]) })
}

// valuesOf reads a flag that may be repeated, and may have commas between its values.
func valuesOf(c *cli.Context, name string) (values []string) {
	for _, use := range c.StringSlice(name) {
		for value := range strings.FieldsFuncSeq(use, func(r rune) bool { return r == ',' }) {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}

func filterOf(c *cli.Context) (filter runs.Filter, err error) {
	filter = runs.Filter{
		Name: c.String("name"), Labels: c.StringSlice("label"), User: c.String("user"), Array: c.String("array"),
		Accounts: valuesOf(c, "account"), Partitions: valuesOf(c, "partition"),
	}
	for _, state := range valuesOf(c, "state") {
		state = strings.ToLower(state)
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
		Name: "list", Usage: "list runs, newest first", Action: list,
		Flags: reportFlags(append([]cli.Flag{
			&cli.StringFlag{
				Name: "sort", Value: "started",
				Usage: "put the largest `KEY` first: time, gpus, gpu-hours, util, energy, or any key of the JSON",
			},
			&cli.BoolFlag{Name: "reverse", Usage: "turn the order round", DisableDefaultText: true},
			&cli.IntFlag{Name: "limit", Usage: "list only the first `N` runs", DefaultText: "all"},
			allFlag(),
		}, filterFlags()...)...),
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
	order, err := report.ParseOrder(c.String("sort"), c.Bool("reverse"))
	if err != nil {
		return cmdline.Usagef("--sort %q: %w", c.String("sort"), err)
	}
	if c.IsSet("limit") && c.Int("limit") < 1 {
		return cmdline.Usagef("--limit %d: want 1 or more", c.Int("limit"))
	}
	return withReader(c, func(catalog *runs.Catalog, reader *report.Reader) error {
		task := readingStore(c)
		all := catalog.Entries()
		picked := filter.Pick(all)
		listing, err := reader.SortedList(picked, order, c.Int("limit"))
		task.End()
		switch {
		case err != nil:
			return err
		case len(all) == 0:
			cmdline.Tell("gpureport", (&runs.EmptyError{Dirs: catalog.Dirs}).Error())
		case len(picked) == 0:
			cmdline.Tell("gpureport", "no run matches the filters")
		}
		return render.List(out, listing)
	})
}
