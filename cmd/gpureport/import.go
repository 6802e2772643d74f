package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/progress"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
	"github.com/gpuwrap/gpuwrap/internal/transfer/ingest"
	"github.com/gpuwrap/gpuwrap/internal/transfer/traces"
)

// logFlags settle what a log leaves open. Every command that takes a RUN has them, since a RUN may be a log.
func logFlags() []cli.Flag {
	const category = "For a log file:"
	return []cli.Flag{
		&cli.StringFlag{
			Category: category, Name: "columns", Usage: "its columns' `NAMES` in order (- skips one), or OLD=NEW pairs",
		},
		&cli.StringFlag{
			Category: category, Name: "interval", Usage: "the `TIME` between polls, if it has no times: 1s, 500ms",
		},
		&cli.StringFlag{
			Category: category, Name: "start",
			Usage: "`WHEN` it began, if it has no dates or they could be day or month first",
		},
		&cli.StringFlag{
			Category: category, Name: "tz", Usage: "the `ZONE` of its times: Europe/Berlin, UTC, +02:00",
			DefaultText: "this machine's",
		},
		&cli.StringFlag{
			Category: category, Name: "gpus",
			Usage: "the `COUNT` of GPUs in each poll, if its rows do not name their GPU",
		},
	}
}

func logOptions(c *cli.Context) (options ingest.Options, err error) {
	for _, name := range []string{"columns", "interval", "tz", "start", "gpus"} {
		if !c.IsSet(name) {
			continue
		}
		value := c.String(name)
		switch name {
		case "columns":
			options.Columns, err = ingest.ParseColumns(value)
		case "interval":
			if _, notBare := strconv.ParseFloat(value, 64); notBare == nil {
				value += "s"
			}
			options.Interval, err = time.ParseDuration(value)
			if err != nil || options.Interval < time.Millisecond || options.Interval > 24*time.Hour {
				err = errors.New("want a time from 1ms to 24h, such as 1s or 500ms")
			}
		case "tz":
			options.Zone, err = ingest.ParseZone(value)
		case "start":
			options.Start, err = ingest.ParseStart(value, options.Zone)
		case "gpus":
			options.GPUs, err = strconv.Atoi(value)
			if err != nil || options.GPUs < 1 {
				err = errors.New("want the number of GPUs in each poll, such as 4")
			}
		}
		if err != nil {
			return options, cmdline.Usagef("--%s %q: %w", name, c.String(name), err)
		}
	}
	return options, nil
}

func importCommand() *cli.Command {
	return &cli.Command{
		Name: "import", Usage: "store other tools' GPU logs and traces as runs", ArgsUsage: "FILE...",
		Action: importLogs,
		Description: "Reads nvidia-smi (CSV, dmon, -q and the table), gpu-metrics, dcgmi dmon, dcgm-exporter, " +
			"Prometheus JSON, GPUFlight,\n" +
			"Weights & Biases, MLflow, CodeCarbon, nvitop, gpustat, amd-smi, rocm-smi, our own exports, " +
			"and other CSV with names that it knows.\n" +
			"It also reads PyTorch profiler traces, directories of them, and Nsight Systems exports.\n" +
			"A FILE may be compressed; - is stdin.\n" +
			"To look at a log without storing it: gpureport show FILE",
		Flags: reportFlags(&cli.StringFlag{
			Name: "run", Usage: "make the files one run with this `NAME`, or attach traces to that run",
			DefaultText: "a run for each, named after it",
		}),
	}
}

func importLogs(c *cli.Context) error {
	out, err := output(c)
	if err != nil {
		return err
	}
	settings, err := loadSettings(c)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(c.Args().Slice(), traces.IsTrace) {
		return importTraces(c, out, settings.Dir, settings.Stores())
	}
	request := &ingest.Request{Files: c.Args().Slice(), Dir: settings.Dir, User: userName(), Name: c.String("run")}
	if info, err := os.Stdin.Stat(); c.NArg() == 0 && err == nil && info.Mode()&os.ModeCharDevice == 0 {
		request.Files = []string{"-"}
	} else if c.NArg() == 0 {
		return cmdline.Usagef("import needs a log: gpureport import FILE... [--run NAME]")
	}
	result, err := readLogs(c, request)
	if err != nil && len(request.Files) > 1 && c.Err() == nil {
		return fmt.Errorf("%w\nNothing was imported.", err)
	} else if err != nil {
		return err
	}
	catalog := &runs.Catalog{Dirs: []string{settings.Dir}, User: request.User}
	var imported []*runs.Run
	for _, stored := range result.Runs {
		run, err := catalog.Find(request.User + "/" + stored.ID)
		if err != nil {
			return err
		}
		imported = append(imported, run)
		if stored.Replaced {
			cmdline.Tell("gpureport", stored.Name+": imported already; this import replaces the earlier one")
		} else if stored.Joined {
			cmdline.Tell("gpureport", stored.Name+": added to the logs that the run has already")
		}
	}
	summaries, err := summarize(c.Context, imported)
	if err != nil {
		return err
	}
	return render.List(out, summaries)
}

