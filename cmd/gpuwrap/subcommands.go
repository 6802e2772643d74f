package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/collect/doctor"
	"github.com/gpuwrap/gpuwrap/internal/sampler/marks"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// settings resolves a subcommand's flags, variables and site settings.
func settings(c *cli.Context) (config.Settings, []string, error) {
	overrides, _, err := checkFlags(c)
	for _, override := range overrides {
		name, value, _ := strings.Cut(override, "=")
		err = errors.Join(err, os.Setenv(name, value))
	}
	loaded, warnings := config.Load()
	return loaded, warnings, err
}

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "check what a job here would record, and say what to fix",
		Description: "Run it the way you run the job: srun --gpus=2 gpuwrap doctor\n" +
			"The status is 1 if nothing could be recorded, or stored.",
		Flags: []cli.Flag{
			dirFlag(), envFlag(), &cli.StringFlag{Name: "format", Value: "text", Usage: "text or json"},
			&cli.BoolFlag{
				Name: "hooks", Usage: "for admins: check the Slurm hooks on this node, and not a job",
				DisableDefaultText: true,
			},
		},
		Action: func(c *cli.Context) error {
			write, known := map[string]func(*doctor.Report) string{
				"text": (*doctor.Report).Text, "json": (*doctor.Report).JSON,
			}[c.String("format")]
			if !known {
				return cmdline.Usagef("--format %q: want text or json", c.String("format"))
			}
			if c.NArg() > 0 {
				return cmdline.Usagef("doctor takes no arguments, but got %q", c.Args().First())
			}
			loaded, warnings, err := settings(c)
			if err != nil {
				return err
			}
			examine := doctor.Examine
			if c.Bool("hooks") {
				examine = doctor.ExamineHooks
			}
			report := examine(loaded, warnings)
			if _, err := fmt.Print(write(report)); err != nil || report.OK {
				return err
			}
			return errors.New("a job here would not be recorded as it should; see the problems above")
		},
	}
}

func markCommand() *cli.Command {
	return &cli.Command{
		Name: "mark", Usage: "inside a job, start a phase or report work done", ArgsUsage: "[NAME]",
		Description: "Outside gpuwrap it does nothing, so a script can keep its marks.",
		Flags:       []cli.Flag{&cli.StringFlag{Name: "work", Usage: "`N` more units (tokens, steps) are done"}},
		Action: func(c *cli.Context) error {
			var work *float64
			if c.IsSet("work") {
				amount, err := marks.ParseWork(c.String("work"))
				if err != nil {
					return cmdline.Usagef("--work %q: %w", c.String("work"), err)
				}
				work = &amount
			}
			name := strings.Join(c.Args().Slice(), " ")
			if name == "" && work == nil {
				return cmdline.Usagef("give a phase's name or --work N: gpuwrap mark train")
			}
			if path := os.Getenv(marks.Variable); path != "" {
				_ = marks.Append(path, name, work) // a mark must never fail the job
			}
			return nil
		},
	}
}

func unspoolCommand() *cli.Command {
	return &cli.Command{
		Name: "unspool", Usage: "move recordings from this node's spool into the store", ArgsUsage: "[SPOOL...]",
		Flags: []cli.Flag{dirFlag()},
		Action: func(c *cli.Context) error {
			loaded, _, err := settings(c)
			if err != nil {
				return err
			}
			spools := c.Args().Slice()
			for _, spool := range spools {
				if _, err := os.Stat(spool); err != nil {
					return fmt.Errorf("%w; run this on the node that the warning named", err)
				}
			}
			if len(spools) == 0 {
				for _, parent := range loaded.SpoolParents("") {
					spools = append(spools, filepath.Join(parent, store.SpoolName()))
				}
			}
			return unspool(spools, loaded.Dir)
		},
	}
}

func unspool(spools []string, dir string) error {
	moved := 0
	for _, spool := range spools {
		result, err := store.Unspool(spool, dir, nil)
		for _, problem := range result.Problems {
			cmdline.Tell("gpuwrap", "warning: "+problem.String())
		}
		if err != nil {
			return err
		}
		moved += result.Moved
		if result.Running > 0 {
			cmdline.Tell("gpuwrap",
				fmt.Sprintf("left %s in %s: still running", text.Plural(result.Running, "recording"), spool))
		}
	}
	_, err := fmt.Printf("moved %s to %s\n", text.Plural(moved, "file"), text.Printable(dir))
	return err
}
