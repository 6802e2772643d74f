package store

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/fscall"
)

// deletedName lists, in a user's directory, the files that were deleted by age,
// so that a pull does not bring them back.
const deletedName = "_deleted.list"

// IsNoRoom reports whether an error is that of a full disk or quota.
func IsNoRoom(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// SegmentKey is the same for a journal, its sealed file and its place in a pack.
func SegmentKey(run, name string) string {
	return path.Join(SafeName(run), segmentOf(name))
}

// Deleted gives the SegmentKey of each of a user's files that was deleted by age.
func Deleted(dir, user string) map[string]bool {
	in, _, err := openRegular(filepath.Join(dir, SafeName(user), deletedName))
	if err != nil {
		return nil
	}
	defer func() { _ = in.Close() }()
	data, _ := io.ReadAll(in)
	keys := map[string]bool{}
	for _, key := range strings.Fields(string(data)) {
		keys[key] = true
	}
	return keys
}

// NoteDeleted adds to what Deleted gives.
func (s *LockedUserDir) NoteDeleted(keys []string) error {
	list, err := s.dir.open(deletedName, unix.O_CREAT)
	if err != nil {
		return err
	}
	_, err = list.WriteString("\n" + strings.Join(keys, "\n")) // the last line may have been cut short
	return errors.Join(err, syncFile(list), list.Close())
}

// CommitDeletion is Commit for a manifest that has only lost files. It needs no room on the disk.
func (s *LockedUserDir) CommitDeletion() error {
	err := s.Commit()
	if !IsNoRoom(err) {
		return err
	}
	// The packs go first. If we are killed now, the next writer drops their files from the manifest.
	if err := s.removeObsolete(); err != nil {
		return err
	}
	s.RemoveStaleSummaries()
	err = s.Commit()
	if !IsNoRoom(err) {
		return err
	}
	return s.overwriteManifest()
}

// overwriteManifest reuses the old one's blocks. Its checksum tells a reader or a later writer that sees it half done.
func (s *LockedUserDir) overwriteManifest() error {
	var encoded bytes.Buffer
	if err := s.writeManifest(&encoded); err != nil {
		return err
	}
	if err := s.dir.rename(index1Name, ManifestName); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	fd, err := fscall.Openat(int(s.dir.dir.Fd()), ManifestName, unix.O_WRONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: s.dir.path(ManifestName), Err: err}
	}
	manifest := os.NewFile(uintptr(fd), s.dir.path(ManifestName))
	_, err = manifest.Write(encoded.Bytes())
	if err == nil {
		err = manifest.Truncate(int64(encoded.Len()))
	}
	return errors.Join(err, syncFile(manifest), manifest.Close())
}

// IsNearlyAll reports whether deleting so many of a store's finished runs needs a confirmation.
func IsNearlyAll(deleted, all int) bool { return deleted > 0 && 10*deleted >= 8*all }
