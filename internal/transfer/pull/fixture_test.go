package pull

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// dirSource is a local directory as a Source.
type dirSource struct {
	root       string
	extra      map[string][]fs.FileInfo // more for a directory to list
	beforeOpen func()

	mutex  sync.Mutex
	read   int64
	budget int64 // bytes until the connection is lost; 0 for never
}

func (s *dirSource) ReadDir(path string) (infos []fs.FileInfo, err error) {
	entries, err := os.ReadDir(filepath.Join(s.root, path))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	return append(infos, s.extra[path]...), err
}

func (s *dirSource) Open(path string) (File, error) {
	if s.beforeOpen != nil {
		s.beforeOpen()
	}
	file, err := os.Open(filepath.Join(s.root, path))
	return dirFile{file, s}, err
}

func (*dirSource) Close() error { return nil }

type dirFile struct {
	*os.File
	source *dirSource
}

func (f dirFile) ReadAt(buffer []byte, offset int64) (int, error) {
	s := f.source
	s.mutex.Lock()
	defer s.mutex.Unlock()
	cut := s.budget > 0 && s.read+int64(len(buffer)) > s.budget
	if cut {
		buffer = buffer[:s.budget-s.read]
	}
	n, err := f.File.ReadAt(buffer, offset)
	s.read += int64(n)
	if cut {
		err = ErrDisconnected
	}
	return n, err
}

// stores is a source and a store to pull into.
type stores struct {
	*testing.T
	source   *dirSource
	local    string
	warnings string
}

func newStores(t *testing.T) *stores {
	t.Parallel()
	return &stores{T: t, source: &dirSource{root: t.TempDir()}, local: t.TempDir()}
}

func (s *stores) try() (Tally, error) {
	s.source.read, s.warnings = 0, ""
	return Pull(s.Context(), s.source,
		Options{Dir: s.local, Warn: func(message string) { s.warnings += message + "\n" }})
}

func (s *stores) pull() Tally {
	s.Helper()
	tally, err := s.try()
	if err != nil {
		s.Fatal(err, "\n", s.warnings)
	}
	return tally
}

// wantFiles checks every name in the local store, hidden ones too.
func (s *stores) wantFiles(want ...string) {
	s.Helper()
	got, _ := fs.Glob(os.DirFS(s.local), "*/*/*")
	if !slices.Equal(got, want) {
		s.Fatalf("the store has %q, want %q", got, want)
	}
}

func (s *stores) wantCopyOf(name string) {
	s.Helper()
	if theirs, ours := s.bytes(s.theirs(name)), s.bytes(s.ours(name)); !slices.Equal(theirs, ours) {
		s.Fatalf("%s differs: %d bytes there, %d here", name, len(theirs), len(ours))
	}
}

func (s *stores) wantWarnings(parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(s.warnings, part) {
			s.Errorf("no %q in the warnings:\n%s", part, s.warnings)
		}
	}
}

func (s *stores) theirs(name string) string { return filepath.Join(s.source.root, name) }
func (s *stores) ours(name string) string   { return filepath.Join(s.local, name) }

func (s *stores) bytes(path string) []byte {
	s.Helper()
	data, err := os.ReadFile(path)
	must(s.T, err)
	return data
}

func (s *stores) write(path string, data []byte) {
	s.Helper()
	must(s.T, os.MkdirAll(filepath.Dir(path), 0o755))
	must(s.T, os.WriteFile(path, data, 0o644))
}

// recording is the one that a reader finds in the local store.
func (s *stores) recording() *store.Recording {
	s.Helper()
	dirs, _ := store.ListRunDirs(s.local)
	scan := store.Scan(dirs, time.Now())
	if len(scan.Recordings) != 1 || len(scan.Problems) > 0 {
		s.Fatalf("%d recordings, problems %v", len(scan.Recordings), scan.Problems)
	}
	return scan.Recordings[0]
}

const (
	sealedFile  = "ada/run/r0-n1-rec-000.parquet"
	sealedPart  = "ada/run/.r0-n1-rec-000.parquet.part"
	journalFile = "ada/run/_r0-n1-rec-000.journal"
)

func someFacts() record.Facts {
	return record.Facts{
		FormatVersion: record.FormatVersion, RecordingID: "rec",
		Task:      record.Task{User: "ada", RunID: "run", Node: "n1"},
		IntervalS: 1, StartedAt: record.TimeOf(time.Now()), GPUs: []record.GPU{{UUID: "GPU-0"}},
	}
}

func someTick() *record.Tick {
	row := record.Row{Duration: time.Second}
	for m := range record.MetricCount {
		row.Values.Set(m, float64(rand.IntN(30000)))
	}
	return &record.Tick{At: record.TimeOf(time.Now()), Rows: []record.Row{row}}
}

func (s *stores) seal(dir string, ticks int) {
	facts := someFacts()
	_, err := store.WriteSealed(dir, &facts, func(add func(*record.Tick) error) error {
		for range ticks {
			must(s.T, add(someTick()))
		}
		return nil
	})
	must(s.T, err)
}

// job is a recording that is being written to the source.
type job struct {
	*stores
	writer *store.Writer
	ticks  int64
	end    func()
}

func (s *stores) startJob() *job {
	writer := store.NewWriter(someFacts(),
		store.WriterOptions{Dir: s.source.root, OnPosition: func(store.Position) {}, OnTrouble: func(store.Trouble) {}})
	j := &job{stores: s, writer: writer, end: sync.OnceFunc(func() { <-writer.Close() })}
	s.Cleanup(j.end)
	return j
}

// advance returns once the ticks are in the journal.
func (j *job) advance(ticks int) {
	for range ticks {
		j.writer.Append(someTick())
		j.ticks++
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if found := store.Scan([]string{j.theirs("ada/run")}, time.Now()).Recordings; len(found) == 1 &&
			found[0].Totals.NextSeq == j.ticks {
			return
		}
	}
	j.Fatal("the ticks never reached the journal")
}
