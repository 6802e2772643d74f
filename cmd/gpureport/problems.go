package main

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// tellOfProblems warns of each file that was skipped. That other users keep their runs private is no fault, and
// takes one line. With wholeStore, the answer would have covered every user.
func tellOfProblems(catalog *runs.Catalog, wholeStore bool) {
	own, private := store.SafeName(catalog.User), map[string]bool{}
	for _, problem := range catalog.Problems() {
		user := userOf(problem.Path, catalog.Dirs)
		if errors.Is(problem.Err, fs.ErrPermission) && user != "" && user != own {
			private[user] = true
		} else {
			warn(problem.String())
		}
	}
	for i := 0; wholeStore && i < len(catalog.Dirs); i++ {
		userDirs, _ := store.UserDirs(catalog.Dirs[i])
		for _, userDir := range userDirs {
			if user := filepath.Base(userDir); user != own && store.IsPrivate(userDir) {
				private[user] = true
			}
		}
	}
	if len(private) > 0 {
		cmdline.Tell("gpureport", "left out the private runs of "+text.Plural(len(private), "other user"))
	}
}

// userOf names the user's directory that a path is in, if it is in one of the stores.
func userOf(path string, stores []string) string {
	for _, dir := range stores {
		below, err := filepath.Rel(dir, path)
		if err == nil && below != "." && filepath.IsLocal(below) {
			user, _, _ := strings.Cut(below, "/")
			return user
		}
	}
	return ""
}
