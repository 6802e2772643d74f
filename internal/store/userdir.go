package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/filelock"
	"github.com/gpuwrap/gpuwrap/internal/base/fscall"
)

const lockName = ".compact.lock"

// ErrNoLocks is a file system on which two compactions could not keep apart.
var ErrNoLocks = errors.New("its file system has no locks (on Lustre, mount with -o flock)")

// LockedUserDir is a user's directory, open for compaction. Recorders and readers take no notice of it.
//
// Every step leaves a sound store: packs are written first, then the manifest is replaced,
// and only then is anything removed.
// Whatever is in two places meanwhile counts once.
type LockedUserDir struct {
	// Runs is the manifest by directory name. Changes last once they are committed.
	Runs map[string]*Packed
	// ReadPermissions is that of the manifest. It may be set while there is none.
	ReadPermissions *ReadPermissions
	Problems        []Problem

	usual ReadPermissions
	dir   *runDir
	lock  *os.File
	state manifestHeader
	// damaged is set if the manifest could not be read.
	damaged bool
}

// LockUserDir waits for any other writer, and calls waiting first if it has to. It takes in what a killed one left.
func LockUserDir(ctx context.Context, userDir string, waiting func()) (*LockedUserDir, error) {
	s, err := openUserDir(userDir)
	if err != nil {
		return nil, err
	}
	restrict(s.dir.dir, false)
	err = s.takeLock(ctx, waiting)
	if err == nil {
		err = s.load()
	}
	if err == nil {
		err = s.recover()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// ViewUserDir is for a dry run: it takes no lock and changes nothing.
func ViewUserDir(userDir string) (*LockedUserDir, error) {
	s, err := openUserDir(userDir)
	if err != nil {
		return nil, err
	}
	if err := s.load(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func openUserDir(userDir string) (*LockedUserDir, error) {
	dir, err := os.OpenFile(userDir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	return &LockedUserDir{dir: &runDir{dir: dir, fileMode: 0o600}, Runs: map[string]*Packed{}}, nil
}

func (s *LockedUserDir) takeLock(ctx context.Context, waiting func()) error {
	open := func() (*os.File, error) { return s.dir.open(lockName, unix.O_CREAT) }
	lock, locked, err := filelock.Acquire(ctx, open, waiting)
	s.lock = lock
	if err == nil && !locked {
		return ErrNoLocks
	}
	return err
}

// Close lets the next writer in.
func (s *LockedUserDir) Close() {
	if s.lock != nil {
		s.dir.remove(lockName)
		_ = s.lock.Close()
	}
	s.dir.close()
}

// Path is the user's directory.
func (s *LockedUserDir) Path() string { return s.dir.dir.Name() }

// Packs is by path below the user's directory.
func (s *LockedUserDir) Packs() map[string]PackInfo { return s.state.Packs }

func (s *LockedUserDir) load() error {
	manifest, err := OpenManifest(s.Path())
	all, decodeErr := manifest.All()
	err = cmp.Or(err, decodeErr)
	if err != nil && !errors.Is(err, ErrBadManifest) {
		return fmt.Errorf("%s: %w", ManifestName, withoutPath(err))
	}
	s.damaged = err != nil
	s.state = manifestHeader{
		Packs: map[string]PackInfo{}, Summaries: map[string]*SummaryFiles{}, Stale: map[string]bool{},
	}
	if !s.damaged {
		maps.Copy(s.state.Packs, manifest.header.Packs)
		maps.Copy(s.state.Summaries, manifest.header.Summaries)
		maps.Copy(s.state.Stale, manifest.header.Stale)
		s.state.Obsolete = manifest.header.Obsolete
	}
	for _, p := range all {
		s.Runs[p.Name] = p
	}
	s.usual = usualPermissions(s.dir.dir)
	s.copyPermissionsOf(index1Name)
	s.copyPermissionsOf(ManifestName)
	return nil
}

func (s *LockedUserDir) copyPermissionsOf(name string) {
	if info, err := os.Lstat(s.dir.path(name)); err == nil && s.ReadPermissions == nil {
		s.ReadPermissions = new(permissionsOf(s.dir.path(name), info, 0o777).narrowedTo(s.usual))
	}
}

// recover makes the manifest agree with the packs that there are.
// A pack that it does not know is taken in, and never removed unread.
func (s *LockedUserDir) recover() error {
	if err := s.removeObsolete(); err != nil {
		return err
	}
	packs, err := s.sweep()
	if err != nil {
		return err
	}
	changed := s.damaged
	for pack := range s.state.Packs {
		if !packs[pack] {
			delete(s.state.Packs, pack)
			s.MarkStale(path.Dir(pack))
			changed = true
		}
	}
	for name, p := range s.Runs {
		if left := slices.DeleteFunc(slices.Clone(p.Files), func(f *PackedFile) bool {
			return !packs[f.Pack]
		}); len(left) < len(p.Files) {
			s.Put(NewPacked(name, p.Newest, left))
		}
	}
	for _, pack := range slices.Sorted(maps.Keys(packs)) {
		if _, known := s.state.Packs[pack]; !known {
			changed = s.adopt(pack) || changed
		}
	}
	if !changed {
		return nil
	}
	if err := s.Commit(); !IsNoRoom(err) { // deleting may yet make room, and any later commit does as well
		return err
	}
	return nil
}

func (s *LockedUserDir) adopt(pack string) bool {
	entries, info, err := readPack(s.Path(), pack)
	if err != nil {
		s.Problems = append(s.Problems, Problem{Path: s.dir.path(pack), Err: err})
		return false
	}
	s.copyPermissionsOf(pack)
	s.state.Packs[pack] = info
	s.MarkStale(path.Dir(pack))
	for _, entry := range entries {
		if s.Runs[entry.Run] == nil {
			s.Runs[entry.Run] = NewPacked(entry.Run, 0, nil)
		}
		p := s.Runs[entry.Run]
		s.Runs[entry.Run] = NewPacked(p.Name, p.Newest, append(p.Files, entry.PackedFile))
	}
	return true
}

// sweep lists the packs, and removes the unfinished files of earlier writers.
func (s *LockedUserDir) sweep() (map[string]bool, error) {
	packs := map[string]bool{}
	for dirs := []string{"."}; len(dirs) > 0; dirs = dirs[1:] {
		entries, err := os.ReadDir(s.dir.path(dirs[0]))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			switch name := path.Join(dirs[0], entry.Name()); {
			case entry.IsDir() && (dirs[0] == "." && IsCompactedDir(name) || dirs[0] == summaryDir):
				dirs = append(dirs, name)
			case dirs[0] == "." && IsDateDir(name): // a link to other storage
				dirs = append(dirs, name)
			case isTempName(entry.Name()):
				s.dir.remove(name)
			case IsDateDir(path.Base(dirs[0])) && isPackName(entry.Name()):
				packs[name] = true
			}
		}
	}
	return packs, nil
}

// Put replaces an entry. One with no files is removed.
func (s *LockedUserDir) Put(p *Packed) {
	if old := s.Runs[p.Name]; old != nil {
		for _, file := range old.Files {
			s.MarkStale(path.Dir(file.Pack))
		}
		for _, run := range old.Runs {
			s.MarkStale(DateDir(run.From))
		}
	}
	s.Runs[p.Name] = p
	if len(p.Files) == 0 {
		delete(s.Runs, p.Name)
	}
}

// MarkStale notes that the summaries of a day's month are to be written.
func (s *LockedUserDir) MarkStale(dateDir string) { s.state.Stale[MonthOf(dateDir)] = true }

// Stale lists those months.
func (s *LockedUserDir) Stale() []string { return slices.Sorted(maps.Keys(s.state.Stale)) }

// FilesInUse counts, for each pack, the files that the manifest wants.
func (s *LockedUserDir) FilesInUse() map[string]int {
	used := map[string]int{}
	for _, p := range s.Runs {
		for _, file := range p.Files {
			if file != nil { // or else it is about to be packed
				used[file.Pack]++
			}
		}
	}
	return used
}

// Commit replaces the manifest, and then removes the packs that it no longer needs.
func (s *LockedUserDir) Commit() error {
	used := s.FilesInUse()
	for pack := range s.state.Packs {
		if used[pack] == 0 {
			delete(s.state.Packs, pack)
			s.state.Obsolete = append(s.state.Obsolete, pack)
		}
	}
	if err := s.publish(s.dir, ManifestName, s.writeManifest); err != nil {
		return err
	}
	if err := fscall.Unlinkat(int(s.dir.dir.Fd()), index1Name, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return &fs.PathError{Op: "remove", Path: s.dir.path(index1Name), Err: err}
	}
	return s.removeObsolete()
}

func (s *LockedUserDir) writeManifest(out io.Writer) error {
	encoded, err := encodeManifest(s.state, slices.Collect(maps.Values(s.Runs)))
	if err == nil {
		_, err = out.Write(encoded)
	}
	return err
}

func (s *LockedUserDir) removeObsolete() error {
	for _, pack := range s.state.Obsolete {
		if !filepath.IsLocal(pack) {
			continue
		}
		if err := fscall.Unlinkat(int(s.dir.dir.Fd()), pack, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return &fs.PathError{Op: "remove", Path: s.dir.path(pack), Err: err}
		}
		s.dir.removeDir(path.Dir(pack))
	}
	s.state.Obsolete = nil
	return nil
}

func (s *LockedUserDir) publish(dir *runDir, name string, fill func(io.Writer) error) error {
	return dir.publish(name, func(file *os.File) error {
		if err := fill(file); err != nil {
			return err
		}
		return s.ReadPermissions.apply(file)
	})
}

// enter makes the directories as a recorder would.
func (s *LockedUserDir) enter(names ...string) (*runDir, error) {
	dir := s.dir.dir
	for _, name := range names {
		child, isNew, err := enterOwnDir(dir, name, sharingOf(dir).dirMode())
		if err == nil {
			if s.usual.mode&0o004 != 0 {
				_ = child.Chmod(gatedMode)
			} else {
				restrict(child, isNew)
			}
			_ = syncFile(dir)
		}
		if dir != s.dir.dir {
			_ = dir.Close()
		}
		if err != nil {
			return nil, err
		}
		dir = child
	}
	return &runDir{dir: dir, fileMode: 0o600}, nil
}
