package main

import (
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/mail"
)

func digestCommand() *cli.Command {
	return &cli.Command{
		Name: "digest", Usage: "write a message for each user, with their worst jobs and what to change",
		Description: "It sends nothing, and prints the path of each message. A run is in only one digest.",
		Action:      digest,
		Flags: append([]cli.Flag{
			dirFlag(), siteFlag(),
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "the `DIR` for the messages"},
			&cli.BoolFlag{
				Name: "dry-run", Usage: "print the messages, and leave the history unchanged", DisableDefaultText: true,
			},
			&cli.StringFlag{Name: "domain", Usage: "address USER@`DOMAIN`", DefaultText: "the login alone"},
			&cli.StringFlag{Name: "from", Usage: "the sender's `ADDRESS`", DefaultText: "left to the mailer"},
			&cli.Float64Flag{Name: "min-lost", Value: 1, Usage: "leave out users who lost fewer GPU-`HOURS`"},
			&cli.StringFlag{
				Name: "history", Usage: "the `FILE` that lists the runs in earlier digests",
				DefaultText: "~/.local/state/gpuwrap/digest.json",
			},
		}, filterFlags()...),
	}
}

func digest(c *cli.Context) error {
	envelope, err := mail.NewEnvelope(c.String("from"), c.String("domain"))
	switch {
	case err != nil:
		return cmdline.Usagef("%w", err)
	case c.NArg() > 0:
		return cmdline.Usagef("digest takes no run; for one user, use --user %q", c.Args().First())
	case c.String("output") == "" && !c.Bool("dry-run"):
		return cmdline.Usagef("give -o DIR for the messages, or --dry-run to see them")
	case !(c.Float64("min-lost") >= 0):
		return cmdline.Usagef("--min-lost %v: want a number of GPU-hours, from 0", c.Float64("min-lost"))
	}
	history, err := openHistory(c)
	if err != nil {
		return err
	}
	defer history.Close()
	digests, err := userDigests(c, history)
	if err != nil {
		return err
	}
	if c.Bool("dry-run") {
		return printMessages(envelope, digests)
	}
	paths, err := envelope.Write(c.String("output"), digests, history)
	for _, path := range paths {
		fmt.Println(text.Printable(path))
	}
	return err
}

func openHistory(c *cli.Context) (_ *mail.History, err error) {
	path := c.String("history")
	if path == "" {
		path, err = mail.DefaultHistory()
	}
	if err != nil {
		return nil, err
	}
	return mail.OpenHistory(c.Context, path)
}

func userDigests(c *cli.Context, history *mail.History) (digests []report.UserDigest, err error) {
	options, err := fleetOptions(c)
	if err != nil {
		return nil, err
	}
	err = withReader(c, func(catalog *runs.Catalog, reader *report.Reader) (err error) {
		defer readingStore(c).End()
		all := catalog.Entries()
		picked := history.Untold(options.Filter.Pick(all))
		catalog.Refresh(picked, report.BasisOf(options.Site.Thresholds))
		digests, err = reader.UserDigests(catalog, all, picked, options, 3600*c.Float64("min-lost"))
		return err
	})
	if err == nil && len(digests) == 0 {
		cmdline.Tell("gpureport", fmt.Sprintf(
			"no user has lost %g GPU-hours or more in runs that no earlier digest covered", c.Float64("min-lost")))
	}
	for _, digest := range digests {
		if !mail.CanAddress(digest.User) {
			warn(fmt.Sprintf("%q is not a login, so its message has no To; add one before you send it", digest.User))
		}
	}
	return digests, err
}

func printMessages(envelope mail.Envelope, digests []report.UserDigest) error {
	for _, digest := range digests {
		message, err := envelope.Message(digest, time.Now())
		if err == nil {
			_, err = fmt.Printf("%s\n", message)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
