package store

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// mostRepacks is how often a reader follows files from one pack to the next before it takes a pack for lost.
const mostRepacks = 20

// scanPacked reads the footers of the files that were compacted from some run directories.
func scanPacked(runDirs, skip []string) (files []*File, problems []Problem) {
	byUser := map[string][]string{}
	for _, runDir := range runDirs {
		byUser[filepath.Dir(runDir)] = append(byUser[filepath.Dir(runDir)], runDir)
	}
	for userDir, runDirs := range byUser {
		found, failed := scanIndex(userDir, runDirs, skip)
		for range mostRepacks {
			if !slices.ContainsFunc(failed, func(p Problem) bool { return errors.Is(p.Err, errPackGone) || errors.Is(p.Err, ErrChanged) }) {
				break
			}
			before := failed
			if found, failed = scanIndex(userDir, runDirs, skip); slices.Equal(before, failed) {
				break
			}
		}
		files, problems = append(files, found...), append(problems, failed...)
	}
	return files, problems
}

func scanIndex(userDir string, runDirs, skip []string) (files []*File, problems []Problem) {
	index, err := OpenIndex(userDir)
	if err == nil {
		defer index.Close()
	}
	var wanted []packEntry
	for i := 0; index != nil && err == nil && i < len(runDirs); i++ {
		var packed []*Packed
		if packed, err = index.Named(filepath.Base(runDirs[i])); len(packed) == 0 {
			continue
		}
		for _, file := range packed[0].Files {
			if !slices.Contains(skip, filepath.Join(runDirs[i], file.Name)) {
				wanted = append(wanted, packEntry{runDirs[i], file})
			}
		}
	}
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		for _, runDir := range runDirs { // any of them may have more files there
			problems = append(problems, Problem{Path: filepath.Join(userDir, IndexName), Err: err, Run: runDir})
		}
	}
	for i, read := range inParallel(wanted, func(e packEntry) (*File, error) { return readPacked(e.Run, e.PackedFile) }) {
		if read.err == nil {
			files = append(files, read.value)
		} else {
			problems = append(problems, Problem{Path: filepath.Join(userDir, wanted[i].Pack), Err: read.err, Run: wanted[i].Run})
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
