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

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/atomicfile"
	"github.com/gpuwrap/gpuwrap/internal/base/filelock"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// spareLines is how many outdated lines a small cursor may have before it is written afresh.
const spareLines = 1000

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
	// A broker has the segment's ticks below NextSeq.
	NextSeq   int64     `json:"next_seq,omitempty"`
	Published published `json:"published,omitzero"`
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
	file, _, err := filelock.Acquire(ctx, c.open, nil)
	if err != nil {
		return err
	}
	if err := c.load(file); err != nil {
		_ = file.Close()
		return fmt.Errorf("cannot read the cursor %s: %w; remove it to send everything again", c.path, err)
	}
	c.file = file
	return nil
}

func (c *cursor) open() (*os.File, error) {
	file, err := os.OpenFile(c.path, os.O_RDWR|os.O_APPEND|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot keep a cursor: %w; name a writable directory with --cursor-dir", err)
	}
	return file, nil
}

func (c *cursor) load(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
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
	var written fs.FileInfo
	err := atomicfile.Replace(c.path, func(file *os.File) (err error) {
		_, writeErr := file.Write(data.Bytes())
		syncErr := file.Sync()
		written, err = file.Stat()
		return errors.Join(writeErr, syncErr, err)
	})
	if err == nil {
		c.seen = written
	}
	return err
}
