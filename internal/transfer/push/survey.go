package push

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// runDir is a USER/RUN of the store.
type runDir struct {
	key      string
	files    []dataFile
	unsafe   []string // the paths of what only has the name of a data file
	modified time.Time
}

type dataFile struct {
	key    string
	info   fs.FileInfo
	packed bool
}

// survey lists the store. Other users may write there, so it follows no link.
func (s *pass) survey() (runs []runDir, err error) {
	users, err := s.readDir(".")
	if err != nil {
		return nil, fmt.Errorf("cannot list the store: %w", err)
	}
	for _, user := range s.subdirs(".", users) {
		var own []runDir
		for _, key := range s.subdirs(user, s.list(user)) {
			own = append(own, s.surveyRun(key))
		}
		runs = append(runs, s.addPacked(user, own)...)
	}
	return runs, nil
}

func (s *pass) surveyRun(key string) runDir {
	run := runDir{key: key}
	for _, info := range s.list(key) {
		switch file := path.Join(key, info.Name()); {
		case !store.IsDataFile(file):
		case info.Name()[0] == '.' || !s.usable(file, info, info.Mode().IsRegular()):
			run.unsafe = append(run.unsafe, s.path(file))
		default:
			run.files = append(run.files, dataFile{key: file, info: info})
			if info.ModTime().After(run.modified) {
				run.modified = info.ModTime()
			}
		}
	}
	return run
}

func (s *pass) subdirs(parent string, infos []fs.FileInfo) (keys []string) {
	for _, info := range infos {
		name := info.Name()
		if key := path.Join(parent, name); name[0] != '.' && name != "lost+found" && !store.IsCompactedDir(name) &&
			!info.Mode().IsRegular() && s.usable(key, info, info.IsDir()) {
			keys = append(keys, key)
		}
	}
	return keys
}

// usable warns of what a reader of this store might have used, and a push does not.
func (s *pass) usable(key string, info fs.FileInfo, rightType bool) bool {
	switch {
	case info.Mode().Type() == fs.ModeSymlink:
		s.skip(key, "it is a link, and may lead outside the store")
	case !utf8.ValidString(key):
		s.skip(key, "its name is not UTF-8")
	case !rightType && store.IsDataFile(key):
		s.skip(key, "it is not a regular file")
	default:
		return rightType
	}
	return false
}

func (s *pass) skip(key, reason string) { s.warn(key, "skipped "+text.Printable(key)+": "+reason) }

func (s *pass) list(key string) []fs.FileInfo {
	infos, err := s.readDir(key)
	switch {
	case err == nil || errors.Is(err, fs.ErrNotExist):
	case errors.Is(err, fs.ErrPermission): // other users may keep their runs private
		s.skip(key, "permission denied")
	default:
		s.fail(key, err)
	}
	return infos
}

func (s *pass) readDir(key string) ([]fs.FileInfo, error) {
	dir, err := s.root.OpenFile(key, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	return dir.Readdir(0)
}
