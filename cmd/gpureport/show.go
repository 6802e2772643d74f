package main

import (
	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/query"
	"github.com/gpuwrap/gpuwrap/internal/render"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/runs"
)

func showFlags() []cli.Flag {
	return reportFlags(&cli.BoolFlag{Name: "all", Usage: "in text, leave nothing out of a long table", DisableDefaultText: true})
}

func showCommand() *cli.Command {
	return &cli.Command{Name: "show", Usage: "report on a run (by default the latest)", ArgsUsage: "[RUN]", Flags: showFlags(), Action: show}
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
	return withRun(c, func(run *runs.Run, db *query.DB) error {
		result, err := examine(db, run, buckets)
		if err != nil {
			return err
		}
		return render.Show(out, result)
	})
}

func examine(db *query.DB, run *runs.Run, buckets int) (*report.Run, error) {
	result, err := report.Build(db, run, buckets)
	if err == nil {
		result.Findings = diagnose.Findings(result)
	}
	return result, err
}

func ranksCommand() *cli.Command {
	return &cli.Command{
		Name: "ranks", Usage: "list a run's ranks, with their GPUs and why they were chosen", ArgsUsage: "[RUN]", Flags: showFlags(),
		Action: func(c *cli.Context) error {
			out, err := output(c)
			if err != nil {
				return err
			}
			return withRun(c, func(run *runs.Run, db *query.DB) error {
				ranks, _, err := report.Ranks(db, []*runs.Run{run})
				if err != nil {
					return err
				}
				return render.Ranks(out, ranks)
			})
		},
	}
}
