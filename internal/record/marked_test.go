package record

import (
	"slices"
	"testing"
	"time"
)

func TestMarkedStaysSmallAndKeepsTheLongestGaps(t *testing.T) {
	at := func(second int) Time { return Time(0).Add(time.Duration(second) * time.Second) }
	var files [2]Totals
	for second := 10; second <= 10000; second += 10 {
		work := 1.0
		if second > 4000 && second < 6000 {
			work = 0
		}
		files[second/5001].AddTick(&Tick{At: at(second), Marks: []Phase{{StartedAt: at(second), Work: &work}}})
	}
	files[0].Add(files[1])
	marked := files[0].Marked
	gap := slices.IndexFunc(marked, func(span Span) bool { return span.To == at(4000) })
	if len(marked) > maxMarked || gap < 0 || marked[gap+1].From != at(6000) {
		t.Errorf("the spans are %v", marked)
	}
	if marked[0].From != at(10) || marked.Last() != at(10000) || marked.UsualGap() != 10*time.Second {
		t.Errorf("from %v to %v, with a usual gap of %v", marked[0].From, marked.Last(), marked.UsualGap())
	}
}
