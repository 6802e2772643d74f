package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// ManifestName is the file in a user's directory that says which runs are in which packs. It is only ever replaced
// whole, and readers of Parquet datasets pass over such a name.
//
// It is JSON Lines: a checksum of the rest, a header, and a line for each run directory in order of Newest.
// So a lookup decodes only the lines that mention what it seeks.
const ManifestName = "_manifest.jsonl"

// ErrBadManifest is a manifest that compact can make again.
var ErrBadManifest = errors.New(
	"it is damaged or missing, so compacted runs are left out; gpureport compact makes it again from the packs")

type manifestPreface struct {
	FormatVersion int    `json:"format_version"`
	Checksum      uint32 `json:"crc32"`
}

// manifestHeader also lets a writer finish what another was killed in.
type manifestHeader struct {
	Packs     map[string]PackInfo      `json:"packs"`
	Summaries map[string]*SummaryFiles `json:"summaries"` // by month
	// Obsolete packs are to be removed, and the summaries of Stale months to be written.
	Obsolete []string        `json:"obsolete"`
	Stale    map[string]bool `json:"stale"`
}

// PackInfo is what a pack holds, whether or not the manifest still wants it.
type PackInfo struct {
	Files     int   `json:"files"`
	RowGroups int   `json:"row_groups"`
	Bytes     int64 `json:"bytes"`
}

// Small reports whether the pack is worth writing again together with more files.
func (p PackInfo) Small() bool { return p.Bytes < fullPackBytes/4 && p.RowGroups < fullPackRowGroups/2 }

// Outlined is a run's directory after compaction, without its files. It has several runs if their id was reused.
type Outlined struct {
	Name string `json:"name"`
	// Runs is nil until compact has read them.
	Runs []Outline `json:"runs"`
	// Summarized is set once the summaries of their months have their rows.
	Summarized bool `json:"summarized"`
}

// Packed is a run's directory after compaction.
type Packed struct {
	Outlined
	// Newest is the latest start of its runs.
	Newest record.Time   `json:"newest"`
	Files  []*PackedFile `json:"files"`
}

// NewPacked makes an entry whose runs are not yet known.
func NewPacked(name string, newest record.Time, files []*PackedFile) *Packed {
	return &Packed{Outlined{Name: name}, newest, files}
}

// Outline is what it takes to order, filter and find a run. Package runs works it out.
type Outline struct {
	ID    string       `json:"id"`
	User  string       `json:"user"`
	State record.State `json:"state"`
	record.Span
	Account   string      `json:"account,omitempty"`
	Partition string      `json:"partition,omitempty"`
	Names     []string    `json:"names,omitempty"`
	Arrays    []string    `json:"arrays,omitempty"`
	Aliases   []string    `json:"aliases,omitempty"`
	Labels    [][2]string `json:"labels,omitempty"`
	Links     []string    `json:"links,omitempty"`
}

// Month is the directory of the summaries that have the run.
func (o *Outline) Month() string { return MonthOf(DateDir(o.From)) }

// Manifest is a user's, as it was read. The zero one is of a directory that was never compacted.
type Manifest struct {
	header manifestHeader
	lines  [][]byte
}

// IsManifest reports whether a name in a user's directory is one that ReadManifest reads.
func IsManifest(name string) bool { return name == ManifestName || name == index1Name }

// OpenManifest reads the manifest of a user's directory here. Even with an error, the result can be used.
func OpenManifest(userDir string) (*Manifest, error) {
	return ReadManifest(func(name string) (io.ReadCloser, error) {
		return os.OpenFile(filepath.Join(userDir, name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	})
}

// ReadManifest is OpenManifest for a directory whose files open gives by name.
func ReadManifest(open func(name string) (io.ReadCloser, error)) (*Manifest, error) {
	// Compact removes an index only once a manifest has taken its place.
	data, err := readWhole(open, index1Name)
	if err == nil {
		data, err = migrateIndex1(data)
	} else if errors.Is(err, fs.ErrNotExist) {
		data, err = readWhole(open, ManifestName)
	}
	m := &Manifest{}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return m, nil
	case err != nil:
		return m, changedIfGone(err)
	default:
		return m, m.parse(data)
	}
}

func readWhole(open func(name string) (io.ReadCloser, error), name string) ([]byte, error) {
	in, err := open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = in.Close() }()
	var data bytes.Buffer
	if file, isLocal := in.(fs.File); isLocal { // a lookup reads every user's, so growing by steps would show
		if info, err := file.Stat(); err == nil {
			data.Grow(int(min(info.Size(), 64<<20)) + bytes.MinRead)
		}
	}
	_, err = data.ReadFrom(in)
	return data.Bytes(), err
}

