package ingest

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// table reads every format that has a header and rows. The header may repeat, or change.
type table struct {
	*log
	// headerOf gives a line's layout if it looks like a header, and must not keep the line.
	headerOf func(line []byte) *layout
	// prepare may rewrite a row's cells, or give none for a line that is to be passed over.
	prepare func(cells [][]byte) [][]byte

	layout      *layout
	firstHeader *layout
	headers     map[string]*layout
	cells       [][]byte
	openRow     []byte
	openLine    int
	joined      []byte
	key         labels
	values      values
	// position is the next row's in its poll, where rows do not name their GPU.
	position int
	lastAt   record.Time
}

func (t *table) read() {
	t.headers = map[string]*layout{}
	defer t.dropOpenRow()
	for line := range t.lines() {
		problem := notReading
		if t.layout != nil {
			problem = t.row(line)
			if problem == "" {
				t.dropOpenRow()
				continue
			} else if t.continuesRow(line) {
				continue
			}
		}
		switch {
		case isRule(line):
		case t.layout != nil && bytes.HasSuffix(line, t.layout.header) && len(t.layout.header) > 0:
			t.position = 0
			if len(trim(line)) > len(t.layout.header) {
				t.skip(cutShort) // and the next job's header follows on the same line
			}
		case t.needsDates() && t.takeDate(line):
			t.position = 0
		case t.layout != nil && t.layout.isUnits(t.split(line, t.layout)):
		case hasPrefixFold(line, "sep=") && len(line) <= 5:
		default:
			if taken, mayBe := t.takeHeader(line); taken {
				t.position = 0
			} else if t.unended && t.layout != nil && !mayBe {
				t.skip(cutShort)
			} else {
				t.skip(problem)
			}
		}
	}
}

// continuesRow joins a row that a line break in a quoted cell has parted.
func (t *table) continuesRow(line []byte) bool {
	if bytes.Count(line, []byte(`"`))%2 == 0 {
		t.dropOpenRow()
		return false
	}
	if t.openRow != nil && t.row(slices.Concat(t.openRow, []byte(" "), line)) == "" {
		t.openRow = nil
		return true
	}
	t.dropOpenRow()
	t.openRow, t.openLine = bytes.Clone(line), t.line
	return true
}

func (t *table) dropOpenRow() {
	if t.openRow != nil {
		t.skipLine(t.openLine, notReading)
		t.openRow = nil
	}
}

const (
	cutShort   = "cut short"
	notReading = "not a reading"
)

// needsDates keeps a date in the title of a log whose rows have their own times from being taken up.
func (t *table) needsDates() bool {
	if t.layout == nil && t.firstHeader == nil {
		t.firstHeader = &layout{}
		for line := range linesOf(t.sample) {
			if y := t.headerOf(line); y != nil && y.recognised() > t.firstHeader.recognised() {
				t.firstHeader = y
			}
		}
	}
	return cmp.Or(t.layout, t.firstHeader).time < 0
}

func (t *table) takeHeader(line []byte) (taken, mayBe bool) {
	y, known := t.headers[string(line)]
	if !known {
		y = t.headerOf(line)
		if y == nil {
			return false, false
		}
		if t.layout != nil && y.handMade && y.recognised()*2 < y.width {
			return false, false // a job's output, with a word that we know
		}
		if len(t.headers) == maxHeaders {
			t.refuse("line %d: the log has more than the limit of %d different headers", t.line, maxHeaders)
		}
		header := string(line)
		y.header = trim([]byte(header))
		if !t.study(y) {
			t.unfilled = cmp.Or(t.unfilled, t.line)
			y = nil
		}
		t.headers[header] = y
	}
	if y != nil {
		t.layout = y
	}
	return y != nil, true
}

