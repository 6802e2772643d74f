package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/progress"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/internal/transfer/pull"
	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

func pullCommand() *cli.Command {
	return &cli.Command{
		Name: "pull", Usage: "copy new runs from other hosts over SSH, or from an S3 bucket",
		ArgsUsage: "[USER@]HOST:DIR... | s3://BUCKET/PREFIX...",
		Description: "DIR is the store on that host. HOST: alone means ~/.local/share/gpuwrap there, and\n" +
			"ssh://[USER@]HOST:PORT/DIR gives a port. Your own ssh makes the connection, with its\n" +
			"config, agent, jump hosts and known_hosts. Run it again to resume, or to follow a running job.\n" +
			"s3://BUCKET/PREFIX is where gpuagent push sent a store, and takes the same AWS_* variables.\n" +
			"file:///DIR is a directory that an HTTP receiver filled.",
		Flags: []cli.Flag{
			dirFlag(),
			&cli.StringSliceFlag{
				Name: "ssh-option", Aliases: []string{"o"},
				Usage: "an `OPTION` for ssh -o, such as ProxyJump=login1; repeatable", KeepSpace: true,
			},
			&cli.StringFlag{
				Name: "ssh", Usage: "the `COMMAND` to run for ssh, such as 'ssh -F lab.conf' [$GPUWRAP_SSH]",
				DefaultText: "ssh",
			},
			&cli.BoolFlag{
				Name: "instance-credentials", Usage: "ask the cloud for this machine's or pod's S3 credentials",
				DisableDefaultText: true,
			},
			&cli.DurationFlag{
				Name: "timeout", Value: 2 * time.Minute,
				Usage: "give up on a connected host after this `TIME` of silence; 0 never does",
			},
			&cli.BoolFlag{
				Name: "restore", Usage: "also copy the runs that compact has deleted here", DisableDefaultText: true,
			},
			&cli.BoolFlag{Name: "quiet", Usage: "print only warnings and errors", DisableDefaultText: true},
		},
		Action: pullAll,
	}
}

func pullAll(c *cli.Context) error {
	sources := c.Args().Slice()
	if len(sources) == 0 {
		return cmdline.Usagef("pull needs a source: gpureport pull [USER@]HOST:DIR... or s3://BUCKET/PREFIX")
	}
	if c.Duration("timeout") < 0 {
		return cmdline.Usagef("--timeout %s: want a time such as 30s, or 0", c.Duration("timeout"))
	}
	addresses := make([]pull.Address, len(sources))
	for i, source := range sources {
		var err error
		addresses[i], err = pull.ParseAddress(source)
		if err != nil {
			return cmdline.Usagef("%q: %w", remote.Masked(source), err)
		}
	}
	settings, err := loadSettings(c)
	if err != nil {
		return err
	}
	if err := store.MakeRoot(settings.Dir); err != nil {
		return fmt.Errorf("cannot make the store: %w; choose another with --dir", err)
	}
	// One at a time, since each may ask for a password.
	var failed []string
	for i, address := range addresses {
		label := text.Printable(strings.TrimSuffix(sources[i], ":"))
		err := pullOne(c, address, label, settings.Dir)
		if errors.Is(err, pull.ErrDisconnected) {
			err = fmt.Errorf("%w; pull again to resume", err)
		}
		switch {
		case err == nil:
		case c.Err() != nil:
			return c.Err()
		case len(sources) == 1:
			return fmt.Errorf("%s: %w", label, err)
		default:
			cmdline.Tell("gpureport", label+": "+err.Error())
			failed = append(failed, label)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%d of %d sources failed: %s", len(failed), len(sources), strings.Join(failed, " "))
	}
	return nil
}

func pullOne(c *cli.Context, address pull.Address, label, dir string) error {
	terminal := progress.StderrLog(progress.StderrWidth(), c.Bool("quiet"))
	source, err := address.Connect(c.Context, pull.ConnectOptions{
		SSHCommand: cmp.Or(c.String("ssh"), os.Getenv("GPUWRAP_SSH")), SSHOptions: c.StringSlice("ssh-option"),
		Timeout:             c.Duration("timeout"),
		InstanceCredentials: c.Bool("instance-credentials"),
		Relay:               func(line string) { terminal.Aside(func() { cmdline.Tell(label, line) }) },
	})
	if err != nil {
		return err
	}
	tally, err := pull.Pull(progress.On(c.Context, terminal), source, pull.Options{
		Dir: dir, Restore: c.Bool("restore"), Label: label,
		Warn: func(message string) { terminal.Aside(func() { warn(label + ": " + message) }) },
	})
	_ = source.Close() // how ssh ends says nothing about the files
	terminal.Aside(func() {
		if !c.Bool("quiet") && (err == nil || tally.Wanted > 0) {
			fmt.Printf("%s: %s\n", label, tally.Summary())
		}
	})
	return err
}
