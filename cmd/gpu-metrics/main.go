// Command gpu-metrics prints the readings of this task's GPUs, as the tool of that name does.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/base/version"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/transfer/gpumetrics"
	"github.com/gpuwrap/gpuwrap/internal/transfer/gpumetrics/live"
)

const program = "gpu-metrics"

func main() {
	err := newApp().Run(os.Args)
	if err == nil {
		return
	}
	cmdline.Tell(program, err.Error())
	if _, usage := errors.AsType[cmdline.UsageError](err); usage {
		os.Exit(2)
	}
	os.Exit(1)
}

func newApp() *cli.App {
	app := cmdline.Prepare(&cli.App{
		Name:      program,
		Usage:     "print the readings of this task's GPUs",
		UsageText: "gpu-metrics [FLAGS]\nsrun --gpus=2 gpu-metrics --format json",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "format", Value: "table", Usage: "table, json or csv"},
			&cli.DurationFlag{
				Name: "interval", Usage: "print again every `DURATION`, such as 5s, until interrupted",
				DefaultText: "print once",
			},
			&cli.IntFlag{
				Name: "device", Value: -1, Usage: "read the card with this `INDEX`, whatever the task was given",
				DefaultText: "the task's GPUs",
			},
			&cli.StringFlag{Name: "env", Value: "auto", Usage: "auto, slurm, flux, k8s or standalone"},
			&cli.StringFlag{
				Name: "csv-layout", Value: "hpc",
				Usage: "hpc (ends with collected_at) or mig (22 columns, with the driver and MIG fields)",
			},
			&cli.BoolFlag{Name: "quiet", Usage: "print no warnings", DisableDefaultText: true},
			&cli.BoolFlag{
				Name: "dry-run", Usage: "print the plan, without loading the driver", DisableDefaultText: true,
			},
		},
		Commands: []*cli.Command{
			{Name: "version", Usage: "print the version", Action: func(c *cli.Context) error {
				cli.ShowVersion(c)
				return nil
			}},
		},
		Metadata: map[string]any{
			"choices": cmdline.Choices{
				"env": "auto slurm flux k8s standalone", "format": "table json csv", "csv-layout": "hpc mig",
			},
		},
		Action: run,
	})
	app.Version = fmt.Sprintf("%s (%s, built %s)", version.String(), runtime.Version(), version.Built())
	return app
}

func run(c *cli.Context) error {
	if c.NArg() > 0 {
		return cmdline.Usagef("unexpected argument %q; there are only flags (see gpu-metrics --help)", c.Args().First())
	}
	force, err := config.ParseOrchestrator(c.String("env"))
	if err != nil {
		return cmdline.Usagef("--env %q: %w", c.String("env"), err)
	}
	write, err := writerFor(c)
	if err != nil {
		return err
	}
	surroundings := envdetect.Gather(os.Getpid())
	target := live.Target{
		Task: envdetect.Detect(surroundings, envdetect.Request{Force: record.Orchestrator(force)}),
		Env:  surroundings.Env, Device: c.Int("device"),
	}
	p := printer{target: target, write: write, interval: max(0, c.Duration("interval")), quiet: c.Bool("quiet")}
	if c.Bool("dry-run") {
		return p.printPlan(c.String("format"))
	}
	return p.printUntilStopped()
}

func writerFor(c *cli.Context) (func(*gpumetrics.Snapshot, io.Writer) error, error) {
	layout, known := map[string]gpumetrics.Layout{"hpc": gpumetrics.HPCLayout, "mig": gpumetrics.MIGLayout}[c.String(
		"csv-layout")]
	if !known {
		return nil, cmdline.Usagef("--csv-layout %q: want hpc or mig", c.String("csv-layout"))
	}
	switch format := strings.ToLower(c.String("format")); {
	case format == "csv":
		return (&gpumetrics.CSVWriter{Layout: layout, Terminal: term.IsTerminal(int(os.Stdout.Fd()))}).Write, nil
	case format != "json" && format != "table":
		return nil, cmdline.Usagef("--format %q: want table, json or csv", c.String("format"))
	case c.IsSet("csv-layout"):
		return nil, cmdline.Usagef("--csv-layout needs --format csv")
	case format == "json":
		return (*gpumetrics.Snapshot).WriteJSON, nil
	default:
		return spaced((*gpumetrics.Snapshot).WriteTable), nil
	}
}

// spaced puts an empty line between tables.
func spaced(write func(*gpumetrics.Snapshot, io.Writer) error) func(*gpumetrics.Snapshot, io.Writer) error {
	gap := ""
	return func(s *gpumetrics.Snapshot, out io.Writer) error {
		if _, err := io.WriteString(out, gap); err != nil {
			return err
		}
		gap = "\n"
		return write(s, out)
	}
}
