package mail

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/atomicfile"
	"github.com/gpuwrap/gpuwrap/internal/base/filelock"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// History is the runs that users have been told of. One digest has it open at a time.
type History struct {
	path string
	lock *os.File
	// told has each run's start, by user and run id. An id may be used again for another job.
	told map[string]map[string]record.Time
}

// DefaultHistory is outside the directory of messages, which may be emptied once they are sent.
func DefaultHistory() (string, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w; give --history FILE", err)
		}
		state = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(state, "gpuwrap", "digest.json"), nil
}

// OpenHistory waits for any other digest that has the file. Close it afterwards.
func OpenHistory(ctx context.Context, path string) (*History, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	open := func() (*os.File, error) { return os.OpenFile(path+".lock", os.O_RDWR|os.O_CREATE, 0o600) }
	lock, _, err := filelock.Acquire(ctx, open, nil)
	if err != nil {
		return nil, err
	}
	h := &History{path: path, lock: lock}
	data, err := os.ReadFile(path)
	if err == nil && len(data) > 0 {
		err = json.Unmarshal(data, &h.told)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		h.Close()
		return nil, fmt.Errorf("cannot read the history %s: %w; "+
			"restore it, or remove it and let the next digest repeat those runs", path, err)
	}
	if h.told == nil {
		h.told = map[string]map[string]record.Time{}
	}
	return h, nil
}

// Close lets the next digest in.
func (h *History) Close() { _ = h.lock.Close() }

// Untold keeps the runs that have ended, and are in no earlier message.
func (h *History) Untold(entries []*runs.Entry) []*runs.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(entry *runs.Entry) bool {
		start, told := h.told[entry.User][entry.ID]
		// A run's start moves back if an earlier rank's file arrives late.
		return entry.State == record.Running || told && entry.From <= start
	})
}

func (h *History) add(entries []*runs.Entry) {
	for _, entry := range entries {
		if h.told[entry.User] == nil {
			h.told[entry.User] = map[string]record.Time{}
		}
		h.told[entry.User][entry.ID] = entry.From
	}
}

func (h *History) save() error {
	data, err := json.Marshal(h.told)
	if err != nil {
		return err
	}
	return atomicfile.Write(h.path, data, 0o600)
}
