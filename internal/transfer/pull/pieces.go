package pull

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/store"
)

// piece is a file of the source that holds a range of a journal.
type piece struct {
	store.Piece
	path string
	mode fs.FileMode
}

func isPiece(name string) bool {
	_, ok := store.ParsePiece(name)
	return ok
}

// joinPieces lists each journal that was uploaded in pieces as one file.
func (p *puller) joinPieces(files []entry) []entry {
	byPath, pieces := map[string]entry{}, map[string][]piece{}
	for _, file := range files {
		if parsed, ok := store.ParsePiece(file.path); !ok {
			byPath[file.path] = file
		} else if file.Size() == parsed.To-parsed.From { // or else it is still arriving
			pieces[parsed.Journal] = append(pieces[parsed.Journal], piece{parsed, file.path, file.Mode()})
		}
	}
	for journal, parts := range pieces {
		if _, sealed := byPath[store.SealedName(journal)]; sealed {
			continue
		}
		var wholeSize int64
		if whole, ok := byPath[journal]; ok { // its job was suspended, or its pieces could not be removed
			wholeSize = whole.Size()
		}
		chain, gap := chainFrom(piece{Piece: store.Piece{To: wholeSize}, path: journal}, parts)
		last := chain[len(chain)-1]
		if gap {
			p.fail(journal,
				fmt.Errorf("the piece that starts at byte %d is missing, so what follows it cannot be read", last.To))
		}
		if len(chain) > 1 {
			// The job counts as seen until its next piece is overdue.
			seen := slices.MinFunc([]time.Time{last.Due, time.Now()}, time.Time.Compare)
			info := fileInfo{name: path.Base(journal), size: last.To, modified: seen}
			byPath[journal] = entry{path: journal, FileInfo: withMode{info, last.mode}, pieces: chain}
		}
	}
	return slices.SortedFunc(maps.Values(byPath), func(a, b entry) int { return strings.Compare(a.path, b.path) })
}

// chainFrom picks pieces that each go further than the one before, and leave nothing out.
// They overlap only if the sender lost its cursor.
func chainFrom(start piece, pieces []piece) (chain []piece, gap bool) {
	slices.SortFunc(pieces, func(a, b piece) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(b.To, a.To))
	})
	chain = []piece{start}
	for _, next := range pieces {
		switch end := chain[len(chain)-1].To; {
		case next.From > end:
			return chain, true
		case next.To > end:
			chain = append(chain, next)
		}
	}
	return chain, false
}

// joinedFile reads a chain of pieces as their journal. Where two overlap, the later one counts.
type joinedFile struct {
	source Source
	entry
}

func (f joinedFile) ReadAt(buffer []byte, offset int64) (read int, err error) {
	for i, part := range f.pieces {
		end := part.To
		if i+1 < len(f.pieces) {
			end = f.pieces[i+1].From
		}
		for read < len(buffer) && offset+int64(read) < end {
			at := offset + int64(read)
			n, err := f.readPiece(part, buffer[read:][:min(int64(len(buffer)-read), end-at)], at)
			read += n
			if err != nil && (n == 0 || !errors.Is(err, io.EOF)) {
				return read, err
			}
		}
	}
	if read < len(buffer) {
		return read, io.EOF
	}
	return read, nil
}

func (f joinedFile) readPiece(part piece, buffer []byte, offset int64) (int, error) {
	file, err := f.source.Open(part.path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	return file.ReadAt(buffer, offset-part.From)
}

func (f joinedFile) Stat() (fs.FileInfo, error) { return f.FileInfo, nil }

func (joinedFile) Close() error { return nil }
