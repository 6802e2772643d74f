package store

import (
	"io/fs"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// The modes of new directories. A file's is its directory's, without the right to search.
const (
	privateMode = 0o700
	sharedMode  = 0o750
	// gatedMode is for what lies below a directory that itself decides who may read, as in a site's store.
	gatedMode = 0o755
)

// MakeRoot makes a store and its missing parents, for their owner alone.
// A store that users share is the admin's to make.
func MakeRoot(dir string) error { return os.MkdirAll(dir, privateMode) }

// sharing is who else may read what is made in a directory.
// Only its setgid bit and its default ACL say so, never the umask.
type sharing struct {
	withGroup bool
	gid       int
	defaults  acl
}

func sharingOf(dir *os.File) sharing {
	info, err := dir.Stat()
	if err != nil {
		return sharing{}
	}
	_, gid := ownerOf(info)
	withGroup := info.Mode()&fs.ModeSetgid != 0 && info.Mode()&0o040 != 0
	return sharing{withGroup: withGroup, gid: gid, defaults: readACL(dir, defaultACLAttribute)}
}

// unmaskGroup lets the group's rights through this process's umask. A chmod afterwards will not do:
// it clears a directory's setgid bit, unless the owner is in that group.
var unmaskGroup = sync.OnceFunc(func() { unix.Umask(unix.Umask(0o077) &^ sharedMode) })

// dirMode is the mode to make a directory with.
func (s sharing) dirMode() uint32 {
	if s.withGroup {
		unmaskGroup()
	} else if len(s.defaults.named()) == 0 {
		return privateMode
	}
	return sharedMode
}

// restrict closes one of our directories to those whom nobody chose. That is all others, as earlier releases left it,
// and the owner's own group, which setfacl copies into a default ACL unasked. Some file systems refuse.
func restrict(dir *os.File, isNew bool) {
	info, err := dir.Stat()
	if err != nil || info.Mode()&0o002 != 0 { // we never made one that all can write
		return
	}
	s, mode := sharingOf(dir), info.Mode()
	isOpen := mode&0o007 != 0
	if s.withGroup {
		if isOpen && keepsSetgid(s.gid) {
			_ = dir.Chmod(mode &^ 0o007)
		}
		return
	}
	if narrowed := s.defaults.without(aclOwningGroup, aclOthers); !slices.Equal(narrowed, s.defaults) {
		_ = narrowed.write(dir, defaultACLAttribute)
	}
	access := readACL(dir, aclAttribute)
	switch {
	case access != nil && (isOpen || isNew):
		_ = access.without(aclOwningGroup, aclOthers).write(dir, aclAttribute)
	case access == nil && isOpen:
		_ = dir.Chmod(mode &^ 0o077)
	}
}

// closeToOwnGroup undoes what a umask such as 027 gave an earlier release's directory.
func closeToOwnGroup(dir *os.File) {
	info, err := dir.Stat()
	if err != nil || info.Mode()&(fs.ModeSetgid|0o077) != 0o050 {
		return
	}
	if _, gid := ownerOf(info); gid == os.Getegid() && readACL(dir, aclAttribute) == nil {
		_ = dir.Chmod(privateMode)
	}
}

func keepsSetgid(gid int) bool {
	groups, _ := os.Getgroups()
	return os.Geteuid() == 0 || os.Getegid() == gid || slices.Contains(groups, gid)
}

// isGate reports whether a user's directory lets in readers to whom its files do not inherit access, as the hooks' do.
func isGate(dir *os.File) bool {
	info, err := dir.Stat()
	if err != nil || info.Mode()&0o047 != 0o040 {
		return false
	}
	s, access := sharingOf(dir), readACL(dir, aclAttribute)
	if access == nil {
		return !s.withGroup
	}
	inherited := s.defaults.named()
	return slices.ContainsFunc(access.named(), func(entry aclEntry) bool { return !slices.Contains(inherited, entry) })
}

// IsPrivate reports whether a user's directory is closed to this process.
func IsPrivate(userDir string) bool {
	dir, err := os.Open(userDir)
	if err == nil {
		_ = dir.Close()
	}
	return os.IsPermission(err)
}
