package store

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// parallelReads hides the latency of a network file system.
const parallelReads = 8

// File is one segment of a recording, as a reader found it.
type File struct {
	Footer
	// Path is where it lay before compaction, if it is Packed.
	Path     string
	Packed   *PackedFile
	Sealed   bool
	cut      bool // it is sealed, but a later segment has its last ticks
	restored bool // its footer is damaged, and the copy stands in
	modified time.Time
	size     int64 // what was read of a journal that may still grow
	stored   int64 // the journal's size, with any torn entry
	damage   error
}

// Recording is what one wrapper wrote, with the facts of its last file.
type Recording struct {
	record.Facts
	Totals record.Totals
	Files  []*File // in order; no tick is in two
	State  record.State
}

// EndedAt is when the job ended, or else when it was last seen.
func (r *Recording) EndedAt() record.Time {
	end := max(r.StartedAt, r.Totals.LastAt)
	if r.End != nil {
		end = max(end, r.End.At)
	}
	return end
}

// Active reports whether the recording may still grow.
func (r *Recording) Active() bool { return r.State == record.Running }

// Scanned is what a reader found.
type Scanned struct {
	Recordings []*Recording // oldest first
	Problems   []Problem
}

// Scan reads the footers and journals in some run directories, with those that were compacted from them,
// apart from the files to skip. It writes nothing.
func Scan(runDirs []string, now time.Time, skip ...string) Scanned {
	var scanned Scanned
	listings := inParallel(runDirs, dataFiles)
	var paths []string
	for i, listing := range listings {
		if listing.err != nil && !IsGone(listing.err) {
			scanned.Problems = append(scanned.Problems, Problem{Path: runDirs[i], Err: listing.err})
		}
		paths = append(paths, listing.value...)
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(skip, path) })

	byRecording := map[string][]*File{}
	for i, read := range inParallel(paths, func(path string) (*File, error) { return readFile(path, noLimit) }) {
		if read.err == nil {
			byRecording[read.value.RecordingID] = append(byRecording[read.value.RecordingID], read.value)
		} else if !errors.Is(read.err, errSuperseded) && !wasRemoved(paths[i], read.err) {
			scanned.Problems = append(scanned.Problems, Problem{Path: paths[i], Err: read.err})
		}
	}
	// Only now: whatever compaction has removed from a directory, it had put in the manifest before.
	packed, problems := scanPacked(runDirs, skip)
	for _, file := range packed {
		byRecording[file.RecordingID] = append(byRecording[file.RecordingID], file)
	}
	scanned.Problems = append(scanned.Problems, problems...)
	here := ThisHost()
	for _, files := range byRecording {
		recording := assemble(files)
		recording.State = recording.state(now, here)
		scanned.Recordings = append(scanned.Recordings, recording)
		for _, file := range recording.Files {
			if file.damage != nil && (!recording.Active() || !errors.Is(file.damage, errTorn)) {
				scanned.Problems = append(scanned.Problems, Problem{Path: file.Path, Err: file.damage, Partial: true})
			}
		}
	}
	slices.SortFunc(scanned.Recordings, func(a, b *Recording) int {
		return cmp.Or(cmp.Compare(a.StartedAt, b.StartedAt), cmp.Compare(a.RecordingID, b.RecordingID))
	})
	slices.SortFunc(scanned.Problems, func(a, b Problem) int { return cmp.Compare(a.Path, b.Path) })
	return scanned
}

type outcomeOf[T any] struct {
	value T
	err   error
}

func inParallel[P, T any](paths []P, read func(P) (T, error)) []outcomeOf[T] {
	results := make([]outcomeOf[T], len(paths))
	if len(paths) == 1 {
		results[0].value, results[0].err = read(paths[0])
		return results
	}
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i, path := range paths {
		group.Go(func() error {
			results[i].value, results[i].err = read(path)
			return nil
		})
	}
	_ = group.Wait()
	return results
}

// errSuperseded is a journal that its recorder removed because a later segment has all its ticks.
var errSuperseded = errors.New("superseded")

func sealedPath(journalPath string) string {
	dir, name := filepath.Split(journalPath)
	return dir + strings.TrimPrefix(strings.TrimSuffix(name, journalSuffix), skipPrefix) + parquetSuffix
}

// readFile follows a journal that was sealed after it was listed.
func readFile(path string, limit int64) (*File, error) {
	isJournal := strings.HasSuffix(path, journalSuffix)
	in, info, err := openRegular(path)
	if isJournal && errors.Is(err, fs.ErrNotExist) {
		file, err := readFile(sealedPath(path), limit)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, errSuperseded
		}
		return file, err
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = in.Close() }()
	if !isJournal {
		file := &File{Path: path, Sealed: true, modified: info.ModTime()}
		return file, file.takeFooter(io.NewSectionReader(in, 0, info.Size()))
	}
	contents, err := readJournal(in, info.Size(), limit, nil)
	if err != nil {
		return nil, err
	}
	return &File{
		Footer: contents.Footer, Path: path, modified: info.ModTime(), size: contents.wholeBytes, stored: info.Size(),
		damage: contents.damage,
	}, nil
}

// compareCopies puts the better of two copies of a segment first.
func compareCopies(a, b *File) int {
	longer, ended := cmp.Compare(b.Totals.NextSeq, a.Totals.NextSeq), compareBool(b.End != nil, a.End != nil)
	if a.Packed != nil || b.Packed != nil { // compact may have sealed a journal that then went on
		return cmp.Or(longer, ended, compareBool(b.Sealed, a.Sealed), compareBool(b.Packed != nil, a.Packed != nil))
	}
	return cmp.Or(compareBool(b.Sealed, a.Sealed), longer)
}

// wasRemoved tells a file that went since it was listed from a link that leads nowhere.
func wasRemoved(path string, err error) bool {
	if !IsGone(err) {
		return false
	}
	info, err := os.Lstat(path)
	return err != nil || info.Mode().IsRegular()
}

// assemble keeps one file per segment, and each tick once.
func assemble(files []*File) *Recording {
	slices.SortStableFunc(files, func(a, b *File) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), compareCopies(a, b))
	})
	files = slices.CompactFunc(files, func(a, b *File) bool { return a.Number == b.Number })
	recording := &Recording{Facts: files[len(files)-1].Facts}
	for i, file := range files {
		// After a storage fault, the next segment repeats the ticks that were in doubt.
		if i+1 < len(files) && file.Totals.NextSeq > files[i+1].FirstSeq {
			limit := files[i+1].FirstSeq
			cut, err := file.cutAt(limit)
			if err != nil || cut.Totals.NextSeq > limit {
				continue
			}
			if !cut.Sealed { // the next segment has what the damage cost
				cut.damage = nil
			}
			file = cut
		}
		if len(file.GPUs) > len(recording.GPUs) || file.End != nil && recording.End == nil {
			recording.Facts = file.Facts
		}
		recording.Files = append(recording.Files, file)
		recording.Totals.Add(file.Totals)
	}
	return recording
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	default:
		return -1
	}
}
