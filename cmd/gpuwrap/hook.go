package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/collect/slurmhook"
)

func hookCommand() *cli.Command {
	return &cli.Command{
		Name: "hook", Usage: "for admins: record a job from Slurm's Prolog and Epilog", ArgsUsage: "prolog|epilog",
		Description: "The status is 0 whatever fails, since any other would drain the node. Faults go to " +
			slurmhook.StateDir + "/hook.log.",
		Action: func(c *cli.Context) error {
			stage := c.Args().First()
			if stage != "prolog" && stage != "epilog" && stage != "daemon" {
				return cmdline.Usagef("name the hook: gpuwrap hook prolog|epilog")
			}
			log, err := slurmhook.OpenLog()
			if err != nil {
				log = os.Stderr
			}
			warn := func(message string) {
				_, _ = io.WriteString(log, text.Printable(fmt.Sprintf("%s job %s %s: %s",
					time.Now().Format(time.RFC3339), os.Getenv("SLURM_JOB_ID"), stage, message))+"\n")
			}
			switch stage {
			case "prolog":
				err = slurmhook.Prolog(log, "hook", "daemon")
			case "epilog":
				err = slurmhook.Epilog()
			default:
				err = slurmhook.Daemon(warn)
			}
			if err != nil {
				warn(err.Error())
			}
			return nil
		},
	}
}
