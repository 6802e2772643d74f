package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/base/fscall"
)

// ReadPermissions is who may read a file besides its owner, once they may enter the user's directory.
// Only files with one permissions may share a pack and a manifest.
type ReadPermissions struct {
	mode fs.FileMode // the group's and others' right to read
	gid  int         // -1 where it makes no difference
	acl  string
}

func aclOf(path string) string {
	size, err := fscall.Lgetxattr(path, aclAttribute, nil)
	if err != nil {
		return ""
	}
	acl := make([]byte, size)
	_, _ = fscall.Lgetxattr(path, aclAttribute, acl)
	return string(acl)
}

func ownerOf(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

// permissionsOf takes the mode of the directory between the file and the user's.
func permissionsOf(path string, info fs.FileInfo, dirMode fs.FileMode) ReadPermissions {
	a := ReadPermissions{mode: info.Mode() & dirMode & (dirMode << 2) & 0o044, gid: -1, acl: aclOf(path)}
	if a.mode == 0 {
		a.acl = ""
	} else if a.mode != 0o044 || a.acl != "" {
		_, a.gid = ownerOf(info)
	}
	return a
}

// usualPermissions is that of a run that is recorded in a user's directory now.
func usualPermissions(userDir *os.File) ReadPermissions {
	if isGate(userDir) {
		return ReadPermissions{mode: 0o044, gid: -1}
	}
	s, usual := sharingOf(userDir), ReadPermissions{gid: -1}
	if s.withGroup {
		usual.mode, usual.gid = 0o040, s.gid
	} else {
		s.defaults = s.defaults.without(aclOwningGroup)
	}
	if len(s.defaults.named()) > 0 {
		usual.mode, usual.acl = 0o040, string(s.defaults.inheritedBy(0o640).encode())
	}
	return usual
}

// narrowedTo gives the usual permissions for one that includes it, such as the all that an earlier release allowed.
func (a ReadPermissions) narrowedTo(usual ReadPermissions) ReadPermissions {
	sameGroup := usual.gid < 0 || usual.gid == a.gid
	sameNames := slices.Equal(decodeACL(a.acl).named(), decodeACL(usual.acl).named())
	if usual.mode == 0 || a.mode&0o004 != 0 && (usual.mode == 0o040 || a.acl == "") ||
		a.mode == usual.mode && sameGroup && sameNames {
		return usual
	}
	return a
}

func (a ReadPermissions) apply(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if _, gid := ownerOf(info); a.gid >= 0 && a.gid != gid {
		err = file.Chown(-1, a.gid)
	}
	if a.acl == "" {
		_ = fscall.Fremovexattr(int(file.Fd()), aclAttribute) // an inherited one, if there is any
	} else {
		err = errors.Join(err, fscall.Fsetxattr(int(file.Fd()), aclAttribute, []byte(a.acl), 0))
	}
	// Some file systems have one mode for all files, and refuse chmod.
	if info, statErr := file.Stat(); statErr != nil || info.Mode()&0o044 != a.mode {
		err = errors.Join(err, file.Chmod(0o600|a.mode))
	}
	if err != nil {
		return fmt.Errorf("cannot give a new file the permissions of the runs in it: %w", err)
	}
	return nil
}

// IsOwn reports whether files that this process makes in a directory get the directory's owner.
func IsOwn(dir string) bool {
	opened, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer func() { _ = opened.Close() }()
	return checkOwner(opened) == nil
}

// CopyPermissions gives a new, private file the owner, group, ACL and mode of the one that it is to replace.
// If the group or the ACL cannot be kept, it stays private.
func CopyPermissions(to *os.File, path string, from fs.FileInfo) {
	uid, gid := ownerOf(from)
	_ = to.Chown(uid, -1) // only root can
	if to.Chown(-1, gid) != nil {
		return
	}
	if encoded := aclOf(path); encoded != "" {
		_ = fscall.Fsetxattr(int(to.Fd()), aclAttribute, []byte(encoded), 0) // which sets the mode too
		return
	}
	_ = fscall.Fremovexattr(int(to.Fd()), aclAttribute) // an inherited one, if there is any
	_ = to.Chmod(from.Mode().Perm())
}
