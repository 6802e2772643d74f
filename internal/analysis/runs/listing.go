package runs

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const parallelUsers = 8

// compacted is what one user's manifest lists.
type compacted struct {
	user    string
	entries []Entry
	// unread are the directories whose runs are in no summaries that can be used.
	unread []place
	err    error
}

// Entries lists every run, oldest first. Of a compacted run it reads only the outline.
func (c *Catalog) Entries() []*Entry {
	c.showsAll = true
	userDirs := c.userDirs()
	slow, hasPacks := c.loose("", userDirs...)
	// Only now: whatever compaction has removed, it had put in the manifest before.
	manifests := make([]compacted, len(userDirs))
	var group errgroup.Group
	group.SetLimit(parallelUsers)
	for i, userDir := range userDirs {
		group.Go(func() error {
			manifests[i] = readCompacted(userDir, hasPacks[i])
			// On NFS, a file that is replaced is gone even for those who have it open.
			if errors.Is(manifests[i].err, store.ErrChanged) {
				manifests[i] = readCompacted(userDir, hasPacks[i])
			}
			return nil
		})
	}
	_ = group.Wait()
	for i, manifest := range manifests {
		c.note(userDirs[i], filepath.Join(userDirs[i], store.ManifestName), manifest.err)
		slow = append(slow, manifest.unread...)
	}
	return c.join(manifests, append(slow, inSeveralStores(manifests)...))
}

func readCompacted(userDir string, hasPacks bool) compacted {
	found := compacted{user: filepath.Base(userDir)}
	manifest, err := store.OpenManifest(userDir)
	if err == nil && hasPacks && !manifest.Exists() {
		err = store.ErrBadManifest
	}
	dirs, decodeErr := manifest.Outlines()
	found.err = cmp.Or(err, decodeErr)
	summaries := manifest.Summaries(userDir, dataset.SummaryRevision)
	found.entries = make([]Entry, 0, len(dirs))
	for _, dir := range dirs {
		usable := dir.Summarized
		for _, outline := range dir.Runs {
			entry := Entry{Outline: outline, Summaries: summaries[outline.Month()], dir: dir.Name}
			found.entries = append(found.entries, entry)
			usable = usable && entry.Summaries != nil
		}
		if !usable {
			found.unread = append(found.unread, place{found.user, dir.Name})
		}
	}
	return found
}

// Refresh reads those of some runs whose summaries' losses rest on other rules or thresholds than basis.
func (c *Catalog) Refresh(entries []*Entry, basis string) {
	stale := slices.DeleteFunc(slices.Clone(entries), func(e *Entry) bool {
		return e.Run != nil || e.Summaries.Basis == basis
	})
	for i, run := range c.Load(stale) {
		stale[i].Run = run
	}
}

// inSeveralStores finds the runs of which each of two stores knows a part, as when a hook and a wrapper both recorded.
func inSeveralStores(manifests []compacted) (places []place) {
	byUser := groupBy(slices.DeleteFunc(slices.Clone(manifests), func(s compacted) bool { return len(s.entries) == 0 }),
		func(s compacted) string { return s.user })
	for _, same := range slices.DeleteFunc(byUser, func(same []compacted) bool { return len(same) == 1 }) {
		first := map[string]int{}
		for i, manifest := range same {
			for _, entry := range manifest.entries {
				if at, seen := first[entry.dir]; !seen {
					first[entry.dir] = i
				} else if at != i {
					places = append(places, place{manifest.user, entry.dir})
				}
			}
		}
	}
	return places
}

// join reads the runs in some places afresh, and takes the rest from the manifests.
func (c *Catalog) join(manifests []compacted, slow []place) []*Entry {
	afresh, count := map[place]bool{}, 0
	for _, manifest := range manifests {
		count += len(manifest.entries)
	}
	read := c.scan(slow)
	for _, p := range slow {
		afresh[p] = true
	}
	all := entriesOf(read)
	if count > 0 {
		if more := slices.DeleteFunc(alsoAfresh(all, manifests), func(p place) bool {
			return afresh[p]
		}); len(more) > 0 {
			for _, p := range more {
				afresh[p] = true
			}
			all = entriesOf(c.scan(append(slow, more...)))
		}
	}
	all = slices.Grow(all, count)
	for _, manifest := range manifests {
		for i := range manifest.entries {
			if entry := &manifest.entries[i]; len(afresh) == 0 || !afresh[place{manifest.user, entry.dir}] {
				all = append(all, entry)
			}
		}
	}
	slices.SortFunc(all, func(a, b *Entry) int { return compareOutlines(&a.Outline, &b.Outline) })
	return all
}

func entriesOf(read []*Run) []*Entry {
	entries := make([]*Entry, len(read))
	for i, run := range read {
		entries[i] = &Entry{Outline: OutlineOf(run), Run: run}
	}
	return entries
}

// alsoAfresh gives the places whose runs may be more than any one manifest knows.
func alsoAfresh(read []*Entry, manifests []compacted) []place {
	home := func(m *Member) place { return place{store.SafeName(m.Stored.User), store.SafeName(m.Stored.RunID)} }
	places := linkedPlaces(func(visit func(place, *store.Outline)) {
		for _, entry := range read {
			visit(home(entry.Run.First()), &entry.Outline)
		}
		for _, manifest := range manifests {
			for i := range manifest.entries {
				if entry := &manifest.entries[i]; len(entry.Links) > 0 {
					visit(place{manifest.user, entry.dir}, &entry.Outline)
				}
			}
		}
	})
	// A file that someone moved belongs with its run, wherever it lies.
	for _, entry := range read {
		places = append(places, home(entry.Run.First()))
	}
	return places
}
