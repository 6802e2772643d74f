// Package compact merges a user's finished runs into packs, and keeps beside them what list and fleet need.
// docs/compact.md describes it, and package store's LockedUserDir keeps each step safe.
package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const (
	// batchFiles bounds both the memory taken and the work that a kill can waste.
	batchFiles = 20_000
	// A recorder makes its directory a moment before its journal.
	emptyAfter = time.Hour
	// A pass starts again if a recorder or a pull replaced a file that it had read.
	maxPasses = 3
)

// Options configure a compaction.
type Options struct {
	// DeleteBefore, unless it is zero, is the cut-off for Delete. A dry run of User takes those runs for gone.
	DeleteBefore time.Time
	// CountOnly makes Delete only count. Unlike a dry run it first mends the manifest, so that the count is complete.
	CountOnly bool
	// Keep names run directories from which nothing is deleted.
	Keep       []string
	DryRun     bool
	Thresholds diagnose.Thresholds
	// Threads and Memory limit DuckDB.
	Threads int
	Memory  string
	Warn    func(message string) `json:"-"`
	// Progress is told what is being done, and to how many of all the directories, files or months.
	Progress func(doing string, done, total int) `json:"-"`
}

// Result is what was done or, in a dry run, would be. Its JSON keys are a contract.
type Result struct {
	CompactedRuns  int   `json:"compacted_runs"`
	MergedFiles    int   `json:"merged_files"`
	MergedBytes    int64 `json:"merged_bytes"`
	SealedJournals int   `json:"sealed_journals"`
	// RefreshedRuns were compacted already, and had their summaries worked out again.
	RefreshedRuns int `json:"refreshed_runs"`
	DeletedRuns   int `json:"deleted_runs"`
	RunningRuns   int `json:"running_runs"`
	// SkippedRuns were left as they are, each with a warning.
	SkippedRuns int `json:"skipped_runs"`
	// FinishedRuns is how many Delete judged.
	FinishedRuns int `json:"-"`
}

// Add takes in another user's.
func (r *Result) Add(other Result) {
	r.CompactedRuns += other.CompactedRuns
	r.MergedFiles += other.MergedFiles
	r.MergedBytes += other.MergedBytes
	r.SealedJournals += other.SealedJournals
	r.RefreshedRuns += other.RefreshedRuns
	r.DeletedRuns += other.DeletedRuns
	r.RunningRuns += other.RunningRuns
	r.SkippedRuns += other.SkippedRuns
	r.FinishedRuns += other.FinishedRuns
}

type compactor struct {
	Options
	ctx    context.Context
	locked *store.LockedUserDir
	result Result
	// done and total count directories.
	done, total int
	reader      *report.Reader // nil until rows are read
	// fresh has the rows that the summaries do not have yet.
	fresh report.Digest
	// summaries has the months whose files can be built on.
	summaries map[string]*store.SummaryFiles
}

// User compacts one user's directory. The result is of what was committed, even after an error.
func User(ctx context.Context, userDir string, options Options) (Result, error) {
	var total Result
	for tries := 1; ; tries++ {
		result, err := pass(ctx, userDir, options)
		if !errors.Is(err, store.ErrChanged) || tries == maxPasses {
			total.Add(result)
			return total, err
		}
		result.RunningRuns, result.SkippedRuns = 0, 0 // the next pass meets them again
		total.Add(result)
	}
}

func (c *compactor) openUserDir(userDir string) (err error) {
	if c.DryRun {
		c.locked, err = store.ViewUserDir(userDir)
	} else {
		c.locked, err = store.LockUserDir(c.ctx, userDir, func() {
			c.Warn("waiting for another compact or import in " + userDir)
		})
	}
	return err
}

