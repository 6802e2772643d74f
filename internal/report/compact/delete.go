package compact

import (
	"context"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// deleteDirs is how many directories are read at once.
const deleteDirs = 500

// deletion is what is to go from one user's directory.
type deletion struct {
	*compactor
	loose           []*store.Loose
	keys            []string // of all the files, loose or packed
	manifestChanged bool
}

// Delete removes one user's runs that ended before options.DeleteBefore. It needs no room on the disk.
// What it has to leave, it leaves silently: User warns of that.
func Delete(ctx context.Context, userDir string, options Options) (Result, error) {
	c := &compactor{Options: options, ctx: ctx}
	err := c.openUserDir(userDir)
	if store.IsNoRoom(err) { // not even for the lock, so nobody holds that
		c.locked, err = store.ViewUserDir(userDir)
	}
	if err != nil {
		return Result{}, err
	}
	defer c.locked.Close()
	c.Warn = func(string) {}
	d := &deletion{compactor: c}
	if err := d.choose(); err != nil {
		return Result{}, err
	}
	result := Result{DeletedRuns: c.result.DeletedRuns, FinishedRuns: c.result.FinishedRuns}
	if options.DryRun || options.CountOnly || len(d.keys) == 0 {
		return result, nil
	}
	if err := d.remove(); err != nil {
		return Result{}, err
	}
	if err := c.locked.NoteDeleted(d.keys); err != nil {
		options.Warn("cannot note which runs were deleted, so a pull may bring them back: " + err.Error())
	}
	return result, nil
}

// choose changes nothing on the disk.
func (d *deletion) choose() error {
	names, _, err := store.LooseRuns(d.locked.Path(), "")
	if err != nil {
		return err
	}
	var unsettled []string
	for _, name := range slices.Sorted(maps.Keys(d.locked.Runs)) {
		_, isLoose := slices.BinarySearch(names, name)
		if !isLoose && !d.chooseByManifest(d.locked.Runs[name]) {
			unsettled = append(unsettled, name)
		}
	}
	names = append(names, unsettled...)
	for from := 0; from < len(names); from += deleteDirs {
		d.Progress("looking for old runs", from, len(names))
		if err := d.ctx.Err(); err != nil {
			return err
		}
		var dirs []*store.Loose
		for _, name := range names[from:min(from+deleteDirs, len(names))] {
			if dir, err := d.locked.Survey(name); err == nil {
				dirs = append(dirs, dir)
			}
		}
		for _, f := range d.read(dirs) {
			d.chooseFiles(f)
		}
	}
	return nil
}

// chooseByManifest reports whether the manifest alone settles a directory's fate.
func (d *deletion) chooseByManifest(packed *store.Packed) bool {
	entries, old := packed.Runs, 0
	for _, entry := range entries {
		if d.expired(packed.Name, entry.Span) {
			old++
		}
	}
	if len(entries) == 0 || old > 0 && old < len(entries) {
		return false
	}
	d.result.FinishedRuns += len(entries)
	d.result.DeletedRuns += old
	if old > 0 {
		d.dropPacked(packed, func(string) bool { return true })
	}
	return true
}

func (d *deletion) chooseFiles(f *runDir) {
	d.result.FinishedRuns += len(f.runs) + f.expired
	d.result.DeletedRuns += f.expired
	if f.expired == 0 {
		return
	}
	goes := func(name string) bool { return len(f.runs) == 0 || f.expiredFiles[store.SegmentKey(f.Name, name)] }
	f.Files = slices.DeleteFunc(f.Files, func(file fs.FileInfo) bool { return !goes(file.Name()) })
	for _, file := range f.Files {
		d.keys = append(d.keys, store.SegmentKey(f.Name, file.Name()))
	}
	d.loose = append(d.loose, f.Loose)
	if packed := d.locked.Runs[f.Name]; packed != nil {
		d.dropPacked(packed, goes)
	}
}

// dropPacked leaves the entry without its runs, so that readers and the next compaction read what remains.
func (d *deletion) dropPacked(packed *store.Packed, goes func(name string) bool) {
	left := store.NewPacked(packed.Name, packed.Newest, nil)
	for _, file := range packed.Files {
		if goes(file.Name) {
			d.keys = append(d.keys, store.SegmentKey(packed.Name, file.Name))
		} else {
			left.Files = append(left.Files, file)
		}
	}
	if len(left.Files) == len(packed.Files) {
		return
	}
	d.locked.Put(left)
	d.manifestChanged = true
}

func (d *deletion) remove() error {
	for i, dir := range d.loose {
		d.Progress("deleting", i, len(d.loose))
		if err := d.locked.Clear(dir); err != nil {
			return err
		}
	}
	if !d.manifestChanged {
		return nil
	}
	return d.locked.CommitDeletion()
}

// PartsToKeep names, by user's directory, the run directories that hold an old part of a run that is not old as a
// whole.
// Its other parts lie in another directory or store, as when a hook and a wrapper both recorded it.
func PartsToKeep(catalog *runs.Catalog, options Options) map[string][]string {
	kept := map[string][]string{}
	for _, entry := range catalog.Entries() {
		// A run that lies in several directories has always been read.
		if entry.Run == nil {
			continue
		}
		isRunning := slices.ContainsFunc(entry.Run.Members, func(m *runs.Member) bool { return m.Stored.Active() })
		if !isRunning && entry.Span.To.UTC().Before(options.DeleteBefore) {
			continue
		}
		hasOldPart := map[string]bool{}
		for _, m := range entry.Run.Members {
			dir := filepath.Dir(m.Files[0].Path)
			hasOldPart[dir] = hasOldPart[dir] || m.Stored.EndedAt().UTC().Before(options.DeleteBefore)
		}
		for dir, isOld := range hasOldPart {
			if isOld && len(hasOldPart) > 1 {
				kept[filepath.Dir(dir)] = append(kept[filepath.Dir(dir)], filepath.Base(dir))
			}
		}
	}
	return kept
}
