package runs

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

var (
	reuseSuffix = regexp.MustCompile(`\.\d+$`)
	digits      = regexp.MustCompile(`^\d+$`)
)

// Find takes a run id, a job id, an array element or a name, in that order of preference.
// A run id may follow its user and a slash.
func (c *Catalog) Find(name string) (*Run, error) {
	name = record.MaskName(name) // as it was stored
	matching := func(all []*Run) []*Run { return match(all, name) }
	found := c.gather(c.withID(name), matching)
	if len(found) == 0 && digits.MatchString(name) { // a Slurm run's directory ends in its job id
		found = c.gather(c.called(name, "-"+name), matching)
	}
	if len(found) == 0 {
		found = c.gather(c.called(name, ""), matching)
	}
	switch {
	case len(found) == 1:
		return c.shown(found[0]), nil
	case len(found) > 1:
		return nil, &LookupError{Name: name, Ambiguous: true, Candidates: found}
	}
	all := c.Entries() // with its problems, since the run may be in a damaged file
	// Or its id may be such that no directory could have it.
	found = match(loaded(c.Load(slices.DeleteFunc(slices.Clone(all), func(e *Entry) bool {
		return e.ID != name && e.User+"/"+e.ID != name
	}))), name)
	if len(found) == 1 {
		return found[0], nil
	}
	if len(all) == 0 {
		return nil, &EmptyError{c.Dirs}
	}
	return nil, &LookupError{Name: name, Candidates: loaded(c.Load(nearest(all, name)))}
}

// FindJob is the latest run with a job id or an array element, or nil. It reads far less than a Find that fails.
func (c *Catalog) FindJob(id string) *Run {
	suffix := ""
	if digits.MatchString(id) {
		suffix = "-" + id
	}
	found := c.gather(c.called(id, suffix), func(all []*Run) []*Run { return match(all, id) })
	if len(found) == 0 {
		return nil
	}
	return c.shown(slices.MaxFunc(found, compareRuns))
}

func loaded(all []*Run) []*Run {
	return slices.DeleteFunc(all, func(run *Run) bool { return run == nil })
}

// withID lists no user's runs.
func (c *Catalog) withID(name string) (places []place) {
	id := filepath.Base(name)
	names := slices.Compact([]string{store.SafeName(id), store.SafeName(reuseSuffix.ReplaceAllString(id, ""))})
	for _, userDir := range c.userDirs() {
		for _, run := range names {
			if _, err := os.Stat(filepath.Join(userDir, run)); err == nil {
				places = append(places, place{filepath.Base(userDir), run})
			}
		}
		for _, p := range c.packed(userDir, func(m *store.Manifest) ([]*store.Packed, error) {
			return m.Named(names...)
		}) {
			places = append(places, place{filepath.Base(userDir), p.Name})
		}
	}
	return places
}

// called gives the directories with a suffix that may hold a run of some name. Only a manifest can rule any out.
func (c *Catalog) called(name, suffix string) (places []place) {
	places, _ = c.loose(suffix, c.userDirs()...)
	for _, userDir := range c.userDirs() {
		for _, p := range c.packed(userDir, func(m *store.Manifest) ([]*store.Packed, error) {
			return m.Mentioning(name)
		}) {
			if strings.HasSuffix(p.Name, suffix) {
				places = append(places, place{filepath.Base(userDir), p.Name})
			}
		}
	}
	return places
}

// Latest is the reader's own newest run or, if there is none, anyone's.
func (c *Catalog) Latest() (*Run, error) {
	own := slices.DeleteFunc(slices.Clone(c.userDirs()), func(dir string) bool {
		return filepath.Base(dir) != store.SafeName(c.User)
	})
	latest := c.latestIn(own, func(run *Run) bool { return store.SafeName(run.First().User) == store.SafeName(c.User) })
	if latest == nil {
		latest = c.latestIn(c.userDirs(), func(*Run) bool { return true })
	}
	if latest != nil {
		return c.shown(latest), nil
	}
	all := c.All() // the newest may have been unreadable
	if len(all) == 0 {
		return nil, &EmptyError{c.Dirs}
	}
	return all[len(all)-1], nil
}

// newestPacked allows for the latest runs in a manifest having begun earlier by what another store has of them.
const newestPacked = 16

// latestIn reads runs from the newest back, until none of the rest can have begun later.
func (c *Catalog) latestIn(userDirs []string, wanted func(*Run) bool) (latest *Run) {
	type candidate struct {
		place
		beganBy record.Time
	}
	var candidates []candidate
	for _, userDir := range userDirs {
		loose, _ := c.loose("", userDir)
		for _, p := range loose {
			if info, err := os.Stat(filepath.Join(userDir, p.run)); err == nil {
				candidates = append(candidates, candidate{p, record.TimeOf(info.ModTime().Add(store.WorstSkew))})
			}
		}
		for _, p := range c.packed(userDir, func(m *store.Manifest) ([]*store.Packed, error) {
			return m.Newest(newestPacked)
		}) {
			candidates = append(candidates, candidate{place{filepath.Base(userDir), p.Name}, p.Newest})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.beganBy, a.beganBy) })
	newest := func(all []*Run) []*Run {
		for i, run := range slices.Backward(all) {
			if wanted(run) {
				return all[i : i+1]
			}
		}
		return nil
	}
	for count := 1; len(candidates) > 0 && (latest == nil || candidates[0].beganBy >= latest.Span().From); count *= 2 {
		places := make([]place, min(count, len(candidates)))
		for i := range places {
			places[i] = candidates[i].place
		}
		for _, run := range c.gather(places, newest) {
			if latest == nil || compareRuns(run, latest) > 0 {
				latest = run
			}
		}
		candidates = candidates[len(places):]
	}
	return latest
}
