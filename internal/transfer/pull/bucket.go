package pull

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

const bucketAttempts = 3

type bucketAddress struct{ remote.BucketAddress }

// bucketSource shows one listing of a bucket as directories, since a request for each run would be slow.
type bucketSource struct {
	ctx     context.Context
	bucket  *remote.Bucket
	objects map[string]remote.Stored
	dirs    map[string][]fs.FileInfo
}

func (a bucketAddress) Connect(ctx context.Context, options ConnectOptions) (Source, error) {
	bucket, err := a.Open(remote.BucketOptions{
		InstanceCredentials: options.InstanceCredentials, Timeout: options.Timeout, Attempts: bucketAttempts,
	})
	if err != nil {
		return nil, err
	}
	objects, err := bucket.List(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkDepth(objects); err != nil {
		return nil, err
	}
	s := &bucketSource{
		ctx: ctx, bucket: bucket, objects: map[string]remote.Stored{}, dirs: map[string][]fs.FileInfo{".": nil},
	}
	for _, object := range objects {
		if fs.ValidPath(object.Key) && object.Key != "." {
			s.objects[object.Key] = object
			s.add(object.Key, describeObject(object))
		}
	}
	return s, nil
}

// checkDepth catches a prefix that is too short or too long, which would otherwise look like an empty store.
func checkDepth(objects []remote.Stored) error {
	var misplaced string
	for _, object := range objects {
		if store.IsDataFile(object.Key) || isPiece(object.Key) {
			misplaced = object.Key
			if strings.Count(object.Key, "/") == fileDepth {
				return nil
			}
		}
	}
	if misplaced != "" {
		return fmt.Errorf("it holds %s, but a store holds USER/RUN/FILE; give the address that gpuagent push was given",
			misplaced)
	}
	return nil
}

func (s *bucketSource) add(name string, info fs.FileInfo) {
	dir := path.Dir(name)
	if _, known := s.dirs[dir]; !known {
		s.add(dir, fileInfo{name: path.Base(dir), mode: fs.ModeDir})
	}
	s.dirs[dir] = append(s.dirs[dir], info)
}

func describeObject(object remote.Stored) fs.FileInfo {
	return fileInfo{name: path.Base(object.Key), size: object.Size, modified: object.Modified}
}

func (s *bucketSource) ReadDir(name string) ([]fs.FileInfo, error) { return s.dirs[name], nil }

func (s *bucketSource) Open(name string) (File, error) {
	object, listed := s.objects[name]
	if !listed || !isPiece(name) { // a listing lacks the file's own time, by which readers tell killed from running
		var err error
		object, err = s.bucket.Stat(s.ctx, name)
		if err != nil {
			return nil, s.classify(err)
		}
	}
	return bucketFile{s, object}, nil
}

func (s *bucketSource) classify(err error) error {
	switch {
	case err != nil && s.ctx.Err() != nil:
		return s.ctx.Err()
	case remote.Is(err, remote.Outage):
		return fmt.Errorf("%w: %w", ErrDisconnected, err)
	default:
		return err
	}
}

func (*bucketSource) Close() error { return nil }

type bucketFile struct {
	source *bucketSource
	object remote.Stored
}

func (f bucketFile) ReadAt(buffer []byte, offset int64) (int, error) {
	n, err := f.source.bucket.ReadAt(f.source.ctx, f.object, buffer, offset)
	return n, f.source.classify(err)
}

func (f bucketFile) Stat() (fs.FileInfo, error) { return describeObject(f.object), nil }

func (bucketFile) Close() error { return nil }

// fileInfo describes what is not a file of any file system.
type fileInfo struct {
	name     string
	size     int64
	mode     fs.FileMode
	modified time.Time
}

func (i fileInfo) Name() string       { return i.name }
func (i fileInfo) Size() int64        { return i.size }
func (i fileInfo) Mode() fs.FileMode  { return i.mode }
func (i fileInfo) ModTime() time.Time { return i.modified }
func (i fileInfo) IsDir() bool        { return i.mode.IsDir() }
func (fileInfo) Sys() any             { return nil }
