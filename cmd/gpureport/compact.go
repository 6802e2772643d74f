package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report/compact"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

var memorySize = regexp.MustCompile(`(?i)^([1-9]\d{2,5}Mi?B|[1-9]\d{0,3}Gi?B)$`)

func compactCommand() *cli.Command {
	return &cli.Command{
		Name: "compact", Usage: "merge finished runs into a few large files", Action: compactStore,
		Description: "Reports give the same answers afterwards, and list and fleet run much faster. " +
			"It is safe beside running jobs,\n" +
			"reports and another compact, and may be killed at any time. " +
			"It deletes no run unless --delete-older-than is given.\n" +
			"It takes the users' directories that are yours. Root takes them all, each with its owner's rights.",
		Flags: []cli.Flag{dirFlag(), siteFlag(),
			&cli.StringFlag{Name: "format", Value: "text", Usage: "text, json or csv"},
			&cli.BoolFlag{
				Name: "dry-run", Usage: "say what would be done, and change nothing", DisableDefaultText: true,
			},
			&cli.StringFlag{
				Name: "delete-older-than", Usage: "delete the runs that ended before `WHEN`: 365d, 2026-01-01",
			},
			cmdline.YesFlag(),
			&cli.StringFlag{Name: "user", Usage: "only this `USER`'s runs"},
			&cli.IntFlag{Name: "threads", Value: 2, Usage: "use at most this `NUMBER` of cores"},
			&cli.StringFlag{
				Name: "memory-limit", Value: "1GB", Usage: "the most memory for DuckDB, as a `SIZE` such as 500MB",
			},
			&cli.BoolFlag{Name: "quiet", Usage: "print only warnings and errors", DisableDefaultText: true},
			&cli.StringFlag{Name: compact.OwnerFlag, Hidden: true},
		},
	}
}

func compactOptions(c *cli.Context) (options compact.Options, err error) {
	options = compact.Options{DryRun: c.Bool("dry-run"), Threads: c.Int("threads"), Memory: c.String("memory-limit")}
	switch {
	case c.NArg() > 0:
		return options, cmdline.Usagef("compact takes no run; give the store with --dir")
	case options.Threads < 1:
		return options, cmdline.Usagef("--threads %d: want 1 or more", options.Threads)
	case !memorySize.MatchString(options.Memory):
		return options,
			cmdline.Usagef("--memory-limit %q: want a size of at least 100MB, such as 500MB or 2GB", options.Memory)
	}
	if when := c.String("delete-older-than"); c.IsSet("delete-older-than") {
		options.DeleteBefore, err = parseCutOff(when, time.Now())
		if err != nil {
			return options, cmdline.Usagef("--delete-older-than %q: %w", when, err)
		}
	}
	options.Thresholds = loadSite(c).Thresholds
	return options, nil
}

func compactStore(c *cli.Context) error {
	if c.IsSet(compact.OwnerFlag) {
		return compact.ServeOwner(c.Context, c.String(compact.OwnerFlag))
	}
	out, err := output(c)
	if err != nil {
		return err
	}
	options, err := compactOptions(c)
	if err != nil {
		return err
	}
	settings, err := loadSettings(c)
	if err != nil {
		return err
	}
	userDirs, err := usersToCompact(c, settings.Dir)
	if err != nil {
		return err
	}
	walk := &compact.Walk{Options: options, Quiet: c.Bool("quiet"), UserDirs: userDirs}
	var total compact.Result
	if !options.DeleteBefore.IsZero() {
		total, err = deleteOld(c, walk, settings.Stores())
		if err != nil {
			return err
		}
	}
	merged, err := walk.Each(c.Context, compact.Merging)
	if err != nil {
		return err
	}
	total.Add(merged)
	if walk.Foreign > 0 && walk.Foreign == len(userDirs) {
		return fmt.Errorf("every directory in %s is another user's; run compact as their owner, or as root",
			settings.Dir)
	} else if walk.Foreign > 0 && !c.Bool("quiet") {
		cmdline.Tell("gpureport",
			"left out "+text.Plural(walk.Foreign, "other user")+", whose runs only they or root can compact")
	}
	if !c.Bool("quiet") {
		err = printCompacted(out, total, options)
	}
	if walk.Failed > 0 {
		return fmt.Errorf("%d of %s could not be compacted. No run was lost; fix the cause, and run compact again",
			walk.Failed, text.Plural(len(userDirs), "user"))
	}
	return err
}

func usersToCompact(c *cli.Context, dir string) ([]string, error) {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) && !c.Bool("quiet") {
		cmdline.Tell("gpureport", (&runs.EmptyError{Dirs: []string{dir}}).Error())
	}
	userDirs, problems := store.UserDirs(dir)
	if len(problems) > 0 {
		return nil, fmt.Errorf("cannot list the store: %w", problems[0].Err)
	}
	if user := c.String("user"); c.IsSet("user") {
		userDirs = slices.DeleteFunc(userDirs, func(path string) bool {
			return filepath.Base(path) != store.SafeName(user)
		})
		if len(userDirs) == 0 {
			return nil, fmt.Errorf("%s has no runs of user %q", dir, user)
		}
	}
	return userDirs, nil
}

func printCompacted(out render.Output, r compact.Result, options compact.Options) error {
	type printed struct {
		DryRun bool `json:"dry_run"`
		compact.Result
		DeleteBefore *record.Time `json:"delete_before"`
	}
	dryRun, deletes := options.DryRun, !options.DeleteBefore.IsZero()
	row := printed{DryRun: dryRun, Result: r}
	if deletes {
		row.DeleteBefore = new(record.TimeOf(options.DeleteBefore))
	}
	switch out.Format {
	case render.JSON:
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(row)
	case render.CSV:
		return table.Of([]printed{row}).WriteCSV(out, out.Terminal)
	}
	var lines []string
	say := func(count int, did, would, what string) {
		if dryRun {
			did = "would " + would
		}
		if count > 0 {
			lines = append(lines, did+" "+what)
		}
	}
	say(r.SealedJournals, "sealed", "seal", text.Plural(r.SealedJournals, "journal")+" of killed jobs")
	say(r.CompactedRuns, "compacted", "compact", fmt.Sprintf("%s (%s, %s)", text.Plural(r.CompactedRuns, "run"),
		text.Plural(r.MergedFiles, "file"), text.Bytes(r.MergedBytes)))
	say(r.RefreshedRuns, "refreshed", "refresh", "the summaries of "+text.Plural(r.RefreshedRuns, "run"))
	if deletes { // even if there is none, to show how the age was read
		say(1, "deleted", "delete",
			text.Plural(r.DeletedRuns, "run")+" that ended before "+text.Moment(options.DeleteBefore))
	}
	if len(lines) == 0 {
		lines = append(lines, "nothing to compact")
	}
	say(r.RunningRuns, "left", "leave", text.Plural(r.RunningRuns, "running job"))
	say(r.SkippedRuns, "left", "leave", text.Plural(r.SkippedRuns, "run")+" with a warning")
	_, err := fmt.Fprintln(out, strings.Join(lines, "\n"))
	return err
}
