package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/atomicfile"
	"github.com/gpuwrap/gpuwrap/internal/base/fscall"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const (
	storeTimeout     = 5 * time.Second
	resumeStateRetry = 10 * time.Second
)

var errTaken = errors.New("another gpuagent records this node there; stop it, or give this one --no-record")

// resumeState is a file in the store that lists a node's open recordings, for the next agent to go on with.
// It is written beside the loop, since a store may hang.
type resumeState struct {
	path    string
	lock    *os.File
	log     *slog.Logger
	dirty   chan struct{}
	closing chan struct{}
	closed  chan struct{}

	mutex   sync.Mutex
	entries map[string]resumeEntry // by recording id
	err     error
}

type resumeEntry struct {
	Facts      record.Facts   `json:"facts"`
	Containers []string       `json:"containers"`
	HeldUntil  record.Time    `json:"held_until"`
	Position   store.Position `json:"position"`
}

// openResumeState fails only if another agent has it. A store that is sick now may recover.
func openResumeState(dir, node string, log *slog.Logger) (*resumeState, []resumeEntry, error) {
	base := filepath.Join(dir, ".agent-"+store.SafeName(node))
	type opened struct {
		lock *os.File
		left []resumeEntry
		err  error
	}
	result := make(chan opened, 1)
	go func() {
		var o opened
		o.lock, o.err = lockFile(base + ".lock")
		if o.err == nil {
			o.left, o.err = readResumeState(base + ".json")
		}
		result <- o
	}()
	o := opened{err: errors.New("it does not answer")}
	select {
	case o = <-result:
	case <-time.After(storeTimeout):
	}
	if errors.Is(o.err, errTaken) {
		return nil, nil, fmt.Errorf("the store %s: %w", dir, o.err)
	} else if o.err != nil {
		log.Warn("cannot resume earlier recordings", "dir", dir, "error", o.err)
	}
	b := &resumeState{path: base + ".json", lock: o.lock, log: log, entries: map[string]resumeEntry{},
		dirty: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{})}
	for _, entry := range o.left {
		b.entries[entry.Facts.RecordingID] = entry
	}
	b.dirty <- struct{}{} // so that a store that cannot be written shows before the first pod
	go b.keepWriting()
	return b, o.left, nil
}

// lockFile does without the lock on a file system that has none.
func lockFile(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err == nil && errors.Is(fscall.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return nil, errors.Join(errTaken, file.Close())
	}
	return file, err
}

// readResumeState believes only a file of our own, since pods may write in the store too.
func readResumeState(path string) (left []resumeEntry, err error) {
	file, err := atomicfile.OpenOwn(path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if err := json.NewDecoder(file).Decode(&left); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return slices.DeleteFunc(left, func(entry resumeEntry) bool {
		return entry.Facts.RecordingID == "" || entry.Facts.End != nil
	}), nil
}

func (b *resumeState) change(edit func()) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	edit()
	select {
	case b.dirty <- struct{}{}:
	default:
	}
}

func (b *resumeState) note(r *recording) {
	id := r.facts.RecordingID
	b.change(func() {
		b.entries[id] = resumeEntry{r.facts.Clone(), slices.Clone(r.containers), r.heldUntil, b.entries[id].Position}
	})
}

func (b *resumeState) setPosition(id string, position store.Position) {
	b.change(func() {
		entry := b.entries[id]
		entry.Position = position
		b.entries[id] = entry
	})
}

func (b *resumeState) forget(id string) { b.change(func() { delete(b.entries, id) }) }

// fault is why the last write failed.
func (b *resumeState) fault() error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.err
}

func (b *resumeState) keepWriting() {
	defer close(b.closed)
	for retry := (<-chan time.Time)(nil); ; {
		select {
		case <-b.dirty:
		case <-retry:
		case <-b.closing:
			_ = b.write() // it logs
			return
		}
		retry = nil
		if b.write() != nil {
			retry = time.After(resumeStateRetry)
		}
	}
}

func (b *resumeState) write() error {
	b.mutex.Lock()
	data, err := json.Marshal(slices.Collect(maps.Values(b.entries)))
	b.mutex.Unlock()
	if err == nil {
		err = atomicfile.Write(b.path, data, 0o600)
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if err != nil && b.err == nil {
		b.log.Error("cannot write to the store; give --dir a directory that the agent can write", "error", err)
	}
	b.err = err
	return err
}

func (b *resumeState) close() {
	close(b.closing)
	<-b.closed
	if b.lock != nil {
		_ = b.lock.Close()
	}
}
