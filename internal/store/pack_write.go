package store

import (
	"bufio"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/klauspost/compress/zstd"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// A pack is full at either. Every reader of a Parquet file holds all its row groups' descriptions in memory.
const (
	fullPackBytes     = 512 << 20
	fullPackRowGroups = 2000
)

var (
	// keptStatistics are those by which a query can pass over row groups. The rest would double a pack's footer.
	keptStatistics = map[string]bool{"collected_at": true, "run_id": true, "recording_id": true}
	tailPacker     = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	})
)

// packContents is the value of packKey, from which a lost manifest is made again.
type packContents struct {
	FormatVersion int         `json:"format_version"`
	Files         []packEntry `json:"files"`
}

type packEntry struct {
	Run string `json:"run"`
	*PackedFile
}

// Packer writes one day's packs. The manifest knows nothing of them until the next Commit.
type Packer struct {
	locked *LockedUserDir
	dir    *runDir
	open   map[string]*packWriter // by schema, since releases add columns
}

type packWriter struct {
	file     *os.File
	out      *countingWriter
	temp     string
	metadata *metadata.FileMetaData
	entries  []packEntry
}

// NewPacker must be closed.
func (s *LockedUserDir) NewPacker(dateDir string) (*Packer, error) {
	dir, err := s.enter(dateDir)
	return &Packer{locked: s, dir: dir, open: map[string]*packWriter{}}, err
}

// Add packs a file as a scan saw it, which seals a journal. The result is complete once Finish has returned.
func (p *Packer) Add(recording *Recording, f *File) (*PackedFile, error) {
	name := segmentOf(f.Path) + parquetSuffix
	packed := &PackedFile{Name: safeFileName(name), ModifiedNS: f.modified.UnixNano()}
	if f.Packed != nil {
		packed.JournalBytes = f.Packed.JournalBytes
	} else if !f.Sealed {
		packed.JournalBytes = f.stored
	}
	entry := packEntry{filepath.Base(filepath.Dir(f.Path)), packed}
	if f.Verbatim() {
		in, opened, err := f.Open()
		if err != nil {
			return nil, changedIfGone(err)
		}
		defer func() { _ = opened.Close() }()
		return packed, p.add(entry, in)
	}
	sealed, temp, err := p.dir.createTemp()
	if err != nil {
		return nil, err
	}
	defer func() { _ = sealed.Close(); p.dir.remove(temp) }()
	if err := recording.Snapshot(f, sealed); err != nil {
		return nil, err
	}
	size, err := sealed.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	return packed, p.add(entry, io.NewSectionReader(sealed, 0, size))
}

// Move takes a file from a pack that is to go.
func (p *Packer) Move(run string, from *PackedFile) (*PackedFile, error) {
	return p.Add(nil, &File{
		Path: filepath.Join(p.locked.Path(), run, from.Name), Sealed: true, Packed: from,
		modified: from.Info().ModTime(),
	})
}

func (p *Packer) add(entry packEntry, in *io.SectionReader) (err error) {
	defer recoverAsError(&err)
	reader, err := file.NewParquetReader(in)
	if err != nil {
		return fmt.Errorf("%s: %w", entry.Name, err)
	}
	from, schema := reader.MetaData(), ""
	for i := range from.Schema.NumColumns() {
		schema += from.Schema.Column(i).Name() + " " + from.Schema.Column(i).PhysicalType().String() + ","
	}
	if p.open[schema] == nil {
		out, temp, err := p.dir.createTemp()
		if err != nil {
			return err
		}
		w := &packWriter{file: out, temp: temp, out: &countingWriter{Writer: bufio.NewWriterSize(out, 1<<20)}}
		p.open[schema] = w
		if _, err := w.out.Write([]byte(parquetMagic)); err != nil {
			return err
		}
	}
	w := p.open[schema]
	if err := w.add(entry, in, from); err != nil ||
		w.out.written < fullPackBytes && len(w.metadata.RowGroups) < fullPackRowGroups {
		return err
	}
	return p.finish(schema)
}

