package ingest

import (
	"bytes"
	"iter"
)

// longestCell is how far to look for the end of a quoted cell.
const longestCell = 64 << 10

// rows gives each line, but joins those that the line breaks in a quoted cell have parted.
// A quote that closes no cell of a whole row is a job's output or a cut, and its lines come one by one.
func (t *table) rows() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var open openRow
		for line := range t.lines() {
			isOdd := bytes.IndexByte(line, '"') >= 0 && bytes.Count(line, []byte(`"`))%2 == 1
			if len(open.lines) == 0 && (!isOdd || !t.opensCell(line)) {
				if !yield(line) {
					return
				}
				continue
			}
			line = bytes.Clone(line)
			if len(open.lines) > 0 && isOdd {
				joined := append(append(bytes.Join(open.lines, []byte(" ")), ' '), line...)
				if cells := t.split(joined, t.layout); len(cells) == t.layout.width && t.layout.hasNumber(cells) {
					open = openRow{}
					if !yield(joined) {
						return
					}
					continue
				}
			}
			if isOdd && t.opensCell(line) && !t.release(&open, yield) {
				return
			}
			open.lines, open.numbers = append(open.lines, line), append(open.numbers, t.line)
			open.size += len(line)
			ends := open.size > longestCell || t.unended || isOdd && len(open.lines) > 1
			if ends && !t.release(&open, yield) {
				return
			}
		}
		t.release(&open, yield)
	}
}

func (t *table) opensCell(line []byte) bool {
	if t.layout == nil {
		return false
	}
	cells := split(nil, line, t.layout.separator)
	return bytes.HasPrefix(cells[len(cells)-1], []byte(`"`))
}

type openRow struct {
	lines   [][]byte
	numbers []int
	size    int
}

func (t *table) release(open *openRow, yield func([]byte) bool) bool {
	last, unended := t.line, t.unended
	defer func() { *open, t.line, t.unended = openRow{}, last, unended }()
	for i, line := range open.lines {
		t.line, t.unended = open.numbers[i], unended && open.numbers[i] == last
		if !yield(line) {
			return false
		}
	}
	return true
}
