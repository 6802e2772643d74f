package push

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/store"
)

// addPacked lists a user's compacted files as they were before, so that compaction changes nothing at the destination.
func (s *pass) addPacked(user string, runs []runDir) []runDir {
	key := path.Join(user, store.ManifestName)
	all, err := s.readManifest(user)
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		s.fail(key, err)
	}
	positions := map[string]int{}
	for i, run := range runs {
		positions[run.key] = i
	}
	for _, packed := range all {
		at, listed := positions[path.Join(user, packed.Name)]
		if !listed {
			at, runs = len(runs), append(runs, runDir{key: path.Join(user, packed.Name)})
		}
		run := &runs[at]
		loose := run.files
		for _, file := range packed.Files {
			if key := path.Join(run.key, file.Name); !slices.ContainsFunc(loose, func(other dataFile) bool {
				return other.key == key
			}) {
				run.files = append(run.files, dataFile{key, file.Info(), true})
			}
		}
	}
	return runs
}

func (s *pass) readManifest(user string) ([]*store.Packed, error) {
	manifest, err := store.ReadManifest(func(name string) (io.ReadCloser, error) {
		return s.root.OpenFile(path.Join(user, name), os.O_RDONLY|unix.O_NONBLOCK, 0)
	})
	if err != nil {
		return nil, err
	}
	return manifest.All()
}

func (s *pass) sendPacked(ctx context.Context, key string, packed *store.PackedFile) error {
	if s.cursor.has(key, packed.Info()) {
		return nil
	}
	pack, err := s.root.OpenFile(path.Join(path.Dir(path.Dir(key)), packed.Pack), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { _ = pack.Close() }()
	in, err := packed.In(pack)
	if err != nil {
		return err
	}
	return upload{s, key, in, packed.Info()}.sendWhole(ctx, packed.Info().ModTime(), 0)
}
