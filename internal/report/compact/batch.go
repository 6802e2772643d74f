package compact

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// readFiles is about how many files are read between two reports of progress.
const readFiles = 500

// runDir is a run's directory, with what was compacted from it before. It has several runs if their id was reused.
type runDir struct {
	*store.Loose
	runs    []*runs.Run // those to keep
	expired int
	// expiredFiles has the store.SegmentKey of each file of those that are not kept.
	expiredFiles map[string]bool
}

func (c *compactor) compactBatch(dirs []*store.Loose) error {
	var runDirs []*runDir
	for from, to := 0, 0; from < len(dirs); from = to {
		c.Progress("reading", c.done+from, c.total)
		if c.ctx.Err() != nil {
			return c.ctx.Err()
		}
		for files := 0; to < len(dirs) && files < readFiles; to++ {
			files += max(1, len(dirs[to].Files))
		}
		read, err := c.digest(slices.DeleteFunc(c.read(dirs[from:to]), c.cannotShareAPack))
		if err != nil {
			return err
		}
		runDirs = append(runDirs, read...)
	}
	if !c.DryRun && len(runDirs) > 0 {
		if err := c.store(runDirs); err != nil {
			return err
		}
	}
	for _, f := range runDirs {
		c.count(f)
	}
	if c.DryRun || len(runDirs) == 0 {
		return nil
	}
	return c.summarize(runDirs)
}

// read leaves out the directories that must stay as they are.
func (c *compactor) read(dirs []*store.Loose) (runDirs []*runDir) {
	paths := make([]string, len(dirs))
	var foreign []string
	for i, dir := range dirs {
		paths[i], foreign = filepath.Join(c.locked.Path(), dir.Name), append(foreign, dir.Foreign...)
	}
	now, here := time.Now(), store.ThisHost()
	scanned := store.Scan(paths, now, foreign...)
	faults, recordings := map[string]error{}, map[string][]*store.Recording{}
	for _, problem := range scanned.Problems {
		if problem.IsRepaired() {
			c.Warn(problem.String())
		} else if !problem.IsTorn() {
			faults[problem.RunDir()] = errors.New(problem.String())
		}
	}
	for _, recording := range scanned.Recordings {
		home := store.RunDirOf(filepath.Dir(c.locked.Path()), recording.Task)
		recordings[home] = append(recordings[home], recording)
		for _, file := range recording.Files {
			if dir := filepath.Dir(file.Path); dir != home {
				faults[dir] = errors.New(filepath.Base(file.Path) + " belongs in " + home)
				faults[home] = errors.New("some of its files are in " + dir)
			}
		}
	}
	for i, dir := range dirs {
		own := recordings[paths[i]]
		switch fault := errors.Join(faults[c.locked.Path()], faults[paths[i]]); {
		case slices.ContainsFunc(own, func(r *store.Recording) bool { return !r.Settled(now, here) }):
			c.result.RunningRuns++
		case fault != nil:
			c.skip(dir.Name, fault)
		case len(own) == 0 && len(dir.Files) > 0:
			c.skip(dir.Name, errors.New("it has only copies of another directory's files"))
		case len(own) == 0:
			if !c.DryRun && now.Sub(dir.Modified) > emptyAfter {
				_ = c.locked.Clear(dir)
			}
		default:
			runDirs = append(runDirs, c.newRunDir(dir, own))
		}
	}
	return runDirs
}

func (c *compactor) newRunDir(dir *store.Loose, recordings []*store.Recording) *runDir {
	f := &runDir{Loose: dir, expiredFiles: map[string]bool{}}
	gone := map[*store.Recording]bool{}
	for _, run := range runs.Group(recordings) {
		if !c.expired(dir.Name, run.Span()) {
			continue
		}
		f.expired++
		for _, m := range run.Recordings() {
			gone[m.Stored] = true
			for _, file := range m.Files {
				f.expiredFiles[store.SegmentKey(dir.Name, filepath.Base(file.Path))] = true
			}
		}
	}
	f.runs = runs.Group(slices.DeleteFunc(recordings, func(r *store.Recording) bool { return gone[r] }))
	return f
}

// cannotShareAPack warns of a runDir whose loose files are not for the readers of the user's packs.
func (c *compactor) cannotShareAPack(f *runDir) bool {
	switch {
	case len(f.runs) == 0 || len(f.Files) == 0:
		return false
	case f.Mixed:
		c.skip(f.Name, errors.New("it and its files do not all have the same permissions"))
	case f.ReadPermissions != *c.locked.ReadPermissions:
		c.skip(f.Name, errors.New("its permissions differ from those of the user's compacted runs"))
	default:
		return false
	}
	return true
}

// digest reads the rows, and leaves out the runDirs with a file that cannot be read, or that changed meanwhile.
func (c *compactor) digest(runDirs []*runDir) ([]*runDir, error) {
	if c.DryRun || len(runDirs) == 0 {
		return runDirs, nil
	}
	var selected []*runs.Run
	for _, f := range runDirs {
		selected = append(selected, f.runs...)
	}
	reader, err := c.openReader()
	if err != nil {
		return nil, err
	}
	digest, err := reader.Digest(selected, c.Thresholds)
	_, damaged := errors.AsType[*dataset.DamageError](err)
	switch {
	case err == nil:
		c.fresh.Add(digest)
		return runDirs, nil
	case !damaged && !errors.Is(err, store.ErrChanged):
		return nil, err
	case len(runDirs) == 1:
		c.skip(runDirs[0].Name, err)
		return nil, nil
	}
	first, err := c.digest(slices.Clone(runDirs[:len(runDirs)/2]))
	if err != nil {
		return nil, err
	}
	rest, err := c.digest(runDirs[len(runDirs)/2:])
	return append(first, rest...), err
}

func (c *compactor) count(f *runDir) {
	if len(f.runs) == 0 {
		return
	}
	if len(f.Files) == 0 {
		c.result.RefreshedRuns += len(f.runs)
		return
	}
	c.result.CompactedRuns, c.result.MergedFiles = c.result.CompactedRuns+len(f.runs), c.result.MergedFiles+len(f.Files)
	for _, file := range f.Files {
		c.result.MergedBytes += file.Size()
		if store.IsJournal(file.Name()) && !slices.ContainsFunc(f.Files, func(other fs.FileInfo) bool {
			return other.Name() == store.SealedName(file.Name())
		}) {
			c.result.SealedJournals++
		}
	}
}
