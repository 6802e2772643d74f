package ingest

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// layout is how to read the rows under one header.
type layout struct {
	header    []byte
	names     []string
	meanings  []column
	separator byte
	width     int

	format, vendor string
	handMade       bool
	// amend applies what is known of the tool that wrote a row.
	amend func(s *stream, cells [][]byte, v *values)

	time, date int // positions, or -1
	timeScale  float64
	labels     []labelCell
	gpuCell    int // the only column that tells GPUs apart, or -1
	groups     []*group

	// What the first rows showed.
	mark    decimalMark
	ending  ending
	perPoll int           // GPUs, where rows do not name theirs
	pollGap time.Duration // a step this long begins a poll
}

type labelCell struct {
	label label
	at    int
}

type measureCell struct {
	measure
	at int
}

// group is the columns of one GPU. There are several where names such as gpu0_util put all GPUs on one row.
type group struct {
	gpu      int
	measures []measureCell
	present  uint64
}

// newLayout gives nil if no column is a measurement.
func newLayout(names []string, meanings []column, separator byte) *layout {
	y := &layout{names: names, meanings: meanings, separator: separator, width: len(names)}
	if y.arrange(); len(y.groups) == 0 {
		return nil
	}
	return y
}

// arrange works out the rest from the meanings.
func (y *layout) arrange() {
	y.time, y.date, y.gpuCell, y.timeScale, y.labels, y.groups = -1, -1, -1, 1, nil, nil
	order := make([]int, y.width)
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(y.meanings[a].rank, y.meanings[b].rank) })
	for _, at := range order {
		switch c := y.meanings[at]; {
		case c.role == timeRole && y.time < 0:
			y.time, y.timeScale = at, c.scale
		case c.role == dateRole && y.date < 0:
			y.date = at
		case c.role == labelRole && c.gpu == 0 && !y.hasLabel(c.label):
			y.labels = append(y.labels, labelCell{c.label, at})
		case c.role == measureRole:
			g := slices.IndexFunc(y.groups, func(g *group) bool { return g.gpu == c.gpu })
			if g < 0 {
				g, y.groups = len(y.groups), append(y.groups, &group{gpu: c.gpu})
			}
			y.groups[g].measures = append(y.groups[g].measures, measureCell{newMeasure(c.slot, c.scale), at})
			y.groups[g].present |= 1 << c.slot
		}
	}
	if y.time < 0 {
		y.time, y.date = y.date, -1
	}
	if len(y.groups) > 1 { // beside gpu0_util, a plain util is a total or the CPU's
		y.groups = slices.DeleteFunc(y.groups, func(g *group) bool { return g.gpu == 0 })
		slices.SortFunc(y.groups, func(a, b *group) int { return cmp.Compare(a.gpu, b.gpu) })
	}
	if naming := slices.DeleteFunc(slices.Clone(y.labels), func(c labelCell) bool { return c.label > serialLabel }); len(naming) == 1 {
		y.gpuCell = naming[0].at
	}
}

func (y *layout) hasLabel(wanted ...label) bool {
	return slices.ContainsFunc(y.labels, func(c labelCell) bool { return slices.Contains(wanted, c.label) })
}

func (y *layout) namesGPUs() bool {
	return y.hasLabel(indexLabel, uuidLabel, busLabel, serialLabel) || y.groups[0].gpu > 0
}

// position finds a column by its name, or gives -1.
func (y *layout) position(name string) int {
	return slices.IndexFunc(y.names, func(other string) bool { return squash(other) == squash(name) })
}

// looksLikeRow tells a row from other text with as many cells, where there is no time to go by.
func (y *layout) looksLikeRow(cells [][]byte) bool {
	var scratch values
	var counts [3]int
	for _, g := range y.groups {
		for i := range g.measures {
			counts[g.measures[i].read(cells[g.measures[i].at], y.mark, &scratch)]++
		}
	}
	if len(cells[0]) >= 3 && slices.ContainsFunc([]string{"total", "sum", "mean", "average"}, func(word string) bool { return strings.EqualFold(string(cells[0]), word) }) {
		return false
	}
	return counts[isBad] == 0 || counts[isValue] >= counts[isBad]
}

// isUnits reports whether cells are a second header, with each column's unit.
func (y *layout) isUnits(cells [][]byte) bool {
	units := 0
	for _, cell := range cells {
		if len(cell) > 0 && isDigit(cell[0]) {
			return false
		} else if isUnit(unitIn(cell)) {
			units++
		}
	}
	return len(cells) == y.width && units > 0 && units*2 >= len(y.groups[0].measures)
}

func unitIn(cell []byte) string { return strings.ToLower(string(bytes.Trim(cell, "[]()"))) }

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

// sampleRow is one of them.
type sampleRow struct {
	cells    [][]byte
	at       record.Time
	newBlock bool // a header or a date came before it
}

// study looks at the rows under a header. With none, it was no header.
func (t *table) study(y *layout) bool {
	rows := t.sampleRows(y)
	if len(rows) == 0 {
		return false
	}
	t.format, t.vendor = cmp.Or(y.format, t.format), cmp.Or(y.vendor, t.vendor)
	t.findMark(y, rows)
	if y.handMade {
		t.doubtColumns(y, rows)
	}
	for _, row := range rows[:len(rows)-1] {
		y.ending.include(row.cells[y.width-1])
	}
	if !y.namesGPUs() {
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
	newBlock, others := true, 0
	for line := range t.ahead() {
		cells := t.split(line, y)
		var date stamp
		switch {
		case isRule(line):
		case len(cells) == y.width && line[0] != '#' && y.hasNumber(cells):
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
		case bytes.Equal(trim(line), y.header), date.scan(bytes.Trim(line, " #=-*")) && date.hasTime:
			newBlock = true
		case len(rows) > 0 && others < 100 && t.headerOf(line) != nil, len(rows) == 0 && len(y.header) > 0 && others < 100 && t.isRival(line, y):
			return rows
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
			if votes[mark]++; mark == unknownMark && grouped == nil && bytes.ContainsAny(cell, ".,") && isDigit(cell[0]) && m.quantity.whole && m.scale <= 1 {
				grouped = cell
			}
		}
	}
	switch {
	case votes[commaMark] > votes[pointMark]:
		y.mark = commaMark
	case votes[pointMark] > 0:
		y.mark = pointMark
	case grouped != nil && y.format != ownFormat:
		if bytes.Contains(grouped, []byte(".")) && (y.separator == ';' || !y.handMade) {
			y.mark = commaMark
		}
		value, _, _ := parseNumber(grouped, y.mark, true)
		t.assume("%s was read as %g.", excerpt(grouped), value)
	}
}
