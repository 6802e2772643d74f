package ingest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const handMadeFormat = "CSV"

var separators = []byte{',', ';', '\t', '|', blanks}

// dialect is a tool that writes CSV, known by the names in its header.
type dialect struct {
	format, vendor string
	wrote          func(has func(name string) bool) bool
	names          vocabulary
	// column stands in for names, in a tool that has a column for each GPU and metric. Such a name shows the tool.
	column func(name string) column
	adapt  func(*layout)
}

var dialects = []dialect{
	ownDialect, gpuMetricsDialect, wandbDialect, nvitopDialect, mlflowDialect, mlflowHistoryDialect, codeCarbonDialect,
	smiDialect, amdSMIDialect, rocmSMIDialect,
}

func (d *dialect) matches(names []string, has func(string) bool) bool {
	if d.column == nil {
		return d.wrote(has)
	}
	return slices.ContainsFunc(names, func(name string) bool { return d.column(name).gpu > 0 })
}

// gpuColumn is a meaning for the GPU with some number.
func gpuColumn(meaning column, number string) column {
	index, ok := parseIndex(number)
	if !ok || index >= maxGPUs || meaning.role != measureRole {
		return column{}
	}
	meaning.gpu = index + 1
	return meaning
}

// timeColumn is for a tool whose other names that we know are not of GPUs.
func timeColumn(name string, own vocabulary) column {
	if meaning := lookUp(name, own); meaning.role == timeRole {
		return meaning
	}
	return column{}
}

func isCSVHeader(l *log, line []byte) bool { return l.csvHeader(line) != nil }

func readCSV(l *log) {
	t := &table{log: l, headerOf: l.csvHeader}
	if names := l.Columns.inOrder; len(names) > 0 && !l.beginsWithHeader() {
		for _, separator := range separators {
			if y := l.layoutOf(names, separator); y != nil && t.layout == nil && t.study(y) {
				t.layout = y
			}
		}
	}
	t.read()
}

func (l *log) beginsWithHeader() bool {
	for line := range linesOf(l.sample) {
		if y := l.csvHeader(line); y != nil && y.width == len(l.Columns.inOrder) {
			return true
		} else if cells, _ := likelyCells(line); len(cells) == len(l.Columns.inOrder) &&
			numbersIn(cells)*2 >= len(cells) {
			return false
		}
	}
	return false
}

func numbersIn(cells [][]byte) (count int) {
	for _, cell := range cells {
		if len(cell) > 0 && isDigit(cell[0]) {
			count++
		}
	}
	return count
}

// csvHeader tries each separator, and keeps the one that gives the most known names.
func (l *log) csvHeader(line []byte) (best *layout) {
	line = bytes.TrimLeft(line, "# ")
	if len(line) == 0 || line[0] == '{' || bytes.Contains(line, []byte(`":`)) || bytes.Contains(line, []byte("  : ")) {
		return nil
	} else if isCommand(line) {
		return l.commandHeader(line)
	}
	for _, separator := range separators {
		if separator != ',' && bytes.IndexByte(line, separator) < 0 ||
			separator == blanks && best != nil && best.width > 1 {
			continue
		}
		cells := split(nil, line, separator)
		if len(cells) > maxColumns {
			l.refuse("it has a line with more than the limit of %s", text.Plural(maxColumns, "column"))
			return nil
		} else if numbersIn(cells) > 0 || !l.mayBeHeader(line) {
			continue
		}
		whole := len(cells)
		for len(cells) > 1 && len(cells[len(cells)-1]) == 0 {
			cells = cells[:len(cells)-1]
		}
		names := make([]string, len(cells))
		for i, cell := range cells {
			names[i] = string(cell)
		}
		y := l.layoutOf(names, separator)
		if y != nil && y.width == 1 && line[0] == '"' && bytes.HasSuffix(line, []byte(",")) {
			continue // an element of a JSON array
		}
		if y != nil && (separator != blanks || y.recognised()*3 >= y.width*2 && (y.width > 2 || y.time >= 0)) &&
			(best == nil || y.recognised() > best.recognised()) {
			best, y.unnamed = y, whole-y.width
		}
	}
	return best
}

// mayBeHeader spares a job's own output, of which there can be a lot, the search for names.
func (l *log) mayBeHeader(line []byte) bool {
	lower := bytes.ToLower(line)
	return len(l.Columns.renamed) > 0 || slices.ContainsFunc(
		[]string{
			"util", "gpu", "mem", "pow", "pwr", "watt", "temp", "usage", "load", "vram", "clock", "clk", "energy",
			"dcgm", "gfx", "pci", "ecc", "active", "value",
		},
		func(part string) bool { return bytes.Contains(lower, []byte(part)) })
}

