package main

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/collect/agent/labels"
)

func labelCommand() *cli.Command {
	return &cli.Command{
		Name: "label", Usage: "write this node's nvidia.com/* labels for Node Feature Discovery", Action: label,
		Description: "The labels, flags and variables are those of NVIDIA's GPU Feature Discovery.\n" +
			"A flag beats its variable, which beats --config-file.",
		Flags: []cli.Flag{
			&cli.BoolFlag{
				Name: "oneshot", EnvVars: []string{"GFD_ONESHOT"}, Usage: "label once, and exit",
				DisableDefaultText: true,
			},
			&cli.StringFlag{
				Name: "sleep-interval", EnvVars: []string{"GFD_SLEEP_INTERVAL"}, Value: "60s",
				Usage: "the `TIME` between rounds, or infinite",
			},
			&cli.StringFlag{Name: "output-file", Aliases: []string{"output", "o"}, EnvVars: []string{"GFD_OUTPUT_FILE"},
				Value: "/etc/kubernetes/node-feature-discovery/features.d/gfd",
				Usage: "the `FILE` to replace; - or an empty name is stdout"},
			&cli.BoolFlag{
				Name: "no-timestamp", EnvVars: []string{"GFD_NO_TIMESTAMP"}, Usage: "leave out gfd.timestamp",
				DisableDefaultText: true,
			},
			&cli.StringFlag{
				Name: "mig-strategy", EnvVars: []string{"GFD_MIG_STRATEGY", "MIG_STRATEGY"}, Value: labels.MIGNone,
				Usage: "the device plugin's `STRATEGY`: none, single or mixed",
			},
			&cli.BoolFlag{
				Name: "fail-on-init-error", EnvVars: []string{"GFD_FAIL_ON_INIT_ERROR", "FAIL_ON_INIT_ERROR"},
				Value: true, Usage: "exit if the driver fails in the first round",
			},
			&cli.StringFlag{
				Name: "machine-type-file", EnvVars: []string{"GFD_MACHINE_TYPE_FILE"},
				Value: "/sys/class/dmi/id/product_name", Usage: "the `FILE` that names the machine's model",
			},
			&cli.StringFlag{
				Name: "config-file", EnvVars: []string{"GFD_CONFIG_FILE", "CONFIG_FILE"},
				Usage: "the device plugin's `FILE`, for its flags and how it shares GPUs",
			},
			&cli.DurationFlag{
				Name: "timeout", Value: 30 * time.Second, Usage: "the `TIME` that the driver gets in each round",
			},
			&cli.BoolFlag{
				Name: "use-node-feature-api", EnvVars: []string{"GFD_USE_NODE_FEATURE_API", "USE_NODE_FEATURE_API"},
				Hidden: true,
			},
		},
	}
}

// inventoryCommand is the process in which label asks the driver.
func inventoryCommand() *cli.Command {
	return &cli.Command{Name: labels.ProbeArgument, Hidden: true, Action: func(*cli.Context) error {
		return labels.Probe()
	}}
}

func label(c *cli.Context) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	if c.NArg() > 0 {
		return cmdline.Usagef("label takes only flags, not %q; a switch's value goes after =, as in --oneshot=false",
			c.Args().First())
	}
	settings, err := labelSettings(c)
	if err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if c.Bool("use-node-feature-api") {
		log.Warn("--use-node-feature-api has no effect: the labels go to --output-file, " +
			"which nfd-worker must be able to read")
	}
	labeller := labels.Labeller{
		Settings: settings, Log: log, Hangups: hangups,
		Reload: func() (labels.Settings, error) { return labelSettings(c) },
	}
	return labeller.Run(c.Context)
}

// labelSources finds each setting in a flag, a variable or the file, in that order.
type labelSources struct {
	context *cli.Context
	file    labels.Config
	err     error
}

func (s *labelSources) text(name string) string {
	if value, given := s.file.Flags[name]; given && !s.context.IsSet(name) {
		return value
	}
	return s.context.String(name)
}

func (s *labelSources) refuse(name, want string) {
	s.err = errors.Join(s.err,
		cmdline.Usagef("--%s is %q, from the flag, its variable or --config-file; want %s", name, s.text(name), want))
}

func (s *labelSources) truth(name string) bool {
	value, err := strconv.ParseBool(s.text(name))
	if err != nil {
		s.refuse(name, "true or false")
	}
	return value
}

func labelSettings(c *cli.Context) (settings labels.Settings, err error) {
	from := &labelSources{context: c}
	if path := c.String("config-file"); path != "" {
		from.file, err = labels.ReadConfig(path)
		if err != nil {
			return settings, cmdline.Usagef("--config-file: %w", err)
		}
	}
	settings = labels.Settings{
		Output: from.text("output-file"), Oneshot: from.truth("oneshot"), Timeout: c.Duration("timeout"),
		FailOnInitError: from.truth("fail-on-init-error"), NoTimestamp: from.truth("no-timestamp"),
		MIGStrategy: cmp.Or(from.text("mig-strategy"), labels.MIGNone),
		Sharing:     from.file.Sharing, MachineTypeFile: from.text("machine-type-file"),
		HostRoot: cmp.Or(os.Getenv("GPUWRAP_HOST_ROOT"), "/"),
	}
	if settings.Output == "-" {
		settings.Output = ""
	}
	if interval := from.text("sleep-interval"); interval != "infinite" {
		settings.Interval, err = time.ParseDuration(cmp.Or(interval, "60s"))
		if err != nil || settings.Interval <= 0 && !settings.Oneshot {
			from.refuse("sleep-interval", "a time such as 60s, or infinite")
		}
	}
	if !slices.Contains([]string{labels.MIGNone, labels.MIGSingle, labels.MIGMixed}, settings.MIGStrategy) {
		from.refuse("mig-strategy", "none, single or mixed")
	}
	if settings.Timeout <= 0 {
		return settings, cmdline.Usagef("--timeout %s: want a time such as 30s", settings.Timeout)
	}
	return settings, from.err
}
