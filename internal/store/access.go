package store

import (
	"errors"
	"fmt"
	"os"
)

// Access is who may read what a service account records for a user. Neither can alter it.
type Access struct {
	OwnerUID, AdminGID int
}

// grant closes a user's directory to all but the writer, the admin group and the user.
// What lies below it needs no more.
// Without POSIX ACLs the user stays locked out, which is the safe way to fail.
func (a Access) grant(dir *os.File) error {
	if err := dir.Chown(-1, a.AdminGID); err != nil {
		return err
	}
	const readAndSearch = 5
	err := acl{
		{aclOwner, 7, aclNoID},
		{aclUser, readAndSearch, uint32(a.OwnerUID)},
		{aclOwningGroup, readAndSearch, aclNoID},
		{aclMask, readAndSearch, aclNoID},
		{aclOthers, 0, aclNoID},
	}.write(dir, aclAttribute)
	if errors.Is(err, errors.ErrUnsupported) {
		return dir.Chmod(0o750)
	} else if err != nil {
		return fmt.Errorf("cannot let the job's owner read %s: %w", dir.Name(), err)
	}
	return nil
}