func pass(ctx context.Context, userDir string, options Options) (Result, error) {
	c := &compactor{Options: options, ctx: ctx}
	if !options.DryRun {
		c.DeleteBefore = time.Time{} // only Delete deletes
	}
	if err := c.openUserDir(userDir); err != nil {
		return Result{}, err
	}
	defer c.locked.Close()
	for _, problem := range c.locked.Problems {
		c.Warn(problem.String())
	}
	err := c.run()
	if store.IsNoRoom(err) && !options.DeleteBefore.IsZero() {
		c.locked.RemoveStaleSummaries() // they may list deleted runs
	}
	if c.reader != nil {
		c.reader.Close()
	}
	return c.result, err
}

func (c *compactor) run() error {
	dirs, err := c.survey()
	if err != nil {
		return err
	}
	c.total = len(dirs)
	for len(dirs) > 0 {
		count := 0
		for files := 0; count < len(dirs) && files < batchFiles; count++ {
			files += max(1, len(dirs[count].Files))
			if packed := c.locked.Runs[dirs[count].Name]; packed != nil {
				files += len(packed.Files)
			}
		}
		if err := c.compactBatch(dirs[:count]); err != nil {
			return err
		}
		dirs, c.done = dirs[count:], c.done+count
	}
	if c.DryRun {
		return nil
	}
	return c.finish()
}

// survey lists the directories that need a look, oldest first, so that a batch has few days.
func (c *compactor) survey() (dirs []*store.Loose, err error) {
	names, _, err := store.LooseRuns(c.locked.Path(), "")
	if err != nil {
		return nil, err
	}
	c.checkSummaries()
	for name, packed := range c.locked.Runs {
		isExpired := func(run store.Outline) bool { return c.expired(name, run.Span) }
		if !packed.Summarized || slices.ContainsFunc(packed.Runs, isExpired) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	for i, name := range names {
		c.Progress("listing", i, len(names))
		if c.ctx.Err() != nil {
			return nil, c.ctx.Err()
		}
		if loose, err := c.locked.Survey(name); err != nil {
			c.skip(name, err)
		} else {
			dirs = append(dirs, loose)
		}
	}
	age := func(dir *store.Loose) record.Time {
		if packed := c.locked.Runs[dir.Name]; packed != nil {
			return packed.Newest
		}
		return record.TimeOf(dir.Modified)
	}
	slices.SortStableFunc(dirs, func(a, b *store.Loose) int { return cmp.Compare(age(a), age(b)) })
	c.choosePermissions(dirs)
	return dirs, nil
}

// choosePermissions goes by most of the runs, unless some were compacted before.
func (c *compactor) choosePermissions(dirs []*store.Loose) {
	if c.locked.ReadPermissions != nil && len(c.locked.Runs) > 0 {
		return
	}
	votes, most := map[store.ReadPermissions]int{}, 0
	for _, dir := range dirs {
		if len(dir.Files) == 0 || dir.Mixed {
			continue
		}
		votes[dir.ReadPermissions]++
		if votes[dir.ReadPermissions] > most {
			most, c.locked.ReadPermissions = votes[dir.ReadPermissions], &dir.ReadPermissions
		}
	}
}

func (c *compactor) expired(dir string, span record.Span) bool {
	return !c.DeleteBefore.IsZero() && span.To.UTC().Before(c.DeleteBefore) && !slices.Contains(c.Keep, dir)
}

func (c *compactor) skip(name string, why error) {
	c.result.SkippedRuns++
	c.Warn(fmt.Sprintf("left %s as it is: %v", filepath.Join(c.locked.Path(), name), why))
}

// finish rewrites the packs and summaries that still have deleted runs.
func (c *compactor) finish() error {
	if err := c.repack(nil); err != nil {
		return err
	}
	if len(c.locked.Stale()) == 0 {
		return nil
	}
	if err := c.locked.Commit(); err != nil {
		return err
	}
	return c.summarize(nil)
}

func (c *compactor) openReader() (_ *report.Reader, err error) {
	if c.reader == nil {
		c.reader, err = report.Open(c.ctx, query.Limits{Threads: c.Threads, Memory: c.Memory})
	}
	return c.reader, err
}
