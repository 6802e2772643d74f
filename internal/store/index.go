package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"syscall"
	"unsafe"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/wire"
)

// IndexName is the file in a user's directory that says which runs are in which packs. It is only ever replaced whole.
// Readers of Parquet datasets pass over such a name.
const IndexName = "_compacted.index"

const indexMagic = "gpuwrap-index 1\n"

// Part is a section of the index. Those before partKeys have a text for each run directory, so that a reader takes only what it needs.
type Part int

// What Outlines, Summaries and Usage hold is up to the packages that report.
const (
	Outlines Part = iota
	Summaries
	Usage
	partNames
	partFiles
	partKeys    // a key's hash and an entry's number, in order
	partOffsets // for each entry, where it begins in partNames and partFiles
	partState
	partCount
)

const keyBytes, offsetBytes = 12, 16

type indexHeader struct {
	Magic    [len(indexMagic)]byte
	Entries  int64
	Sections [partCount]struct {
		Offset, Size int64
		Checksum     uint32
	}
}

// Packed is a run's directory after compaction. It has several runs if their id was reused.
type Packed struct {
	Name string
	// Newest is the latest start of its runs. The index is in this order.
	Newest record.Time
	Files  []*PackedFile
	// Digests are empty until compact has read the runs.
	Digests [partNames]string
	keys    []uint64
}

func hashKey(key string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(key))
	return hash.Sum64()
}

// SetKeys says by what else than its name the directory may be looked up.
func (p *Packed) SetKeys(keys []string) {
	p.keys = nil
	for _, key := range keys {
		p.keys = append(p.keys, hashKey(key))
	}
}

// ErrBadIndex is an index that compact can make again.
var ErrBadIndex = errors.New("it is damaged or missing, so compacted runs are left out; gpureport compact makes it again from the packs")

// Index is an open index. A nil one is empty.
type Index struct {
	// Room, if it is set, holds what is read.
	Room   *Room
	in     io.ReaderAt
	file   *os.File
	header indexHeader
	// checked are the sections that are known to match their checksums.
	checked [partCount]bool
}