// split gives a line's cells, mending the ways in which a row can have more of them than its header.
func (t *table) split(line []byte, y *layout) [][]byte {
	t.cells = split(t.cells[:0], line, y.separator)
	cells := t.cells
	if t.prepare != nil {
		return t.prepare(cells)
	}
	for len(cells) > y.width && len(cells[len(cells)-1]) == 0 {
		cells = cells[:len(cells)-1]
	}
	switch {
	case len(cells) <= y.width || len(cells) > maxColumns:
	case y.separator == ',' && bytes.Count(line, []byte(", ")) == y.width-1: // decimal commas
		return split(cells[:0], bytes.ReplaceAll(line, []byte(", "), []byte(";")), ';')
	case y.separator == blanks:
		cells = slices.DeleteFunc(cells, func(cell []byte) bool { return isUnit(strings.ToLower(string(cell))) })
		if y.time >= 0 && len(cells) == y.width+1 { // a date and a time
			cells[y.time] = slices.Concat(cells[y.time], []byte(" "), cells[y.time+1])
			return slices.Delete(cells, y.time+1, y.time+2)
		}
	}
	return cells
}

// row takes a line if it is one, and otherwise says why not.
func (t *table) row(line []byte) (problem string) {
	y := t.layout
	cells := t.split(line, y)
	switch {
	case cells == nil && t.prepare != nil:
		return ""
	case len(cells) > maxColumns:
		t.refuse("line %d has more than the limit of %s", t.line, text.Plural(maxColumns, "column"))
		return ""
	case len(cells) != y.width && len(cells) > y.width/2 && len(cells) > 1:
		return "wrong number of columns"
	case len(cells) != y.width, line[0] == '#', y.time < 0 && isRule(line):
		return notReading
	case t.unended && y.ending.isCut(cells[len(cells)-1]):
		return cutShort
	}
	return t.take(cells)
}

func (t *table) timeOfRow(cells [][]byte, y *layout) (moment, bool) {
	if y.time < 0 {
		return moment{}, true
	}
	cell := cells[y.time]
	if y.date >= 0 && len(cell) <= len("12:00:00.000000 PM") && bytes.IndexByte(cell[:min(len(cell), 3)], ':') > 0 {
		t.joined = append(append(append(t.joined[:0], cells[y.date]...), ' '), cell...)
		cell = t.joined
	}
	return t.timeOf(cell, y.timeScale)
}

func (t *table) take(cells [][]byte) (problem string) {
	y := t.layout
	when, ok := t.timeOfRow(cells, y)
	if !ok {
		return "no readable time"
	}
	if y.time < 0 && !y.looksLikeRow(cells) {
		return notReading
	}
	t.key = t.key[:0]
	for _, c := range y.labels {
		t.key = t.key.with(c.label, cells[c.at])
	}
	if y.gpuCell >= 0 && (isNull(cells[y.gpuCell]) || y.numbered && !isDigit(cells[y.gpuCell][0])) {
		return "no GPU named"
	}
	for _, group := range y.groups {
		key := t.key
		if group.gpu > 0 {
			key = key.withIndex(group.gpu - 1)
		} else if y.perPoll > 0 {
			key = key.withIndex(t.nextPosition(when.at))
		}
		t.values.known = slotSet{}
		for i := range group.measures {
			if m := &group.measures[i]; m.read(cells[m.at], y.mark, &t.values) == isBad {
				t.badCell(cells[m.at])
			}
		}
		s := t.stream(key)
		if y.amend != nil && s != nil {
			y.amend(s, cells, &t.values)
		}
		t.add(s, when, group.present, &t.values)
	}
	return ""
}

func (t *table) nextPosition(at record.Time) int {
	y := t.layout
	if t.position >= y.perPoll {
		t.position = 0
	} else if y.pollGap > 0 && at.Sub(t.lastAt).Abs() >= y.pollGap && t.position > 0 {
		t.position = 0
		t.assume("Some polls have fewer rows than the rest. Their rows were given to the first GPUs.")
	}
	t.lastAt = at
	t.position++
	return t.position - 1
}
