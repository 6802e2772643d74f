// Command gpuwrap runs a job and records what its GPUs do.
package main

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/collect/recorder"
	"github.com/gpuwrap/gpuwrap/internal/collect/supervise"
)

// statusBeforeJob is what env, timeout and nohup return when they themselves fail.
const statusBeforeJob = 125

func main() {
	status, err := run(os.Args)
	if err != nil {
		cmdline.Tell("gpuwrap", err.Error())
	}
	status.DieLikeJob()
	os.Exit(status.Code)
}

func run(args []string) (supervise.Status, error) {
	if len(args) == 2 && args[1] == recorder.Argument {
		return statusOf(recorder.Main())
	}
	app := newApp()
	restoreSeparator(app, args)
	separator := slices.Index(args, "--")
	if separator < 0 || !strings.HasPrefix(args[1], "-") {
		return statusOf(app.Run(cmdline.FlagsFirst(app, args)))
	}

	var status *supervise.Status
	app.Commands, app.HideHelpCommand = nil, true
	app.Action = func(c *cli.Context) (err error) {
		status, err = wrap(c, args[separator+1:])
		return err
	}
	err := app.Run(args[:separator])
	if status != nil {
		return *status, err
	}
	supervise.Cancel()
	if err != nil {
		return supervise.Status{Code: statusBeforeJob}, err
	}
	return supervise.Status{}, nil
}

func statusOf(err error) (supervise.Status, error) {
	if _, usage := errors.AsType[cmdline.UsageError](err); usage {
		return supervise.Status{Code: statusBeforeJob}, err
	} else if err != nil {
		return supervise.Status{Code: 1}, err
	}
	return supervise.Status{}, nil
}

func newApp() *cli.App {
	return cmdline.Prepare(&cli.App{
		Name:      "gpuwrap",
		Usage:     "run a job and record what its GPUs do",
		UsageText: "gpuwrap [FLAGS] -- COMMAND [ARG...]\nsrun gpuwrap -- torchrun train.py",
		Description: "Samples the GPUs that the scheduler gave this task, and writes Parquet to a store.\n" +
			"The job keeps its signals, descriptors and exit status. Read the result with gpureport.",
		Flags:    wrapFlags(),
		Commands: []*cli.Command{doctorCommand(), markCommand(), unspoolCommand(), hookCommand()},
		Metadata: map[string]any{
			"choices": cmdline.Choices{"env": "auto slurm flux k8s standalone", "format": "text json"},
		},
		Action: func(c *cli.Context) error {
			if c.NArg() == 0 {
				return cmdline.Usagef(
					"no command to run. Usage: gpuwrap [FLAGS] -- COMMAND [ARG...] (see gpuwrap --help)")
			}
			if near := cmdline.Nearest(c.Args().First(), cmdline.CommandNames(c.App)); near != "" {
				return cmdline.Usagef("unknown subcommand %q; did you mean %s? To run a command, put -- before it",
					c.Args().First(), near)
			}
			return missingSeparator(c.Args().Slice())
		},
	})
}

func missingSeparator(command []string) error {
	return cmdline.Usagef("put -- before the command: gpuwrap [FLAGS] -- %s", text.ShellJoin(command...))
}
