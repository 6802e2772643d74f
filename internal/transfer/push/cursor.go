package push

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/store"
)

const (
	lockRetry = 50 * time.Millisecond
	// spareLines is how many outdated lines a small cursor may have before it is written afresh.
	spareLines = 1000
)

type objectState string

const (
	begun objectState = "begun" // it may or may not have arrived
	sent  objectState = "sent"
	gone  objectState = "gone" // nothing more is to be done about it
)

// note is what is known of one object at the destination.
type note struct {
	Key   string      `json:"key"`
	State objectState `json:"state"`
	// Size and Modified tell whether a file that was sent whole has changed since.
	Size     int64 `json:"size,omitempty"`
	Modified int64 `json:"modified_us,omitempty"`
	// Covers is where the lasting bytes of a journal or a piece end.
	Covers int64 `json:"covers,omitempty"`
}

// segmentOf gives one name to a sealed file, its journal and that journal's pieces.
func segmentOf(key string) string {
	if piece, ok := store.ParsePiece(key); ok {
		key = piece.Journal
	}
	if store.IsJournal(key) {
		key = store.SealedName(key)
	}
	return strings.TrimSuffix(key, path.Ext(key))
}

// cursor is a log of notes, one JSON object a line, in which a later note replaces an earlier one.
// Losing any of it costs only a second upload.
type cursor struct {
	path string
	file *os.File    // while it is locked
	seen fs.FileInfo // as we left it

	mutex    sync.Mutex
	segments map[string]map[string]note
	lines    int
	fault    error // why the file lags behind
}

func newCursor(dir, storeDir, destination string) *cursor {
	identity := fmt.Sprint(os.Geteuid(), "\x00", destination)
	if dir != storeDir { // otherwise it moves with the store
		identity += "\x00" + storeDir
	}
	sum := sha256.Sum256([]byte(identity))
	return &cursor{path: filepath.Join(dir, fmt.Sprintf(".push-%x.cursor", sum[:8]))}
}

// lock waits for any other push to end its pass, and learns what that did.
func (c *cursor) lock(ctx context.Context) error {
	for {
		file, err := os.OpenFile(c.path, os.O_RDWR|os.O_APPEND|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
		if err != nil {
			return fmt.Errorf("cannot keep a cursor: %w; name a writable directory with --cursor-dir", err)
		}
		// Any other error is a file system with no locks.
		busy := errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
		info, statErr := file.Stat()
		// The last holder may have replaced it between our open and our lock.
		if now, err := os.Lstat(c.path); !busy && err == nil && statErr == nil && os.SameFile(info, now) {
			if err := c.load(file, info); err != nil {
				_ = file.Close()
				return fmt.Errorf("cannot read the cursor %s: %w; remove it to send everything again", c.path, err)
			}
			c.file = file
			return nil
		}
		_ = file.Close()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(lockRetry):
		}
	}
}

func (c *cursor) load(file *os.File, info fs.FileInfo) error {
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	if c.seen != nil && os.SameFile(c.seen, info) && c.seen.Size() == info.Size() &&
		c.seen.ModTime().Equal(info.ModTime()) {
		return nil
	}
	data, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	c.segments, c.lines, c.fault = map[string]map[string]note{}, 0, nil
	for line := range bytes.Lines(data) {
		if n := (note{}); json.Unmarshal(line, &n) == nil && n.Key != "." && fs.ValidPath(n.Key) {
			c.apply(n)
		}
	}
	if len(data) > 0 && data[len(data)-1] != '\n' { // a crash cut the last line short
		_, c.fault = file.WriteString("\n")
	}
	return nil
}

func (c *cursor) apply(n note) {
	segment := segmentOf(n.Key)
	c.lines++
	switch {
	case n.State == gone:
		delete(c.segments[segment], n.Key)
		if len(c.segments[segment]) == 0 {
			delete(c.segments, segment)
		}
	case c.segments[segment] == nil:
		c.segments[segment] = map[string]note{n.Key: n}
	default:
		c.segments[segment][n.Key] = n
	}
}

// record goes on in memory if the disk is full, since uploading may be what frees it.
func (c *cursor) record(n note) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.apply(n)
	if c.fault == nil {
		c.fault = json.NewEncoder(c.file).Encode(n)
	}
	if n.State == begun {
		_ = c.file.Sync()
	}
}

func (c *cursor) note(key string) note {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.segments[segmentOf(key)][key]
}

// has reports whether a file was sent whole, as it is now.
func (c *cursor) has(key string, info fs.FileInfo) bool {
	n := c.note(key)
	return n.State == sent && n.Size == info.Size() && n.Modified == info.ModTime().UnixMicro()
}

// notesOf are in the order of their keys.
func (c *cursor) notesOf(segment string) []note {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.SortedFunc(maps.Values(c.segments[segment]), func(a, b note) int {
		return strings.Compare(a.Key, b.Key)
	})
}

func (c *cursor) allSegments() []string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.Collect(maps.Keys(c.segments))
}

// unlock returns an error if the file lags behind what was sent.
func (c *cursor) unlock() error {
	defer func() { _ = c.file.Close() }()
	live := 0
	for _, notes := range c.segments {
		live += len(notes)
	}
	before := c.seen
	c.seen, _ = c.file.Stat()
	if before == nil || c.seen == nil || before.Size() != c.seen.Size() {
		_ = c.file.Sync()
	}
	if (c.fault != nil || c.lines > 2*live+spareLines) && c.rewrite() == nil {
		c.lines, c.fault = live, nil
	}
	return c.fault
}

func (c *cursor) rewrite() error {
	var data bytes.Buffer
	for _, notes := range c.segments {
		for _, n := range notes {
			_ = json.NewEncoder(&data).Encode(n)
		}
	}
	temp := c.path + ".tmp"
	_ = os.Remove(temp)
	file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, writeErr := file.Write(data.Bytes())
	syncErr := file.Sync()
	info, statErr := file.Stat()
	err = errors.Join(writeErr, syncErr, statErr, file.Close())
	if err == nil {
		err = os.Rename(temp, c.path)
	}
	if err != nil {
		_ = os.Remove(temp)
		return err
	}
	c.seen = info
	return nil
}
