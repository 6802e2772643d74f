package ingest

import (
	"bytes"
	"cmp"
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
	adapt          func(*layout)
}

var dialects = []dialect{ownDialect, gpuMetricsDialect, smiDialect, amdSMIDialect, rocmSMIDialect}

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
	if len(line) == 0 || line[0] == '{' || bytes.Contains(line, []byte(`":`)) {
		return nil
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
			best = y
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
			"dcgm", "gfx", "pci", "ecc", "active",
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
	if at := slices.IndexFunc(dialects, func(d dialect) bool { return d.wrote(has) }); at >= 0 {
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
	}
	y := newLayout(names, meanings, separator)
	if y == nil {
		return nil
	}
	y.format, y.vendor, y.handMade = d.format, d.vendor, d.wrote == nil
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

// explainHeaderless says what to pass for rows of numbers under no header that is known. It is nil for anything else.
func (l *log) explainHeaderless() error {
	for line := range linesOf(l.sample) {
		cells, separator := likelyCells(line)
		if count := numbersIn(cells); count == 0 || count*3 < len(cells) ||
			separator == blanks && count*2 < len(cells) {
			continue
		} else if isStamp(line) && len(cells) > 2 && separator == blanks {
			continue
		}
		if given := len(l.Columns.inOrder); given > 0 {
			return fmt.Errorf("--columns names %s, but no row fits them. This one has %d: %s",
				text.Plural(given, "column"), len(cells), excerpt(line))
		}
		names := guessNames(cells)
		more := ""
		if !slices.Contains(names, "timestamp") {
			more = "\nThe rows seem to have no time, so give --interval too (such as --interval 1s), " +
				"and --gpus N if several GPUs take turns."
		}
		return fmt.Errorf("it has no header with names that are known, so its %s cannot be told apart: %s\n"+
			"Name them in order, as you did for --query-gpu, with - for one to leave out. Only a guess, so check it: "+
			"--columns %s%s",
			text.Plural(len(cells), "column"), excerpt(line), strings.Join(names, ","), more)
	}
	return nil
}

func guessNames(cells [][]byte) (names []string) {
	byUnit := map[string][]string{
		"%": {"utilization.gpu", "utilization.memory"}, "MiB": {"memory.used", "memory.total"},
		"W":   {"power.draw", "power.limit"},
		"MHz": {"clocks.sm", "clocks.mem"}, "text": {"name"}, "time": {"timestamp"}, "uuid": {"uuid"},
	}
	for _, cell := range cells[:min(len(cells), 40)] {
		value, unit, isNumber := parseNumber(cell, unknownMark, false)
		kind := string(unit)
		switch {
		case isStamp(cell), isNumber && value > 1e9 && value < 4e9:
			kind = "time"
		case hasPrefixFold(cell, "GPU-"):
			kind = "uuid"
		case !isNumber && len(cell) > 3 && isLetter(cell[0]):
			kind = "text"
		}
		name := ""
		if left := byUnit[kind]; len(left) > 0 {
			name, byUnit[kind] = left[0], left[1:]
		}
		names = append(names, cmp.Or(name, "-"))
	}
	if at := slices.Index(names, "-"); at >= 0 && len(byUnit["%"])+len(byUnit["MiB"])+len(byUnit["W"]) == 6 {
		names[at] = "utilization.gpu"
	}
	return names
}
