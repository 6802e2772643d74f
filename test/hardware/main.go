// Command hardware-check tries gpuwrap on a machine's real GPUs, and writes what it finds to a folder.
// It runs from the bundle that make hardware-check builds. docs/hardware-check.md describes it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/version"
)

const program = "hardware-check"

func main() {
	app := cmdline.Prepare(&cli.App{
		Name: program, Usage: "try gpuwrap on this machine's GPUs, in under 8 minutes",
		UsageText: "./hardware-check [FLAGS]",
		Description: "Run it where no other job is using the GPUs. It changes no setting, " +
			"and needs no network and no root.\n" +
			"The status is 1 if a check failed.",
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name: "output", Aliases: []string{"o"},
				Usage:       "write the results to `FOLDER`, which must be new or empty",
				DefaultText: "hardware-check-NODE-TIME",
			},
			&cli.StringFlag{
				Name: "python", Usage: "the Python `PROGRAM` that has PyTorch", DefaultText: "python3, then python",
			},
			&cli.BoolFlag{Name: "cpu", Usage: "rehearse the PyTorch workloads on the CPU", DisableDefaultText: true},
			&cli.BoolFlag{Name: "quick", Usage: "measure for a fifth of the time", DisableDefaultText: true},
		},
		Commands: []*cli.Command{probeCommand()},
		Action:   run,
	})
	if err := app.Run(os.Args); err != nil {
		cmdline.Tell(program, err.Error())
		if _, usage := errors.AsType[cmdline.UsageError](err); usage {
			os.Exit(2)
		}
		os.Exit(1)
	}
}

func run(c *cli.Context) error {
	if c.NArg() > 0 {
		return cmdline.Usagef("unexpected argument %q; name the results' folder with --output", c.Args().First())
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	node, _ := os.Hostname()
	s := &survey{self: self, python: c.String("python"), onCPU: c.Bool("cpu"),
		results: Results{
			FormatVersion: 1, Version: version.String(), Node: node, StartedAt: time.Now().UTC(),
			Quick: c.Bool("quick"), Checks: []Check{},
		}}
	s.dir = c.String("output")
	if s.dir == "" {
		s.dir = fmt.Sprintf("%s-%s-%s", program, node, s.results.StartedAt.Format("20060102-150405"))
	}
	s.dir, err = filepath.Abs(s.dir)
	if err != nil {
		return err
	}
	if entries, _ := os.ReadDir(s.dir); len(entries) > 0 {
		return fmt.Errorf("%s already holds files; give --output a new folder", s.dir)
	}
	if err := os.MkdirAll(s.path("logs"), 0o700); err != nil {
		return fmt.Errorf("cannot write the results: %w; give --output a folder that you may write to", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := s.takeSteps(ctx, steps); err != nil {
		return err
	}
	fmt.Print(s.results.Summary())
	cmdline.Tell(program, "the results are in "+s.dir)
	if !s.results.OK {
		return errors.New("not every check passed")
	}
	return nil
}
