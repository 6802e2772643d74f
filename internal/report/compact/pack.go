package compact

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// fileToPack is a file that is to go into a pack, and its place in the manifest.
type fileToPack struct {
	run string
	// A loose file has a recording, and one that moves from another pack has none.
	recording *store.Recording
	file      *store.File
	slot      **store.PackedFile
}

// store packs the runDirs' loose files, commits the manifest, and only then removes them.
func (c *compactor) store(runDirs []*runDir) error {
	if c.locked.ReadPermissions == nil {
		return nil
	}
	if len(c.locked.Packs()) == 0 { // readers take packs with no manifest for damage
		if err := c.locked.Commit(); err != nil {
			return err
		}
	}
	filesToPack, packed := map[string][]fileToPack{}, make([]*store.Packed, len(runDirs))
	for i, f := range runDirs {
		packed[i] = c.describe(f, filesToPack)
	}
	for _, p := range packed {
		c.locked.Put(p)
	}
	if err := c.repack(filesToPack); err != nil {
		return err
	}
	if err := c.locked.Commit(); err != nil {
		return err
	}
	for i, f := range runDirs {
		c.Progress("removing merged files", i, len(runDirs))
		if err := cmp.Or(c.ctx.Err(), c.locked.Clear(f.Loose)); err != nil {
			return err
		}
	}
	return nil
}

// describe makes a runDir's entry in the manifest. Its files that are not yet in a pack stay nil, and are noted by day.
func (c *compactor) describe(f *runDir, filesToPack map[string][]fileToPack) *store.Packed {
	p, count := store.NewPacked(f.Name, 0, nil), 0
	for _, run := range f.runs {
		p.Runs = append(p.Runs, runs.OutlineOf(run))
		for _, m := range run.Recordings() {
			count += len(m.Files)
		}
	}
	p.Files = make([]*store.PackedFile, 0, count) // so that the slots stay where they are
	for _, run := range f.runs {
		day := store.DateDir(run.Span().From)
		p.Newest = max(p.Newest, run.Span().From)
		c.locked.MarkStale(day)
		for _, m := range run.Recordings() {
			for _, file := range m.Files {
				if file.Packed != nil && file.Verbatim() {
					p.Files = append(p.Files, file.Packed)
					continue
				}
				p.Files = append(p.Files, nil)
				filesToPack[day] = append(filesToPack[day],
					fileToPack{f.Name, m.Stored, file, &p.Files[len(p.Files)-1]})
			}
		}
	}
	return p
}

// repack writes each day's filesToPack.
// With them go the files of that day's small packs, and of any pack with rows that no longer count.
func (c *compactor) repack(filesToPack map[string][]fileToPack) error {
	used, moving, total := c.locked.FilesInUse(), map[string][]fileToPack{}, 0
	for _, name := range slices.Sorted(maps.Keys(c.locked.Runs)) {
		files := c.locked.Runs[name].Files
		for i, file := range files {
			if file == nil {
				continue
			}
			if day, pack := path.Dir(file.Pack),
				c.locked.Packs()[file.Pack]; used[file.Pack] < pack.Files || pack.Small() && len(filesToPack[day]) > 0 {
				moving[day] = append(moving[day], fileToPack{run: name, slot: &files[i]})
			}
		}
	}
	for day, files := range filesToPack {
		moving[day] = append(moving[day], files...)
	}
	for _, files := range moving {
		total += len(files)
	}
	done := 0
	for _, day := range slices.Sorted(maps.Keys(moving)) {
		c.locked.MarkStale(day)
		if err := c.pack(day, moving[day], func() { done++; c.Progress("merging files", done, total) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *compactor) pack(day string, files []fileToPack, step func()) error {
	packer, err := c.locked.NewPacker(day)
	if err != nil {
		return err
	}
	defer packer.Close()
	for _, a := range files {
		if a.recording == nil {
			*a.slot, err = packer.Move(a.run, *a.slot)
		} else {
			*a.slot, err = packer.Add(a.recording, a.file)
		}
		step()
		if err != nil || c.ctx.Err() != nil {
			return cmp.Or(err, c.ctx.Err())
		}
	}
	return packer.Finish()
}
