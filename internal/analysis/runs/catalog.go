package runs

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/store"
)

// Catalog finds runs in some stores. It reads no more of them than a question needs, and writes nothing.
type Catalog struct {
	Dirs []string
	User string // the reader
	// Skip lists files that turned out to be damaged, with why.
	Skip []store.Problem

	scanned   []store.Problem
	listing   []store.Problem
	users     []string // their directories, in all the stores
	showsAll  bool
	shownDirs map[string]bool
}

// Reset forgets what was read, but not what to skip.
func (c *Catalog) Reset() { *c = Catalog{Dirs: c.Dirs, User: c.User, Skip: c.Skip} }

// place is the names of a user's and a run's directory.
// All that the stores have there, loose or packed, is read together.
type place struct{ user, run string }

func (c *Catalog) scan(places []place) []*Run {
	skip := make([]string, len(c.Skip))
	for i, problem := range c.Skip {
		skip[i] = problem.Path
	}
	var runDirs []string
	seen := map[place]bool{}
	for _, p := range places {
		for i := 0; i < len(c.Dirs) && !seen[p]; i++ {
			if userDir := filepath.Join(c.Dirs[i], p.user); c.hasUserDir(userDir) {
				runDirs = append(runDirs, filepath.Join(userDir, p.run))
			}
		}
		seen[p] = true
	}
	scanned := store.Scan(runDirs, time.Now(), skip...)
	c.scanned = append(c.scanned, scanned.Problems...)
	return Group(scanned.Recordings)
}

func (c *Catalog) userDirs() []string {
	if c.users == nil {
		c.users = []string{}
		for _, dir := range c.Dirs {
			userDirs, problems := store.UserDirs(dir)
			c.users, c.listing = append(c.users, userDirs...), append(c.listing, problems...)
		}
		slices.Sort(c.users)
	}
	return c.users
}

func (c *Catalog) hasUserDir(userDir string) bool {
	_, found := slices.BinarySearch(c.userDirs(), userDir)
	return found
}

// note keeps a problem with a user's directory or manifest. That other users keep their runs private is no fault.
func (c *Catalog) note(userDir, path string, err error) {
	if err != nil && (!errors.Is(err, fs.ErrPermission) || filepath.Base(userDir) == store.SafeName(c.User)) {
		c.listing = append(c.listing, store.Problem{Path: path, Err: err})
	}
}

// loose lists some users' run directories with a suffix, and says which of those users have packs.
func (c *Catalog) loose(suffix string, userDirs ...string) (places []place, hasPacks []bool) {
	names, errs, hasPacks := make([][]string, len(userDirs)), make([]error, len(userDirs)), make([]bool, len(userDirs))
	var group errgroup.Group
	group.SetLimit(parallelUsers)
	for i, userDir := range userDirs {
		group.Go(func() error {
			names[i], hasPacks[i], errs[i] = store.LooseRuns(userDir, suffix)
			return nil
		})
	}
	_ = group.Wait()
	for i, userDir := range userDirs {
		c.note(userDir, userDir, errs[i])
		for _, name := range names[i] {
			places = append(places, place{filepath.Base(userDir), name})
		}
	}
	return places, hasPacks
}

// packed asks a user's manifest.
func (c *Catalog) packed(userDir string, ask func(*store.Manifest) ([]*store.Packed, error)) []*store.Packed {
	manifest, err := store.OpenManifest(userDir)
	found, askErr := ask(manifest)
	c.note(userDir, filepath.Join(userDir, store.ManifestName), cmp.Or(err, askErr))
	return found
}

// All loads every run, oldest first.
func (c *Catalog) All() []*Run { return c.Select(Filter{}) }

// Select loads the runs that pass a filter, oldest first.
func (c *Catalog) Select(filter Filter) []*Run {
	return loaded(c.Load(filter.Pick(c.Entries())))
}

// Load gives the run of each entry, or nil for one that has gone or cannot be read.
func (c *Catalog) Load(entries []*Entry) []*Run {
	var places []place
	for _, entry := range entries {
		if entry.Run == nil {
			places = append(places, place{store.SafeName(entry.User), entry.dir})
		}
	}
	byID := map[[2]string]*Run{}
	for _, run := range c.scan(places) {
		byID[[2]string{run.First().User, run.ID}] = run
	}
	loaded := make([]*Run, len(entries))
	for i, entry := range entries {
		loaded[i] = entry.Run
		if entry.Run == nil {
			loaded[i] = byID[[2]string{entry.User, entry.ID}]
		}
	}
	return loaded
}

// Problems lists what was skipped in the runs that were asked for.
func (c *Catalog) Problems() []store.Problem {
	problems := slices.Clone(c.Skip)
	if c.showsAll {
		problems = append(problems, c.listing...)
	}
	for _, problem := range c.scanned {
		private := errors.Is(problem.Err, fs.ErrPermission) && slices.Contains(c.users, problem.RunDir()) &&
			filepath.Base(problem.RunDir()) != store.SafeName(c.User)
		if c.showsAll && !private || c.shownDirs[problem.RunDir()] {
			problems = append(problems, problem)
		}
	}
	slices.SortStableFunc(problems, func(a, b store.Problem) int { return strings.Compare(a.Path, b.Path) })
	return slices.CompactFunc(problems, func(a, b store.Problem) bool { return a.Path == b.Path })
}

func (c *Catalog) shown(run *Run) *Run {
	if c.shownDirs == nil {
		c.shownDirs = map[string]bool{}
	}
	for _, m := range run.Members {
		for _, file := range m.Files {
			c.shownDirs[filepath.Dir(file.Path)] = true
		}
	}
	return run
}
