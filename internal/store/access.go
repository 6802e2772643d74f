package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Access is who may read what a service account records for a user. Neither can alter it.
type Access struct {
	OwnerUID, AdminGID int
}

// grant closes a user's directory to all but the writer, the admin group and the user. What lies below it needs no more.
// Without POSIX ACLs the user stays locked out, which is the safe way to fail.
func (a Access) grant(dir *os.File) error {
	if err := dir.Chown(-1, a.AdminGID); err != nil {
		return err
	}
	const version, noID, readAndSearch = 2, 1<<32 - 1, 5
	acl := binary.LittleEndian.AppendUint32(nil, version)
	for _, entry := range []struct {
		tag, permissions uint16
		id               uint32
	}{{0x01, 7, noID}, {0x02, readAndSearch, uint32(a.OwnerUID)}, {0x04, readAndSearch, noID}, {0x10, readAndSearch, noID}, {0x20, 0, noID}} { // owner, user, group, mask, others
		acl, _ = binary.Append(acl, binary.LittleEndian, entry)
	}
	err := unix.Fsetxattr(int(dir.Fd()), "system.posix_acl_access", acl, 0)
	if errors.Is(err, errors.ErrUnsupported) {
		return dir.Chmod(0o750)
	} else if err != nil {
		return fmt.Errorf("cannot let the job's owner read %s: %w", dir.Name(), err)
	}
	return nil
}
