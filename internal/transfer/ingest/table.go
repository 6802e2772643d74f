package ingest

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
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
	processList *layout // the last header, if its rows are processes
	headers     map[string]*layout
	isOutput    map[string]bool
	cells       [][]byte
	joined      []byte
	key         labels
	values      values
	turns
}

func (t *table) read() {
	t.headers = map[string]*layout{}
	t.adoptLateHeader()
	defer t.endPoll()
	for line := range t.rows() {
		if t.passesProcess(line) {
			continue
		}
		problem := notReading
		if t.layout != nil {
			problem = t.row(line)
		}
		switch {
		case problem == "", isRule(line):
		case t.layout != nil && bytes.HasSuffix(line, t.layout.header) && len(t.layout.header) > 0:
			t.endBlock()
			t.processList = nil
			if len(trim(line)) > len(t.layout.header) {
				t.skip(cutShort) // and the next job's header follows on the same line
			}
		case t.isDate(line) && t.needsDates():
			t.endBlock()
			t.other(line)
		case t.layout != nil && t.layout.isUnits(t.split(line, t.layout)):
		case hasPrefixFold(line, "sep=") && len(line) <= 5:
		default:
			t.takeOther(line, problem)
		}
	}
}

func (t *table) takeOther(line []byte, problem string) {
	if isCommand(line) {
		t.endBlock()
		t.processList = nil
	}
	taken, mayBe := t.takeHeader(line)
	if !taken && t.unended && t.layout != nil && !mayBe {
		t.skip(cutShort)
	} else if !taken {
		t.skip(problem)
	}
}

// adoptLateHeader reads the rows above the first header by it, as in the tail of a log whose header repeats.
func (t *table) adoptLateHeader() {
	if t.layout != nil {
		return
	}
	var above [][]byte
	for line := range t.ahead() {
		y := t.headerOf(line)
		if y == nil || y.recognised() < 2 {
			above = append(above, line)
			continue
		}
		if !y.processes && slices.ContainsFunc(above, func(row []byte) bool { return t.fitsExactly(row, y) }) {
			t.takeHeader(bytes.Clone(line))
		}
		return
	}
}

func (t *table) fitsExactly(line []byte, y *layout) bool {
	cells := t.split(line, y)
	if len(cells) != y.width || line[0] == '#' || y.handMade && y.time < 0 || !y.hasNumber(cells) {
		return false
	}
	counts := y.verdicts(cells)
	return counts[isBad] == 0 && counts[isValue] > 0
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
		if t.isOutput[string(line)] {
			return false, false
		}
		y = t.headerOf(line)
		if y == nil || t.layout != nil && y.handMade && !y.processes && y.recognised()*2 < y.width {
			t.noteOutput(line)
			return false, false // a job's output, perhaps with a word that we know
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
	if y != nil && y.processes {
		t.processList = y
	} else if y != nil {
		t.endPoll()
		t.layout, t.processList = y, nil
	}
	return y != nil, true
}

// noteOutput spares a line that a job repeats the search for names.
func (t *table) noteOutput(line []byte) {
	const longest = 200
	if t.isOutput == nil || len(t.isOutput) == maxHeaders {
		t.isOutput = map[string]bool{}
	}
	if len(line) <= longest {
		t.isOutput[string(line)] = true
	}
}

// split gives a line's cells, mending the ways in which a row can have more of them than its header.
func (t *table) split(line []byte, y *layout) [][]byte {
	t.cells = split(t.cells[:0], line, y.separator)
	cells := t.cells
	if t.prepare != nil {
		return t.prepare(cells)
	}
	if len(cells) == y.width+y.unnamed {
		return cells[:y.width]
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
	t.key = y.keyOf(t.key[:0], cells)
	if y.takeRow != nil {
		return y.takeRow(t, cells, when)
	}
	if y.gpuCell >= 0 && (isNull(cells[y.gpuCell]) || y.numbered && !isDigit(cells[y.gpuCell][0])) {
		return "no GPU named"
	}
	for _, group := range y.groups {
		t.values.known = slotSet{}
		for i := range group.measures {
			if m := &group.measures[i]; m.read(cells[m.at], y.mark, &t.values) == isBad {
				t.badCell(cells[m.at])
			}
		}
		if y.sparse && t.values.known.empty() {
			continue
		}
		if y.perPoll > 0 {
			t.addInTurn(when)
			continue
		}
		key := append(t.key, group.origin...) //nolint:gocritic // t.key keeps its length
		if group.gpu > 0 {
			key = key.withIndex(group.gpu - 1)
		}
		s := t.stream(key)
		if y.amend != nil && s != nil {
			y.amend(s, cells, &t.values)
		}
		t.add(s, when, group.present, &t.values)
	}
	return ""
}
