package pull

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/store"
)

const (
	chunkBytes = 1 << 20
	// overlapBytes is how much of a partial copy's end must match the source for the copy to go on from there.
	overlapBytes = 4 << 10
)

type outcome int

const (
	gone outcome = iota // removed from the source since it was listed
	upToDate
	copied
	resumed
)

// isStoreFault is an error that every other file would meet too.
func isStoreFault(err error) bool {
	return store.IsNoRoom(err) || errors.Is(err, syscall.EROFS)
}

// transfer is the copy of one file.
type transfer struct {
	*puller
	path, name string
	theirs     File
	info       fs.FileInfo // as of opening it: a journal may grow meanwhile
	inbox      *store.Inbox
	partial    *store.Partial
}

func (p *puller) copy(ctx context.Context, file entry) (outcome, error) {
	if file.packed != nil {
		theirs, err := p.openPacked(file)
		if err != nil {
			return gone, err
		}
		return p.copyFrom(ctx, file, theirs)
	}
	if file.pieces != nil {
		// Pieces are removed once the whole journal or its sealed file is there.
		if result, err := p.copyFrom(ctx, file, joinedFile{p.source, file}); !errors.Is(err, fs.ErrNotExist) {
			return result, err
		}
	}
	theirs, err := p.source.Open(file.path)
	if errors.Is(err, fs.ErrNotExist) && store.IsJournal(file.path) { // its job has just ended
		file.path = store.SealedName(file.path)
		theirs, err = p.source.Open(file.path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return gone, nil
	} else if err != nil {
		return gone, err
	}
	return p.copyFrom(ctx, file, theirs)
}

func (p *puller) copyFrom(ctx context.Context, file entry, theirs File) (_ outcome, err error) {
	defer func() { _ = theirs.Close() }()
	user, run, name := file.place()
	t := &transfer{puller: p, path: file.path, name: name, theirs: theirs}
	t.info, err = theirs.Stat()
	if err != nil {
		return gone, err
	}
	t.inbox, err = store.OpenInbox(p.options.Dir, user, run)
	if err != nil {
		return gone, err
	}
	defer t.inbox.Close()
	t.partial, err = t.inbox.Begin(ctx, name)
	if err != nil {
		return gone, err
	}
	defer t.partial.Leave()
	replaced := store.Held(p.options.Dir, user, run, name)
	journal := store.HeldJournal(p.options.Dir, user, run, name)
	if err := t.partial.KeepPrivate(t.info, replaced, journal); err != nil {
		return gone, err
	}
	result, err := t.run(ctx)
	if err == nil && !store.IsJournal(name) {
		t.inbox.DropJournal(name)
	}
	return result, err
}

func (t *transfer) run(ctx context.Context) (outcome, error) {
	left, err := t.partial.Seek(0, io.SeekEnd)
	if err != nil {
		return gone, err
	}
	if needed, err := t.prepare(left); err != nil {
		return gone, err
	} else if !needed {
		t.partial.Discard()
		return upToDate, nil
	}
	offset, err := t.verifiedOffset()
	if err != nil {
		return gone, err
	}
	if left > 0 && offset > 0 {
		return resumed, t.finish(ctx, offset)
	}
	return copied, t.finish(ctx, offset)
}

// finish receives the rest, and publishes the file if it is a recording.
func (t *transfer) finish(ctx context.Context, offset int64) error {
	if err := t.receive(ctx, offset); err != nil {
		return err
	}
	_, err := store.Describe(t.name, t.partial, t.info.Size())
	switch {
	case err == nil:
		return t.partial.Publish(t.info.ModTime())
	case offset > 0 && t.partial.Truncate(0) == nil: // the fault may be in the part that was here
		return t.finish(ctx, 0)
	default:
		t.partial.Discard()
		return err
	}
}

// prepare decides whether the source has anything to add, and starts a journal's copy from the one that is here.
func (t *transfer) prepare(left int64) (needed bool, err error) {
	ours, held, err := t.inbox.Open(t.name)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !store.IsJournal(t.name) && t.info.Size() > chunkBytes && left == 0:
		_, err := t.theirFooter() // sooner than fetch all of someone's data set
		return true, err
	case errors.Is(err, fs.ErrNotExist):
		return true, nil
	case err != nil:
		return false, err
	}
	defer func() { _ = ours.Close() }()
	if isCurrent(t.name, held, t.info) {
		return false, nil
	}
	if !store.IsJournal(t.name) {
		theirs, err := t.theirFooter()
		if err != nil {
			return false, err
		}
		footer, damage := store.Describe(t.name, ours, held.Size())
		return damage != nil || knowsMore(theirs, footer), nil
	}
	// Where both hosts mount one store, a copy would take the journal away from its recorder.
	if shared, err := t.inbox.IsAlso(t.sourceHas); err != nil || shared {
		return false, err
	}
	if left < held.Size() {
		err = t.partial.Truncate(0)
		if err == nil {
			_, err = io.Copy(t.partial, ours)
		}
	}
	return true, err
}

