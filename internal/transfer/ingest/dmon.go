package ingest

import (
	"bytes"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

var dmonNames = vocabulary{}.measure(record.GPUUtil, "sm").measure(record.MemUtil, "mem").measure(record.MemUsed, "fb").
	measure(record.Temp, "gtemp").measure(record.MemTemp, "mtemp").measure(record.EncoderUtil, "enc").measure(
	record.DecoderUtil, "dec").
	measure(record.MemClock, "mclk").measure(record.SMClock, "pclk").measure(record.PCIeRx, "rxpci:mb/s").measure(
	record.PCIeTx, "txpci:mb/s").
	measure(correctedCounter, "sbecc").measure(uncorrectedCounter, "dbecc").measure(replayCounter, "pci").
	measure(record.SMActive, "smutil").measure(record.SMOccupancy, "smocc").measure(record.TensorActive,
	"mmaact").measure(record.DRAMActive, "dram")

func isDmonHeader(l *log, line []byte) bool { return l.dmonHeader(line) != nil }

// readDmon reads nvidia-smi dmon, with or without -o DT and --format csv.
func readDmon(l *log) {
	(&table{log: l, headerOf: l.dmonHeader, prepare: func(cells [][]byte) [][]byte {
		if len(cells) > 1 && bytes.HasPrefix(cells[0], []byte("#")) && slices.ContainsFunc(cells,
			func(cell []byte) bool { return strings.EqualFold(string(bytes.TrimLeft(cell, "# ")), "idx") }) {
			return nil // the units
		}
		return cells
	}}).read()
}

func (l *log) dmonHeader(line []byte) *layout {
	rest, found := bytes.CutPrefix(trim(line), []byte("#"))
	if !found {
		return nil
	}
	cells, separator := likelyCells(rest)
	names, meanings := l.namesOf(cells, dmonNames)
	has := func(name string) bool {
		return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
	}
	if !has("gpu") || !slices.ContainsFunc([]string{"sm", "pwr", "fb", "mclk", "rxpci", "sbecc"}, has) {
		return nil
	}
	y := newLayout(names, meanings, separator)
	if y != nil && has("pid") { // nvidia-smi pmon
		y.processes = true
	}
	return y
}

func (l *log) namesOf(cells [][]byte, own vocabulary) (names []string, meanings []column) {
	for i, cell := range cells {
		names, meanings = append(names, string(cell)), append(meanings, l.Columns.meaningOf(string(cell), i, own))
	}
	return names, meanings
}
