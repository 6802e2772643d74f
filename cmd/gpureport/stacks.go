package main

import (
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
)

func stacksCommand() *cli.Command {
	return &cli.Command{
		Name: "stacks", Usage: "show where each rank's code was, starting with the ranks that differ",
		ArgsUsage: "[RUN]",
		Flags: reportFlags(allFlag(),
			&cli.BoolFlag{Name: "now", Usage: "ask a running job, and wait for its answer", DisableDefaultText: true},
			&cli.DurationFlag{Name: "timeout", Usage: "the longest `TIME` that --now waits", Value: 30 * time.Second}),
		Action: showStacks,
	}
}

func showStacks(c *cli.Context) error {
	out, err := output(c)
	if err != nil {
		return err
	}
	if c.Duration("timeout") <= 0 {
		return cmdline.Usagef("--timeout %s: want a time such as 30s or 2m", c.Duration("timeout"))
	}
	within, mustAsk := report.Always, c.Bool("now")
	return withRun(c, func(run *runs.Run, reader *report.Reader) (err error) {
		if mustAsk {
			mustAsk = false
			within, err = report.AskForStacks(c.Context, run, c.Duration("timeout"))
			if err != nil {
				return err
			}
			return dataset.ErrChanged // the answers are in what was written since
		}
		stacks, err := reader.Stacks(run, within)
		if err != nil {
			return err
		}
		return render.Stacks(out, stacks)
	})
}
