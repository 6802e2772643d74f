package main

import (
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/collect/agent"
	"github.com/gpuwrap/gpuwrap/internal/sampler/node"
)

func controlSocketFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "control-socket", EnvVars: []string{"GPUAGENT_CONTROL_SOCKET"}, Value: agent.DefaultControlSocket,
		Usage: "the `SOCKET` for release and resume",
	}
}

func releaseCommand() *cli.Command {
	return &cli.Command{
		Name: "release", Usage: "make the running agent let go of the GPU driver, for a reset or a MIG change",
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name: "for", Value: "10m",
				Usage: "the `TIME` after which it takes the driver again; 0 waits for resume",
			}, controlSocketFlag(),
		},
		Action: func(c *cli.Context) error {
			length, err := time.ParseDuration(c.String("for"))
			if err != nil || length < 0 {
				return cmdline.Usagef("--for %q: want a duration such as 90s or 10m, or 0 for no limit",
					c.String("for"))
			}
			done := "released until gpuagent resume"
			if length > 0 {
				done = fmt.Sprintf("released for %s, or until gpuagent resume", text.Duration(length.Seconds()))
			}
			return sendOrder(c, agent.Order{Release: true, For: length}, done)
		},
	}
}

func resumeCommand() *cli.Command {
	return &cli.Command{Name: "resume", Usage: "end a release", Flags: []cli.Flag{controlSocketFlag()},
		Action: func(c *cli.Context) error { return sendOrder(c, agent.Order{}, "resumed") }}
}

func sendOrder(c *cli.Context, order agent.Order, done string) error {
	if c.NArg() > 0 {
		return cmdline.Usagef("%s takes only flags, not %q", c.Command.Name, c.Args().First())
	}
	if err := agent.Send(c.String("control-socket"), order); err != nil {
		return err
	}
	_, err := fmt.Println(done)
	return err
}

// readerCommand is the process in which serve keeps the driver.
func readerCommand() *cli.Command {
	return &cli.Command{Name: node.Argument, Hidden: true, Action: func(*cli.Context) error { return node.Main() }}
}
