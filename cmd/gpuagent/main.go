// Command gpuagent does a node's work, so that gRPC, HTTP and S3 stay out of every rank's memory.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
)

const (
	statusFailure = 1
	statusUsage   = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	app := newApp()
	err := app.RunContext(ctx, cmdline.FlagsFirst(app, os.Args))
	if err == nil {
		return
	}
	cmdline.Tell("gpuagent", err.Error())
	if _, usage := errors.AsType[cmdline.UsageError](err); usage {
		os.Exit(statusUsage)
	}
	os.Exit(statusFailure)
}

func newApp() *cli.App {
	return cmdline.Prepare(&cli.App{
		Name:  "gpuagent",
		Usage: "export a node's GPU metrics, record its pods, label it, and upload its store",
		Commands: []*cli.Command{
			serveCommand(), releaseCommand(), resumeCommand(), readerCommand(), labelCommand(),
			inventoryCommand(), pushCommand(),
		},
		Action: func(c *cli.Context) error {
			if c.NArg() == 0 {
				return cmdline.Usagef("name a command (see gpuagent --help)")
			}
			if near := cmdline.Nearest(c.Args().First(), cmdline.CommandNames(c.App)); near != "" {
				return cmdline.Usagef("unknown command %q; did you mean %s?", c.Args().First(), near)
			}
			return cmdline.Usagef("unknown command %q (see gpuagent --help)", c.Args().First())
		},
	})
}
