package store

import (
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// maxStreamPartBytes keeps a damaged footer from asking for absurd memory.
const maxStreamPartBytes = 64 << 20

// StreamPart is some of a stream's rows. In a sealed file they are a complete Parquet file between the row groups,
// where Parquet readers do not look. So whatever copies, packs or removes the file does the same to its streams.
type StreamPart struct {
	Stream string `json:"stream"`
	Rows   int64  `json:"rows"`
	Offset int64  `json:"offset"`
	Bytes  int64  `json:"bytes"`
	CRC32  uint32 `json:"crc32"`
	// BelowSeq is set if only the ticks below it count, since the next segment repeats the rest.
	BelowSeq *int64 `json:"below_seq,omitempty"`
}

// ErrStreamDamaged means that a stream's bytes are not those that were written.
var ErrStreamDamaged = errUnreadableRows

// HasStream reports whether any of the recording's files has rows of a stream.
func (r *Recording) HasStream(stream *record.Stream) bool {
	return slices.ContainsFunc(r.Files, func(f *File) bool { return f.HasStream(stream) })
}

// HasStream reports whether the file has rows of a stream.
func (f *Footer) HasStream(stream *record.Stream) bool {
	return slices.ContainsFunc(f.Streams, func(part StreamPart) bool { return part.Stream == stream.Name })
}

// ReadStream gives visit the file's rows of a stream, as the scan saw them, in complete Parquet files.
// Each is valid until visit returns. The error may be ErrChanged or ErrStreamDamaged.
func (f *File) ReadStream(stream *record.Stream, visit func(part StreamPart, data []byte) error) error {
	if !f.HasStream(stream) {
		return nil
	}
	if f.Sealed {
		return f.readParts(func(part StreamPart) bool { return part.Stream == stream.Name }, visit)
	}
	in, err := os.Open(f.Path)
	if err != nil {
		return changedIfGone(err)
	}
	defer func() { _ = in.Close() }()
	writer := newStreamWriter(stream, f.RecordingID, visit)
	add := func(_ *record.Facts, tick *record.Tick) error { return writer.add(tick) }
	contents, err := readJournal(in, f.size, f.Totals.NextSeq, add)
	if err == nil {
		err = contents.readError()
	}
	if err != nil {
		return changedIfGone(err)
	}
	return writer.finish()
}

func (f *File) readParts(wanted func(StreamPart) bool, visit emitPart) error {
	in, opened, err := f.Open()
	if err != nil {
		return changedIfGone(err)
	}
	defer func() { _ = opened.Close() }()
	for _, part := range f.Streams {
		if !wanted(part) {
			continue
		}
		data, err := part.read(in)
		if err != nil {
			return changedIfGone(err)
		}
		if err := visit(part, data); err != nil {
			return err
		}
	}
	return nil
}

func (p StreamPart) read(in io.ReaderAt) ([]byte, error) {
	if p.Offset < 0 || p.Bytes < 0 || p.Bytes > maxStreamPartBytes {
		return nil, ErrStreamDamaged
	}
	data, err := readRange(in, p.Offset, p.Offset+p.Bytes)
	if errors.Is(err, errNotParquet) || err == nil && crc32.ChecksumIEEE(data) != p.CRC32 {
		return nil, ErrStreamDamaged
	}
	return data, err
}

func (p StreamPart) isIn(in io.ReaderAt) bool {
	_, err := p.read(in)
	return err == nil
}

// embed writes a part after the row groups so far.
func (w *parquetWriter) embed(part StreamPart, data []byte) error {
	if err := w.writing.Wait(); err != nil {
		return err
	}
	part.Offset, part.Bytes, part.CRC32 = w.pages.out.written, int64(len(data)), crc32.ChecksumIEEE(data)
	w.parts = append(w.parts, part)
	_, err := w.pages.out.Write(data)
	return err
}

// partsBelow marks parts as cut. Their bytes stay as they are.
func partsBelow(parts []StreamPart, limit int64) []StreamPart {
	parts = slices.Clone(parts)
	for i, part := range parts {
		if part.BelowSeq == nil || *part.BelowSeq > limit {
			parts[i].BelowSeq = &limit
		}
	}
	return parts
}

// countStreamRows keeps one part for each of a journal's streams, with only its rows filled in.
func (c *journalContents) countStreamRows(tick *record.Tick) {
	for i := range tick.Streams {
		name := tick.Streams[i].Stream.Name
		at := slices.IndexFunc(c.Streams, func(part StreamPart) bool { return part.Stream == name })
		if at < 0 {
			at, c.Streams = len(c.Streams), append(c.Streams, StreamPart{Stream: name})
		}
		c.Streams[at].Rows++
	}
}
