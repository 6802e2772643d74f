package push

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

// resumeWindow is how long a silent journal stays. Its job may only be suspended, or its node's agent stopped.
const resumeWindow = 24 * time.Hour

// deleteOld deletes whole runs, so that no report here takes a part for the whole.
func (s *pass) deleteOld(ctx context.Context, runs []runDir) {
	if s.options.DeleteAfter == nil {
		return
	}
	now, age := time.Now(), *s.options.DeleteAfter
	s.tally.cutOff = now.Add(-age)
	staysHere := func(file dataFile) bool {
		if store.IsJournal(file.key) {
			return now.Sub(file.info.ModTime()) < max(age, resumeWindow)
		}
		return file.packed || age > 0 && now.Sub(file.info.ModTime()) < age
	}
	var old [][]dataFile
	var all, oldFiles int
	for _, run := range runs {
		files := run.ownFiles()
		if len(files) == 0 {
			continue
		}
		if !slices.ContainsFunc(files, staysHere) {
			old, oldFiles = append(old, files), oldFiles+len(files)
		} else if slices.ContainsFunc(files, func(file dataFile) bool { return store.IsJournal(file.key) }) {
			continue // it may still run
		}
		all++
	}
	if !s.confirmed && s.options.Confirm != nil && store.IsNearlyAll(len(old), all) {
		s.tally.refusal = s.options.Confirm(fmt.Sprintf("%d of %s here (%s) are from before %s",
			len(old), text.Plural(all, "finished run"), text.Plural(oldFiles, "file"), text.Moment(s.tally.cutOff)))
		if s.tally.refusal != nil {
			return
		}
	}
	s.confirmed = true
	unsent := func(file dataFile) bool { return !s.cursor.has(file.key, file.info) || !s.full && s.troubled(file.key) }
	for _, files := range old {
		if !slices.ContainsFunc(files, unsent) {
			s.request(ctx, files[0].key, func() error { return s.deleteRun(ctx, files) })
		}
	}
	_ = s.requests.Wait()
}

// ownFiles leaves out files that only end as ours do, and journals that a kill left beside their sealed files.
func (r runDir) ownFiles() []dataFile {
	keys := map[string]bool{}
	for _, file := range r.files {
		keys[file.key] = !file.packed
	}
	return slices.DeleteFunc(slices.Clone(r.files), func(file dataFile) bool {
		return !store.IsSegmentName(path.Base(file.key)) ||
			store.IsJournal(file.key) && keys[store.SealedName(file.key)]
	})
}

func (s *pass) deleteRun(ctx context.Context, files []dataFile) error {
	for _, file := range files {
		arrived, err := s.hasArrived(ctx, file)
		if !arrived {
			return err
		}
	}
	for _, file := range files {
		now, err := s.root.Lstat(file.key)
		if err != nil || !s.cursor.has(file.key, now) {
			return nil //nolint:nilerr // it has changed or gone meanwhile
		}
	}
	for _, file := range files {
		if !store.IsJournal(file.key) {
			for _, journal := range store.JournalNames(file.key) {
				_ = s.root.Remove(journal)
			}
		}
		if err := s.root.Remove(file.key); err != nil {
			s.warn(file.key, "cannot delete "+text.Printable(file.key)+", which has been uploaded: "+err.Error())
			return nil //nolint:nilerr // the upload itself has not failed
		}
		s.count(func(t *Tally) { t.Deleted++ })
	}
	_ = s.root.Remove(path.Dir(files[0].key)) // only if it is empty now
	return nil
}

// hasArrived takes the destination's word that it has the file, and not the cursor's. Its error is an outage.
func (s *pass) hasArrived(ctx context.Context, file dataFile) (bool, error) {
	size, err := s.destination.Size(ctx, file.key)
	switch {
	case remote.Is(err, remote.Outage), err != nil && ctx.Err() != nil:
		return false, err
	case errors.Is(err, fs.ErrNotExist) || err == nil && size != file.info.Size():
		s.cursor.record(note{Key: file.key, State: gone})
		s.fail(file.key,
			errors.New("it was sent before, but is not at the destination now; it is kept, and will be sent again"))
		return false, nil
	case err != nil:
		s.warn("confirm", "nothing is deleted here, since the destination does not confirm what it has: "+err.Error())
	}
	return err == nil, nil
}
