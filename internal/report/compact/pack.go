package compact

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// arrival is a file that is to go into a pack, and its place in the manifest.
type arrival struct {
	run string
	// A loose file has a recording, and one that moves from another pack has none.
	recording *store.Recording
	file      *store.File
	slot      **store.PackedFile
}

// store packs the families' loose files, commits the manifest, and only then removes them.
func (c *compactor) store(families []*family) error {
	if c.shelf.Audience == nil {
		return nil
	}
	if len(c.shelf.Packs()) == 0 { // readers take packs with no manifest for damage
		if err := c.shelf.Commit(); err != nil {
			return err
		}
	}
	arrivals, packed := map[string][]arrival{}, make([]*store.Packed, len(families))
	for i, f := range families {
		packed[i] = c.describe(f, arrivals)
	}
	for _, p := range packed {
		c.shelf.Put(p)
	}
	if err := c.repack(arrivals); err != nil {
		return err
	}
	if err := c.shelf.Commit(); err != nil {
		return err
	}
	for i, f := range families {
		c.Progress("removing merged files", i, len(families))
		if err := cmp.Or(c.ctx.Err(), c.shelf.Clear(f.Loose)); err != nil {
			return err
		}
	}
	return nil
}

// describe makes a family's entry in the manifest. Its files that are not yet in a pack stay nil, and are noted by day.
func (c *compactor) describe(f *family, arrivals map[string][]arrival) *store.Packed {
	p, count := store.NewPacked(f.Name, 0, nil), 0
	for _, run := range f.runs {
		p.Runs = append(p.Runs, runs.OutlineOf(run))
		for _, m := range run.Members {
			count += len(m.Files)
		}
	}
	p.Files = make([]*store.PackedFile, 0, count) // so that the slots stay where they are
	for _, run := range f.runs {
		day := store.DateDir(run.Span().From)
		p.Newest = max(p.Newest, run.Span().From)
		c.shelf.MarkStale(day)
		for _, m := range run.Members {
			for _, file := range m.Files {
				if file.Packed != nil && file.Verbatim() {
					p.Files = append(p.Files, file.Packed)
					continue
				}
				p.Files = append(p.Files, nil)
				arrivals[day] = append(arrivals[day], arrival{f.Name, m.Stored, file, &p.Files[len(p.Files)-1]})
			}
		}
	}
	return p
}

// repack writes each day's arrivals. With them go the files of that day's small packs, and of any pack with rows that no longer count.
func (c *compactor) repack(arrivals map[string][]arrival) error {
	used, moving, total := c.shelf.FilesInUse(), map[string][]arrival{}, 0
	for _, name := range slices.Sorted(maps.Keys(c.shelf.Runs)) {
		files := c.shelf.Runs[name].Files
		for i, file := range files {
			if file == nil {
				continue
			}
			if day, pack := path.Dir(file.Pack), c.shelf.Packs()[file.Pack]; used[file.Pack] < pack.Files || pack.Small() && len(arrivals[day]) > 0 {
				moving[day] = append(moving[day], arrival{run: name, slot: &files[i]})
			}
		}
	}
	for day, files := range arrivals {
		moving[day] = append(moving[day], files...)
	}
	for _, files := range moving {
		total += len(files)
	}
	done := 0
	for _, day := range slices.Sorted(maps.Keys(moving)) {
		c.shelf.MarkStale(day)
		if err := c.pack(day, moving[day], func() { done++; c.Progress("merging files", done, total) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *compactor) pack(day string, files []arrival, step func()) error {
	packer, err := c.shelf.NewPacker(day)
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
		if step(); err != nil || c.ctx.Err() != nil {
			return cmp.Or(err, c.ctx.Err())
		}
	}
	return packer.Finish()
}