// readLogs imports, and says how each log was read.
func readLogs(c *cli.Context, request *ingest.Request) (result *ingest.Result, err error) {
	request.Options, err = logOptions(c)
	if err != nil {
		return nil, err
	}
	task := progress.Watch(c.Context, "", func() string { return progressLine(&request.Progress) })
	result, err = ingest.Import(c.Context, request)
	task.End()
	if err != nil {
		return nil, err
	}
	for _, file := range result.Files {
		heading := fmt.Sprintf("%s: %s, %s of %s", text.Printable(file.Name), file.Format,
			text.Plural(file.Rows, "row"), text.Plural(file.GPUs, "GPU"))
		cmdline.Tell("gpureport", strings.Join(append([]string{heading}, file.Notes...), "\n  "))
	}
	return result, nil
}

func progressLine(counts *ingest.Progress) string {
	doing, done, total := "reading", counts.Bytes.Load(), counts.TotalBytes.Load()
	if rows := counts.Rows.Load(); rows > 0 {
		doing, done, total = "writing", rows, counts.TotalRows.Load()
	}
	if done > total || total == 0 { // a pipe
		return doing + " " + text.Memory(float64(done)/(1<<20))
	}
	return progress.Bar(doing, done, total)
}

// openLogs are the logs that a command was given as runs. They live in a temporary store, which lasts as long as it.
type openLogs struct {
	dir  string
	runs map[string]*runs.Run
}

type openLogsKey struct{}

func (o *openLogs) close() {
	if o.dir != "" {
		_ = os.RemoveAll(o.dir)
	}
}

func (o *openLogs) open(c *cli.Context, name string) (run *runs.Run, err error) {
	run = o.runs[name]
	if run != nil {
		return run, nil
	}
	if o.dir == "" {
		o.dir, err = os.MkdirTemp("", "gpureport-log-")
		if err != nil {
			return nil, err
		}
		o.runs = map[string]*runs.Run{}
	}
	dir := filepath.Join(o.dir, strconv.Itoa(len(o.runs)))
	if traces.IsTrace(name) {
		o.runs[name], err = openTrace(c, name, dir)
		return o.runs[name], err
	}
	request := &ingest.Request{Files: []string{name}, Dir: dir, User: userName(), Temporary: true}
	result, err := readLogs(c, request)
	if err != nil {
		return nil, err
	}
	o.runs[name], err = (&runs.Catalog{Dirs: []string{request.Dir}}).Find(result.Runs[0].ID)
	return o.runs[name], err
}

// isLog reports whether a RUN argument is a file. A bare name that a stored run has too means the run.
func isLog(catalog *runs.Catalog, name string) bool {
	if info, err := os.Stat(name); err != nil || info.IsDir() && !traces.IsTrace(name) {
		likePath := strings.HasPrefix(name, "/") || strings.HasPrefix(name, "./") || strings.HasPrefix(name, "../") ||
			hasLogSuffix(name)
		return name == "-" || likePath && !hasRun(catalog, name)
	}
	return strings.Contains(name, "/") || !hasRun(catalog, name)
}

func hasLogSuffix(name string) bool {
	return slices.Contains([]string{".csv", ".log", ".txt", ".json", ".ndjson", ".gz"}, filepath.Ext(name))
}

func hasRun(catalog *runs.Catalog, name string) bool {
	_, err := (&runs.Catalog{Dirs: catalog.Dirs, User: catalog.User}).Find(name)
	lookup, failed := errors.AsType[*runs.LookupError](err)
	return err == nil || failed && lookup.Ambiguous
}
