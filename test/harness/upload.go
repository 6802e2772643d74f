package harness

import (
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
)

// Elsewhere returns the same lab with another store.
func (l *Lab) Elsewhere(name string) *Lab {
	other := l.With("GPUWRAP_DIR=" + l.Path(name))
	other.Store = l.Path(name)
	return other
}

// Recordings maps each journal and sealed file of the store to what it holds.
func (l *Lab) Recordings() map[string]string {
	contents := l.Contents()
	maps.DeleteFunc(contents, func(name, _ string) bool {
		return !strings.HasSuffix(name, ".parquet") && !strings.HasSuffix(name, ".journal")
	})
	return contents
}

// WantSameRuns fails the test unless a copy of a store has the same files, and reports the same with each row once.
func WantSameRuns(original, copied *Lab) {
	t := original.T
	t.Helper()
	if want, got := original.Recordings(), copied.Recordings(); len(want) == 0 || !maps.Equal(want, got) {
		t.Fatalf("the copy differs: it has %q, and the original %q", slices.Sorted(maps.Keys(got)),
			slices.Sorted(maps.Keys(want)))
	}
	if want, got := original.List(), copied.List(); !reflect.DeepEqual(want, got) {
		t.Errorf("the copy reports\n%+v\nand the original\n%+v", got, want)
	}
	if rows := copied.Numbers(
		"SELECT count(*) AS rows, count(DISTINCT (recording_id, seq, uuid)) AS once FROM samples"); *rows["rows"] ==
		0 || *rows["rows"] != *rows["once"] {
		t.Errorf("%g rows, of which %g differ", *rows["rows"], *rows["once"])
	}
}

// AwaitGrowth waits for the store's one journal to get another tick.
func (l *Lab) AwaitGrowth() {
	l.T.Helper()
	size := func() (total int64) {
		for _, path := range l.Files(".journal") {
			if info, err := os.Stat(path); err == nil {
				total += info.Size()
			}
		}
		return total
	}
	before := size()
	l.Await("the journal to grow", func() bool { return size() > before })
}