func (l *log) layoutOf(names []string, separator byte) *layout {
	has := func(wanted string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			return hasPrefixFold([]byte(name), wanted) ||
				strings.Contains(wanted, "_") && squash(name) == squash(wanted)
		})
	}
	d := dialect{format: handMadeFormat}
	if at := slices.IndexFunc(dialects, func(d dialect) bool { return d.matches(names, has) }); at >= 0 {
		d = dialects[at]
	} else if len(l.Columns.inOrder) == len(names) && separator != blanks {
		names = l.Columns.inOrder
	}
	if slices.Equal(names, l.Columns.inOrder) {
		d.names = l.Columns.names
	}
	meanings := make([]column, len(names))
	for i, name := range names {
		meanings[i] = l.Columns.meaningOf(name, i, d.names)
		if d.column != nil && meanings[i].rank >= 0 {
			meanings[i] = d.column(name)
		}
	}
	y := newLayout(names, meanings, separator)
	if y == nil {
		return nil
	}
	y.format, y.vendor, y.handMade = d.format, d.vendor, d.format == handMadeFormat
	y.sparse = d.column != nil
	if d.adapt != nil {
		d.adapt(y)
	}
	return y
}

// doubtColumns checks a hand-made header against its rows, and says how it was read.
func (t *table) doubtColumns(y *layout, rows []sampleRow) {
	numbers := func(at int) (all []float64) {
		for _, row := range rows {
			if value, unit, ok := parseNumber(row.cells[at], y.mark, false); ok && len(unit) == 0 {
				all = append(all, value)
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(all)))
	}
	var read, unread []string
	for at, c := range y.meanings {
		switch all := numbers(at); {
		case c.role == labelRole && c.label == indexLabel && len(all) == len(rows) && len(rows) > maxPerPoll:
			y.meanings[at] = column{} // it numbers the rows
		case c.role == ignored && y.time < 0 && len(t.Columns.inOrder)+len(t.Columns.renamed) == 0 &&
			isStamp(rows[0].cells[at]):
			y.meanings[at], y.time = column{role: timeRole, scale: 1}, at
			t.assume("%q was read as the time.", y.names[at])
		case c.role == timeRole && c.scale == 1 && len(all) > 1 && all[0] > 36526 && all[len(all)-1] < 73000 &&
			all[1]-all[0] < 0.005:
			y.meanings[at].scale = serialDays
			t.assume("%q was read as a spreadsheet's date numbers.", y.names[at])
		case c.role == measureRole && c.slot == record.GPUUtil && c.scale == 1 && len(all) > 0 &&
			all[len(all)-1] <= 1 &&
			slices.ContainsFunc(all, func(v float64) bool { return v > 0 && v < 1 }):
			t.assume("%q is never above 1, and was read as a percentage. If it is a ratio, use --columns %s.",
				y.names[at], text.ShellJoin(y.names[at]+"=gpu_util_pct[ratio]"))
		}
		c = y.meanings[at]
		if c.role == measureRole && c.slot < record.MetricCount && c.gpu <= 1 &&
			y.names[at] != record.Metrics[c.slot].Name {
			read = append(read, fmt.Sprintf("%q as %s", y.names[at], record.Metrics[c.slot].Name))
		} else if c.role == ignored && !isSkip(y.names[at]) {
			unread = append(unread, excerpt([]byte(y.names[at])))
		}
	}
	y.arrange()
	if len(read) > 0 && len(y.header) > 0 {
		t.assume("Read %s.", strings.Join(read, ", "))
	}
	if len(unread) > 0 {
		t.assume("Not read: %s. Name a column with --columns OLD=NEW.", text.Truncate(strings.Join(unread, ", "), 300))
	}
	for _, old := range t.Columns.oldNames() {
		if _, isPosition := parseIndex(old); !isPosition &&
			!slices.ContainsFunc(y.names, func(name string) bool { return strings.HasPrefix(renameKey(name), old) }) {
			t.assume("--columns names %q, which the header does not have.", old)
		}
	}
}

// likelyCells splits a line of a file with no header.
func likelyCells(line []byte) (cells [][]byte, separator byte) {
	for _, separator = range []byte{';', '\t', '|', ',', blanks} {
		cells = split(nil, line, separator)
		if len(cells) > 1 {
			break
		}
	}
	if _, _, ok := parseNumber(trim(line), unknownMark, false); ok && separator == blanks {
		return [][]byte{trim(line)}, ','
	}
	return cells, separator
}
