package push

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/internal/transfer/pull"
	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type fault int

const (
	healthy fault = iota
	requestLost
	replyLost
)

// folder is a Destination whose next requests meet the given faults.
type folder struct {
	dir    string
	mutex  sync.Mutex
	faults []fault
	puts   int
}

func (f *folder) do(work func() error) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	next := healthy
	if len(f.faults) > 0 {
		next, f.faults = f.faults[0], f.faults[1:]
	}
	if next != requestLost {
		if err := work(); next == healthy {
			return err
		}
	}
	return &remote.Error{Kind: remote.Outage}
}

func (f *folder) ID() string { return f.dir }

func (f *folder) Put(_ context.Context, object remote.Object) error {
	return f.do(func() error {
		f.puts++
		path := filepath.Join(f.dir, object.Key)
		data, err := io.ReadAll(object.Body)
		return errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644))
	})
}

func (f *folder) Size(_ context.Context, key string) (size int64, err error) {
	err = f.do(func() error {
		info, err := os.Stat(filepath.Join(f.dir, key))
		if err == nil {
			size = info.Size()
		}
		return err
	})
	return size, err
}

func (f *folder) Remove(_ context.Context, key string) error {
	return f.do(func() error { return os.Remove(filepath.Join(f.dir, key)) })
}

func keysIn(dir string) []string {
	keys, _ := fs.Glob(os.DirFS(dir), "*/*/*")
	return keys
}

// job is a real writer.
type job struct {
	dir    string
	writer *store.Writer
	ticks  int64
	end    func()
}

func startJob(dir, name string) *job {
	facts := record.Facts{
		FormatVersion: record.FormatVersion, RecordingID: name, Task: record.Task{User: "ada", RunID: name, Node: "n1"},
		IntervalS: 1, StartedAt: record.TimeOf(time.Now()), GPUs: []record.GPU{{UUID: "GPU-0"}},
	}
	writer := store.NewWriter(facts,
		store.WriterOptions{Dir: dir, OnPosition: func(store.Position) {}, OnTrouble: func(store.Trouble) {}})
	return &job{dir: filepath.Join(dir, "ada", name), writer: writer, end: sync.OnceFunc(func() { <-writer.Close() })}
}

func ticksIn(runDir string) (ticks int64) {
	for _, recording := range store.Scan([]string{runDir}, time.Now()).Recordings {
		ticks += recording.Totals.NextSeq
	}
	return ticks
}

func (j *job) tick(t rapid.TB) {
	j.writer.Append(&record.Tick{At: record.TimeOf(time.Now()), Rows: []record.Row{{Duration: time.Second}}})
	j.ticks++
	for deadline := time.Now().Add(time.Minute); ticksIn(j.dir) < j.ticks; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the tick never reached the journal")
		}
	}
}

func (j *job) journal() string {
	return filepath.Join(j.dir, "_r0-n1-"+filepath.Base(j.dir)+"-000.journal")
}

func pullInto(t rapid.TB, dir string, from *folder) {
	t.Helper()
	address, err := pull.ParseAddress("file://" + from.dir)
	must(t, err)
	source, err := address.Connect(context.Background(), pull.ConnectOptions{})
	must(t, err)
	defer func() { _ = source.Close() }()
	_, err = pull.Pull(context.Background(), source, pull.Options{
		Dir: dir, Warn: func(message string) { t.Errorf("pull: %s", message) },
	})
	must(t, err)
}

func TestNoFaultLosesOrRepeatsATick(outer *testing.T) {
	outer.Parallel()
	rapid.Check(outer, func(t *rapid.T) {
		node, desk, far := outer.TempDir(), outer.TempDir(), &folder{dir: outer.TempDir()}
		options := Options{Dir: node, DeleteAfter: new(time.Duration), Warn: func(message string) {
			t.Errorf("push: %s", message)
		}}
		pusher, job := New(far, options), startJob(node, "run")
		defer job.end()
		push := func() {
			far.faults = rapid.SliceOfN(rapid.SampledFrom([]fault{healthy, requestLost, replyLost}), 0, 3).Draw(t,
				"faults")
			if _, err := pusher.pass(context.Background(), plan{full: true}); err == nil {
				pullInto(t, desk, far)
				if ticksIn(filepath.Join(desk, "ada/run")) != job.ticks {
					t.Fatalf("%d ticks were written, and %q has %d", job.ticks, keysIn(far.dir),
						ticksIn(filepath.Join(desk, "ada/run")))
				}
			}
			if rapid.Bool().Draw(t, "restart") {
				pusher = New(far, options)
			}
		}
		for range rapid.IntRange(1, 4).Draw(t, "ticks") {
			job.tick(t)
			if rapid.IntRange(0, 3).Draw(t, "suspended") == 0 { // which looks like being killed
				must(t, os.Chtimes(job.journal(), time.Time{}, time.Now().Add(-time.Hour)))
				pusher.options.DeleteAfter = nil
			}
			push()
		}
		job.end()
		push()
		far.faults = nil
		_, err := New(far, options).Once(context.Background())
		must(t, err)
		pullInto(t, desk, far)
		sealed := []string{"ada/run/r0-n1-run-000.parquet"}
		if !slices.Equal(keysIn(far.dir), sealed) || !slices.Equal(keysIn(desk), sealed) || len(keysIn(node)) > 0 ||
			ticksIn(filepath.Join(desk, "ada/run")) != job.ticks {
			t.Fatalf("the destination has %q, the copy %q, the node %q", keysIn(far.dir), keysIn(desk), keysIn(node))
		}
	})
}

func TestATornFrameIsHeldBack(t *testing.T) {
	t.Parallel()
	node, far := t.TempDir(), &folder{dir: t.TempDir()}
	job := startJob(node, "run")
	defer job.end()
	job.tick(t)
	whole, err := os.ReadFile(job.journal())
	must(t, err)
	must(t, os.WriteFile(job.journal(), append(slices.Clone(whole), 99, 0, 0), 0o644))
	_, err = New(far, Options{Dir: node}).Once(t.Context())
	must(t, err)
	if sent, err := os.ReadFile(filepath.Join(far.dir, keysIn(far.dir)[0])); err != nil || !bytes.Equal(sent, whole) {
		t.Errorf("%q is not the %d whole bytes: %v", keysIn(far.dir), len(whole), err)
	}
}

func TestTheCursorOutlastsDamageAndStaysSmall(t *testing.T) {
	t.Parallel()
	node, far := t.TempDir(), &folder{dir: t.TempDir()}
	for i := range 3 {
		startJob(node, fmt.Sprint("run", i)).end()
		pusher := New(far, Options{Dir: node})
		_, err := pusher.Once(t.Context())
		must(t, err)
		log, err := os.ReadFile(pusher.cursor.path)
		must(t, err)
		if far.puts != i+1 || bytes.Count(log, []byte(`"sent"`)) != i+1 {
			t.Fatalf("%d uploads of %d files, and a cursor of %d bytes", far.puts, i+1, len(log))
		}
		outdated := bytes.Repeat(log, 2*spareLines*(1-i%2))
		must(t, os.WriteFile(pusher.cursor.path,
			slices.Concat(outdated, []byte("\x00\x00\n"), log, []byte(`{"key":"ada/ru`)), 0o600))
	}
}
