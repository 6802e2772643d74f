package store

import (
	"errors"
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
	Partial bool // what came before the damage was read
}

func (p Problem) String() string {
	reason := strings.ReplaceAll(withoutPath(p.Err).Error(), "\n", ": ")
	if p.Partial {
		return "skipped the rest of " + p.Path + ": " + reason
	}
	return "skipped " + p.Path + ": " + reason
}

// ListRunDirs finds every DIR/<user>/<run_id>. A store that does not exist is empty.
func ListRunDirs(dir string) (runDirs []string, problems []Problem) {
	return listRunDirs(dir, subdirs)
}

// FindRunDirs finds the directories of one run id, without listing any user's other runs.
func FindRunDirs(dir, runID string) []string {
	runDirs, _ := listRunDirs(dir, func(userDir string) ([]string, error) {
		path := filepath.Join(userDir, SafeName(runID))
		if _, err := os.Stat(path); err != nil {
			return nil, err
		}
		return []string{path}, nil
	})
	return runDirs
}

func listRunDirs(dir string, runsOf func(userDir string) ([]string, error)) (runDirs []string, problems []Problem) {
	userDirs, err := subdirs(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		problems = append(problems, Problem{Path: dir, Err: err})
	}
	for _, userDir := range userDirs {
		found, err := runsOf(userDir)
		if err != nil {
			problems = append(problems, Problem{Path: userDir, Err: err})
		}
		runDirs = append(runDirs, found...)
	}
	return runDirs, problems
}

func subdirs(dir string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		isDir := entry.IsDir()
		if entry.Type() == fs.ModeSymlink {
			info, err := os.Stat(path)
			isDir = err == nil && info.IsDir()
		}
		if isDir && entry.Name() != "lost+found" {
			paths = append(paths, path)
		}
	}
	return paths, err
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
