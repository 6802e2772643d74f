package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

const parallelRequests = 4

// plan is what one pass is to do.
type plan struct {
	// full adds journals, files that failed before, and deleting.
	full bool
	next time.Duration // until the next full pass; 0 if none is promised
}

// pass is one walk over the store, with the cursor locked.
type pass struct {
	*Pusher
	plan
	root     *os.Root // no link can lead out of it
	requests errgroup.Group

	mutex  sync.Mutex
	tally  Tally
	halted error // why no more requests are begun
	warned map[string]bool
}

func (p *Pusher) pass(ctx context.Context, plan plan) (Tally, error) {
	// A follower may start before the first job, or see the store wiped.
	if err := errors.Join(store.MakeRoot(p.options.Dir), os.MkdirAll(p.options.CursorDir, 0o700)); err != nil {
		return Tally{}, err
	}
	root, err := os.OpenRoot(p.options.Dir)
	if err != nil {
		return Tally{}, fmt.Errorf("cannot open the store: %w", err)
	}
	defer func() { _ = root.Close() }()
	if err := p.cursor.lock(ctx); err != nil {
		return Tally{}, err
	}
	s := &pass{Pusher: p, plan: plan, root: root, warned: map[string]bool{}}
	s.requests.SetLimit(parallelRequests)
	if p.broker != nil {
		s.requests.SetLimit(1)
	}
	err = s.run(ctx)
	if err := p.cursor.unlock(); err != nil {
		s.warn("cursor", "cannot update the cursor, so a restart will send some files again: "+err.Error())
	}
	if plan.full && err == nil {
		maps.DeleteFunc(p.lastWarnings, func(about, _ string) bool { return !s.warned[about] })
		clear(p.failedPasses)
	}
	return s.tally, err
}

func (s *pass) run(ctx context.Context) error {
	began := time.Now()
	runs, err := s.survey()
	if err != nil {
		return err
	}
	s.tally.listing = time.Since(began)
	// The newest go first, as the node may not last.
	slices.SortFunc(runs, func(a, b runDir) int {
		return cmp.Or(cmp.Compare(s.failedPasses[a.key], s.failedPasses[b.key]), b.modified.Compare(a.modified))
	})
	for _, run := range runs {
		if s.goesOn(ctx) {
			s.sendRun(ctx, run)
		}
	}
	_ = s.requests.Wait()
	s.tidy(ctx, runs)
	return cmp.Or(ctx.Err(), s.halted)
}

// sendRun sends the files that a reader would use.
func (s *pass) sendRun(ctx context.Context, run runDir) {
	wanted, skip := 0, run.unsafe
	for _, file := range run.files {
		switch {
		case s.cursor.has(file.key, file.info):
			s.count(func(t *Tally) { t.UpToDate++ })
		case !s.full && (store.IsJournal(file.key) || s.troubled(file.key)):
			skip = append(skip, s.path(file.key))
		default:
			wanted++
		}
	}
	if wanted == 0 {
		return
	}
	if s.broker != nil { // a recording's state and order depend on all its files
		skip = run.unsafe
	}
	scanned := store.Scan([]string{s.path(run.key)}, time.Now(), skip...)
	for _, problem := range scanned.Problems {
		if key := path.Join(run.key, filepath.Base(problem.Path)); !problem.Partial &&
			!errors.Is(problem.Err, fs.ErrNotExist) {
			s.fail(key, problem.Err)
		}
	}
	for _, recording := range scanned.Recordings {
		if s.broker != nil {
			s.publishRecording(ctx, run, recording)
			continue
		}
		for _, file := range recording.Files {
			key := path.Join(run.key, filepath.Base(file.Path))
			s.request(ctx, key, func() error { return s.send(ctx, key, recording, file) })
		}
	}
}

func (s *pass) path(key string) string { return filepath.Join(s.options.Dir, key) }

// request does some work on one file in the background, unless the destination is failing.
func (s *pass) request(ctx context.Context, key string, work func() error) {
	s.requests.Go(func() error {
		if !s.goesOn(ctx) {
			return nil
		}
		switch err := work(); {
		case err == nil || ctx.Err() != nil:
		case remote.Is(err, remote.Outage, remote.Refused):
			s.mutex.Lock()
			defer s.mutex.Unlock()
			s.halted = cmp.Or(s.halted, err)
			s.failedPasses[path.Dir(key)]++
		default:
			s.fail(key, err)
		}
		return nil
	})
}

func (s *pass) goesOn(ctx context.Context) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.halted == nil && ctx.Err() == nil
}

func (s *pass) count(change func(*Tally)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	change(&s.tally)
}

func (s *pass) fail(key string, err error) {
	s.count(func(t *Tally) { t.Failed++ })
	s.warn(key, "cannot send "+text.Printable(key)+": "+strings.ReplaceAll(err.Error(), "\n", ": "))
}

// warn says nothing that it has already said.
func (s *pass) warn(about, message string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.lastWarnings[about] != message {
		s.options.Warn(message)
	}
	s.lastWarnings[about], s.warned[about] = message, true
}

func (s *pass) troubled(key string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.lastWarnings[key] != ""
}
