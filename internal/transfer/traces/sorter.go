package traces

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	chunkIntervals = 1 << 19
	intervalBytes  = 24
)

// interval is one run of a kernel or copy. Its name and GPU are positions in the trace's lists.
type interval struct {
	start, end int64
	name, gpu  uint16
	// launch is the id of the call that launched it, or 0. Ids rise through a process's life.
	launch uint32
}

func byStart(a, b interval) int { return cmp.Compare(a.start, b.start) }

// sorter puts intervals in order of their start, since a profiler writes them stream by stream.
// It keeps one chunk in memory, and the rest in a temporary file.
type sorter struct {
	chunk   []interval
	file    *os.File
	spilled int64
}

func (s *sorter) add(next interval) error {
	s.chunk = append(s.chunk, next)
	if len(s.chunk) < chunkIntervals {
		return nil
	}
	if err := s.spill(); err != nil {
		return fmt.Errorf("cannot sort its kernels in %s (set TMPDIR to use another place): %w", os.TempDir(), err)
	}
	return nil
}

func (s *sorter) spill() (err error) {
	if s.file == nil {
		s.file, err = os.CreateTemp("", "gpureport-trace-")
		if err != nil {
			return err
		}
		_ = os.Remove(s.file.Name())
	}
	slices.SortStableFunc(s.chunk, byStart)
	out := bufio.NewWriter(s.file)
	for _, next := range s.chunk {
		data := binary.LittleEndian.AppendUint64(out.AvailableBuffer(), uint64(next.start))
		data = binary.LittleEndian.AppendUint64(data, uint64(next.end))
		data = binary.LittleEndian.AppendUint16(data, next.name)
		data = binary.LittleEndian.AppendUint16(data, next.gpu)
		_, _ = out.Write(binary.LittleEndian.AppendUint32(data, next.launch)) // Flush has the error
	}
	s.chunk = s.chunk[:0]
	s.spilled++
	return out.Flush()
}

// cursor reads a spilled chunk.
type cursor struct {
	in   *bufio.Reader
	head interval
	left int
}

func (c *cursor) advance() error {
	c.left--
	if c.left < 0 {
		return nil
	}
	data, err := c.in.Peek(intervalBytes)
	if err != nil {
		return err
	}
	c.head = interval{
		start: int64(binary.LittleEndian.Uint64(data)), end: int64(binary.LittleEndian.Uint64(data[8:])),
		name: binary.LittleEndian.Uint16(data[16:]), gpu: binary.LittleEndian.Uint16(data[18:]),
		launch: binary.LittleEndian.Uint32(data[20:]),
	}
	_, err = c.in.Discard(intervalBytes)
	return err
}

// each visits the intervals in order.
func (s *sorter) each(visit func(interval)) error {
	const chunkBytes = chunkIntervals * intervalBytes
	var cursors []*cursor
	for i := range s.spilled {
		c := &cursor{in: bufio.NewReader(io.NewSectionReader(s.file, i*chunkBytes, chunkBytes)), left: chunkIntervals}
		if err := c.advance(); err != nil {
			return err
		}
		cursors = append(cursors, c)
	}
	slices.SortStableFunc(s.chunk, byStart)
	rest := s.chunk
	for len(cursors) > 0 {
		c := slices.MinFunc(cursors, func(a, b *cursor) int { return byStart(a.head, b.head) })
		for ; len(rest) > 0 && rest[0].start < c.head.start; rest = rest[1:] {
			visit(rest[0])
		}
		visit(c.head)
		if err := c.advance(); err != nil {
			return err
		}
		if c.left < 0 {
			cursors = slices.DeleteFunc(cursors, func(other *cursor) bool { return other == c })
		}
	}
	for _, next := range rest {
		visit(next)
	}
	return nil
}

func (s *sorter) close() {
	if s.file != nil {
		_ = s.file.Close()
	}
	*s = sorter{}
}
