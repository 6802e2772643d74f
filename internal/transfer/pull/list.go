package pull

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/store"
)

// A store is DIR/<user>/<run_id>/<file>.
const (
	userDepth = iota
	runDepth
	fileDepth
)

// entry is a file or directory of the source.
type entry struct {
	path string
	fs.FileInfo
	pieces []piece           // if it is a journal that the source holds in pieces
	packed *store.PackedFile // if the source has compacted it
}

// place splits the path of a data file.
func (e entry) place() (user, run, name string) {
	parts := strings.Split(e.path, "/")
	return parts[userDepth], parts[runDepth], parts[fileDepth]
}

// list finds the source's data files, in order. A journal whose sealed file is there too is left out.
func (p *puller) list() ([]entry, error) {
	found, misplaced := []entry{{path: "."}}, ""
	var manifests []string
	for depth := range fileDepth + 1 {
		entries, err := p.readDirs(found)
		if err != nil {
			return nil, err
		}
		found = slices.DeleteFunc(entries, func(e entry) bool {
			if depth < fileDepth && e.Mode().IsRegular() && store.IsDataFile(e.path) {
				misplaced = e.path
			}
			if depth == runDepth && store.IsManifest(e.Name()) && e.Mode().IsRegular() {
				manifests = append(manifests, e.path)
			}
			return !p.belongs(e, depth)
		})
	}
	// Only now: whatever a compaction there has removed, it had put in the manifest before.
	found, err := p.addPacked(found, manifests)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 && misplaced != "" {
		return nil,
			fmt.Errorf(
				"it holds %s, but a store holds USER/RUN/FILE; name the directory that was GPUWRAP_DIR on that host",
				misplaced)
	}
	found = p.joinPieces(found)
	listed := map[string]bool{}
	for _, e := range found {
		listed[e.path] = true
	}
	return slices.DeleteFunc(found, func(e entry) bool {
		return store.IsJournal(e.path) && listed[store.SealedName(e.path)]
	}), nil
}

// belongs warns of what a reader on the source would have used, and a pull does not.
func (p *puller) belongs(e entry, depth int) bool {
	switch {
	case depth == fileDepth && !store.IsDataFile(e.path) && !isPiece(e.path):
		return false
	case depth == runDepth && store.IsCompactedDir(e.Name()):
		return false
	case e.Mode().Type() == fs.ModeSymlink:
		p.skip(e.path, "it is a link, and may lead outside the store")
		return false
	case depth < fileDepth:
		return e.IsDir()
	case !e.Mode().IsRegular():
		p.skip(e.path, "it is not a regular file")
		return false
	default:
		return true
	}
}

func (p *puller) readDirs(dirs []entry) (entries []entry, err error) {
	var mutex sync.Mutex
	var group errgroup.Group
	group.SetLimit(parallelListings)
	for _, dir := range dirs {
		group.Go(func() error {
			found, err := p.readDir(dir.path)
			mutex.Lock()
			defer mutex.Unlock()
			entries = append(entries, found...)
			return err
		})
	}
	err = group.Wait()
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.path, b.path) })
	return slices.CompactFunc(entries, func(a, b entry) bool { return a.path == b.path }), err
}

func (p *puller) readDir(dir string) (entries []entry, err error) {
	infos, err := p.source.ReadDir(dir)
	switch {
	case err == nil:
	case errors.Is(err, ErrDisconnected):
		return nil, err
	case dir == "." && errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("there is no such directory; name the one that was GPUWRAP_DIR on that host")
	case dir == ".":
		return nil, fmt.Errorf("cannot list it: %w", err)
	case errors.Is(err, fs.ErrPermission): // other users may keep their runs private
		p.skip(dir, "permission denied")
	case !errors.Is(err, fs.ErrNotExist):
		p.fail(dir, err)
	}
	for _, info := range infos {
		switch name := info.Name(); {
		case name == "" || name == ".." || strings.ContainsAny(name, "/\x00"):
			p.skip(dir+"/"+name, "its name leads outside its directory")
		case name[0] != '.' && name != "lost+found":
			entries = append(entries, entry{path: path.Join(dir, name), FileInfo: info})
		}
	}
	p.update(func(t *Tally) { t.Listed++ })
	return entries, nil
}
