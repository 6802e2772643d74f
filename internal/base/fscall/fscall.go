// Package fscall has the file-system calls that package os lacks. Like those of os, each is repeated if a signal
// interrupts it: FUSE, CIFS and Lustre give EINTR whatever the handler asks for, and Go signals its own threads.
package fscall

import (
	"errors"

	"golang.org/x/sys/unix"
)

func result(call func() (int, error)) (int, error) {
	for {
		if value, err := call(); !errors.Is(err, unix.EINTR) {
			return value, err
		}
	}
}

func do(call func() error) error {
	_, err := result(func() (int, error) { return 0, call() })
	return err
}

// Openat is openat(2).
func Openat(dir int, name string, flags int, mode uint32) (fd int, err error) {
	return result(func() (int, error) { return unix.Openat(dir, name, flags, mode) })
}

// Mkdirat is mkdirat(2).
func Mkdirat(dir int, name string, mode uint32) error {
	return do(func() error { return unix.Mkdirat(dir, name, mode) })
}

// Renameat is renameat(2).
func Renameat(fromDir int, from string, toDir int, to string) error {
	return do(func() error { return unix.Renameat(fromDir, from, toDir, to) })
}

// Unlinkat is unlinkat(2).
func Unlinkat(dir int, name string, flags int) error {
	return do(func() error { return unix.Unlinkat(dir, name, flags) })
}

// UtimesNanoAt is utimensat(2).
func UtimesNanoAt(dir int, name string, times []unix.Timespec, flags int) error {
	return do(func() error { return unix.UtimesNanoAt(dir, name, times, flags) })
}

// Fstat is fstat(2).
func Fstat(fd int, stat *unix.Stat_t) error { return do(func() error { return unix.Fstat(fd, stat) }) }

// Flock is flock(2).
func Flock(fd, how int) error { return do(func() error { return unix.Flock(fd, how) }) }

// Getxattr is getxattr(2).
func Getxattr(path, attribute string, into []byte) (size int, err error) {
	return result(func() (int, error) { return unix.Getxattr(path, attribute, into) })
}

// Lgetxattr is lgetxattr(2).
func Lgetxattr(path, attribute string, into []byte) (size int, err error) {
	return result(func() (int, error) { return unix.Lgetxattr(path, attribute, into) })
}

// Fsetxattr is fsetxattr(2).
func Fsetxattr(fd int, attribute string, value []byte, flags int) error {
	return do(func() error { return unix.Fsetxattr(fd, attribute, value, flags) })
}

// Fremovexattr is fremovexattr(2).
func Fremovexattr(fd int, attribute string) error {
	return do(func() error { return unix.Fremovexattr(fd, attribute) })
}
