package main

import (
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/sampler/marks"
)

// restoreSeparator puts back the -- that torchrun's argument parser drops from "torchrun --no-python gpuwrap --
// COMMAND".
// It does so by starting again, since the job is forked before main. It returns if nothing was dropped.
func restoreSeparator(app *cli.App, args []string) {
	startedByTorchrun := os.Getenv("TORCHELASTIC_RUN_ID") != "" && os.Getenv(marks.Variable) == ""
	if !startedByTorchrun || len(args) < 2 || strings.HasPrefix(args[1], "-") || args[1] == "help" ||
		app.Command(args[1]) != nil {
		return
	}
	if self, err := os.Executable(); err == nil {
		_ = syscall.Exec(self, slices.Insert(args, 1, "--"), os.Environ())
	}
}
