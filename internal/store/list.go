package store

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Problem is a file or directory that a reader had to skip, wholly or in part.
type Problem struct {
	Path    string
	Err     error
	Partial bool   // what came before the damage was read
	Run     string // the directory of the run that it bears on, if Path is a pack
}

// RunDir is the directory of the run that a file's problem bears on.
func (p Problem) RunDir() string { return cmp.Or(p.Run, filepath.Dir(p.Path)) }

// IsRepaired reports whether the reader made up for the damage, and has all of the file.
func (p Problem) IsRepaired() bool {
	return errors.Is(p.Err, errRestored) || errors.Is(p.Err, errRecounted)
}

func (p Problem) String() string {
	reason := strings.ReplaceAll(withoutPath(p.Err).Error(), "\n", ": ")
	if p.IsRepaired() {
		return p.Path + ": " + reason
	}
	if p.Partial {
		return "skipped the rest of " + p.Path + ": " + reason
	}
	return "skipped " + p.Path + ": " + reason
}

// UserDirs finds every DIR/<user>. A store that does not exist is empty.
func UserDirs(dir string) (userDirs []string, problems []Problem) {
	names, err := subdirs(dir, "")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		problems = append(problems, Problem{Path: dir, Err: err})
	}
	for _, name := range names {
		userDirs = append(userDirs, filepath.Join(dir, name))
	}
	return userDirs, problems
}

// LooseRuns names the directories of a user's runs that have not been compacted, and end in a suffix.
// It says too whether any have been compacted.
func LooseRuns(userDir, suffix string) (names []string, hasPacks bool, err error) {
	all, err := subdirs(userDir, suffix)
	names = slices.DeleteFunc(all, IsCompactedDir)
	return names, len(names) < len(all), err
}

// ListRunDirs finds every DIR/<user>/<run_id> that has not been compacted.
func ListRunDirs(dir string) (runDirs []string, problems []Problem) {
	userDirs, problems := UserDirs(dir)
	for _, userDir := range userDirs {
		names, _, err := LooseRuns(userDir, "")
		if err != nil {
			problems = append(problems, Problem{Path: userDir, Err: err})
		}
		for _, name := range names {
			runDirs = append(runDirs, filepath.Join(userDir, name))
		}
	}
	return runDirs, problems
}

// subdirs is in order of name. It keeps nothing of the names without the suffix, since there may be a great many.
func subdirs(dir, suffix string) (names []string, err error) {
	opened, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = opened.Close() }()
	for {
		entries, err := opened.ReadDir(4096)
		for _, entry := range entries {
			if !strings.HasSuffix(entry.Name(), suffix) || entry.Name() == "lost+found" {
				continue
			}
			isDir := entry.IsDir()
			if entry.Type() == fs.ModeSymlink {
				info, err := os.Stat(filepath.Join(dir, entry.Name()))
				isDir = err == nil && info.IsDir()
			}
			if isDir {
				names = append(names, entry.Name())
			}
		}
		if err != nil {
			slices.Sort(names)
			if errors.Is(err, io.EOF) {
				err = nil
			}
			return names, err
		}
	}
}

// oneReadEntries is how many names surely fit one read of a directory.
const oneReadEntries = 32

// dataFiles lists a run's journals and sealed files.
func dataFiles(runDir string) ([]string, error) {
	entries, err := os.ReadDir(runDir)
	if err == nil && len(entries) > oneReadEntries {
		// A seal between two reads of a long listing can hide both of its names, but not twice.
		var again []fs.DirEntry
		again, err = os.ReadDir(runDir)
		entries = append(entries, again...)
	}
	var paths []string
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, parquetSuffix) || strings.HasSuffix(name, journalSuffix) {
			paths = append(paths, filepath.Join(runDir, name))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths), err
}

// openRegular refuses anything but a file with contents. A FIFO would block for ever.
func openRegular(path string) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		err = errors.New("it is not a regular file")
	case info.Size() == 0:
		err = errors.New("it is empty")
	default:
		return file, info, nil
	}
	_ = file.Close()
	return nil, nil, err
}
