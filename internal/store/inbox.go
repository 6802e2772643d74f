package store

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/fscall"
)

// longestFileName leaves room for the marks of a partial copy within a file system's 255 bytes.
const longestFileName = 240

// IsDataFile reports whether readers take a file of this name for part of a recording.
func IsDataFile(name string) bool { return IsJournal(name) || strings.HasSuffix(name, parquetSuffix) }

// IsJournal reports whether a data file may still grow.
func IsJournal(name string) bool { return strings.HasSuffix(name, journalSuffix) }

// SealedName is the name that a journal has once it is sealed.
func SealedName(journal string) string { return sealedPath(journal) }

// JournalNames are the names that a sealed file may have had: today's, and the first release's.
func JournalNames(sealed string) [2]string {
	dir, name := filepath.Split(strings.TrimSuffix(sealed, parquetSuffix) + journalSuffix)
	return [2]string{dir + skipPrefix + name, dir + name}
}

// safeFileName keeps the names that recorders give, and makes any other one a plain path element.
func safeFileName(name string) string {
	suffix := filepath.Ext(name)
	stem := strings.TrimSuffix(name, suffix)
	unsafe := func(r rune) bool { return SafeName("a"+string(r)) != "a"+string(r) }
	if stem != "" && len(name) <= longestFileName && stem[0] != '.' && stem[0] != '-' &&
		!strings.ContainsFunc(name, unsafe) {
		return name
	}
	return SafeName(stem) + suffix
}

// Describe reads what a data file says about itself, wherever it lies.
func Describe(name string, in io.ReaderAt, size int64) (*Footer, error) {
	if !IsJournal(name) {
		return readFooter(in, size)
	}
	contents, err := readJournal(in, size, noLimit, nil)
	if err != nil {
		return nil, err
	}
	return &contents.Footer, nil
}

// Held describes a store's own copy of another store's file, or is nil. It creates nothing.
func Held(dir, user, run, name string) fs.FileInfo {
	return lstatIn(dir, user, run, safeFileName(name))
}

// HeldJournal is Held for the journal that a sealed file replaces.
func HeldJournal(dir, user, run, sealed string) fs.FileInfo {
	names := JournalNames(sealed)
	return cmp.Or(Held(dir, user, run, names[0]), Held(dir, user, run, names[1]))
}

func lstatIn(dir, user, run, name string) fs.FileInfo {
	info, err := os.Lstat(filepath.Join(dir, SafeName(user), SafeName(run), name))
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	return info
}

// Inbox is a run's directory, open for files from another store. No name can lead out of it.
type Inbox struct{ run *runDir }

// OpenInbox creates what is missing, and follows no link below dir.
func OpenInbox(dir, user, run string) (*Inbox, error) {
	opened, err := place{root: dir}.openRun(user, run)
	if err != nil {
		return nil, err
	}
	return &Inbox{opened}, nil
}

// Close leaves the directory, even if it is empty: a recorder may be about to write there.
func (in *Inbox) Close() { in.run.close() }

// Open reads a data file that is already here.
func (in *Inbox) Open(name string) (*os.File, fs.FileInfo, error) {
	return in.openFile(safeFileName(name), unix.O_RDONLY)
}

func (in *Inbox) openFile(name string, flags int) (*os.File, fs.FileInfo, error) {
	path := in.run.path(name)
	fd, err := fscall.Openat(int(in.run.dir.Fd()), name,
		flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, in.run.fileMode)
	if errors.Is(err, unix.ELOOP) {
		return nil, nil, errors.New(path + " is a link; remove it")
	} else if err != nil {
		return nil, nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	file := os.NewFile(uintptr(fd), path)
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New(path + " is not a regular file; remove it")
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

// IsAlso reports whether another directory is this very one, by whether sees finds a file that was just made here.
func (in *Inbox) IsAlso(sees func(name string) bool) (bool, error) {
	file, name, err := in.run.createTemp()
	if err != nil {
		return false, err
	}
	defer in.run.remove(name)
	if err := file.Close(); err != nil {
		return false, err
	}
	return sees(name), nil
}

// DropJournal removes the journal that a sealed file replaces, and any partial copy of it.
func (in *Inbox) DropJournal(sealed string) {
	for _, journal := range JournalNames(sealed) {
		name := safeFileName(journal)
		in.run.remove(name)
		in.run.remove(partialName(name))
	}
}
