package store

import (
	"encoding/binary"
	"io/fs"
	"os"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/fscall"
)

// POSIX ACLs, as Linux keeps them in extended attributes.
const (
	aclAttribute        = "system.posix_acl_access"
	defaultACLAttribute = "system.posix_acl_default"
	aclVersion          = 2
	aclNoID             = 1<<32 - 1

	aclOwner       = 0x01
	aclUser        = 0x02
	aclOwningGroup = 0x04
	aclGroup       = 0x08
	aclMask        = 0x10
	aclOthers      = 0x20
)

type aclEntry struct {
	Tag, Permissions uint16
	ID               uint32
}

type acl []aclEntry

// readACL gives nil where there is none.
func readACL(file *os.File, attribute string) acl {
	// Unlike Fgetxattr, the path serves for a directory that we may enter but not list.
	size, err := fscall.Getxattr(file.Name(), attribute, nil)
	if err != nil {
		return nil
	}
	encoded := make([]byte, size)
	_, _ = fscall.Getxattr(file.Name(), attribute, encoded)
	return decodeACL(string(encoded))
}

func decodeACL(encoded string) acl {
	if len(encoded) < 4 {
		return nil
	}
	entries := make(acl, (len(encoded)-4)/binary.Size(aclEntry{}))
	_, _ = binary.Decode([]byte(encoded[4:]), binary.LittleEndian, entries)
	return entries
}

func (a acl) encode() []byte {
	encoded, _ := binary.Append(binary.LittleEndian.AppendUint32(nil, aclVersion), binary.LittleEndian, a)
	return encoded
}

func (a acl) write(file *os.File, attribute string) error {
	return fscall.Fsetxattr(int(file.Fd()), attribute, a.encode(), 0)
}

// named are the users and groups that it names, each with no more than its right to read.
func (a acl) named() (entries acl) {
	for _, entry := range a {
		if entry.Tag == aclUser || entry.Tag == aclGroup {
			entries = append(entries, aclEntry{entry.Tag, entry.Permissions & 4, entry.ID})
		}
	}
	return entries
}

// without takes all rights from the entries with some tags.
func (a acl) without(tags ...uint16) acl {
	a = slices.Clone(a)
	for i := range a {
		if slices.Contains(tags, a[i].Tag) {
			a[i].Permissions = 0
		}
	}
	return a
}

// inheritedBy gives the ACL of a file that is made with a mode, under this default ACL.
func (a acl) inheritedBy(mode fs.FileMode) acl {
	a = slices.Clone(a)
	for i := range a {
		switch a[i].Tag {
		case aclOwner:
			a[i].Permissions &= uint16(mode >> 6 & 7)
		case aclMask:
			a[i].Permissions &= uint16(mode >> 3 & 7)
		case aclOthers:
			a[i].Permissions &= uint16(mode & 7)
		}
	}
	return a
}
