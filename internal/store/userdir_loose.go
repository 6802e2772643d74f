package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/fscall"
)

// abandonedAfter is how long an unfinished file must have lain untouched to be nobody's.
const abandonedAfter = 24 * time.Hour

// Loose is a run's directory as it was before its files were read.
type Loose struct {
	Name            string
	Files           []fs.FileInfo // its journals and sealed files
	ReadPermissions ReadPermissions
	Modified        time.Time
	// Foreign are the paths of files that only end as ours do. They are neither read nor removed.
	Foreign []string
	// Mixed is set if its files cannot go into one pack, since they are not all for the same readers.
	Mixed     bool
	leftovers []string
}

// Survey looks at a run's directory. Its error says why it must stay as it is.
func (s *LockedUserDir) Survey(name string) (*Loose, error) {
	dir := s.dir.path(name)
	info, err := os.Lstat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return &Loose{Name: name}, nil
	} else if err != nil {
		return nil, withoutPath(err)
	} else if !info.IsDir() {
		return nil, errors.New("it is a link")
	}
	entries, err := os.ReadDir(dir)
	locked, lockErr := s.dir.dir.Stat()
	if err := errors.Join(withoutPath(err), lockErr); err != nil {
		return nil, err
	}
	loose, guarded := &Loose{Name: name, Modified: info.ModTime()}, aclOf(dir) != ""
	owner, _ := ownerOf(locked)
	_, group := ownerOf(info)
	for _, entry := range entries {
		file, err := entry.Info()
		switch {
		case err != nil: // a journal was sealed just now
		case IsDataFile(file.Name()) && !IsSegmentName(file.Name()):
			loose.Foreign = append(loose.Foreign, filepath.Join(dir, file.Name()))
		case IsDataFile(file.Name()):
			permissions := permissionsOf(filepath.Join(dir, file.Name()), file, info.Mode())
			if uid, _ := ownerOf(file); uid != owner || !file.Mode().IsRegular() {
				return nil, errors.New(file.Name() + " is a link, or another user's")
			}
			unlikeDir := permissions.mode != 0 && guarded && permissions.acl == "" ||
				permissions.gid >= 0 && permissions.gid != group
			permissions = permissions.narrowedTo(s.usual)
			if len(loose.Files) > 0 && permissions != loose.ReadPermissions || unlikeDir && permissions.mode != 0 {
				loose.Mixed = true
			}
			loose.Files, loose.ReadPermissions = append(loose.Files, file), permissions
		case isOrdersName(file.Name()), isTempName(file.Name()) && time.Since(file.ModTime()) > abandonedAfter:
			loose.leftovers = append(loose.leftovers, file.Name())
		}
	}
	return loose, nil
}

// Clear removes the files that have not changed since the survey, and the directory if that empties it.
func (s *LockedUserDir) Clear(loose *Loose) error {
	// Journals go first: without its sealed file, one would seem to have more to tell.
	files := slices.SortedStableFunc(slices.Values(loose.Files), func(a, b fs.FileInfo) int {
		return compareBool(IsJournal(b.Name()), IsJournal(a.Name()))
	})
	for _, file := range files {
		name := path.Join(loose.Name, file.Name())
		if now, err := os.Lstat(s.dir.path(name)); err != nil || !os.SameFile(file, now) || now.Size() != file.Size() ||
			!now.ModTime().Equal(file.ModTime()) {
			continue
		}
		if err := fscall.Unlinkat(int(s.dir.dir.Fd()), name, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return &fs.PathError{Op: "remove", Path: s.dir.path(name), Err: err}
		}
	}
	for _, name := range loose.leftovers {
		s.dir.remove(path.Join(loose.Name, name))
	}
	if len(files) > 0 || len(loose.leftovers) > 0 || s.Runs[loose.Name] != nil { // an empty directory may be anyone's
		s.dir.removeDir(loose.Name)
	}
	return nil
}

// Unpack puts the packed files of some recordings' runs back in their directories, so that they can be replaced.
// No compaction of the user's runs begins until release is called.
func Unpack(ctx context.Context, dir, user string, recordings []*Recording) (release func(), err error) {
	if len(recordings) == 0 {
		return func() {}, nil
	}
	s, err := LockUserDir(ctx, filepath.Join(dir, SafeName(user)), func() {})
	if errors.Is(err, ErrNoLocks) &&
		!slices.ContainsFunc(recordings, func(r *Recording) bool { return r.Files[0].Packed != nil }) {
		return func() {}, nil
	} else if err != nil {
		return nil, err
	}
	changed := false
	for _, recording := range recordings {
		if name := SafeName(recording.RunID); s.Runs[name] != nil && err == nil {
			changed, err = true, s.unpack(name)
		}
	}
	if changed && err == nil {
		err = s.Commit()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s.Close, nil
}

func (s *LockedUserDir) unpack(name string) error {
	scanned := Scan([]string{s.dir.path(name)}, time.Now())
	if len(scanned.Problems) > 0 {
		return errors.New(scanned.Problems[0].String())
	}
	dir, err := s.enter(name)
	if err != nil {
		return err
	}
	defer dir.close()
	for _, recording := range scanned.Recordings {
		for _, file := range recording.Files {
			if file.Packed == nil {
				continue
			}
			err := dir.publish(file.Packed.Name, func(out *os.File) error {
				return errors.Join(recording.Snapshot(file, out), s.ReadPermissions.apply(out),
					os.Chtimes(out.Name(), time.Time{}, file.modified))
			})
			if err != nil {
				return err
			}
		}
	}
	s.Put(NewPacked(name, 0, nil))
	return nil
}

func (d *runDir) rename(from, to string) error {
	if err := fscall.Renameat(int(d.dir.Fd()), from, int(d.dir.Fd()), to); err != nil {
		return &fs.PathError{Op: "rename", Path: d.path(to), Err: err}
	}
	return nil
}

// removeDir leaves a directory that is not empty.
func (d *runDir) removeDir(name string) {
	_ = fscall.Unlinkat(int(d.dir.Fd()), name, unix.AT_REMOVEDIR)
}