func (m *Manifest) parse(data []byte) error {
	first, rest, _ := bytes.Cut(data, []byte("\n"))
	var preface manifestPreface
	if json.Unmarshal(first, &preface) != nil || preface.Checksum != crc32.ChecksumIEEE(rest) || len(rest) == 0 {
		return ErrBadManifest
	}
	if preface.FormatVersion > record.FormatVersion {
		return newerFormat(preface.FormatVersion)
	}
	lines := slices.Collect(bytes.Lines(rest))
	if json.Unmarshal(lines[0], &m.header) != nil {
		return ErrBadManifest
	}
	m.lines = lines[1:]
	return nil
}

func encodeManifest(header manifestHeader, all []*Packed) ([]byte, error) {
	slices.SortFunc(all, func(a, b *Packed) int {
		return cmp.Or(cmp.Compare(a.Newest, b.Newest), cmp.Compare(a.Name, b.Name))
	})
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	err := encoder.Encode(header)
	for _, p := range all {
		err = cmp.Or(err, encoder.Encode(p))
	}
	preface, prefaceErr := json.Marshal(manifestPreface{record.FormatVersion, crc32.ChecksumIEEE(body.Bytes())})
	return slices.Concat(preface, []byte("\n"), body.Bytes()), cmp.Or(err, prefaceErr)
}

// Exists is false for a directory that was never compacted, or whose manifest is lost.
func (m *Manifest) Exists() bool { return m.header.Packs != nil }

// Outlines gives every entry without its files, which is quicker than All.
func (m *Manifest) Outlines() ([]Outlined, error) {
	all := make([]Outlined, len(m.lines))
	var outline []byte
	for i, line := range m.lines {
		start, _, _ := bytes.Cut(line, []byte(`,"newest":`))
		outline = append(append(outline[:0], start...), '}')
		if json.Unmarshal(outline, &all[i]) != nil || SafeName(all[i].Name) != all[i].Name {
			return nil, ErrBadManifest
		}
	}
	return all, nil
}

// All gives every entry.
func (m *Manifest) All() ([]*Packed, error) { return m.decode(m.lines) }

// Newest gives up to so many of the latest entries.
func (m *Manifest) Newest(count int) ([]*Packed, error) {
	return m.decode(m.lines[max(0, len(m.lines)-count):])
}

// Named gives the entries of some runs' directories.
func (m *Manifest) Named(names ...string) ([]*Packed, error) {
	wanted := map[string]bool{}
	for _, name := range names {
		wanted[fmt.Sprintf(`{"name":%s`, quoted(name))] = true
	}
	return m.decodeIf(func(line []byte) bool {
		start, _, _ := bytes.Cut(line, []byte(`,"runs":`))
		return wanted[string(start)]
	})
}

// Mentioning gives the entries that have a text as a key or a value, and those whose runs are not yet known.
func (m *Manifest) Mentioning(text string) ([]*Packed, error) {
	wanted := quoted(text)
	return m.decodeIf(func(line []byte) bool {
		return bytes.Contains(line, wanted) || bytes.Contains(line, []byte(`,"runs":null,`))
	})
}

func quoted(text string) []byte {
	encoded, _ := json.Marshal(text) // any string can be
	return encoded
}

func (m *Manifest) decodeIf(wanted func(line []byte) bool) ([]*Packed, error) {
	return m.decode(slices.DeleteFunc(slices.Clone(m.lines), func(line []byte) bool { return !wanted(line) }))
}

func (m *Manifest) decode(lines [][]byte) ([]*Packed, error) {
	all := make([]*Packed, len(lines))
	for i, line := range lines {
		p := &Packed{}
		if json.Unmarshal(line, p) != nil || SafeName(p.Name) != p.Name {
			return nil, ErrBadManifest
		}
		for _, file := range p.Files {
			if file == nil || !file.sound() {
				return nil, ErrBadManifest
			}
			file.Siblings = m.header.Packs[file.Pack].Files
		}
		all[i] = p
	}
	return all, nil
}
