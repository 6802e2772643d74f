package runs

import (
	"errors"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/store"
)

const parallelUsers = 8

// shelved is what one user's index lists.
type shelved struct {
	user    string
	entries []Entry
	// unread are the directories that compaction has yet to work out the runs of.
	unread []place
	err    error
}

// Entries lists every run, oldest first. Of a compacted run it reads only the outline, and the parts that are asked for.
func (c *Catalog) Entries(parts ...store.Part) []*Entry {
	c.showsAll = true
	userDirs := c.userDirs()
	slow, hasPacks := c.loose("", userDirs...)
	// Only now: whatever compaction has removed, it had put in the index before.
	indexes := make([]shelved, len(userDirs))
	var room store.Room
	var group errgroup.Group
	group.SetLimit(parallelUsers)
	for i, userDir := range userDirs {
		group.Go(func() error {
			// On NFS, an index that is replaced is gone even for those who have it open.
			if indexes[i] = readShelved(userDir, hasPacks[i], parts, &room); errors.Is(indexes[i].err, store.ErrChanged) {
				indexes[i] = readShelved(userDir, hasPacks[i], parts, &room)
			}
			return nil
		})
	}
	_ = group.Wait()
	for i, index := range indexes {
		c.note(userDirs[i], filepath.Join(userDirs[i], store.IndexName), index.err)
		slow = append(slow, index.unread...)
	}
	return c.join(indexes, append(slow, inSeveralStores(indexes)...))
}

func readShelved(userDir string, hasPacks bool, parts []store.Part, room *store.Room) shelved {
	s := shelved{user: filepath.Base(userDir)}
	index, err := store.OpenIndex(userDir)
	if index == nil {
		if s.err = err; err == nil && hasPacks {
			s.err = store.ErrBadIndex
		}
		return s
	}
	defer index.Close()
	index.Room = room
	names, err := index.Names()
	var texts [len(store.Packed{}.Digests)][]string
	for _, part := range append(slices.Clip(parts), store.Outlines) {
		if err == nil {
			texts[part], err = index.Part(part)
		}
	}
	if s.err = err; err != nil {
		return s
	}
	s.entries = make([]Entry, 0, len(names))
	for i, name := range names {
		var digests [len(texts)]string
		for part := range texts {
			if texts[part] != nil {
				digests[part] = texts[part][i]
			}
		}
		if s.entries = AppendEntries(s.entries, name, digests); digests[store.Outlines] == "" {
			s.unread = append(s.unread, place{s.user, name})
		}
	}
	return s
}

// inSeveralStores finds the runs of which each of two stores knows a part, as when a hook and a wrapper both recorded.
func inSeveralStores(indexes []shelved) (places []place) {
	byUser := groupBy(slices.DeleteFunc(slices.Clone(indexes), func(s shelved) bool { return len(s.entries) == 0 }), func(s shelved) string { return s.user })
	for _, same := range slices.DeleteFunc(byUser, func(same []shelved) bool { return len(same) == 1 }) {
		first := map[string]int{}
		for i, index := range same {
			for _, entry := range index.entries {
				if at, seen := first[entry.dir]; !seen {
					first[entry.dir] = i
				} else if at != i {
					places = append(places, place{index.user, entry.dir})
				}
			}
		}
	}
	return places
}

// join reads the runs in some places afresh, and takes the rest from the indexes.
func (c *Catalog) join(indexes []shelved, slow []place) []*Entry {
	afresh, count := map[place]bool{}, 0
	for _, index := range indexes {
		count += len(index.entries)
	}
	read := c.scan(slow)
	for _, p := range slow {
		afresh[p] = true
	}
	all := entriesOf(read)
	if count > 0 {
		if more := slices.DeleteFunc(alsoAfresh(all, indexes), func(p place) bool { return afresh[p] }); len(more) > 0 {
			for _, p := range more {
				afresh[p] = true
			}
			all = entriesOf(c.scan(append(slow, more...)))
		}
	}
	all = slices.Grow(all, count)
	for _, index := range indexes {
		for i := range index.entries {
			if entry := &index.entries[i]; len(afresh) == 0 || !afresh[place{index.user, entry.dir}] {
				all = append(all, entry)
			}
		}
	}
	sortEntries(all)
	return all
}

func entriesOf(read []*Run) []*Entry {
	entries := make([]*Entry, len(read))
	for i, run := range read {
		entries[i] = &Entry{Outline: OutlineOf(run), Run: run}
	}
	return entries
}

// alsoAfresh gives the places whose runs may be more than any one index knows.
func alsoAfresh(read []*Entry, indexes []shelved) []place {
	home := func(m *Member) place { return place{store.SafeName(m.Stored.User), store.SafeName(m.Stored.RunID)} }
	places := linkedPlaces(func(visit func(place, *Outline)) {
		for _, entry := range read {
			visit(home(entry.Run.First()), &entry.Outline)
		}
		for _, index := range indexes {
			for i := range index.entries {
				if entry := &index.entries[i]; entry.inPods {
					visit(place{index.user, entry.dir}, &entry.Outline)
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

// sortEntries keeps the starts together while it sorts, which spares it a miss of the cache at each comparison.
func sortEntries(all []*Entry) {
	type keyed struct {
		start int64
		entry *Entry
	}
	keys := make([]keyed, len(all))
	for i, entry := range all {
		keys[i] = keyed{int64(entry.Span.From), entry}
	}
	slices.SortFunc(keys, func(a, b keyed) int {
		if a.start < b.start {
			return -1
		} else if a.start > b.start {
			return 1
		}
		return compareOutlines(&a.entry.Outline, &b.entry.Outline)
	})
	for i, key := range keys {
		all[i] = key.entry
	}
}
