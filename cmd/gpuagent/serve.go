package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/collect/agent"
	"github.com/gpuwrap/gpuwrap/internal/collect/agent/exporter"
	"github.com/gpuwrap/gpuwrap/internal/collect/agent/hpcjobs"
	"github.com/gpuwrap/gpuwrap/internal/collect/agent/kube"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/internal/transfer/otlp"
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name: "serve", Usage: "export this node's GPU metrics for Prometheus, and record its GPU pods", Action: serve,
		Description: "With OTEL_EXPORTER_OTLP_ENDPOINT set, it sends the metrics there too, by the OTEL_* variables.",
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name: "address", Aliases: []string{"a"}, Value: "127.0.0.1:9400",
				Usage: "the `HOST:PORT` for /metrics and /health; :9400 is every interface",
			},
			&cli.StringFlag{
				Name: "dir", Usage: "the `DIR` of recordings (the store) [$GPUWRAP_DIR]",
				DefaultText: "~/.local/share/gpuwrap",
			},
			&cli.StringFlag{
				Name: "interval", Usage: "the `TIME` between samples [$GPUWRAP_INTERVAL]", DefaultText: "1s",
			},
			&cli.BoolFlag{
				Name: "no-export", Usage: "export no DCGM metrics, and listen only if --address is given",
				DisableDefaultText: true,
			},
			&cli.BoolFlag{Name: "no-record", Usage: "record no pods", DisableDefaultText: true},
			&cli.StringFlag{
				Name: "node", EnvVars: []string{"NODE_NAME"}, Usage: "this node's `NAME` in the cluster",
				DefaultText: "the host name",
			},
			&cli.StringFlag{
				Name: "host-label", Value: "Hostname",
				Usage: "the `LABEL` that carries the node's name: Hostname, hostname or none",
			},
			&cli.StringSliceFlag{Name: "pod-label", Usage: "a pod label's `KEY` to keep with its run; repeatable"},
			&cli.StringFlag{Name: "pod-resources-socket", Value: kube.DefaultSocket, Usage: "the kubelet's `SOCKET`"},
			&cli.StringFlag{
				Name: "api-server", Usage: "the API server's `URL`", DefaultText: "in a pod, its cluster's",
			},
			&cli.StringFlag{
				Name: "api-token-file", Usage: "a `FILE` with a bearer token for it",
				DefaultText: "in a pod, its service account's",
			},
			&cli.StringFlag{
				Name: "api-ca-file", Usage: "a `FILE` with its certificate authority",
				DefaultText: "in a pod, its service account's",
			},
			&cli.StringFlag{
				Name: "slurm-jobs-dir", Value: hpcjobs.DefaultDir,
				Usage: "the `DIR` in which the Slurm hooks list running jobs",
			},
			controlSocketFlag(),
		},
	}
}

func serve(c *cli.Context) error {
	options, err := serveOptions(c)
	if err != nil {
		return err
	}
	return agent.Serve(c.Context, options)
}

func serveOptions(c *cli.Context) (options agent.Options, err error) {
	options = agent.Options{
		Address: c.String("address"), ControlSocket: c.String("control-socket"), JobsDir: c.String("slurm-jobs-dir"),
		KubeletSocket: c.String("pod-resources-socket"), Log: slog.New(slog.NewTextHandler(os.Stderr, nil)),
	}
	if err := checkServeFlags(c); err != nil {
		return options, err
	}
	settings, warnings := config.Load()
	for _, name := range []string{"dir", "interval"} {
		if !c.IsSet(name) {
			continue
		}
		if err := settings.Set(name, c.String(name)); err != nil {
			return options, cmdline.Usagef("--%s %q: %w", name, c.String(name), err)
		}
	}
	for _, warning := range warnings {
		options.Log.Warn(warning)
	}
	hostname, _ := os.Hostname()
	node := cmp.Or(c.String("node"), hostname)
	options.OTLP, err = openOTLP(node, settings.Dir)
	if err != nil {
		return options, cmdline.Usagef("%w", err)
	}
	if c.Bool("no-export") && c.Bool("no-record") && options.OTLP == nil {
		return options, cmdline.Usagef("--no-export and --no-record together leave nothing to do")
	}
	options.Interval, options.Export = settings.Interval, exporter.Options{Node: node, NoDCGM: c.Bool("no-export")}
	if label := c.String("host-label"); label != "none" {
		options.Export.HostLabel = label
	}
	if c.Bool("no-export") && !c.IsSet("address") { // the default port is dcgm-exporter's
		options.Address = ""
	}
	if !c.Bool("no-record") {
		options.Record = &agent.RecordOptions{Dir: settings.Dir, Node: node}
		for _, keys := range c.StringSlice("pod-label") {
			options.Record.PodLabels = append(options.Record.PodLabels, strings.Split(keys, ",")...)
		}
		for _, parent := range settings.SpoolParents("") {
			options.Record.Spools = append(options.Record.Spools, filepath.Join(parent, store.SpoolName()))
		}
	}
	inPod := os.Getenv("KUBERNETES_SERVICE_HOST") != ""
	options.API, err = kube.NewAPI(kube.APIOptions{
		URL: c.String("api-server"), TokenFile: c.String("api-token-file"), CAFile: c.String("api-ca-file"),
	}, node)
	options.ExpectKubelet = inPod || options.API != nil || c.IsSet("pod-resources-socket")
	if err != nil {
		return options, fmt.Errorf("the API server: %w", err)
	}
	if inPod && c.String("node") == "" {
		options.Log.Warn("NODE_NAME is not set, so the host name is used; in a pod, set it from spec.nodeName",
			"node", node)
	}
	return options, nil
}

// openOTLP gives nil unless the environment asks for OTLP.
func openOTLP(node, dir string) (*otlp.Sender, error) {
	settings, err := otlp.ReadSettings(node)
	if settings == nil || err != nil {
		return nil, err
	}
	return settings.Open(filepath.Join(dir, fmt.Sprintf(".otlp-%s-%d.backlog", store.SafeName(node), os.Geteuid())))
}

func checkServeFlags(c *cli.Context) error {
	_, port, err := net.SplitHostPort(c.String("address"))
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	switch {
	case c.NArg() > 0:
		return cmdline.Usagef("serve takes only flags, not %q", c.Args().First())
	case err != nil:
		return cmdline.Usagef("--address %q: want HOST:PORT, such as 127.0.0.1:9400, or :9400 for every interface",
			c.String("address"))
	case !slices.Contains([]string{"Hostname", "hostname", "none"}, c.String("host-label")):
		return cmdline.Usagef("--host-label %q: want Hostname, hostname or none", c.String("host-label"))
	case slices.ContainsFunc(c.StringSlice("pod-label"), func(key string) bool {
		return key == "" || strings.ContainsAny(key, "= ")
	}):
		return cmdline.Usagef("--pod-label takes a label's key alone, such as team or app.kubernetes.io/name")
	default:
		return nil
	}
}
