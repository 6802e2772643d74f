package ingest

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	maxPerPoll = 32
	// maxPerBlock is the most rows under each header that are taken for GPUs, and not for polls.
	maxPerBlock = 16
	// slowestGPU is the longest that a tool takes between one GPU's row and the next.
	slowestGPU = 500 * time.Millisecond
)

// countGPUs settles how many GPUs take turns in rows that do not name theirs.
func (t *table) countGPUs(y *layout, rows []sampleRow) {
	rows = ofOneOrigin(y, rows)
	count, doubt := 1, false
	if y.time >= 0 {
		count, y.pollGap, doubt = pollsByTime(rows)
	}
	beginsBlock := func(i int) bool { return rows[i].newBlock }
	byBlock, regular := usualSize(rows, beginsBlock)
	largest := largestSize(rows, beginsBlock)
	switch {
	case count > 1:
	case y.time < 0 && byBlock <= maxPerBlock && (regular || t.sawDate && byBlock == largest):
		count = byBlock
	case y.time < 0 && byBlock > 0 && largest > 1 && largest <= maxPerBlock, takeTurns(y, rows):
		doubt = true
	}
	switch {
	case t.GPUs > 0:
		y.perPoll = t.GPUs
		if count != t.GPUs {
			y.pollGap = 0
		}
	case doubt && y.time < 0 && t.Interval == 0 && !t.sawDate:
		t.refuse("the rows have no time, and do not say which GPU they are of. " +
			"Give the time between polls and the number of GPUs in each, such as --interval 1s --gpus 2")
	case doubt:
		t.refuse("the rows do not say which GPU they are of, and seem to be of several. " +
			"Give the number of GPUs in each poll, such as --gpus 2 (or --gpus 1)")
	case count > 1:
		y.perPoll = count
		t.assume("The rows do not name their GPU, and come %d to a poll, so they were read as %s in turn; "+
			"--gpus says otherwise.", count, text.Plural(count, "GPU"))
	default:
		y.perPoll = 1
		if len(rows) > 1 {
			t.assume("The rows do not name their GPU, and were read as one; --gpus says otherwise.")
		}
	}
	y.checksPolls = y.perPoll > 1 && (y.pollGap > 0 || byBlock <= y.perPoll && byBlock*2 >= y.perPoll)
	y.gpusByOrigin = map[string]int{y.keyOf(nil, rows[0].cells).origin(): y.perPoll}
}

func largestSize(rows []sampleRow, begins func(row int) bool) (largest int) {
	size := 0
	for i := range rows {
		if begins(i) {
			size = 0
		}
		size++
		largest = max(largest, size)
	}
	return largest
}

// ofOneOrigin keeps the first node's rows, so that several nodes do not pass for several GPUs.
func ofOneOrigin(y *layout, rows []sampleRow) []sampleRow {
	first := rows[0].cells
	return slices.DeleteFunc(slices.Clone(rows), func(row sampleRow) bool {
		return slices.ContainsFunc(y.labels, func(c labelCell) bool {
			return c.label >= nodeLabel && string(row.cells[c.at]) != string(first[c.at])
		})
	})
}

// pollsByTime looks for a length that parts the short steps within polls from the long ones between them.
func pollsByTime(rows []sampleRow) (count int, gap time.Duration, doubt bool) {
	step := func(i int) time.Duration { return rows[i].at.Sub(rows[i-1].at).Abs() }
	var steps []time.Duration
	for i := 1; i < len(rows); i++ {
		steps = append(steps, step(i))
	}
	slices.Sort(steps)
	if len(steps) == 0 {
		return 1, 0, false
	} else if steps[len(steps)-1] == 0 && len(rows) <= 16 {
		return len(rows), 0, false
	}
	toTheMinute := !slices.ContainsFunc(rows, func(row sampleRow) bool { return row.at%60e6 != 0 })
	for i := 1; i < len(steps) && steps[i-1] < slowestGPU; i++ {
		if steps[i] < 3*(steps[i-1]+time.Millisecond) {
			continue
		}
		gap = (steps[i-1] + steps[i]) / 2
		size, regular := usualSize(rows, func(row int) bool { return step(row) >= gap })
		if regular && size > 1 && size <= maxPerPoll && steps[i/2] < slowestGPU/6 && (!toTheMinute || size <= 8) {
			return size, gap, false
		}
		doubt = doubt || i*10 >= len(steps)*3 && (size <= maxPerPoll && len(steps)-i > 2 || steps[i-1] == 0)
	}
	onePoll := len(rows) <= 16 && rows[len(rows)-1].at.Sub(rows[0].at).Abs() < time.Duration(len(steps))*slowestGPU/12
	return 1, 0, doubt || onePoll
}

// usualSize finds the commonest size of the groups that rows fall into. The last may be cut.
func usualSize(rows []sampleRow, begins func(row int) bool) (usual int, regular bool) {
	sizes, groups, start := map[int]int{}, 0, 0
	for i := 1; i < len(rows); i++ {
		if begins(i) {
			sizes[i-start]++
			groups, start = groups+1, i
		}
	}
	for size, count := range sizes {
		if cmp.Or(cmp.Compare(count, sizes[usual]), cmp.Compare(size, usual)) > 0 {
			usual = size
		}
	}
	last := len(rows) - start
	return usual, groups > 0 && sizes[usual]*10 >= groups*7 && last <= usual && (groups > 1 || last == usual)
}

// takeTurns looks for signs of several GPUs: models or sizes that alternate or, in a log with no times,
// rows that are far more like the one a few lines up than like the last.
func takeTurns(y *layout, rows []sampleRow) bool {
	changes, distances := 0, [17]float64{}
	read := make([]values, len(rows))
	for i, row := range rows {
		for _, m := range y.groups[0].measures {
			m.read(row.cells[m.at], y.mark, &read[i])
		}
		if i > 0 && (read[i].of[record.MemTotal] != read[i-1].of[record.MemTotal] &&
			read[i].has(record.MemTotal) == read[i-1].has(record.MemTotal) ||
			slices.ContainsFunc(y.labels, func(c labelCell) bool {
				return c.label == nameLabel && squash(string(row.cells[c.at])) != squash(string(rows[i-1].cells[c.at]))
			})) {
			changes++
		}
		for lag := 1; lag < len(distances) && lag <= i; lag++ {
			for _, m := range y.groups[0].measures {
				a, b := read[i].of[m.slot], read[i-lag].of[m.slot]
				distances[lag] += math.Abs(a-b) / (a + b + 1) / float64(len(rows)-lag)
			}
		}
	}
	if changes > 2 && changes*5 >= len(rows) {
		return true
	}
	for lag := 2; y.time < 0 && lag < len(distances) && lag*3 <= len(rows); lag++ {
		if distances[lag]*2 < distances[1] {
			return true
		}
	}
	return false
}
