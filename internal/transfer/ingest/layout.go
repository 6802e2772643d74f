package ingest

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// layout is how to read the rows under one header.
type layout struct {
	header    []byte
	names     []string
	meanings  []column
	separator byte
	width     int
	unnamed   int // columns after those, with no name

	format, vendor string
	handMade       bool
	// amend applies what is known of the tool that wrote a row.
	amend func(s *stream, cells [][]byte, v *values)
	// takeRow is for a tool whose rows are not one reading of each GPU. It gives a problem, or "".
	takeRow func(t *table, cells [][]byte, when moment) string
	sparse  bool // a GPU with no value on a row was not polled then
	// processes says that the rows are of processes. pid is the position of the process' id or name, or -1.
	processes bool
	pid       int

	time, date int // positions, or -1
	timeScale  float64
	labels     []labelCell
	gpuCell    int // the only column that tells GPUs apart, or -1
	groups     []*group

	// What the first rows showed.
	mark     decimalMark
	numbered bool // gpuCell is a number
	ending   ending
	perPoll  int           // GPUs, where rows do not name theirs
	pollGap  time.Duration // a step this long begins a poll
	// checksPolls says that the end of each poll shows, and so one that lacks a row.
	checksPolls  bool
	gpusByOrigin map[string]int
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
	origin   string
	measures []measureCell
	present  slotSet
}

// newLayout gives nil if no column is a measurement.
func newLayout(names []string, meanings []column, separator byte) *layout {
	y := &layout{names: names, meanings: meanings, separator: separator, width: len(names)}
	y.arrange()
	if len(y.groups) == 0 {
		return nil
	}
	y.markProcesses()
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
			g := slices.IndexFunc(y.groups, func(g *group) bool { return g.gpu == c.gpu && g.origin == c.origin })
			if g < 0 {
				g, y.groups = len(y.groups), append(y.groups, &group{gpu: c.gpu, origin: c.origin})
			}
			y.groups[g].measures = append(y.groups[g].measures, measureCell{newMeasure(c.slot, c.scale), at})
			y.groups[g].present.add(c.slot)
		}
	}
	if y.time < 0 {
		y.time, y.date = y.date, -1
	}
	if len(y.groups) > 1 { // beside gpu0_util, a plain util is a total or the CPU's
		y.groups = slices.DeleteFunc(y.groups, func(g *group) bool { return g.gpu == 0 })
		slices.SortStableFunc(y.groups, func(a, b *group) int { return cmp.Compare(a.gpu, b.gpu) })
	}
	if naming := slices.DeleteFunc(slices.Clone(y.labels), func(c labelCell) bool {
		return c.label > serialLabel
	}); len(naming) == 1 {
		y.gpuCell = naming[0].at
	}
}

func (y *layout) hasLabel(wanted ...label) bool {
	return slices.ContainsFunc(y.labels, func(c labelCell) bool { return slices.Contains(wanted, c.label) })
}

func (y *layout) namesGPUs() bool {
	return y.hasLabel(indexLabel, uuidLabel, busLabel, serialLabel) || y.groups[0].gpu > 0
}

// position finds the first column with one of some names, or gives -1.
func (y *layout) position(names ...string) int {
	return slices.IndexFunc(y.names, func(other string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return squash(other) == squash(name) })
	})
}

func (y *layout) keyOf(key labels, cells [][]byte) labels {
	for _, c := range y.labels {
		key = key.with(c.label, cells[c.at])
	}
	return key
}

// verdicts counts a row's values, absent values and bad cells.
func (y *layout) verdicts(cells [][]byte) (counts [3]int) {
	var scratch values
	for _, g := range y.groups {
		for i := range g.measures {
			counts[g.measures[i].read(cells[g.measures[i].at], y.mark, &scratch)]++
		}
	}
	return counts
}

// looksLikeRow tells a row from other text with as many cells, where there is no time to go by.
func (y *layout) looksLikeRow(cells [][]byte) bool {
	if y.separator == blanks && slices.ContainsFunc(cells, func(cell []byte) bool { return string(cell) == ":" }) {
		return false // a name and its value
	}
	counts := y.verdicts(cells)
	if len(cells[0]) >= 3 && slices.ContainsFunc([]string{"total", "sum", "mean", "average"}, func(word string) bool {
		return strings.EqualFold(string(cells[0]), word)
	}) {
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

func unitIn(cell []byte) string {
	return strings.ToLower(strings.ReplaceAll(strings.Trim(string(cell), "[]()"), " ", ""))
}
