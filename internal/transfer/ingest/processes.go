package ingest

import (
	"errors"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const processRow = "a process, not a GPU"

var errProcesses = errors.New("its rows are processes, not GPUs, as from nvidia-smi pmon or --query-compute-apps. " +
	logWithSMI)

// markProcesses knows a list of processes by its header. A process' memory or utilization is not its GPU's.
func (y *layout) markProcesses() {
	y.pid = slices.IndexFunc(y.names, func(name string) bool {
		return slices.Contains([]string{"pid", "processid", "processname", "process", "command"}, squash(name))
	})
	named := func(prefix string) int {
		return slices.IndexFunc(y.names, func(name string) bool { return strings.HasPrefix(squash(name), prefix) })
	}
	onlyMemory := !y.measures(func(s slot) bool { return metricLike(s) != record.MemUsed })
	switch own := named("usedgpumemory"); {
	case y.pid < 0:
		y.processes = onlyMemory && own >= 0 && strings.HasSuffix(y.names[own], "[MiB]")
	case onlyMemory, named("maxmemoryusage") >= 0:
		y.processes = true
	case own >= 0: // joined to the card's readings
		y.meanings[own] = column{}
		y.arrange()
	}
}

func (y *layout) measures(wanted func(slot) bool) bool {
	return slices.ContainsFunc(y.meanings, func(c column) bool { return c.role == measureRole && wanted(c.slot) })
}

// processesTakeTurns reports whether a GPU's rows go from one process to another, with nothing that only a card has.
func (y *layout) processesTakeTurns(rows []sampleRow) bool {
	if y.pid < 0 || y.measures(func(s slot) bool { return s == record.Power || s == record.Temp }) {
		return false
	}
	last, changes := map[string]string{}, 0
	for _, row := range rows {
		gpu, process := string(y.keyOf(nil, row.cells)), string(row.cells[y.pid])
		if before, seen := last[gpu]; seen && before != process {
			changes++
		}
		last[gpu] = process
	}
	return changes*3 > len(rows)
}

// passesProcess passes over the rows of a list of processes, which a loop may print between those of GPUs.
func (t *table) passesProcess(line []byte) bool {
	y := t.processList
	if y == nil {
		return false
	}
	cells := split(nil, line, y.separator)
	if len(cells) == y.width && numbersIn(cells) > 0 {
		t.skip(processRow)
		return true
	}
	return false
}