// OpenIndex gives nil for a user's directory that was never compacted.
func OpenIndex(userDir string) (*Index, error) {
	in, err := os.OpenFile(filepath.Join(userDir, IndexName), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	index, err := newIndex(in)
	if err != nil {
		_ = in.Close()
		return nil, err
	}
	index.file = in
	return index, nil
}

// IndexFile is an open index, here or on another host.
type IndexFile interface {
	io.ReaderAt
	Stat() (fs.FileInfo, error)
}

// AllPacked gives every entry of an index, without its digests.
func AllPacked(file IndexFile) ([]*Packed, error) {
	index, err := newIndex(file)
	if err != nil {
		return nil, err
	}
	return index.All()
}

func newIndex(in IndexFile) (*Index, error) {
	info, err := in.Stat()
	if err != nil {
		return nil, err
	}
	x, size := &Index{in: in}, info.Size()
	head := make([]byte, min(size, int64(binary.Size(&x.header))))
	if err := x.readAt(head, 0); err != nil {
		return nil, err
	}
	if version, isIndex := bytes.CutPrefix(head, []byte(indexMagic[:len(indexMagic)-2])); isIndex && len(version) > 1 && version[0] > '1' && version[0] <= '9' && version[1] == '\n' {
		return nil, newerFormat(int(version[0] - '0'))
	}
	if _, err := binary.Decode(head, binary.LittleEndian, &x.header); err != nil || string(x.header.Magic[:]) != indexMagic {
		return nil, ErrBadIndex
	}
	for _, section := range x.header.Sections {
		if section.Offset < 0 || section.Size < 0 || section.Size > size-section.Offset {
			return nil, ErrBadIndex
		}
	}
	if x.header.Entries != x.header.Sections[partOffsets].Size/offsetBytes-1 {
		return nil, ErrBadIndex
	}
	return x, nil
}

// Close may be called on nil.
func (x *Index) Close() {
	if x != nil && x.file != nil {
		_ = x.file.Close()
	}
}

func (x *Index) readAt(buffer []byte, offset int64) error {
	switch n, err := x.in.ReadAt(buffer, offset); {
	case n == len(buffer):
		return nil
	case errors.Is(err, io.EOF):
		return ErrBadIndex
	default:
		return changedIfGone(err)
	}
}

func (x *Index) read(part Part, from, to int64) ([]byte, error) {
	if from < 0 || to < from || to > x.header.Sections[part].Size {
		return nil, ErrBadIndex
	}
	data := x.Room.take(int(to - from))
	return data, x.readAt(data, x.header.Sections[part].Offset+from)
}

// readChecked is read for a part of a section, all of which it checks the first time.
func (x *Index) readChecked(part Part, from, to int64) ([]byte, error) {
	if section := x.header.Sections[part]; !x.checked[part] {
		checksum, err := checksumOf(x.in, section.Offset, section.Size)
		if err != nil {
			return nil, changedIfGone(err)
		} else if checksum != section.Checksum {
			return nil, ErrBadIndex
		}
		x.checked[part] = true
	}
	return x.read(part, from, to)
}

func (x *Index) section(part Part) ([]byte, error) {
	data, err := x.read(part, 0, x.header.Sections[part].Size)
	if err == nil && crc32.ChecksumIEEE(data) != x.header.Sections[part].Checksum {
		return nil, ErrBadIndex
	}
	return data, err
}

// Part gives a text for each entry.
func (x *Index) Part(part Part) ([]string, error) {
	if x == nil {
		return nil, nil
	}
	data, err := x.section(part)
	if err != nil {
		return nil, err
	}
	reader := wire.NewReader(unsafe.String(unsafe.SliceData(data), len(data))) // nothing else has the bytes, and there may be 100 MB
	texts := make([]string, x.header.Entries)
	for i := range texts {
		texts[i] = reader.Text()
	}
	if reader.Failed() {
		return nil, ErrBadIndex
	}
	return texts, nil
}

// Names lists the run directories.
func (x *Index) Names() ([]string, error) { return x.Part(partNames) }

// All gives every entry, without its digests.
func (x *Index) All() ([]*Packed, error) {
	names, namesErr := x.Part(partNames)
	files, filesErr := x.Part(partFiles)
	if err := errors.Join(namesErr, filesErr); err != nil {
		return nil, err
	}
	all := make([]*Packed, len(names))
	for i := range all {
		if all[i] = decodePacked(names[i], files[i]); all[i] == nil {
			return nil, ErrBadIndex
		}
	}
	return all, nil
}

func decodePacked(name, files string) *Packed {
	r := wire.NewReader(files)
	p := &Packed{Name: name, Newest: record.Time(r.Int()), Files: make([]*PackedFile, r.Count())}
	for i := range p.Files {
		p.Files[i] = &PackedFile{Name: r.Text(), Pack: r.Text(), Siblings: int(r.Int()), Offset: r.Int(), BodyBytes: r.Int(), TailBytes: r.Int(), Size: r.Int(),
			RowGroups: int(r.Int()), ModifiedNS: r.Int(), JournalBytes: r.Int()}
		if !p.Files[i].sound() {
			return nil
		}
	}
	if r.Failed() || SafeName(name) != name {
		return nil
	}
	return p
}

func (x *Index) entry(number int64) (*Packed, error) {
	offsets, err := x.readChecked(partOffsets, number*offsetBytes, (number+2)*offsetBytes)
	if err != nil {
		return nil, err
	}
	var texts [2]string
	for i, part := range []Part{partNames, partFiles} {
		data, err := x.readChecked(part, int64(binary.LittleEndian.Uint64(offsets[8*i:])), int64(binary.LittleEndian.Uint64(offsets[offsetBytes+8*i:])))
		if err != nil {
			return nil, err
		}
		reader := wire.NewReader(string(data))
		texts[i] = reader.Text()
	}
	if p := decodePacked(texts[0], texts[1]); p != nil {
		return p, nil
	}
	return nil, ErrBadIndex
}

// Newest gives up to so many of the latest entries, without their digests.
func (x *Index) Newest(count int64) (newest []*Packed, err error) {
	for x != nil && int64(len(newest)) < min(count, x.header.Entries) {
		p, err := x.entry(x.header.Entries - 1 - int64(len(newest)))
		if err != nil {
			return nil, err
		}
		newest = append(newest, p)
	}
	return newest, nil
}

// Lookup gives the entries with any of some keys, without their digests.
func (x *Index) Lookup(keys ...string) (found []*Packed, err error) {
	for i := 0; x != nil && i < len(keys); i++ {
		more, err := x.lookup(keys[i])
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

func (x *Index) lookup(key string) (found []*Packed, err error) {
	count, wanted := int(x.header.Sections[partKeys].Size/keyBytes), hashKey(key)
	const blockKeys = 256 // the last steps of a search stay within one read
	var block []byte
	first := -1
	keyAt := func(i int) (hash uint64, number int64) {
		if start := i - i%blockKeys; start != first && err == nil {
			first = start
			block, err = x.readChecked(partKeys, int64(first)*keyBytes, int64(min(count, first+blockKeys))*keyBytes)
		}
		if err != nil {
			return 0, 0
		}
		data := block[(i-first)*keyBytes:]
		return binary.LittleEndian.Uint64(data), int64(binary.LittleEndian.Uint32(data[8:]))
	}
	for i := sort.Search(count, func(i int) bool { hash, _ := keyAt(i); return hash >= wanted }); i < count && err == nil; i++ {
		hash, number := keyAt(i)
		if hash != wanted {
			break
		}
		var p *Packed
		p, err = x.entry(number)
		found = append(found, p)
	}
	if err != nil {
		return nil, err
	}
	return found, nil
}

// Named gives the entry of a run's directory, if there is one.
func (x *Index) Named(name string) ([]*Packed, error) {
	found, err := x.Lookup(dirKey(name))
	return slices.DeleteFunc(found, func(p *Packed) bool { return p.Name != name }), err
}

// dirKey cannot be a job's name, of which an array may have thousands.
func dirKey(name string) string { return "\x00" + name }
