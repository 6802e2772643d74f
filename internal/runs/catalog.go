package runs

import (
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// Catalog finds runs in some stores. It reads no more of them than a question needs, and writes nothing.
type Catalog struct {
	Dirs []string
	User string // the reader
	// Skip lists files that turned out to be damaged, with why.
	Skip []store.Problem

	scans     []store.Scanned
	listing   []store.Problem
	all       []*Run
	haveAll   bool
	showsAll  bool
	shownDirs map[string]bool
}

// Reset forgets what was read, but not what to skip.
func (c *Catalog) Reset() { *c = Catalog{Dirs: c.Dirs, User: c.User, Skip: c.Skip} }

func (c *Catalog) scan(runDirs []string) []*Run {
	skip := make([]string, len(c.Skip))
	for i, problem := range c.Skip {
		skip[i] = problem.Path
	}
	scanned := store.Scan(runDirs, time.Now(), skip...)
	c.scans = append(c.scans, scanned)
	return Group(scanned.Recordings)
}

func (c *Catalog) runDirs() (all []string) {
	c.listing = nil
	for _, dir := range c.Dirs {
		runDirs, problems := store.ListRunDirs(dir)
		all = append(all, runDirs...)
		for _, problem := range problems {
			// That other users keep their runs private is no fault.
			if !errors.Is(problem.Err, fs.ErrPermission) || problem.Path == dir || filepath.Base(problem.Path) == store.SafeName(c.User) {
				c.listing = append(c.listing, problem)
			}
		}
	}
	return all
}

func (c *Catalog) everything() []*Run {
	if !c.haveAll {
		c.all, c.haveAll = c.scan(c.runDirs()), true
	}
	return c.all
}

// All lists every run, oldest first.
func (c *Catalog) All() []*Run {
	c.showsAll = true
	return c.everything()
}

// Problems lists what was skipped in the runs that were asked for.
func (c *Catalog) Problems() []store.Problem {
	problems := slices.Clone(c.Skip)
	if c.showsAll {
		problems = append(problems, c.listing...)
	}
	for _, scanned := range c.scans {
		for _, problem := range scanned.Problems {
			if c.showsAll || c.shownDirs[filepath.Dir(problem.Path)] {
				problems = append(problems, problem)
			}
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

// Latest is the reader's own newest run or, if there is none, anyone's.
func (c *Catalog) Latest() (*Run, error) {
	all := c.everything()
	for _, run := range slices.Backward(all) {
		if run.First().User == c.User {
			return c.shown(run), nil
		}
	}
	if len(all) == 0 {
		c.showsAll = true
		return nil, &EmptyError{c.Dirs}
	}
	return c.shown(all[len(all)-1]), nil
}

var (
	reuseSuffix = regexp.MustCompile(`\.\d+$`)
	digits      = regexp.MustCompile(`^\d+$`)
)

// Find takes a run id, a job id, an array element or a name, in that order of preference.
// A run id may follow its user and a slash.
func (c *Catalog) Find(name string) (*Run, error) {
	var likely []string
	for _, dir := range c.Dirs {
		likely = append(likely, store.FindRunDirs(dir, reuseSuffix.ReplaceAllString(filepath.Base(name), ""))...)
	}
	if len(likely) == 0 && digits.MatchString(name) { // a Slurm run's directory ends in its job id
		likely = slices.DeleteFunc(c.runDirs(), func(dir string) bool { return !strings.HasSuffix(dir, "-"+name) })
	}
	// The recordings of a pod's run may lie under other ids.
	if isPods := func(dir string) bool { return strings.HasPrefix(filepath.Base(dir), string(record.Kubernetes)+"-") }; slices.ContainsFunc(likely, isPods) {
		likely = slices.DeleteFunc(c.runDirs(), func(dir string) bool { return !isPods(dir) })
	}
	found := match(c.scan(likely), name)
	if len(found) == 0 {
		found = match(c.everything(), name)
	}
	switch {
	case len(found) == 1:
		return c.shown(found[0]), nil
	case len(found) > 1:
		return nil, &LookupError{Name: name, Ambiguous: true, Candidates: found}
	}
	c.showsAll = true // the run may be in a damaged file
	if len(c.all) == 0 {
		return nil, &EmptyError{c.Dirs}
	}
	return nil, &LookupError{Name: name, Candidates: nearest(c.all, name)}
}
