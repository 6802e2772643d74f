package pull

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

func TestOnlyWhatIsNew(t *testing.T) {
	s := newStores(t)
	s.seal(s.source.root, 10)
	s.write(s.theirs("ada/run/notes.txt"), []byte("mine"))
	s.write(s.theirs(".snapshot/ada/old.parquet"), []byte("hidden"))
	if tally := s.pull(); tally.Copied != 1 || tally.Received != tally.WantedBytes {
		t.Errorf("first pull: %+v", tally)
	}
	s.wantFiles(sealedFile)
	s.wantCopyOf(sealedFile)
	if tally := s.pull(); tally.Summary() != "nothing new, 1 file up to date" || s.source.read != 0 {
		t.Errorf("second pull read %d bytes: %s", s.source.read, tally.Summary())
	}
}

func TestResumesWhereverItIsCut(t *testing.T) {
	s := newStores(t)
	s.seal(s.source.root, 1000)
	size := int64(len(s.bytes(s.theirs(sealedFile))))
	for _, cut := range []int64{1, overlapBytes, size / 2, size - 1} {
		s.local, s.source.budget = t.TempDir(), cut
		if _, err := s.try(); !errors.Is(err, ErrDisconnected) {
			t.Fatalf("cut at %d: %v", cut, err)
		}
		s.wantFiles(sealedPart)
		s.source.budget = 0
		if tally := s.pull(); tally.Resumed != 1 || tally.Received != size-cut ||
			s.source.read > size-cut+overlapBytes {
			t.Errorf("cut at %d of %d: read %d, %+v", cut, size, s.source.read, tally)
		}
		s.wantFiles(sealedFile)
		s.wantCopyOf(sealedFile)
	}
}

func TestWrongPartialCopyIsNotTrusted(t *testing.T) {
	s := newStores(t)
	s.seal(s.source.root, 1000)
	whole := s.bytes(s.theirs(sealedFile))
	for _, part := range [][]byte{
		make([]byte, 9000), append(bytes.Clone(whole), 'x'), append(bytes.Clone(whole[:5000]), 0, 0, 0, 0, 0, 0),
	} {
		s.local = t.TempDir()
		s.write(s.ours(sealedPart), part)
		s.pull()
		s.wantFiles(sealedFile)
		s.wantCopyOf(sealedFile)
	}
}

func TestJournalGrowsAndGivesWay(t *testing.T) {
	s := newStores(t)
	job := s.startJob()
	job.advance(200)
	s.pull()
	if r := s.recording(); r.State != record.Running || r.Totals.NextSeq != 200 {
		t.Fatalf("%s with %d ticks", r.State, r.Totals.NextSeq)
	}
	before := len(s.bytes(s.ours(journalFile)))
	job.advance(10)

	s.source.budget = overlapBytes + 100
	if _, err := s.try(); err == nil || s.recording().Totals.NextSeq != 200 {
		t.Fatalf("a cut pull changed the journal, or did not fail: %v", err)
	}
	s.source.budget = 0
	if tally := s.pull(); tally.Received != int64(len(s.bytes(s.theirs(journalFile)))-before-100) {
		t.Errorf("copied more than the new ticks: %+v", tally)
	}
	s.wantCopyOf(journalFile)

	stale := s.bytes(s.theirs(journalFile))
	job.advance(5)
	s.source.beforeOpen = job.end // between the listing and the copy
	s.pull()
	s.wantFiles(sealedFile)
	if ticks := s.recording().Totals.NextSeq; ticks != 215 {
		t.Errorf("%d ticks", ticks)
	}

	s.write(s.ours(journalFile), stale) // a pull that was killed before it removed the journal
	s.pull()
	s.wantFiles(sealedFile)

	s.source.root = t.TempDir() // a mirror that is behind
	s.write(s.theirs(journalFile), stale)
	s.pull()
	s.wantFiles(sealedFile)
}

func TestKilledJobStaysKilled(t *testing.T) {
	s := newStores(t)
	s.startJob().advance(3)
	silent := time.Now().Add(-10 * time.Minute).Truncate(time.Second)
	must(t, os.Chtimes(s.theirs(journalFile), silent, silent))
	s.pull()
	info, err := os.Stat(s.ours(journalFile))
	must(t, err)
	if state := s.recording().State; state != record.Killed || !info.ModTime().Equal(silent) {
		t.Errorf("%s, modified %s", state, info.ModTime())
	}
	if tally := s.pull(); tally.Wanted != 0 {
		t.Errorf("second pull: %+v", tally)
	}
}

// sizedInfo is a file as a client with a newer cache would see it.
type sizedInfo struct{ fs.FileInfo }

func (i sizedInfo) Size() int64 { return i.FileInfo.Size() + 1 }

type aheadSource struct{ *dirSource }

func (s aheadSource) ReadDir(path string) ([]fs.FileInfo, error) {
	infos, err := s.dirSource.ReadDir(path)
	for i := range infos {
		infos[i] = sizedInfo{infos[i]}
	}
	return infos, err
}

func (s aheadSource) Open(path string) (File, error) {
	file, err := s.dirSource.Open(path)
	return aheadFile{file}, err
}

type aheadFile struct{ File }

func (f aheadFile) Stat() (fs.FileInfo, error) {
	info, err := f.File.Stat()
	return sizedInfo{info}, err
}

func TestSharedStoreKeepsItsLiveJournal(t *testing.T) {
	s := newStores(t)
	s.local = s.source.root
	job := s.startJob()
	job.advance(3)
	tally, err := Pull(t.Context(), aheadSource{s.source},
		Options{Dir: s.local, Warn: func(message string) { t.Error(message) }})
	if err != nil || tally.Wanted != 1 || tally.UpToDate != 1 {
		t.Fatalf("%+v, %v", tally, err)
	}
	job.advance(3)
	s.wantFiles(journalFile)
}

