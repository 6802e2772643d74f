package store

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// maxRepacks is how often a reader follows files from one pack to the next before it takes a pack for lost.
const maxRepacks = 20

// scanPacked reads the footers of the files that were compacted from some run directories.
func scanPacked(runDirs, skip []string) (files []*File, problems []Problem) {
	byUser := map[string][]string{}
	for _, runDir := range runDirs {
		byUser[filepath.Dir(runDir)] = append(byUser[filepath.Dir(runDir)], runDir)
	}
	for userDir, runDirs := range byUser {
		found, failed := scanManifest(userDir, runDirs, skip)
		for range maxRepacks {
			if !slices.ContainsFunc(failed, func(p Problem) bool {
				return errors.Is(p.Err, errPackGone) || errors.Is(p.Err, ErrChanged)
			}) {
				break
			}
			before := failed
			found, failed = scanManifest(userDir, runDirs, skip)
			if slices.Equal(before, failed) {
				break
			}
		}
		files, problems = append(files, found...), append(problems, failed...)
	}
	return files, problems
}

func scanManifest(userDir string, runDirs, skip []string) (files []*File, problems []Problem) {
	names := make([]string, len(runDirs))
	for i, runDir := range runDirs {
		names[i] = filepath.Base(runDir)
	}
	manifest, err := OpenManifest(userDir)
	entries, decodeErr := manifest.Named(names...)
	err = cmp.Or(err, decodeErr)
	var wanted []packEntry
	for _, packed := range entries {
		runDir := filepath.Join(userDir, packed.Name)
		for _, file := range packed.Files {
			if !slices.Contains(skip, filepath.Join(runDir, file.Name)) {
				wanted = append(wanted, packEntry{runDir, file})
			}
		}
	}
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		for _, runDir := range runDirs { // any of them may have more files there
			problems = append(problems, Problem{Path: filepath.Join(userDir, ManifestName), Err: err, Run: runDir})
		}
	}
	for i, read := range inParallel(wanted, func(e packEntry) (*File, error) {
		return readPacked(e.Run, e.PackedFile)
	}) {
		if read.err == nil {
			files = append(files, read.value)
		} else {
			problems = append(problems,
				Problem{Path: filepath.Join(userDir, wanted[i].Pack), Err: read.err, Run: wanted[i].Run})
		}
	}
	return files, problems
}

// takePacked learns how the recordings ended that were compacted between two polls.
func (f *Follower) takePacked() (found bool) {
	files, _ := scanPacked(f.dirs, nil)
	slices.SortStableFunc(files, func(a, b *File) int { return a.Number - b.Number })
	for _, file := range files {
		stem := file.Packed.Name[:max(0, strings.LastIndexByte(file.Packed.Name, '-'))]
		if f.byStem[stem] == nil {
			f.byStem[stem] = &Followed{}
			f.all = append(f.all, f.byStem[stem])
		}
		if r := f.byStem[stem]; !r.unwanted {
			f.takeFacts(r, &file.Facts)
			r.LastAt, r.Problem, r.packed = max(r.LastAt, file.Totals.LastAt), nil, true
		}
	}
	return len(files) > 0
}