// knowsMore compares two sealed files of one name, as when one was made from an early copy of the journal.
func knowsMore(a, b *store.Footer) bool {
	return a.RecordingID == b.RecordingID &&
		(a.Totals.NextSeq > b.Totals.NextSeq || a.Totals.NextSeq == b.Totals.NextSeq && a.End != nil && b.End == nil)
}

func (t *transfer) sourceHas(name string) bool {
	file, err := t.source.Open(path.Join(path.Dir(t.path), name))
	if err == nil {
		_ = file.Close()
	}
	return err == nil || errors.Is(err, fs.ErrPermission)
}

func (t *transfer) theirFooter() (*store.Footer, error) {
	reader := &errorTrackingReader{in: t.theirs}
	footer, err := store.Describe(t.name, reader, t.info.Size())
	return footer, cmp.Or(reader.fault, err)
}

// errorTrackingReader keeps a failed read from being taken for a damaged file.
type errorTrackingReader struct {
	in    io.ReaderAt
	fault error
}

func (k *errorTrackingReader) ReadAt(buffer []byte, offset int64) (int, error) {
	n, err := k.in.ReadAt(buffer, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		k.fault = err
	}
	return n, err
}

// verifiedOffset is where to go on. It empties a partial copy that is not the start of the source's file.
func (t *transfer) verifiedOffset() (int64, error) {
	size, err := t.partial.Seek(0, io.SeekEnd)
	if err != nil || size == 0 {
		return 0, err
	}
	if size <= t.info.Size() {
		overlap := min(size, overlapBytes)
		ours, theirs := make([]byte, overlap), make([]byte, overlap)
		_, ourErr := t.partial.ReadAt(ours, size-overlap)
		_, theirErr := t.theirs.ReadAt(theirs, size-overlap)
		if err := cmp.Or(ourErr, theirErr); err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		} else if bytes.Equal(ours, theirs) {
			return size, nil
		}
	}
	return 0, t.partial.Truncate(0)
}

// receive keeps whatever arrives before an error.
func (t *transfer) receive(ctx context.Context, offset int64) error {
	size := t.info.Size()
	buffer := make([]byte, max(0, min(chunkBytes, size-offset)))
	for offset < size && ctx.Err() == nil {
		n, readErr := t.theirs.ReadAt(buffer[:min(chunkBytes, size-offset)], offset)
		if _, err := t.partial.Write(buffer[:n]); err != nil {
			return err
		}
		offset += int64(n)
		t.update(func(tally *Tally) { tally.Received += int64(n) })
		switch {
		case readErr == nil, offset == size:
		case !errors.Is(readErr, io.EOF):
			return readErr
		case n == 0: // otherwise it may be a server that sends less than it is asked for
			return errors.New("it became shorter during the copy; pull again")
		}
	}
	return ctx.Err()
}
