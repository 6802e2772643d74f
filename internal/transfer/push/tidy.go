package push

import (
	"context"
	"errors"
	"io/fs"

	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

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
		}
	}
	s.deleteOld(ctx, runs)
	for _, segment := range s.cursor.allSegments() {
		// The journal is asked for first, since it becomes the sealed file.
		journals := store.JournalNames(segment)
		if !listed[segment] && s.lacks(journals[0]) && s.lacks(journals[1]) && s.lacks(segment+".parquet") {
			s.forget(segment)
		}
	}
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
		if piece, isPiece := store.ParsePiece(n.Key); isPiece && (sealed || piece.To <= whole) ||
			sealed && store.IsJournal(n.Key) {
			keys = append(keys, n.Key)
		}
	}
	return keys
}

// removeThere does not insist: credentials that can only add are a sound choice.
func (s *pass) removeThere(ctx context.Context, key string) error {
	var err error
	if s.destination != nil {
		err = s.destination.Remove(ctx, key)
	}
	if remote.Is(err, remote.Outage) {
		return err
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.warn("remove",
			"the pieces of finished journals stay at the destination, where a pull skips them: "+err.Error())
	}
	s.cursor.record(note{Key: key, State: gone})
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
