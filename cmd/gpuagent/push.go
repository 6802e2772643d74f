package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/transfer/kafka"
	"github.com/gpuwrap/gpuwrap/internal/transfer/push"
	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

const (
	shortestPushPeriod = 100 * time.Millisecond
	// kafkaPushPeriod is short, since messages leave no pieces to clear away and consumers expect them promptly.
	kafkaPushPeriod = 10 * time.Second
	pushAddresses   = "s3://BUCKET/PREFIX or https://HOST/PATH or kafka://HOST:PORT/PREFIX"
)

func pushCommand() *cli.Command {
	return &cli.Command{
		Name: "push", Usage: "upload the store to an S3 bucket, an HTTP receiver or Kafka",
		ArgsUsage: "s3://BUCKET/PREFIX | https://HOST/PATH | kafka://HOST:PORT/PREFIX",
		Description: "It sends only what is new, and may be stopped or killed at any moment. " +
			"S3's settings come from\n" +
			"AWS_ENDPOINT_URL, AWS_REGION, " +
			"and AWS_ACCESS_KEY_ID with AWS_SECRET_ACCESS_KEY or AWS_SHARED_CREDENTIALS_FILE.\n" +
			"A receiver's bearer token comes from " + remote.TokenVariable +
			" or --token-file. gpureport pull brings runs back.\n" +
			"Kafka gets samples, events and run facts as JSON; docs/sinks.md has its GPUFL_KAFKA_* and " +
			"GPUWRAP_KAFKA_* settings.",
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name: "dir", Usage: "the `DIR` of recordings (the store) [$GPUWRAP_DIR]",
				DefaultText: "~/.local/share/gpuwrap",
			},
			&cli.BoolFlag{
				Name: "follow", Usage: "go on until TERM or INT, and then send all that is left",
				DisableDefaultText: true,
			},
			&cli.DurationFlag{
				Name: "every", Value: 5 * time.Minute, DefaultText: "5m, or 10s for Kafka",
				Usage: "with --follow, the `TIME` between uploads of running jobs' data",
			},
			&cli.DurationFlag{
				Name: "grace", Value: 25 * time.Second,
				Usage: "with --follow, the `TIME` that the last upload may take",
			},
			&cli.StringFlag{
				Name: "delete-after", Usage: "delete an uploaded run here once it is this `AGE`, such as 7d, 12h or 0",
				DefaultText: "never",
			},
			cmdline.YesFlag(),
			&cli.StringFlag{
				Name: "cursor-dir", Usage: "the `DIR` for the record of what was sent", DefaultText: "the store",
			},
			&cli.StringFlag{
				Name:  "token-file",
				Usage: "a `FILE` that holds the bearer token [$" + remote.TokenVariable + " holds it otherwise]",
			},
			&cli.BoolFlag{
				Name: "instance-credentials", Usage: "ask the cloud for this machine's or pod's S3 credentials",
				DisableDefaultText: true,
			},
			&cli.DurationFlag{
				Name: "timeout", Value: time.Minute,
				Usage: "give up on a request after this `TIME` of silence; 0 never does",
			},
			&cli.BoolFlag{Name: "quiet", Usage: "print only warnings and errors", DisableDefaultText: true},
		},
		Action: pushStore,
	}
}

func pushStore(c *cli.Context) error {
	if err := checkPushFlags(c); err != nil {
		return err
	}
	options, err := pushOptions(c)
	if err != nil {
		return err
	}
	label := text.Printable(remote.Masked(c.Args().First()))
	pusher, err := newPusher(c, options)
	if err != nil {
		return cmdline.Usagef("%s: %w", label, err)
	}
	report := func(message string) {
		if !c.Bool("quiet") {
			fmt.Printf("%s: %s\n", label, message)
		}
	}
	if c.Bool("follow") {
		report("following " + text.Printable(options.Dir))
		if options.DeleteAfter != nil {
			report("deleting uploaded runs by age; the cut-off is now " +
				text.Moment(time.Now().Add(-*options.DeleteAfter)))
		}
		following := push.Following{Every: c.Duration("every"), Grace: c.Duration("grace"), Report: report}
		if isKafka(c) && !c.IsSet("every") {
			following.Every = kafkaPushPeriod
		}
		return pusher.Follow(c.Context, following)
	}
	tally, err := pusher.Once(c.Context)
	if err == nil || tally.Bytes > 0 || tally.Deleted > 0 {
		report(tally.Summary())
	}
	if remote.Is(err, remote.Outage) {
		return fmt.Errorf("%w; the data stays here, so push again later", err)
	}
	return err
}

