package share

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// layout is part of a table's name. Raise it when header or slot changes.
	layout    = 1
	slotBytes = 4096
	maxSlots  = 256
	// tableBytes is sparse: only the header and the slots in use take memory.
	tableBytes = (1 + maxSlots) * slotBytes
	// A table can be removed between the open and the lock.
	joinTries = 4
)

// places are tried in order.
var places = []string{"/dev/shm", "/tmp"}

var errNotOurs = errors.New("the file is not this user's alone")

// table is the memory that a group's recorders share: a file that only their user can open.
// Each member locks the byte at its number, and the kernel drops that lock when the member dies.
type table struct {
	path   string
	fd     int
	memory []byte
	member member
}

// member numbers a recorder within its table. It is never 0.
type member uint16

type header struct {
	joined atomic.Uint64
	names  [maxSlots]atomic.Uint64
}

// join returns nil if no place will hold a table.
func join(group string) *table {
	prefix := fmt.Sprintf("gpuwrap-cards-%d-", os.Geteuid())
	name := fmt.Sprintf("%s%016x-", prefix, hashOf(fmt.Sprint(layout, unsafe.Sizeof(slot{}), group)))
	for _, place := range places {
		for range joinTries {
			t, err := openIn(place, prefix, name)
			if err != nil {
				continue
			}
			if t.enter() == nil {
				return t
			}
			t.leave()
		}
	}
	return nil
}

// hashOf is never 0.
func hashOf(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.LittleEndian.Uint64(sum[:]) | 1
}

// openIn finds the group's table, or makes it under the first number that no other user has taken.
// It also removes the tables that this user's killed jobs left.
func openIn(place, prefix, name string) (*table, error) {
	entries, _ := os.ReadDir(place)
	for _, entry := range entries {
		path := filepath.Join(place, entry.Name())
		if strings.HasPrefix(entry.Name(), name) {
			if t, err := openOwn(path); err == nil {
				return t, nil
			}
		} else if strings.HasPrefix(entry.Name(), prefix) {
			if t, err := openOwn(path); err == nil {
				t.leave()
			}
		}
	}
	for number := 0; ; number++ {
		path := filepath.Join(place, fmt.Sprint(name, number))
		fd, err := unix.Open(path, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if !errors.Is(err, unix.EEXIST) {
			return &table{path: path, fd: fd}, err
		}
		if t, err := openOwn(path); !errors.Is(err, errNotOurs) {
			return t, err
		}
	}
}

func openOwn(path string) (*table, error) {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return nil, err
	}
	if !isPrivate(&stat) {
		return nil, errNotOurs
	}
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	return &table{path: path, fd: fd}, err
}

// isPrivate also refuses a file that was removed, and a link that another user made to one of ours.
func isPrivate(stat *unix.Stat_t) bool {
	return stat.Mode&(unix.S_IFMT|0o077) == unix.S_IFREG && int(stat.Uid) == os.Geteuid() && stat.Nlink == 1
}

func (t *table) isInPlace() bool {
	var stat unix.Stat_t
	return unix.Fstat(t.fd, &stat) == nil && isPrivate(&stat)
}

// enter locks byte 0 too, which keeps the file from being removed.
func (t *table) enter() (err error) {
	if err := t.lock(unix.F_RDLCK, 0, 1); err != nil {
		return err
	}
	if !t.isInPlace() {
		return errNotOurs
	}
	if err := errors.Join(unix.Ftruncate(t.fd, tableBytes), t.allocate(0)); err != nil {
		return err
	}
	t.memory, err = unix.Mmap(t.fd, 0, tableBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	for t.member == 0 {
		t.member = member(t.header().joined.Add(1))
	}
	return t.lock(unix.F_RDLCK, int64(t.member), 1)
}

// allocate comes before any touch of a page, which on a full file system would raise SIGBUS.
func (t *table) allocate(offset int) error { return unix.Fallocate(t.fd, 0, int64(offset), slotBytes) }

// lock never waits. A length of 0 reaches to the end.
func (t *table) lock(kind int16, start, length int64) error {
	lock := unix.Flock_t{Type: kind, Whence: io.SeekStart, Start: start, Len: length}
	return unix.FcntlFlock(uintptr(t.fd), unix.F_OFD_SETLK, &lock)
}

// isAlive is about another member.
func (t *table) isAlive(other member) bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart, Start: int64(other), Len: 1}
	return other != 0 && unix.FcntlFlock(uintptr(t.fd), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

// leave removes the file if it has no other member. The memory stays mapped, for a driver call that returns late.
func (t *table) leave() {
	_ = t.lock(unix.F_UNLCK, 0, 0)
	if t.lock(unix.F_WRLCK, 0, 1) == nil && t.isInPlace() {
		_ = unix.Unlink(t.path)
	}
	_ = t.lock(unix.F_UNLCK, 0, 0) // the mapping would keep it
	_ = unix.Close(t.fd)
}

func (t *table) header() *header { return (*header)(unsafe.Pointer(&t.memory[0])) }

// slotNamed gives every member the same slot for a name. It is nil if there is no room.
func (t *table) slotNamed(name string) *slot {
	hash := hashOf(name)
	for i := range maxSlots {
		entry, offset := &t.header().names[i], (1+i)*slotBytes
		if !entry.CompareAndSwap(0, hash) && entry.Load() != hash {
			continue
		}
		if t.allocate(offset) != nil {
			return nil
		}
		return (*slot)(unsafe.Pointer(&t.memory[offset]))
	}
	return nil
}
