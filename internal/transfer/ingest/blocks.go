package ingest

import (
	"bytes"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	shortPoll = "a short block, whose rows could be of any GPU"
	// maxHeldPolls bounds the rows that wait for the end of a poll.
	maxHeldPolls = 64
)

// heldRow is a row that does not name its GPU. Its place tells, but only in a poll that has a row for each.
type heldRow struct {
	origin string
	key    labels
	when   moment
	line   int
	values values
}

// addInTurn takes the row in t.values.
func (t *table) addInTurn(when moment) {
	y := t.layout
	if !y.checksPolls {
		t.add(t.stream(t.key.withIndex(t.position%y.perPoll)), when, y.groups[0].present, &t.values)
		t.position++
		return
	}
	held := len(t.held)
	if held == y.perPoll*maxHeldPolls || held > 0 && y.pollGap > 0 && when.at.Sub(t.lastAt).Abs() >= y.pollGap {
		t.endPoll()
	}
	t.lastAt = when.at
	t.held = append(t.held, heldRow{t.key.origin(), bytes.Clone(t.key), when, t.line, t.values})
}

// endBlock is for a header or a date. Where the stamps part the polls, those lines say nothing.
func (t *table) endBlock() {
	if t.layout != nil && t.layout.pollGap == 0 {
		t.endPoll()
	}
}

func (t *table) endPoll() {
	t.position = 0
	if len(t.held) == 0 {
		return
	}
	y, sizes, taken := t.layout, map[string]int{}, map[string]int{}
	for i := range t.held {
		sizes[t.held[i].origin]++
	}
	for i := range t.held {
		row := &t.held[i]
		gpus := t.gpusOf(row.origin, sizes[row.origin])
		if sizes[row.origin]%gpus == 0 {
			t.add(t.stream(row.key.withIndex(taken[row.origin]%gpus)), row.when, y.groups[0].present, &row.values)
		} else {
			t.skipLine(row.line, shortPoll)
			if taken[row.origin] == 0 && row.when.kind == untimed && !t.sawDate {
				t.addUnknownPoll(row.key, gpus)
			}
		}
		taken[row.origin]++
	}
	t.held = t.held[:0]
}

// gpusOf takes a node's first poll to be whole, unless the node's rows were studied or --gpus is given.
func (t *table) gpusOf(origin string, rows int) int {
	y := t.layout
	if t.GPUs > 0 {
		return t.GPUs
	}
	if y.gpusByOrigin[origin] == 0 && len(y.gpusByOrigin) < maxGPUs {
		y.gpusByOrigin[origin] = rows
	}
	return max(1, y.gpusByOrigin[origin])
}

// addUnknownPoll keeps the polls after one that was left out at their times, where only their count gives those.
func (t *table) addUnknownPoll(key labels, gpus int) {
	for index := range gpus {
		t.add(t.stream(key.withIndex(index)), moment{}, t.layout.groups[0].present, &values{})
	}
}

// turns is where a table stands among rows that do not name their GPU.
type turns struct {
	position int
	lastAt   record.Time
	held     []heldRow
}