func checkPushFlags(c *cli.Context) error {
	switch {
	case c.NArg() != 1:
		return cmdline.Usagef("push takes one destination: %s", pushAddresses)
	case !c.Bool("follow") && (c.IsSet("every") || c.IsSet("grace")):
		return cmdline.Usagef("--every and --grace need --follow")
	case c.Duration("every") < shortestPushPeriod:
		return cmdline.Usagef("--every %s: want at least %s, such as 5m", c.Duration("every"), shortestPushPeriod)
	case c.Duration("grace") <= 0:
		return cmdline.Usagef("--grace %s: want a time such as 25s", c.Duration("grace"))
	case c.Duration("timeout") < 0:
		return cmdline.Usagef("--timeout %s: want a time such as 30s, or 0", c.Duration("timeout"))
	}
	return nil
}

func pushOptions(c *cli.Context) (push.Options, error) {
	options := push.Options{CursorDir: c.String("cursor-dir"), Warn: func(message string) {
		cmdline.Tell("gpuagent", "warning: "+message)
	}}
	settings, warnings := config.Load()
	for _, warning := range warnings {
		options.Warn(warning)
	}
	if c.IsSet("dir") {
		if err := settings.Set("dir", c.String("dir")); err != nil {
			return options, cmdline.Usagef("--dir: %w", err)
		}
	}
	if c.IsSet("delete-after") {
		age, err := deleteAfter(c.String("delete-after"))
		if err != nil {
			return options, cmdline.Usagef("--delete-after %q: %w", c.String("delete-after"), err)
		}
		options.DeleteAfter = &age
	}
	switch {
	case c.Bool("yes"):
	case c.Bool("follow"): // a question would hold up the uploads
		options.Confirm = cmdline.Unconfirmed
	default:
		options.Confirm = func(statement string) error { return cmdline.Confirm(c.Context, "gpuagent", statement) }
	}
	var err error
	options.Dir, err = filepath.Abs(settings.Dir)
	return options, err
}

func deleteAfter(value string) (time.Duration, error) {
	if value == "0" { // the same in any unit
		return 0, nil
	}
	return cmdline.ParseAge(value)
}

func isKafka(c *cli.Context) bool { return strings.HasPrefix(c.Args().First(), kafka.Scheme) }

func newPusher(c *cli.Context, options push.Options) (*push.Pusher, error) {
	switch {
	case !isKafka(c):
		destination, err := pushDestination(c, options.Warn)
		if err != nil {
			return nil, err
		}
		return push.New(destination, options), nil
	case c.IsSet("delete-after"):
		return nil, errors.New("--delete-after needs a copy of the files, which Kafka does not keep; " +
			"delete old runs with gpureport compact")
	case c.IsSet("token-file") || c.Bool("instance-credentials"):
		return nil, errors.New("a broker's login goes in GPUWRAP_KAFKA_USERNAME and GPUWRAP_KAFKA_PASSWORD_FILE")
	}
	producer, err := kafka.New(c.Args().First(), c.Duration("timeout"))
	if err != nil {
		return nil, err
	}
	if producer.Exposed() {
		options.Warn("the login and the data cross the network unencrypted; use TLS unless the network is your own")
	}
	return push.NewPublisher(producer, options), nil
}

func pushDestination(c *cli.Context, warn func(string)) (push.Destination, error) {
	address := c.Args().First()
	switch scheme, _, _ := strings.Cut(address, "://"); {
	case scheme == "s3" && c.IsSet("token-file"):
		return nil, errors.New("--token-file is for an HTTP receiver; S3's keys go in AWS_SHARED_CREDENTIALS_FILE")
	case scheme == "s3" && address != scheme:
		bucket, err := remote.ParseBucket(address)
		if err != nil {
			return nil, err
		}
		return bucket.Open(remote.BucketOptions{
			InstanceCredentials: c.Bool("instance-credentials"), Timeout: c.Duration("timeout"),
		})
	case scheme != "https" && scheme != "http":
		return nil, errors.New("want " + pushAddresses)
	case c.Bool("instance-credentials"):
		return nil, errors.New("--instance-credentials is for S3; a receiver takes a bearer token")
	}
	receiver, err := remote.NewReceiver(address, c.String("token-file"), c.Duration("timeout"))
	if err == nil && receiver.Exposed() {
		warn("the token and the data cross the network unencrypted; use https:// unless the network is your own")
	}
	return receiver, err
}
