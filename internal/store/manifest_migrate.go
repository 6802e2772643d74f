package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"io"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// index1Name is the binary index that the first release kept in place of a manifest.
const index1Name = "_compacted.index"

const index1Magic = "gpuwrap-index 1\n"

// The sections that say where the files are. The rest can be worked out from those files.
const index1Names, index1Files, index1State = 3, 4, 7

type index1Header struct {
	Magic    [len(index1Magic)]byte
	Entries  int64
	Sections [8]struct {
		Offset, Size int64
		Checksum     uint32
	}
}

// migrateIndex1 gives the manifest for an index. Its runs are read from their packs until compact has summed them up.
func migrateIndex1(data []byte) ([]byte, error) {
	var index index1Header
	_, err := binary.Decode(data, binary.LittleEndian, &index)
	if err != nil || string(index.Magic[:]) != index1Magic {
		return nil, ErrBadManifest
	}
	sections := map[int][]byte{}
	for _, number := range []int{index1Names, index1Files, index1State} {
		section := index.Sections[number]
		sections[number], _ = io.ReadAll(io.NewSectionReader(bytes.NewReader(data), section.Offset, section.Size))
		if crc32.ChecksumIEEE(sections[number]) != section.Checksum {
			return nil, ErrBadManifest
		}
	}
	var header manifestHeader
	if json.Unmarshal(sections[index1State], &header) != nil {
		return nil, ErrBadManifest
	}
	var all []*Packed
	names, files := varints{bytes.NewBuffer(sections[index1Names])}, varints{bytes.NewBuffer(sections[index1Files])}
	for names.Len() > 0 {
		all = append(all, decodeIndex1Entry(names.text(), varints{bytes.NewBufferString(files.text())}))
	}
	return encodeManifest(header, all)
}

func decodeIndex1Entry(name string, in varints) *Packed {
	p := NewPacked(name, record.Time(in.number()), nil)
	for count := in.number(); count > 0 && in.Len() > 0; count-- {
		p.Files = append(p.Files, &PackedFile{
			Name: in.text(), Pack: in.text(), Siblings: int(in.number()),
			Offset: in.number(), BodyBytes: in.number(), TailBytes: in.number(), Size: in.number(),
			RowGroups: int(in.number()), ModifiedNS: in.number(), JournalBytes: in.number(),
		})
	}
	return p
}

// varints gives zeros past its end.
type varints struct{ *bytes.Buffer }

func (v varints) number() int64 {
	number, _ := binary.ReadVarint(v)
	return number
}

func (v varints) text() string { return string(v.Next(int(max(0, v.number())))) }
