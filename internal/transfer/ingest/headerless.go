package ingest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const describedColumns = 20

// explainHeaderless says what to pass for rows of numbers under no header that is known. It is nil for anything else.
// It guesses no names: a unit does not tell memory used from memory free, and a wrong guess gives wrong figures.
func (l *log) explainHeaderless() error {
	for line := range linesOf(l.sample) {
		cells, separator := likelyCells(line)
		count := numbersIn(cells)
		if count == 0 || count*3 < len(cells) || separator == blanks && count*2 < len(cells) ||
			l.isDate(line) || isCommand(line) {
			continue
		}
		if given := len(l.Columns.inOrder); given > 0 {
			return fmt.Errorf("--columns names %s, but no row fits them. This one has %d: %s",
				text.Plural(given, "column"), len(cells), excerpt(line))
		}
		if looksLikeProcess(cells) {
			return errProcesses
		}
		return fmt.Errorf("it has no header with names that are known, so its %s cannot be told apart: %s\n"+
			"Name them with --columns, in the order that you gave to --query-gpu, with - for one to leave out.%s",
			text.Plural(len(cells), "column"), excerpt(line), describeCells(cells))
	}
	return nil
}

// looksLikeProcess knows the usual rows of --query-compute-apps: a PID, a program and its memory.
func looksLikeProcess(cells [][]byte) bool {
	at := len(cells) - 3
	if at < 0 || len(cells[at+1]) == 0 || isDigit(cells[at+1][0]) || isNull(cells[at+1]) {
		return false
	}
	pid, unit, isNumber := leadingNumber(cells[at])
	return isNumber && len(unit) == 0 && pid >= 100 && pid < 1<<23 && strings.HasSuffix(string(cells[at+2]), "MiB")
}

var namesByUnit = map[string]string{
	"%": "utilization.gpu or utilization.memory", "MiB": "memory.used, memory.free or memory.total",
	"W": "power.draw or power.limit", "MHz": "clocks.sm or clocks.mem",
}

func describeCells(cells [][]byte) (description string) {
	isTime := func(cell []byte) bool {
		value, _, isNumber := leadingNumber(cell)
		return isStamp(cell) || isNumber && value > 1e9 && value < 4e9
	}
	for i, cell := range cells[:min(len(cells), describedColumns)] {
		_, unit, _ := parseNumber(cell, unknownMark, false)
		names := namesByUnit[string(unit)]
		if isTime(cell) {
			names = "timestamp"
		} else if hasPrefixFold(cell, "GPU-") {
			names = "uuid"
		}
		if names != "" {
			description += fmt.Sprintf("\n  column %d may be %s", i+1, names)
		}
	}
	if !slices.ContainsFunc(cells, isTime) {
		description += "\nThe rows seem to have no time, so give --interval too (such as --interval 1s), " +
			"and --gpus N if several GPUs take turns."
	}
	return description
}
