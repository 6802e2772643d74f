package pull

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/store"
)

// addPacked lists a source's compacted files as they were before,
// so that each is copied once however often it is repacked.
func (p *puller) addPacked(found []entry, manifests []string) ([]entry, error) {
	if len(manifests) == 0 {
		return found, nil
	}
	loose := map[string]int64{}
	for _, e := range found {
		loose[e.path] = e.Size()
	}
	for _, name := range manifests {
		all, err := p.readManifest(path.Dir(name))
		switch {
		case errors.Is(err, ErrDisconnected):
			return nil, err
		case errors.Is(err, fs.ErrPermission):
			p.skip(name, "permission denied")
		case err != nil:
			p.fail(name, err)
		}
		for _, run := range all {
			for _, file := range run.Files {
				at := path.Join(path.Dir(name), run.Name, file.Name)
				_, listed := loose[at]
				journals := store.JournalNames(at)
				// A journal that went on after it was sealed has more to tell.
				grew := file.JournalBytes > 0 && max(loose[journals[0]], loose[journals[1]]) > file.JournalBytes
				if !listed && !grew {
					loose[at], found = file.Size, append(found, entry{path: at, FileInfo: file.Info(), packed: file})
				}
			}
		}
	}
	slices.SortFunc(found, func(a, b entry) int { return strings.Compare(a.path, b.path) })
	return found, nil
}

func (p *puller) readManifest(user string) ([]*store.Packed, error) {
	manifest, err := store.ReadManifest(func(name string) (io.ReadCloser, error) {
		file, err := p.source.Open(path.Join(user, name))
		if err != nil {
			return nil, err
		}
		return struct {
			io.Reader
			io.Closer
		}{io.NewSectionReader(file, 0, math.MaxInt64), file}, nil
	})
	if err != nil {
		return nil, err
	}
	return manifest.All()
}

type packedFile struct {
	io.ReaderAt
	io.Closer
	info fs.FileInfo
}

func (f packedFile) Stat() (fs.FileInfo, error) { return f.info, nil }

func (p *puller) openPacked(file entry) (File, error) {
	user, _, _ := file.place()
	pack, err := p.source.Open(path.Join(user, file.packed.Pack))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("it was compacted again during the pull; pull again")
	} else if err != nil {
		return nil, err
	}
	in, err := file.packed.In(pack)
	if err != nil {
		_ = pack.Close()
		return nil, err
	}
	info, err := pack.Stat()
	if err != nil {
		_ = pack.Close()
		return nil, err
	}
	return packedFile{in, pack, withMode{file.FileInfo, info.Mode()}}, nil
}

// withMode describes a file that has the permissions of the pack or the piece that holds it.
type withMode struct {
	fs.FileInfo
	mode fs.FileMode
}

func (i withMode) Mode() fs.FileMode { return i.mode }

// compactedHere knows the local store's compacted files, of one user at a time.
type compactedHere struct {
	dir, user string
	files     map[string]*store.PackedFile
}

// has reports whether a source's file would add nothing to one that was compacted here.
func (c *compactedHere) has(user, run string, theirs entry) bool {
	if c.files == nil || c.user != user {
		c.user, c.files = user, map[string]*store.PackedFile{}
		manifest, _ := store.OpenManifest(filepath.Join(c.dir, store.SafeName(user)))
		all, _ := manifest.All() // without it files are copied again, and still count once
		for _, packed := range all {
			for _, file := range packed.Files {
				c.files[path.Join(packed.Name, file.Name)] = file
			}
		}
	}
	name := path.Join(store.SafeName(run), path.Base(theirs.path))
	if !store.IsJournal(name) {
		return c.files[name] != nil && c.files[name].Size == theirs.Size()
	}
	ours := c.files[store.SealedName(name)]
	return ours != nil && (ours.JournalBytes == 0 || ours.JournalBytes >= theirs.Size())
}
