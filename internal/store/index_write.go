package store

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/wire"
)

// PackInfo is what a pack holds, whether or not the index still wants it.
type PackInfo struct {
	Files     int   `json:"files"`
	RowGroups int   `json:"row_groups"`
	Bytes     int64 `json:"bytes"`
}

// Small reports whether the pack is worth writing again together with more files.
func (p PackInfo) Small() bool { return p.Bytes < fullPackBytes/4 && p.RowGroups < fullPackRowGroups/2 }

// indexState is the part of the index that only writers read. It lets one finish what another was killed in.
type indexState struct {
	Packs map[string]PackInfo `json:"packs"`
	// Obsolete packs are to be removed, and the summaries of Stale months to be written.
	Obsolete []string        `json:"obsolete"`
	Stale    map[string]bool `json:"stale"`
}

// load reads all of an index, for a writer.
func (x *Index) load() (all []*Packed, state indexState, err error) {
	if x == nil {
		return nil, state, nil
	}
	if all, err = x.All(); err != nil {
		return nil, state, err
	}
	for part := range partNames {
		texts, err := x.Part(part)
		if err != nil {
			return nil, state, err
		}
		for i, text := range texts {
			all[i].Digests[part] = text
		}
	}
	keys, keysErr := x.section(partKeys)
	encoded, stateErr := x.section(partState)
	_, offsetsErr := x.section(partOffsets)
	if err := errors.Join(keysErr, stateErr, offsetsErr); err != nil {
		return nil, state, err
	}
	for ; len(keys) >= keyBytes; keys = keys[keyBytes:] {
		if number := int(binary.LittleEndian.Uint32(keys[8:])); number < len(all) {
			all[number].keys = append(all[number].keys, binary.LittleEndian.Uint64(keys))
		}
	}
	if json.Unmarshal(encoded, &state) != nil {
		return nil, state, ErrBadIndex
	}
	return all, state, nil
}

func (p *Packed) encodeFiles() string {
	var w wire.Writer
	w.Int(int64(p.Newest))
	w.Count(len(p.Files))
	for _, f := range p.Files {
		w.Text(f.Name)
		w.Text(f.Pack)
		for _, number := range []int64{int64(f.Siblings), f.Offset, f.BodyBytes, f.TailBytes, f.Size, int64(f.RowGroups), f.ModifiedNS, f.JournalBytes} {
			w.Int(number)
		}
	}
	return string(w)
}

func writeIndex(out io.Writer, all []*Packed, state indexState) (err error) {
	slices.SortFunc(all, func(a, b *Packed) int { return cmp.Or(cmp.Compare(a.Newest, b.Newest), cmp.Compare(a.Name, b.Name)) })
	var sections [partCount]wire.Writer
	type key struct {
		hash   uint64
		number int
	}
	var keys []key
	noteOffsets := func() {
		for _, part := range []Part{partNames, partFiles} {
			sections[partOffsets] = binary.LittleEndian.AppendUint64(sections[partOffsets], uint64(len(sections[part])))
		}
	}
	for number, p := range all {
		noteOffsets()
		sections[partNames].Text(p.Name)
		sections[partFiles].Text(p.encodeFiles())
		for part, digest := range p.Digests {
			sections[part].Text(digest)
		}
		for _, hash := range append(slices.Clip(p.keys), hashKey(dirKey(p.Name))) {
			keys = append(keys, key{hash, number})
		}
	}
	noteOffsets()
	slices.SortFunc(keys, func(a, b key) int { return cmp.Or(cmp.Compare(a.hash, b.hash), cmp.Compare(a.number, b.number)) })
	for _, k := range slices.Compact(keys) {
		sections[partKeys] = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(sections[partKeys], k.hash), uint32(k.number))
	}
	if sections[partState], err = json.Marshal(state); err != nil {
		return err
	}
	header := indexHeader{Magic: [len(indexMagic)]byte([]byte(indexMagic)), Entries: int64(len(all))}
	offset := int64(binary.Size(&header))
	for part, data := range sections {
		section := &header.Sections[part]
		section.Offset, section.Size, section.Checksum = offset, int64(len(data)), crc32.ChecksumIEEE(data)
		offset += section.Size
	}
	err = binary.Write(out, binary.LittleEndian, &header)
	for _, data := range sections {
		if err == nil {
			_, err = out.Write(data)
		}
	}
	return err
}
