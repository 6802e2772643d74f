package push

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/remote"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/internal/text"
)

// resumePatience is how long a silent journal stays. Its job may only be suspended, or its node's agent stopped.
const resumePatience = 24 * time.Hour

// tidy runs after the uploads, so that nothing goes before what replaces it has arrived.
func (s *pass) tidy(ctx context.Context, runs []runDir) {
	if !s.full && s.tally.Files == 0 {
		return
	}
	for _, segment := range s.cursor.allSegments() {
		for _, key := range superseded(s.cursor.notesOf(segment)) {
			s.request(ctx, key, func() error { return s.removeThere(ctx, key) })
		}
	}
	_ = s.requests.Wait()
	if !s.goesOn(ctx) {
		return
	}
	listed := map[string]bool{}
	for _, run := range runs {
		for _, file := range run.files {
			listed[segmentOf(file.key)] = true
			if !file.packed && s.cursor.has(file.key, file.info) && s.oldEnough(file) {
				s.request(ctx, file.key, func() error { return s.deleteHere(ctx, file) })
			}
		}
	}
	_ = s.requests.Wait()
	for _, segment := range s.cursor.allSegments() {
		// The journal is asked for first, since it becomes the sealed file.
		if !listed[segment] && s.lacks(segment+".journal") && s.lacks(segment+".parquet") {
			s.forget(segment)
		}
	}
}

func (s *pass) oldEnough(file dataFile) bool {
	if s.options.DeleteAfter == nil {
		return false
	}
	age := *s.options.DeleteAfter
	if store.IsJournal(file.key) {
		age = max(age, resumePatience)
	}
	return age == 0 || time.Since(file.info.ModTime()) >= age
}

// superseded picks from one segment's objects those that another holds in full.
func superseded(notes []note) (keys []string) {
	var sealed bool
	var whole int64
	for _, n := range notes {
		if n.State == sent && store.IsDataFile(n.Key) {
			sealed, whole = sealed || !store.IsJournal(n.Key), max(whole, n.Covers)
		}
	}
	for _, n := range notes {
		if piece, isPiece := store.ParsePiece(n.Key); isPiece && (sealed || piece.To <= whole) || sealed && store.IsJournal(n.Key) {
			keys = append(keys, n.Key)
		}
	}
	return keys
}

// removeThere does not insist: credentials that can only add are a sound choice.
func (s *pass) removeThere(ctx context.Context, key string) error {
	err := s.destination.Remove(ctx, key)
	if remote.Is(err, remote.Outage) {
		return err
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.warn("remove", "the pieces of finished journals stay at the destination, where a pull passes over them: "+err.Error())
	}
	s.cursor.record(note{Key: key, State: gone})
	return nil
}

// deleteHere takes the destination's word that it has the file, and not the cursor's.
func (s *pass) deleteHere(ctx context.Context, file dataFile) error {
	if !s.full && s.troubled(file.key) {
		return nil
	}
	size, err := s.destination.Size(ctx, file.key)
	switch {
	case remote.Is(err, remote.Outage):
		return err
	case errors.Is(err, fs.ErrNotExist) || err == nil && size != file.info.Size():
		s.cursor.record(note{Key: file.key, State: gone})
		return errors.New("it was sent before, but is not at the destination now; it is kept, and will be sent again")
	case err != nil:
		s.warn("confirm", "nothing is deleted here, since the destination does not confirm what it has: "+err.Error())
		return nil //nolint:nilerr // the upload itself has not failed
	}
	if now, err := s.root.Lstat(file.key); err != nil || !s.cursor.has(file.key, now) {
		return nil //nolint:nilerr // it has changed or gone meanwhile
	}
	if !store.IsJournal(file.key) { // a kill during the seal leaves both
		_ = s.root.Remove(store.JournalName(file.key))
	}
	if err := s.root.Remove(file.key); err != nil {
		s.warn(file.key, "cannot delete "+text.Printable(file.key)+", which has been uploaded: "+err.Error())
		return nil //nolint:nilerr // the upload itself has not failed
	}
	_ = s.root.Remove(path.Dir(file.key)) // only if it is empty now
	s.count(func(t *Tally) { t.Deleted++ })
	return nil
}

func (s *pass) lacks(key string) bool {
	_, err := s.root.Lstat(key)
	return errors.Is(err, fs.ErrNotExist)
}

func (s *pass) forget(segment string) {
	for _, n := range s.cursor.notesOf(segment) {
		s.cursor.record(note{Key: n.Key, State: gone})
	}
}
