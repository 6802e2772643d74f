package filelock

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAWaiterLocksTheFileThatNowHasTheName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	open := func() (*os.File, error) { return os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600) }
	first, locked, err := Acquire(t.Context(), open, nil)
	if err != nil || !locked {
		t.Fatal(locked, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	if _, _, err := Acquire(ctx, open, cancel); !errors.Is(err, context.Canceled) {
		t.Fatalf("a second holder got %v", err)
	}
	opens := 0
	second, _, err := Acquire(t.Context(), func() (*os.File, error) {
		file, err := open()
		opens++
		if opens == 1 { // the holder leaves between the open and the lock
			err = errors.Join(err, os.Remove(path), first.Close())
		}
		return file, err
	}, nil)
	if err != nil || opens != 2 || second.Close() != nil {
		t.Errorf("after %d opens: %v", opens, err)
	}
}
