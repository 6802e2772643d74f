package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/fscall"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Producer hands a recording's ticks to add in order of time, and may reuse them. It may append GPUs and events
// to the facts, and set their End, as it goes.
type Producer func(add func(*record.Tick) error) error

// WriteSealed stores a finished recording as one Parquet file, with no journal, and returns its path.
// After an error nothing is left.
func WriteSealed(dir string, facts *record.Facts, produce Producer) (string, error) {
	batch := NewBatch(dir)
	defer batch.Close()
	if err := batch.Write(facts, produce); err != nil {
		return "", err
	}
	path := batch.open.path(batch.files[0].name)
	return path, batch.Commit(nil)
}

// Batch stores finished recordings, which readers see only once all are written.
type Batch struct {
	root  string
	open  *runDir  // only one at a time, since a batch may have more runs than a process may have files
	made  []string // the directories that were missing, parents first
	files []pendingFile
}

type pendingFile struct {
	user, runID string
	temp, name  string
}

// NewBatch touches nothing yet. Close the batch, whether or not it was committed.
func NewBatch(dir string) *Batch { return &Batch{root: dir} }

func (b *Batch) openRun(user, runID string) (*runDir, error) {
	path := filepath.Join(b.root, SafeName(user), SafeName(runID))
	if b.open != nil && filepath.Clean(b.open.dir.Name()) == path {
		return b.open, nil
	}
	b.closeRun()
	known := len(b.made)
	for dir := path; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
			b.made = slices.Insert(b.made, known, dir)
		}
	}
	run, err := place{root: b.root}.openRun(user, runID)
	b.open = run
	return run, err
}

func (b *Batch) closeRun() {
	if b.open != nil {
		b.open.close()
		b.open = nil
	}
}

// Write adds a recording, under a temporary name.
func (b *Batch) Write(facts *record.Facts, produce Producer) error {
	run, err := b.openRun(facts.User, facts.RunID)
	if err != nil {
		return err
	}
	out, temp, err := run.createTemp()
	if err != nil {
		return withoutPath(err)
	}
	b.files = append(b.files, pendingFile{facts.User, facts.RunID, temp, segmentName(facts, 0) + parquetSuffix})
	err = writeTicks(out, facts, produce)
	if err == nil {
		err = syncFile(out)
	}
	return errors.Join(withoutPath(err), withoutPath(out.Close()))
}

func writeTicks(out *os.File, facts *record.Facts, produce Producer) error {
	writer, err := newParquetWriter(out, facts)
	if err != nil {
		return err
	}
	writer.spare = newRowGroup()
	defer func() { _ = writer.writing.Wait() }() // before the file is closed
	var totals record.Totals
	err = produce(func(tick *record.Tick) error {
		tick.Seq = totals.NextSeq
		totals.AddTick(tick)
		return writer.add(tick)
	})
	if err != nil {
		return err
	}
	return writer.finish(Footer{Facts: *facts, Totals: totals})
}

// Commit gives the files their names, and then removes the recordings that they replace.
func (b *Batch) Commit(replaced []*Recording) error {
	existed, written := map[string]bool{}, map[string]bool{}
	for _, recording := range replaced {
		for _, file := range recording.Files {
			existed[file.Path] = true
		}
	}
	for i, file := range b.files {
		run, err := b.openRun(file.user, file.runID)
		if err != nil {
			return err
		}
		dir, path := int(run.dir.Fd()), run.path(file.name)
		if err := fscall.Renameat(dir, file.temp, dir, file.name); err != nil {
			return &fs.PathError{Op: "rename", Path: path, Err: err}
		}
		written[path] = true
		if !existed[path] {
			b.files[i].temp = file.name // for Close to remove, if a later one fails
		}
	}
	committed := b.files
	b.files, b.made = nil, nil
	var problems []error
	for path := range existed {
		if !written[path] {
			if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
				problems = append(problems, err)
			}
		}
	}
	inOneRun := func(a, b pendingFile) bool { return a.user == b.user && a.runID == b.runID }
	for _, file := range slices.CompactFunc(committed, inOneRun) {
		run, err := b.openRun(file.user, file.runID)
		if err == nil {
			err = syncFile(run.dir)
		}
		problems = append(problems, err)
	}
	b.made = nil
	return errors.Join(problems...)
}

// Close removes what was not committed, with the directories that were made for it.
func (b *Batch) Close() {
	for _, file := range b.files {
		if run, err := b.openRun(file.user, file.runID); err == nil {
			run.remove(file.temp)
		}
	}
	b.closeRun()
	for _, dir := range slices.Backward(b.made) {
		_ = unix.Rmdir(dir)
	}
}
