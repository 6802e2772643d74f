package ingest

import (
	"bufio"
	"cmp"
	"container/heap"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	chunkBytes    = 512 << 10
	bufferedBytes = 16 << 20
	// An entry is its time, its length, the set of known slots, and each one's value in thousandths.
	entryHead = 8 + 2
)

// spool holds the readings between reading the logs and writing the runs, and hands each GPU's back in order of time.
// Its file has no name, so that nothing is left however the import ends.
type spool struct {
	file     *os.File
	size     int64
	buffered int
	waiting  []*series
	err      error
	text     *bufio.Reader // each log's in turn
}

// series is one GPU's entries.
type series struct {
	buffer   []byte
	last     record.Time
	unsorted bool
	chunks   []chunk
}

// chunk is a sorted stretch of the file.
type chunk struct {
	offset, size int64
	first        record.Time
}

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "gpureport-import-")
	if err != nil {
		return nil, spoolError(err)
	}
	return &spool{file: file}, os.Remove(file.Name())
}

func spoolError(err error) error {
	return fmt.Errorf("cannot use a temporary file: %w. Set TMPDIR to a directory with room", err)
}

func timeOfEntry(entry []byte) record.Time { return record.Time(binary.LittleEndian.Uint64(entry)) }
func sizeOfEntry(entry []byte) int         { return int(binary.LittleEndian.Uint16(entry[8:])) }

func (p *spool) add(s *series, at record.Time, v *values) {
	start := len(s.buffer)
	if s.buffer == nil {
		p.waiting = append(p.waiting, s)
	}
	s.unsorted, s.last = s.unsorted || start > 0 && at < s.last, at
	b := append(binary.LittleEndian.AppendUint64(s.buffer, uint64(at)), 0, 0)
	for _, word := range v.known {
		b = binary.AppendUvarint(b, word)
	}
	for known := range v.known.all() {
		b = binary.AppendUvarint(b, uint64(math.Round(v.of[known]*1e3)))
	}
	binary.LittleEndian.PutUint16(b[start+8:], uint16(len(b)-start))
	p.buffered += cap(b) - cap(s.buffer)
	s.buffer = b
	if p.buffered > bufferedBytes {
		p.flush()
	} else if len(b) > chunkBytes {
		p.write(s)
	}
}

func (p *spool) flush() {
	for _, s := range p.waiting {
		p.write(s)
		s.buffer = nil
	}
	p.waiting, p.buffered = nil, 0
}

func (p *spool) write(s *series) {
	data := s.buffer
	if s.unsorted {
		var entries [][]byte
		for rest := data; len(rest) > 0; rest = rest[sizeOfEntry(rest):] {
			entries = append(entries, rest[:sizeOfEntry(rest)])
		}
		slices.SortStableFunc(entries, func(a, b []byte) int { return cmp.Compare(timeOfEntry(a), timeOfEntry(b)) })
		data = slices.Concat(entries...)
	}
	if len(data) > 0 && p.err == nil {
		if _, err := p.file.Write(data); err != nil {
			p.err = spoolError(err)
		}
		s.chunks = append(s.chunks, chunk{p.size, int64(len(data)), timeOfEntry(data)})
		p.size += int64(len(data))
	}
	s.buffer, s.unsorted = s.buffer[:0], false
}

// cursor merges a series' chunks, opening each only when its time has come.
type cursor struct {
	spool  *spool
	closed []chunk
	open   openChunks
}

type openChunk struct {
	in     *bufio.Reader
	offset int64
	at     record.Time
	entry  []byte
}

type openChunks []*openChunk

func (o openChunks) Len() int      { return len(o) }
func (o openChunks) Swap(i, j int) { o[i], o[j] = o[j], o[i] }
func (o openChunks) Less(i, j int) bool {
	return o[i].at < o[j].at || o[i].at == o[j].at && o[i].offset < o[j].offset
}
func (o *openChunks) Push(c any) { *o = append(*o, c.(*openChunk)) }
func (o *openChunks) Pop() any   { *o = (*o)[:len(*o)-1]; return nil }

func (p *spool) read(s *series) *cursor {
	slices.SortStableFunc(s.chunks, func(a, b chunk) int { return cmp.Compare(a.first, b.first) })
	c := &cursor{spool: p, closed: s.chunks}
	c.openDue()
	return c
}

func (c *cursor) done() bool      { return len(c.open) == 0 }
func (c *cursor) at() record.Time { return c.open[0].at }

func (c *cursor) decode(into *values) {
	rest := c.open[0].entry[entryHead:]
	for i := range into.known {
		word, size := binary.Uvarint(rest)
		into.known[i], rest = word, rest[size:]
	}
	for known := range into.known.all() {
		thousandths, size := binary.Uvarint(rest)
		into.of[known], rest = float64(thousandths)/1e3, rest[size:]
	}
}

func (c *cursor) advance() {
	if !c.load(c.open[0]) {
		heap.Pop(&c.open)
	} else if len(c.open) > 1 {
		heap.Fix(&c.open, 0)
	}
	c.openDue()
}

func (c *cursor) openDue() {
	for len(c.closed) > 0 && (c.done() || c.closed[0].first <= c.at()) {
		next := c.closed[0]
		c.closed = c.closed[1:]
		opened := &openChunk{
			in: bufio.NewReaderSize(io.NewSectionReader(c.spool.file, next.offset, next.size),
				int(min(next.size, 16<<10))), offset: next.offset,
		}
		if c.load(opened) {
			heap.Push(&c.open, opened)
		}
	}
}

func (c *cursor) load(o *openChunk) bool {
	_, _ = o.in.Discard(len(o.entry))
	head, err := o.in.Peek(entryHead)
	if err == nil {
		o.entry, err = o.in.Peek(sizeOfEntry(head))
	}
	if err == nil {
		o.at = timeOfEntry(o.entry)
	} else if len(head) > 0 || err != io.EOF { //nolint:errorlint // io.EOF is never wrapped
		c.spool.err = spoolError(err)
	}
	return err == nil
}
