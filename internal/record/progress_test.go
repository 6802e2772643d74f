package record

import (
	"slices"
	"testing"
	"time"
)

func TestProgressStaysSmallAndKeepsWhereTheRateChanged(t *testing.T) {
	at := func(second int) Time { return Time(0).Add(time.Duration(second) * time.Second) }
	var files [2]Totals
	total := 0.0
	for second := 1; second <= 20000; second++ {
		work := float64(100 + second%7)
		if second > 13000 {
			work /= 2
		}
		total += work
		files[second/10001].AddTick(&Tick{At: at(second), Marks: []Phase{{Work: &work}}})
	}
	files[0].Add(files[1])
	progress := files[0].Progress
	for _, span := range progress {
		total -= span.Work
	}
	atChange := func(span WorkSpan) bool { return span.To.Sub(at(13000)).Abs() <= 2*time.Second }
	if len(progress) != maxProgress || total != 0 || !slices.ContainsFunc(progress, atChange) {
		t.Errorf("%g of the work is missing from %v", total, progress)
	}
}
