// Command gpureport merges what gpuwrap recorded, and reports on it.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
)

const (
	statusFailure     = 1
	statusUsage       = 2
	statusInterrupted = 130
	maxCandidates     = 20
)

func main() {
	// Both let deferred clean-up of temporary files run.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // a second signal kills
	app := newApp()
	err := app.RunContext(ctx, cmdline.FlagsFirst(app, withShow(app, os.Args)))
	os.Exit(conclude(ctx, suggestCommand(app, err)))
}

// withShow makes "gpureport RUN" mean "gpureport show RUN".
func withShow(app *cli.App, args []string) []string {
	first := cmdline.FirstOperand(app, args)
	if first == "" || first == "help" || first == "h" || app.Command(first) != nil {
		return args
	}
	app.Metadata[impliedShow] = first
	return slices.Insert(slices.Clone(args), 1, "show")
}

// impliedShow is the key in the app's metadata of a RUN that was given with no command.
const impliedShow = "implied show"

// suggestCommand explains a first word that is no run, and nearly a command.
func suggestCommand(app *cli.App, err error) error {
	word, implied := app.Metadata[impliedShow].(string)
	near := cmdline.Nearest(word, cmdline.CommandNames(app))
	lookup, unknown := errors.AsType[*runs.LookupError](err)
	_, empty := errors.AsType[*runs.EmptyError](err)
	_, usage := errors.AsType[cmdline.UsageError](err)
	if implied && near != "" && (unknown && !lookup.Ambiguous || empty || usage) {
		return cmdline.Usagef("unknown command %q; did you mean %s?", word, near)
	}
	return err
}

func conclude(ctx context.Context, err error) (status int) {
	switch {
	case err == nil, errors.Is(err, syscall.EPIPE):
		return 0
	case ctx.Err() != nil:
		return statusInterrupted
	}
	cmdline.Tell("gpureport", err.Error())
	if lookup, ok := errors.AsType[*runs.LookupError](err); ok {
		listCandidates(ctx, lookup.Candidates)
	}
	if _, usage := errors.AsType[cmdline.UsageError](err); usage {
		return statusUsage
	}
	return statusFailure
}

func listCandidates(ctx context.Context, candidates []*runs.Run) {
	summaries, err := summarize(ctx, candidates[max(0, len(candidates)-maxCandidates):])
	if err != nil {
		return
	}
	shared := slices.Clone(summaries)
	for i, s := range shared {
		if slices.ContainsFunc(shared, func(other report.Summary) bool {
			return other.RunID == s.RunID && other.User != s.User
		}) {
			summaries[i].RunID = s.User + "/" + s.RunID
		}
	}
	_ = render.List(render.For(os.Stderr, render.Text), summaries)
}

func newApp() *cli.App {
	return cmdline.Prepare(&cli.App{
		Name:      "gpureport",
		Usage:     "report on the runs that gpuwrap recorded",
		UsageText: "gpureport [RUN]              that run, or the latest\ngpureport COMMAND [RUN] [FLAGS]",
		Description: "RUN is a run id, a name, a job id, an array element such as 4711_7, or a log file.\n" +
			"Reports only read the store, and work on running and killed jobs too.",
		Flags: runFlags(),
		Commands: []*cli.Command{
			listCommand(),
			showCommand(),
			ranksCommand(),
			stacksCommand(),
			kernelsCommand(),
			compareCommand(),
			fleetCommand(),
			nowCommand(),
			digestCommand(),
			htmlCommand(),
			watchCommand(),
			importCommand(),
			exportCommand(),
			sqlCommand(),
			pullCommand(),
			publishCommand(),
			compactCommand(),
		},
		Metadata: map[string]any{
			"choices": cmdline.Choices{"format": "text json csv", "state": "running killed failed completed imported"},
		},
		Action: show,
	})
}