func TestSealedFileIsReplacedOnlyByABetterOne(t *testing.T) {
	s := newStores(t)
	s.seal(s.source.root, 50)
	for ours, want := range map[int]int64{5: 50, 500: 500} {
		s.seal(s.local, ours)
		s.pull()
		if ticks := s.recording().Totals.NextSeq; ticks != want {
			t.Errorf("with %d ticks here: %d, want %d", ours, ticks, want)
		}
	}
	must(t, os.Truncate(s.ours(sealedFile), 100))
	s.pull()
	s.wantCopyOf(sealedFile)
}

func TestDamagedFilesAreNamedAndTheRestCopied(t *testing.T) {
	s := newStores(t)
	s.seal(s.source.root, 10)
	s.write(s.theirs("ada/run/half.parquet"), s.bytes(s.theirs(sealedFile))[:500])
	s.write(s.theirs("ada/run/empty.journal"), nil)
	s.write(s.theirs("data/set/train.parquet"), make([]byte, 3*chunkBytes))
	if tally, err := s.try(); err == nil || tally.Failed != 3 || s.source.read > chunkBytes {
		t.Errorf("read %d bytes, %+v, %v", s.source.read, tally, err)
	}
	s.wantWarnings("half.parquet: it is cut short", "empty.journal: it is not a gpuwrap journal", "train.parquet")
	s.wantFiles(sealedFile)
}

type renamedInfo struct {
	fs.FileInfo
	name string
}

func (i renamedInfo) Name() string { return i.name }

func TestNothingOutsideTheSourceIsRead(t *testing.T) {
	s := newStores(t)
	outside := s.source.root
	s.seal(outside, 1)
	s.source.root = filepath.Join(outside, "store")
	s.seal(s.source.root, 1)
	for link, target := range map[string]string{
		"bob": "ada", "ada/linked": "ada/run", "ada/run/link.parquet": sealedFile,
	} {
		must(t, os.Symlink(filepath.Join(outside, target), s.theirs(link)))
	}
	must(t, syscall.Mkfifo(s.theirs("ada/run/fifo.journal"), 0o644))
	dir, dirErr := os.Stat(outside)
	file, fileErr := os.Stat(s.theirs(sealedFile))
	must(t, errors.Join(dirErr, fileErr))
	s.source.extra = map[string][]fs.FileInfo{
		".":       {renamedInfo{dir, ".."}, renamedInfo{dir, "../ada"}, renamedInfo{dir, "/"}},
		"ada/run": {renamedInfo{file, "../../../" + sealedFile}},
	}
	s.pull()
	s.wantFiles(sealedFile)
	s.wantWarnings("bob: it is a link", "ada/linked: it is a link", "link.parquet: it is a link",
		"fifo.journal: it is not a regular file", "./../ada: its name leads outside")
}

func TestNothingOutsideTheStoreIsWritten(t *testing.T) {
	s := newStores(t)
	s.seal(s.source.root, 1)
	for link, target := range map[string]string{"ada": "", "ada/run": "", sealedPart: "kept", sealedFile: "kept"} {
		outside := t.TempDir()
		s.local = t.TempDir()
		s.write(filepath.Join(outside, "kept"), []byte("kept"))
		must(t, errors.Join(os.MkdirAll(filepath.Dir(s.ours(link)), 0o755),
			os.Symlink(filepath.Join(outside, target), s.ours(link))))
		_, err := s.try()
		if names, _ := os.ReadDir(outside); err == nil || len(names) != 1 ||
			string(s.bytes(filepath.Join(outside, "kept"))) != "kept" {
			t.Errorf("a link at %s: %v, and outside there is %v", link, err, names)
		}
		s.wantWarnings("is a link")
	}
}

func TestOddNamesBecomePlain(t *testing.T) {
	s := newStores(t)
	s.seal(s.source.root, 1)
	s.write(s.theirs("a b/year=1*/\x1b[2J"+strings.Repeat("é", 120)+".parquet"), s.bytes(s.theirs(sealedFile)))
	must(t, os.Remove(s.theirs(sealedFile)))
	s.pull()
	if path := strings.TrimPrefix(s.recording().Files[0].Path, s.local); strings.ContainsAny(path, " =*\x1b") {
		t.Errorf("copied to %q", path)
	}
	if tally := s.pull(); tally.Wanted != 0 {
		t.Errorf("second pull: %+v", tally)
	}
}

func TestWrongDirectory(t *testing.T) {
	s := newStores(t)
	root := s.source.root
	s.seal(root, 1)
	for dir, want := range map[string]string{
		"ada": "a store holds USER/RUN/FILE", "ada/run": "a store holds USER/RUN/FILE", "absent": "no such directory",
	} {
		s.source.root = filepath.Join(root, dir)
		if _, err := s.try(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", dir, err)
		}
	}
}

func TestPullsAtOnceCopyAFileOnce(t *testing.T) {
	s := newStores(t)
	s.seal(s.source.root, 1000)
	var group sync.WaitGroup
	var copies atomic.Int64
	for range 8 {
		group.Go(func() {
			tally, err := Pull(t.Context(), s.source,
				Options{Dir: s.local, Warn: func(message string) { t.Error(message) }})
			copies.Add(int64(tally.Copied))
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	s.wantFiles(sealedFile)
	s.wantCopyOf(sealedFile)
	if copies.Load() != 1 {
		t.Errorf("copied %d times", copies.Load())
	}
}
