package otlp

import "fmt"

// backlogBytes bounds the memory that an outage takes.
const backlogBytes = 32 << 20

// backlog is the exports that the receiver has not taken, compressed, oldest first.
// No element is ever overwritten, so another goroutine may read a copy.
type backlog struct {
	exports        [][]byte
	first          int // the number of the oldest; each export has the next
	bytes, dropped int
}

// end is the number that the next export will have.
func (b *backlog) end() int { return b.first + len(b.exports) }

func (b *backlog) add(export []byte) {
	b.exports, b.bytes = append(b.exports, export), b.bytes+len(export)
	for b.bytes > backlogBytes {
		b.finish(b.first)
		b.dropped++
	}
}

// finish removes the oldest export, if that still has the number.
func (b *backlog) finish(number int) {
	if number != b.first {
		return
	}
	b.exports, b.first, b.bytes = b.exports[1:], b.first+1, b.bytes-len(b.exports[0])
	if len(b.exports) == 0 {
		b.exports = nil // frees what an outage took
	}
}

// withLosses tells of dropped exports once, when the receiver is back.
func (b *backlog) withLosses(err error) error {
	if err != nil || b.dropped == 0 {
		return err
	}
	err = fmt.Errorf("the oldest %d exports were dropped, since only %d MiB are kept", b.dropped, backlogBytes>>20)
	b.dropped = 0
	return err
}
