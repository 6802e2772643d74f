package atomicfile

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/fscall"
)

// OpenOwn opens a file that this user wrote, in a directory where others could have planted one.
func OpenOwn(path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if fscall.Fstat(int(file.Fd()), &stat) != nil || stat.Nlink != 1 || !isOursAt(filepath.Dir(path), stat.Uid) {
		_ = file.Close()
		return nil, fmt.Errorf("%s is not this user's own file; remove it", path)
	}
	return file, nil
}

func isOursAt(path string, uid uint32) bool {
	dir, err := os.OpenFile(path, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer func() { _ = dir.Close() }()
	return IsOurs(dir, uid)
}

// IsOurs says whether an owner stands for this user in a directory.
// Some file systems map owners (root squash, SMB), and there a new file shows what we become.
func IsOurs(dir *os.File, uid uint32) bool {
	if int(uid) == os.Geteuid() {
		return true
	}
	file, name, err := CreateTemp(dir, 0o600)
	if err != nil {
		return false
	}
	var stat unix.Stat_t
	err = fscall.Fstat(int(file.Fd()), &stat)
	_ = file.Close()
	_ = fscall.Unlinkat(int(dir.Fd()), name, 0)
	return err == nil && stat.Uid == uid
}
