package store

import "slices"

// maxBacklogBytes bounds memory when nothing can be written.
const maxBacklogBytes = 2 << 20

// backlog keeps the ticks that no sync has confirmed. A network file system may refuse a write long after it returned.
type backlog struct {
	ticks []backlogTick
	bytes int
}

type backlogTick struct {
	seq   int64
	frame []byte
}

// add reports whether older ticks had to make room.
func (b *backlog) add(seq int64, frame []byte) (overflowed bool) {
	b.ticks, b.bytes = append(b.ticks, backlogTick{seq, frame}), b.bytes+cap(frame)
	if b.bytes <= maxBacklogBytes {
		return false
	}
	b.dropBelow(b.ticks[len(b.ticks)/4].seq + 1)
	return true
}

func (b *backlog) dropBelow(seq int64) {
	count := 0
	for ; count < len(b.ticks) && b.ticks[count].seq < seq; count++ {
		b.bytes -= cap(b.ticks[count].frame)
	}
	b.ticks = slices.Delete(b.ticks, 0, count)
}

func (b *backlog) firstSeq(ifEmpty int64) int64 {
	if len(b.ticks) == 0 {
		return ifEmpty
	}
	return b.ticks[0].seq
}

func (b *backlog) joined() (frames []byte) {
	for _, tick := range b.ticks {
		frames = append(frames, tick.frame...)
	}
	return frames
}
