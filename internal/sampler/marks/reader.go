package marks

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	longestLine   = 4096
	bytesPerChunk = 64 << 10
	tailBytes     = 256
	phasesPerRead = 100
)

// Reader follows a file of marks. Its place is the descriptor's offset, which outlives a recorder.
type Reader struct {
	file    *os.File
	anchor  clock.Anchor
	last    record.Time
	tail    []byte // what was read last
	ignored bool
}

// NewReader reads from the wrapper's own descriptor.
func NewReader(file *os.File, anchor clock.Anchor) *Reader {
	return &Reader{file: file, anchor: anchor, last: anchor.Wall}
}

// Read returns all the marks since the last call, and the first line that it ever had to ignore.
// Unless this is the last call, it leaves an unfinished line for the next.
func (r *Reader) Read(now record.Time, last bool) (marks []record.Phase, ignored string) {
	marks, badLine := r.read(now, last)
	if badLine != "" {
		_, _, err := parseLine(badLine)
		ignored = fmt.Sprintf("%.60q: %v", record.MaskText(badLine), err)
	}
	return marks, ignored
}

func (r *Reader) read(now record.Time, last bool) (marks []record.Phase, badLine string) {
	defer func() { r.last = now }()
	info, err := r.file.Stat()
	if err != nil || info.Size() == 0 {
		return nil, ""
	}
	// A plain line has no time of its own. The file's is exact for the newest one.
	plainAt := now.Add(-max(0, time.Since(info.ModTime())))
	for offset := r.place(info.Size()); ; {
		chunk := r.take(offset, info.Size(), last)
		if len(chunk) == 0 {
			return marks, badLine
		}
		offset += int64(len(chunk))
		for line := range strings.Lines(string(chunk)) {
			mark, stampUS, err := parseLine(line)
			if err != nil && !r.ignored {
				r.ignored, badLine = true, strings.TrimSpace(line)
			}
			if mark.Name == "" && mark.Work == nil {
				continue
			}
			at := plainAt
			if stampUS != 0 {
				at = r.anchor.At(stampUS)
			}
			r.last = min(max(at, r.last), now)
			mark.StartedAt = r.last
			marks = addMark(marks, mark)
		}
	}
}

func addMark(marks []record.Phase, mark record.Phase) []record.Phase {
	if len(marks) == phasesPerRead && mark.Name != "" {
		marks[len(marks)-1].Name = mark.Name // too many to keep, but the newest must hold
		return marks
	}
	return record.AppendPhases(marks, mark)
}

func (r *Reader) size() int64 {
	info, err := r.file.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}

// place is where to go on reading.
func (r *Reader) place(size int64) int64 {
	offset, _ := r.file.Seek(0, unix.SEEK_CUR)
	tail := make([]byte, len(r.tail))
	_, _ = r.file.ReadAt(tail, offset-int64(len(tail)))
	if size < offset || !bytes.Equal(tail, r.tail) {
		r.tail = nil // the job wrote with > where it meant >>
		offset, _ = r.file.Seek(0, unix.SEEK_SET)
	}
	return offset
}

// take returns the next whole lines, and moves past them.
func (r *Reader) take(offset, size int64, last bool) []byte {
	data := make([]byte, min(size-offset, bytesPerChunk))
	count, _ := r.file.ReadAt(data, offset)
	data = data[:count]
	whole := bytes.LastIndexByte(data, '\n') + 1
	atEnd := last && offset+int64(count) == size
	if !atEnd && len(data)-whole < longestLine {
		data = data[:whole]
	}
	if len(data) == 0 {
		return nil
	}
	r.tail = bytes.Clone(data[max(0, len(data)-tailBytes):])
	_, _ = r.file.Seek(offset+int64(len(data)), unix.SEEK_SET)
	// What was read is given back, so that a week of marks does not fill the node's memory.
	givenBack := func(offset int64) int64 { return max(0, offset-tailBytes) &^ (bytesPerChunk - 1) }
	if done := givenBack(offset + int64(len(data))); done > givenBack(offset) {
		_ = unix.Fallocate(int(r.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, done)
	}
	return data
}
