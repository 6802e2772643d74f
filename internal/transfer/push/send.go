package push

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

// sealTimeout is how long a journal that records its job's end may wait for its seal.
const sealTimeout = time.Minute

// upload is one open file of the store.
type upload struct {
	*pass
	key  string
	file io.ReaderAt
	info fs.FileInfo
}

func (s *pass) send(ctx context.Context, key string, recording *store.Recording, scanned *store.File) error {
	if scanned.Packed != nil {
		return s.sendPacked(ctx, key, scanned.Packed)
	}
	file, err := s.root.OpenFile(key, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) && !scanned.Sealed { // its job has just ended
		return s.send(ctx, store.SealedName(key), recording, &store.File{Sealed: true})
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || s.cursor.has(key, info) {
		return err
	}
	u, modified := upload{s, key, file, info}, info.ModTime()
	switch {
	case scanned.Sealed:
	case recording.Active() || recording.End != nil && time.Since(modified) < sealTimeout:
		return u.sendPieces(ctx, scanned.WholeBytes())
	case s.cursor.note(key).State == "": // so that it is removed there if it is sealed after all
		s.cursor.record(note{Key: key, State: begun})
	}
	// Only this node can see that the job's process is gone. Others go by the file's age.
	if killedBy := recording.KilledBy(time.Now()); !recording.Active() && recording.End == nil &&
		modified.After(killedBy) && !scanned.Sealed {
		modified = killedBy
	}
	return u.sendWhole(ctx, modified, scanned.WholeBytes())
}

func (u upload) sendWhole(ctx context.Context, modified time.Time, wholeBytes int64) error {
	size := u.info.Size()
	if err := u.destination.Put(ctx,
		remote.Object{Key: u.key, Body: io.NewSectionReader(u.file, 0, size), Modified: modified}); err != nil {
		return err
	}
	u.cursor.record(note{
		Key: u.key, State: sent, Size: size, Modified: u.info.ModTime().UnixMicro(), Covers: wholeBytes,
	})
	u.count(func(t *Tally) { t.Files, t.Bytes = t.Files+1, t.Bytes+size })
	return nil
}

// sendPieces sends the bytes that the destination lacks.
// A piece that was begun is repeated exactly, so that none overlap.
func (u upload) sendPieces(ctx context.Context, wholeBytes int64) error {
	u.count(func(t *Tally) { t.running++ })
	var covered int64
	for _, n := range u.cursor.notesOf(segmentOf(u.key)) {
		if piece, isPiece := store.ParsePiece(n.Key); isPiece && n.State == begun {
			if piece.To > wholeBytes { // the node crashed, and the journal lost its end
				continue
			}
			if err := u.sendPiece(ctx, piece); err != nil {
				return err
			}
		}
		covered = max(covered, n.Covers)
	}
	if covered >= wholeBytes {
		u.count(func(t *Tally) { t.UpToDate++ })
		return nil
	}
	piece := store.Piece{Journal: u.key, From: covered, To: wholeBytes, Due: u.info.ModTime().Add(u.next)}
	u.cursor.record(note{Key: piece.Name(), State: begun, Covers: piece.To})
	return u.sendPiece(ctx, piece)
}

func (u upload) sendPiece(ctx context.Context, piece store.Piece) error {
	body := io.NewSectionReader(u.file, piece.From, piece.To-piece.From)
	if err := u.destination.Put(ctx,
		remote.Object{Key: piece.Name(), Body: body, Modified: u.info.ModTime()}); err != nil {
		return err
	}
	u.cursor.record(note{Key: piece.Name(), State: sent, Covers: piece.To})
	u.count(func(t *Tally) { t.Pieces, t.Bytes = t.Pieces+1, t.Bytes+body.Size() })
	return nil
}