func (w *packWriter) add(entry packEntry, in *io.SectionReader, from *metadata.FileMetaData) error {
	var length [4]byte
	if _, err := in.ReadAt(length[:], in.Size()-8); err != nil {
		return err
	}
	tail := make([]byte, int64(binary.LittleEndian.Uint32(length[:]))+8)
	entry.Offset = w.out.written
	entry.Size = in.Size()
	entry.BodyBytes = in.Size() - int64(len(tail))
	entry.RowGroups = len(from.RowGroups)
	packer, err := tailPacker()
	if err != nil {
		return err
	}
	if _, err := in.ReadAt(tail, entry.BodyBytes); err != nil {
		return err
	}
	// The wrapper hides bufio's ReadFrom, which would go uncounted.
	if _, err := io.CopyN(struct{ io.Writer }{w.out}, io.NewSectionReader(in, 0, entry.BodyBytes),
		entry.BodyBytes); err != nil {
		return err
	}
	tail = packer.EncodeAll(tail, nil)
	entry.TailBytes, w.entries = int64(len(tail)), append(w.entries, entry)
	relocate(from, entry.Offset)
	if w.metadata == nil {
		w.metadata = from
	} else {
		w.metadata.RowGroups = append(w.metadata.RowGroups, from.RowGroups...)
		w.metadata.NumRows = w.metadata.NumRows + from.NumRows
	}
	_, err = w.out.Write(tail)
	return err
}

// relocate makes a file's row groups point to where its bytes now begin.
func relocate(file *metadata.FileMetaData, start int64) {
	for _, group := range file.RowGroups {
		group.Ordinal, group.FileOffset = nil, nil
		for _, chunk := range group.Columns {
			column := chunk.MetaData
			chunk.FileOffset = 0
			chunk.OffsetIndexOffset = nil
			chunk.OffsetIndexLength = nil
			chunk.ColumnIndexOffset = nil
			chunk.ColumnIndexLength = nil
			column.IndexPageOffset = nil
			column.BloomFilterOffset = nil
			column.BloomFilterLength = nil
			column.EncodingStats = nil
			column.DataPageOffset += start
			if column.DictionaryPageOffset != nil && *column.DictionaryPageOffset > 0 {
				*column.DictionaryPageOffset += start
			}
			if !keptStatistics[column.PathInSchema[0]] {
				column.Statistics = nil
			}
		}
	}
}

// Finish gives the packs their names. They are on disk when it returns.
func (p *Packer) Finish() error {
	for schema := range p.open {
		if err := p.finish(schema); err != nil {
			return err
		}
	}
	return syncFile(p.dir.dir)
}

func (p *Packer) finish(schema string) (err error) {
	defer recoverAsError(&err)
	w := p.open[schema]
	contents, err := json.Marshal(packContents{record.FormatVersion, w.entries})
	if err != nil {
		return err
	}
	pairs := metadata.NewKeyValueMetadata()
	if err := pairs.Append(packKey, string(contents)); err != nil {
		return err
	}
	w.metadata.FileMetaData.KeyValueMetadata = pairs
	err = writeTail(w.out, w.metadata, contents)
	if err := errors.Join(err, p.locked.ReadPermissions.apply(w.file), syncFile(w.file), w.file.Close()); err != nil {
		return err
	}
	name := "samples-" + strings.ToLower(rand.Text()[:12]) + parquetSuffix
	if err := p.dir.rename(w.temp, name); err != nil {
		return err
	}
	delete(p.open, schema)
	pack := path.Join(filepath.Base(p.dir.dir.Name()), name)
	for _, entry := range w.entries {
		entry.Pack, entry.Siblings = pack, len(w.entries)
	}
	p.locked.state.Packs[pack] = PackInfo{
		Files: len(w.entries), RowGroups: len(w.metadata.RowGroups), Bytes: w.out.written,
	}
	return nil
}

// Close removes what was not finished.
func (p *Packer) Close() {
	for _, w := range p.open {
		_ = w.file.Close()
		p.dir.remove(w.temp)
	}
	p.dir.close()
}

// readPack lists a pack's files.
func readPack(userDir, pack string) (entries []packEntry, info PackInfo, err error) {
	defer recoverAsError(&err)
	in, stat, err := openRegular(filepath.Join(userDir, pack))
	if err != nil {
		return nil, info, err
	}
	defer func() { _ = in.Close() }()
	sound, err := withSoundFooter(io.NewSectionReader(in, 0, stat.Size()))
	if err != nil {
		return nil, info, err
	}
	reader, err := file.NewParquetReader(sound)
	if err != nil {
		return nil, info, errNotParquet
	}
	var contents packContents
	if encoded := reader.MetaData().KeyValueMetadata().FindValue(packKey); encoded == nil ||
		json.Unmarshal([]byte(*encoded), &contents) != nil {
		return nil, info, errors.New("it is Parquet, but gpureport compact did not write it")
	} else if contents.FormatVersion > record.FormatVersion {
		return nil, info, newerFormat(contents.FormatVersion)
	}
	for _, entry := range contents.Files {
		entry.Pack, entry.Siblings = pack, len(contents.Files)
		if !entry.sound() || SafeName(entry.Run) != entry.Run {
			return nil, info, errBadFooter
		}
	}
	return contents.Files, PackInfo{Files: len(contents.Files), RowGroups: reader.NumRowGroups(), Bytes: stat.Size()},
		nil
}
