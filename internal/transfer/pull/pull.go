package pull

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/base/progress"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// Both hide the round trips of a distant host.
const (
	parallelListings = 16
	parallelCopies   = 8
)

// Options configure Pull. Warn is never called concurrently.
type Options struct {
	Dir     string // the local store
	Restore bool   // copy even what was deleted here by age
	Warn    func(message string)
	Label   string // before the line of progress
}

// Tally is how far a pull has come.
type Tally struct {
	Listed      int   // directories
	Wanted      int   // files that are new or have grown; 0 until all are listed
	WantedBytes int64 // what they lack here
	Done        int   // of the wanted files, however they ended
	Received    int64 // bytes
	Copied      int   // files
	Resumed     int   // copied files, of which an earlier pull had left a part
	Runs        int   // directories that a file was copied to
	UpToDate    int   // files
	Deleted     int   // files that were left out, since they were deleted here
	Failed      int   // files and directories
}

type puller struct {
	source  Source
	options Options
	mutex   sync.Mutex
	tally   Tally
	runs    map[string]bool
	// copyingSince is when the listing ended.
	copyingSince time.Time
}

// Pull copies what the local store lacks, and changes nothing in the source.
// It goes on after a file fails, and returns an error at the end.
func Pull(ctx context.Context, source Source, options Options) (Tally, error) {
	p := &puller{source: source, options: options, runs: map[string]bool{}}
	task := progress.Watch(ctx, options.Label, p.status)
	defer task.End()
	files, err := p.list()
	if err == nil {
		files = p.plan(files)
		if len(files) > 0 {
			task.Redraw()
		}
		err = p.copyAll(ctx, files)
	}
	if err == nil && p.tally.Failed > 0 {
		err = fmt.Errorf("%s could not be copied", text.Plural(p.tally.Failed, "file"))
	}
	return p.tally, err
}

// plan picks the files that need a closer look.
func (p *puller) plan(files []entry) (wanted []entry) {
	var bytes int64
	compacted := compactedHere{dir: p.options.Dir}
	files = p.withoutDeleted(files)
	for _, file := range files {
		user, run, name := file.place()
		held := store.Held(p.options.Dir, user, run, name)
		have := store.PartialSize(p.options.Dir, user, run, name)
		switch {
		case compacted.has(user, run, file):
			continue
		case !store.IsJournal(name):
			// A journal beside it is from a pull that ended between the two steps.
			if isCurrent(name, held, file) && store.HeldJournal(p.options.Dir, user, run, name) == nil {
				continue
			}
		case isCurrent(name, held, file) || store.Held(p.options.Dir, user, run, store.SealedName(name)) != nil:
			continue
		case held != nil:
			have = max(have, held.Size())
		}
		wanted, bytes = append(wanted, file), bytes+max(0, file.Size()-have)
	}
	p.update(func(t *Tally) {
		t.Wanted, t.WantedBytes, t.UpToDate = len(wanted), bytes, len(files)-len(wanted)
		p.copyingSince = time.Now()
	})
	return wanted
}

// withoutDeleted leaves out the recordings that were deleted here by age, unless they have gone on since.
func (p *puller) withoutDeleted(files []entry) []entry {
	if p.options.Restore {
		return files
	}
	recordingOf := func(file entry) string { return file.path[:max(0, strings.LastIndexByte(file.path, '-'))] }
	var lastUser string
	var deleted map[string]bool
	wanted := map[string]bool{}
	for _, file := range files {
		user, run, name := file.place()
		if user != lastUser {
			lastUser, deleted = user, store.Deleted(p.options.Dir, user)
		}
		if !deleted[store.SegmentKey(run, name)] || store.Held(p.options.Dir, user, run, name) != nil {
			wanted[recordingOf(file)] = true
		}
	}
	kept := slices.DeleteFunc(files, func(file entry) bool { return !wanted[recordingOf(file)] })
	p.tally.Deleted = len(files) - len(kept)
	return kept
}

// isCurrent relies on sealed files never changing, and journals only growing.
func isCurrent(name string, held, theirs fs.FileInfo) bool {
	switch {
	case held == nil:
		return false
	case !store.IsJournal(name):
		return held.Size() == theirs.Size()
	default:
		return held.Size() > theirs.Size() || held.Size() == theirs.Size() && !held.ModTime().Before(theirs.ModTime())
	}
}

func (p *puller) copyAll(ctx context.Context, files []entry) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCopies)
	for _, file := range files {
		group.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			result, err := p.copy(ctx, file)
			switch {
			case err == nil:
				p.count(file, result)
			case errors.Is(err, ErrDisconnected), errors.Is(err, context.Canceled), isStoreFault(err):
				return err
			default:
				p.fail(file.path, err)
			}
			p.update(func(t *Tally) { t.Done++ })
			return nil
		})
	}
	return group.Wait()
}

func (p *puller) count(file entry, result outcome) {
	p.update(func(t *Tally) {
		switch result {
		case upToDate:
			t.UpToDate++
		case resumed:
			t.Resumed++
			fallthrough
		case copied:
			p.runs[path.Dir(file.path)] = true
			t.Copied, t.Runs = t.Copied+1, len(p.runs)
		}
	})
}

func (p *puller) update(change func(*Tally)) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	change(&p.tally)
}

func (p *puller) skip(name, reason string) {
	p.update(func(*Tally) { p.options.Warn("skipped " + text.Printable(name) + ": " + reason) })
}

func (p *puller) fail(name string, err error) {
	p.update(func(t *Tally) {
		t.Failed++
		p.options.Warn("cannot copy " + text.Printable(name) + ": " + err.Error())
	})
}
