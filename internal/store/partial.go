package store

import (
	"context"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/filelock"
	"github.com/gpuwrap/gpuwrap/internal/base/fscall"
)

// Partial is a copy in progress, under a name that readers pass over.
// It outlives the process, so that another can finish it.
// Writes append.
type Partial struct {
	*os.File
	run   *runDir
	name  string // once it is whole
	ended bool
}

func partialName(name string) string { return "." + name + ".part" }

// PartialSize is how much of a file has come so far. It creates nothing.
func PartialSize(dir, user, run, name string) int64 {
	if info := lstatIn(dir, user, run, partialName(safeFileName(name))); info != nil {
		return info.Size()
	}
	return 0
}

// Begin starts or takes over the copy of a data file, and waits while another process is at it.
func (in *Inbox) Begin(ctx context.Context, name string) (*Partial, error) {
	name = safeFileName(name)
	file, _, err := filelock.Acquire(ctx, func() (*os.File, error) {
		file, _, err := in.openFile(partialName(name), unix.O_RDWR|unix.O_APPEND|unix.O_CREAT)
		return file, err
	}, nil)
	if err != nil {
		return nil, err
	}
	return &Partial{File: file, run: in.run, name: name}, nil
}

// KeepPrivate closes the copy to all but its owner, if one of these files is.
func (p *Partial) KeepPrivate(likes ...fs.FileInfo) error {
	own, err := p.Stat()
	if err != nil || own.Mode()&0o077 == 0 {
		return err
	}
	for _, like := range likes {
		if like != nil && like.Mode().Perm() != 0 && like.Mode()&0o044 == 0 { // a bucket has no modes
			_ = p.Chmod(0o600) // some file systems have one mode for all files
			return nil
		}
	}
	// An earlier release may have begun it.
	_ = p.Chmod(own.Mode() & fs.FileMode(p.run.fileMode))
	return nil
}

// Publish gives the copy its own name and its source's time, by which readers tell a running job from a killed one.
func (p *Partial) Publish(modified time.Time) error {
	dir := int(p.run.dir.Fd())
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(modified.UnixNano())}
	if err := syncFile(p.File); err != nil { // first, since NFS sets the time when it writes
		return err
	}
	if err := fscall.UtimesNanoAt(dir, partialName(p.name), times, unix.AT_SYMLINK_NOFOLLOW); err != nil &&
		IsJournal(p.name) {
		return &fs.PathError{Op: "set the time of", Path: p.Name(), Err: err}
	}
	if err := fscall.Renameat(dir, partialName(p.name), dir, p.name); err != nil {
		return &fs.PathError{Op: "replace", Path: p.run.path(p.name), Err: err}
	}
	p.ended = true
	return syncFile(p.run.dir)
}

// Discard removes the copy.
func (p *Partial) Discard() {
	p.run.remove(partialName(p.name))
	p.ended = true
}

// Leave keeps an unfinished copy for later, unless it is empty.
func (p *Partial) Leave() {
	if info, err := p.Stat(); !p.ended && err == nil && info.Size() == 0 {
		p.Discard()
	}
	_ = p.Close()
}
