package ingest

import (
	"container/heap"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// makerQueue orders a recording's GPUs by their next reading, so that a tick costs nothing for those it lacks.
type makerQueue struct {
	makers    []*rowMaker
	positions []int // a heap
	due       []int
}

func (q *makerQueue) at(i int) record.Time { return q.makers[q.positions[i]].cursor.at() }
func (q *makerQueue) first() record.Time   { return q.at(0) }

func (q *makerQueue) Len() int           { return len(q.positions) }
func (q *makerQueue) Less(i, j int) bool { return q.at(i) < q.at(j) }
func (q *makerQueue) Swap(i, j int)      { q.positions[i], q.positions[j] = q.positions[j], q.positions[i] }
func (q *makerQueue) Push(position any)  { q.positions = append(q.positions, position.(int)) }
func (q *makerQueue) Pop() any           { q.positions = q.positions[:len(q.positions)-1]; return nil }

// offer queues a GPU that has a reading left before the recording's end.
func (q *makerQueue) offer(position int, end record.Time) {
	if q.makers[position].due(end) {
		heap.Push(q, position)
	}
}

// takeDue gives positions in rising order, which are valid until its next call.
func (q *makerQueue) takeDue(until record.Time) []int {
	q.due = q.due[:0]
	for q.Len() > 0 && q.first() <= until {
		q.due = append(q.due, q.positions[0])
		heap.Pop(q)
	}
	slices.Sort(q.due)
	return q.due
}
