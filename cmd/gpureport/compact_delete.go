package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report/compact"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// parseCutOff reads --delete-older-than.
func parseCutOff(when string, now time.Time) (time.Time, error) {
	age, err := cmdline.ParseAge(when)
	if !errors.Is(err, cmdline.ErrNoAge) {
		return now.Add(-age), err
	}
	isDated := len(when) >= len(time.DateOnly) && when[4] == '-'
	moment, dateErr := runs.ParseMoment(when, now, false)
	switch {
	case !isDated || dateErr != nil:
		return now, fmt.Errorf("%w; or give a date such as 2026-03-01", err)
	case moment.After(now):
		return now, errors.New("it is in the future; to delete every finished run, give 0s")
	}
	return moment, nil
}

// deleteOld counts first, and deletes for every user before anything is merged, since merging needs room.
func deleteOld(c *cli.Context, w *compact.Walk, stores []string) (compact.Result, error) {
	w.Keep = compact.PartsToKeep(&runs.Catalog{Dirs: stores, User: userName()}, w.Options)
	planned, err := w.Each(c.Context, compact.Counting)
	if err != nil || planned.DeletedRuns == 0 {
		return planned, err
	}
	needsYes := store.IsNearlyAll(planned.DeletedRuns, planned.FinishedRuns) && !c.Bool("yes")
	if w.Options.DryRun {
		if needsYes && !c.Bool("quiet") {
			cmdline.Tell("gpureport", "that would delete nearly all runs, so it will ask first, or need --yes")
		}
		return planned, nil
	}
	if needsYes {
		statement := fmt.Sprintf("%d of %s ended before %s",
			planned.DeletedRuns, text.Plural(planned.FinishedRuns, "finished run"), text.Moment(w.Options.DeleteBefore))
		if err := cmdline.Confirm(c.Context, "gpureport", statement); err != nil {
			return compact.Result{}, err
		}
	}
	return w.Each(c.Context, compact.Deleting)
}
