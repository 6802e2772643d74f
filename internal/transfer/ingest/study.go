package ingest

import (
	"bytes"
	"cmp"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// ending is what the last cells of the first rows have in common. A line with no end that lacks it was cut.
type ending struct {
	rows               int
	shortest, decimals int
	unit               string
}

func endingOf(cell []byte) (e ending, isNumber bool) {
	_, unit, ok := parseNumber(cell, unknownMark, false)
	digits := trim(cell[:len(cell)-len(unit)])
	e = ending{rows: 1, shortest: len(digits), unit: string(unit)}
	if mark := bytes.LastIndexAny(digits, ".,"); mark >= 0 {
		e.decimals = len(digits) - mark - 1
	}
	return e, ok
}

func (e *ending) include(cell []byte) {
	switch other, ok := endingOf(cell); {
	case !ok:
	case e.rows == 0:
		*e = other
	default:
		e.rows, e.shortest = e.rows+1, min(e.shortest, other.shortest)
		if e.decimals != other.decimals {
			e.decimals = 0
		}
		if e.unit != other.unit {
			e.unit = ""
		}
	}
}

func (e ending) isCut(cell []byte) bool {
	last, ok := endingOf(cell)
	switch {
	case e.rows == 0:
		return false
	case !ok:
		return len(cell) == 0 || cell[0] == '"'
	case e.unit != "":
		return len(last.unit) < len(e.unit)
	default:
		return last.decimals < e.decimals && e.rows > 1 || last.shortest < e.shortest && string(cell) != "0"
	}
}

// studiedRows is how many rows settle what a header leaves open.
const studiedRows = 2000

// maxOtherLines is how many lines among them are tried as the header of another table.
const maxOtherLines = 1000

// sampleRow is one of them.
type sampleRow struct {
	cells    [][]byte
	at       record.Time
	newBlock bool // a header or a date came before it
}

// study looks at the rows under a header. With none, it was no header.
func (t *table) study(y *layout) bool {
	if y.processes {
		return true
	}
	rows := t.sampleRows(y)
	y.processes = y.processesTakeTurns(rows)
	if len(rows) == 0 || y.processes {
		return y.processes
	}
	t.format, t.vendor = cmp.Or(y.format, t.format), cmp.Or(y.vendor, t.vendor)
	t.findMark(y, rows)
	if y.handMade {
		t.doubtColumns(y, rows)
	}
	for at, name := range y.names {
		if parts := bracketedUnit.FindStringSubmatch(name); !y.handMade && parts != nil &&
			y.meanings[at].role == ignored && lookUp(parts[1], nil).role == measureRole {
			t.assume("%q was not read, as its unit is not known.", name)
		}
	}
	if y.gpuCell >= 0 && y.meanings[y.gpuCell].label == indexLabel {
		y.numbered = numbersIn([][]byte{
			rows[0].cells[y.gpuCell], rows[len(rows)/2].cells[y.gpuCell], rows[len(rows)-1].cells[y.gpuCell],
		}) > 1
	}
	for _, row := range rows[:len(rows)-1] {
		y.ending.include(row.cells[y.width-1])
	}
	if !y.namesGPUs() && y.takeRow == nil {
		saved, line := t.clock, t.line
		t.clock.lastText = nil
		for i := range rows {
			when, _ := t.timeOfRow(rows[i].cells, y)
			rows[i].at = when.at
		}
		saved.order = t.clock.order
		t.clock, t.line = saved, line
		t.countGPUs(y, rows)
	}
	return true
}

func (t *table) sampleRows(y *layout) (rows []sampleRow) {
	newBlock, foreign, others := true, false, 0
	for line := range t.ahead() {
		cells := t.split(line, y)
		switch {
		case isRule(line):
		case len(cells) == y.width && line[0] != '#' && y.hasNumber(cells):
			if foreign {
				continue
			}
			kept := make([][]byte, len(cells))
			for i, cell := range cells {
				kept[i] = bytes.Clone(cell)
			}
			rows, newBlock = append(rows, sampleRow{cells: kept, newBlock: newBlock}), false
		case len(rows) == 0 && t.prepare == nil && y.isUnits(cells):
			for at, cell := range cells {
				y.meanings[at].scale = cmp.Or(y.meanings[at].quantity().units[unitIn(cell)], y.meanings[at].scale)
			}
			y.arrange()
		case bytes.Equal(trim(line), y.header):
			newBlock, foreign = true, false
		case t.isDate(line), isCommand(line):
			newBlock = true
		case len(rows) == 0 && len(y.header) > 0 && others < 100 && t.isRival(line, y):
			return nil
		case len(rows) > 0 && others < maxOtherLines:
			other := t.headerOf(line)
			foreign = foreign || other != nil && other.width == y.width
			others++
		default:
			others++
		}
		if len(rows) == studiedRows || len(rows)*y.width > 100*studiedRows {
			break
		}
	}
	return rows
}

// isRival reports whether a line is a better header than y, which is then a title.
func (t *table) isRival(line []byte, y *layout) bool {
	other := t.headerOf(line)
	return other != nil && other.recognised() >= y.recognised()
}

func (y *layout) recognised() (count int) {
	for _, c := range y.meanings {
		if c.role != ignored {
			count++
		}
	}
	return count
}

// hasNumber is a first test of a row, which is made before its dates and numbers can be read.
func (y *layout) hasNumber(cells [][]byte) bool {
	if y.time >= 0 {
		return bytes.ContainsAny(cells[y.time], "0123456789")
	}
	return y.looksLikeRow(cells)
}

func (t *table) findMark(y *layout, rows []sampleRow) {
	votes, grouped := map[decimalMark]int{}, []byte(nil)
	for _, row := range rows {
		for _, m := range y.groups[0].measures {
			cell := row.cells[m.at]
			mark := markOf(cell)
			votes[mark]++
			if mark == unknownMark && grouped == nil && bytes.ContainsAny(cell, ".,") && isDigit(cell[0]) &&
				m.quantity.whole && m.scale <= 1 {
				grouped = cell
			}
		}
	}
	switch {
	case votes[commaMark] > votes[pointMark]:
		y.mark = commaMark
	case votes[pointMark] > 0:
		y.mark = pointMark
	case grouped != nil && (y.format != ownFormat || y.separator != ','):
		if bytes.Contains(grouped, []byte(".")) && (y.separator == ';' || !y.handMade) {
			y.mark = commaMark
		}
		value, _, _ := parseNumber(grouped, y.mark, true)
		t.assume("%s was read as %g.", excerpt(grouped), value)
	}
}
