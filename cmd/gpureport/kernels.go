package main

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/progress"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
	"github.com/gpuwrap/gpuwrap/internal/transfer/traces"
)

func kernelsCommand() *cli.Command {
	return &cli.Command{
		Name: "kernels", Usage: "show what each rank's GPU was busy with, from a run's traces", ArgsUsage: "[RUN]",
		Description: "RUN may also be a PyTorch profiler trace, a directory of them, or an Nsight Systems export.",
		Flags: reportFlags(allFlag(),
			&cli.StringFlag{Name: "by", Value: "rank", Usage: "in CSV, what a row is: rank or kernel"}),
		Action: showKernels,
	}
}

func showKernels(c *cli.Context) error {
	out, err := output(c)
	if err != nil {
		return err
	}
	if !slices.Contains([]string{"rank", "kernel"}, c.String("by")) {
		return cmdline.Usagef("--by %q: want rank or kernel", c.String("by"))
	}
	return withRun(c, func(run *runs.Run, reader *report.Reader) error {
		kernels, err := reader.KernelReport(run)
		if err != nil {
			return err
		}
		return render.Kernels(out, kernels, c.String("by") == "kernel")
	})
}

// importTraces is gpureport import for profilers' traces. stores are where --run is looked for.
func importTraces(c *cli.Context, out render.Output, dir string, stores []string) error {
	imported, err := readTraces(c, &traces.Request{
		Paths: c.Args().Slice(), Dir: dir, User: userName(), Run: c.String("run"),
		Catalog: &runs.Catalog{Dirs: stores, User: userName()},
	})
	if err != nil {
		return err
	}
	summaries, err := summarize(c.Context, imported)
	if err != nil {
		return err
	}
	return render.List(out, summaries)
}

// openTrace stores a trace that was given as a RUN, in a temporary directory.
func openTrace(c *cli.Context, path, dir string) (*runs.Run, error) {
	imported, err := readTraces(c, &traces.Request{
		Paths: []string{path}, Dir: dir, User: userName(), Catalog: &runs.Catalog{Dirs: []string{dir}},
	})
	if err != nil {
		return nil, err
	}
	return imported[0], nil
}

// readTraces imports, and says how each trace was read.
func readTraces(c *cli.Context, request *traces.Request) (imported []*runs.Run, err error) {
	task := progress.Watch(c.Context, "", func() string {
		total := max(1, request.TotalBytes.Load())
		return progress.Bar("reading", min(total, request.Bytes.Load()), total)
	})
	result, err := traces.Import(c.Context, request)
	task.End()
	if err != nil && c.Command.Name == "import" && c.Err() == nil {
		return nil, fmt.Errorf("%w\nNothing was imported.", err)
	} else if err != nil {
		return nil, err
	}
	for _, note := range result.Notes {
		cmdline.Tell("gpureport", note)
	}
	request.Catalog.Reset()
	for _, name := range result.Runs {
		run, err := request.Catalog.Find(name)
		if err != nil {
			return nil, err
		}
		imported = append(imported, run)
	}
	return imported, nil
}
