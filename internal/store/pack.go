package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// A pack is one Parquet file that has the row groups of many sealed files, byte for byte. After each file's rows lies
// its own footer, compressed, where Parquet readers do not look. So the file can be had back exactly as it was.
const (
	packKey = "gpuwrap.pack"
	// datePrefix begins the name of a directory of packs. No run's directory has an equals sign.
	datePrefix = "date="
	// Parquet readers pass over a directory with such a name.
	summaryDir   = "_summaries"
	maxTailBytes = 256 << 20
)

// IsDateDir reports whether a name in a user's directory is a day's packs, and not a run.
func IsDateDir(name string) bool { return strings.HasPrefix(name, datePrefix) }

// IsCompactedDir reports whether compaction made a directory of this name, in a user's.
func IsCompactedDir(name string) bool { return IsDateDir(name) || name == summaryDir }

// MonthOf gives the directory of summaries for a day's directory.
func MonthOf(dateDir string) string {
	return "month=" + strings.TrimPrefix(dateDir[:max(0, strings.LastIndexByte(dateDir, '-'))], datePrefix)
}

// DateDir is the directory for the runs that began on a moment's day, in UTC.
func DateDir(start record.Time) string { return datePrefix + start.UTC().Format(time.DateOnly) }

// PackedFile is a sealed file within a pack.
type PackedFile struct {
	Name string `json:"name"`
	Pack string `json:"pack,omitempty"` // below the user's directory; a pack's own list leaves it out
	// Siblings is how many files the pack has, with this one.
	Siblings int `json:"-"`
	// Its rows take BodyBytes from Offset, and its compressed footer the TailBytes after them.
	// Size is the whole file's.
	Offset     int64 `json:"offset"`
	BodyBytes  int64 `json:"body_bytes"`
	TailBytes  int64 `json:"tail_bytes"`
	Size       int64 `json:"size"`
	RowGroups  int   `json:"row_groups"`
	ModifiedNS int64 `json:"modified_ns"`
	// JournalBytes is the size of the journal that compact sealed, if it did.
	JournalBytes int64 `json:"journal_bytes,omitempty"`
}

// Info describes the file as it was before compaction.
func (f *PackedFile) Info() fs.FileInfo { return packedInfo{f} }

type packedInfo struct{ file *PackedFile }

func (i packedInfo) Name() string       { return i.file.Name }
func (i packedInfo) Size() int64        { return i.file.Size }
func (i packedInfo) ModTime() time.Time { return time.Unix(0, i.file.ModifiedNS) }
func (packedInfo) Mode() fs.FileMode    { return 0o444 }
func (packedInfo) IsDir() bool          { return false }
func (packedInfo) Sys() any             { return nil }

// sound refuses what would lead a reader out of the user's directory, or to ask for absurd memory.
func (f *PackedFile) sound() bool {
	date, name := path.Split(f.Pack)
	return IsDateDir(date) && strings.Count(f.Pack, "/") == 1 && safeFileName(name) == name &&
		safeFileName(f.Name) == f.Name &&
		strings.HasSuffix(f.Name, parquetSuffix) && min(f.Offset, f.BodyBytes, f.TailBytes) >= 0 &&
		f.TailBytes <= maxTailBytes
}

var (
	errBadPack   = errors.New("its pack is damaged")
	tailUnpacker = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxTailBytes))
	})
)

// In gives the file's bytes from its open pack.
func (f *PackedFile) In(pack io.ReaderAt) (*io.SectionReader, error) {
	in, _, err := f.in(pack)
	return in, err
}

// in says too whether the footer was damaged, so that the file's own copy of it stands in.
func (f *PackedFile) in(pack io.ReaderAt) (_ *io.SectionReader, restored bool, err error) {
	footer := make([]byte, f.TailBytes)
	if n, err := pack.ReadAt(footer, f.Offset+f.BodyBytes); n < len(footer) && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	unpacker, err := tailUnpacker()
	if err != nil {
		return nil, false, err
	}
	body, end := io.NewSectionReader(pack, f.Offset, f.BodyBytes), &tail{footerAt: f.BodyBytes}
	end.footer, err = unpacker.DecodeAll(footer, nil)
	if err == nil && f.BodyBytes+int64(len(end.footer)) == f.Size {
		return end.rejoin(body), false, nil
	}
	block, _ := readRange(body, max(0, f.BodyBytes-int64(checksumBytes)), f.BodyBytes)
	end.sums = decodeChecksums(block)
	if end.sums == nil || end.restore(body) != nil {
		return nil, false, errBadPack
	}
	return end.rejoin(body), true, nil
}

type rejoined struct {
	body *io.SectionReader
	tail []byte
}

func (r rejoined) ReadAt(buffer []byte, offset int64) (n int, err error) {
	if wanted := min(int64(len(buffer)), r.body.Size()-offset); wanted > 0 {
		n, err = r.body.ReadAt(buffer[:wanted], offset)
		if int64(n) < wanted {
			return n, err
		}
	}
	if n < len(buffer) {
		n += copy(buffer[n:], r.tail[offset+int64(n)-r.body.Size():])
	}
	return n, nil
}

// PackPath is where a packed file's bytes are.
func (f *File) PackPath() string {
	return filepath.Join(filepath.Dir(filepath.Dir(f.Path)), f.Packed.Pack)
}

// Open gives a sealed file's bytes, wherever they are, and what to close afterwards.
func (f *File) Open() (*io.SectionReader, *os.File, error) {
	in, opened, err := f.openStored()
	if err != nil || !f.restored {
		return in, opened, err
	}
	in, err = withSoundFooter(in)
	if err != nil {
		_ = opened.Close()
		return nil, nil, err
	}
	return in, opened, nil
}

func (f *File) openStored() (*io.SectionReader, *os.File, error) {
	if f.Packed == nil {
		in, info, err := openRegular(f.Path)
		if err != nil {
			return nil, nil, err
		}
		return io.NewSectionReader(in, 0, info.Size()), in, nil
	}
	pack, _, err := openRegular(f.PackPath())
	if err != nil {
		return nil, nil, err
	}
	in, err := f.Packed.In(pack)
	if err != nil {
		_ = pack.Close()
		return nil, nil, err
	}
	return in, pack, nil
}

var errPackGone = errors.New("its pack is missing; gpureport compact will drop it from the manifest")

func readPacked(runDir string, packed *PackedFile) (*File, error) {
	file := &File{
		Path: filepath.Join(runDir, packed.Name), Sealed: true, Packed: packed, modified: packed.Info().ModTime(),
	}
	pack, _, err := openRegular(file.PackPath())
	if IsGone(err) {
		return nil, errPackGone
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = pack.Close() }()
	in, restored, err := packed.in(pack)
	if IsGone(err) {
		return nil, errPackGone
	} else if err != nil {
		return nil, err
	}
	if restored {
		file.damage = errRestored
	}
	return file, file.takeFooter(in)
}
