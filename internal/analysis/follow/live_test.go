package follow

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

func TestLastAboveIsNeverTooEarly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var card Card
		var want record.Time
		level := rapid.Float64Range(0, 700).Draw(t, "level")
		for i, fall := range rapid.SliceOfN(rapid.Float64Range(0, 9), 1, 100).Draw(t, "falls") {
			row, watts := record.Row{Duration: time.Microsecond}, 700-7*float64(i)-fall
			row.Values.Set(record.Power, watts)
			card.take(&record.GPU{}, record.Time(i+1), &row)
			if watts > level {
				want = card.At
			}
		}
		if got := card.LastAbove(level); got < want || len(card.peaks) > maxPeaks ||
			card.At <= maxPeaks && got != want {
			t.Errorf("got %d with %d peaks, want %d", got, len(card.peaks), want)
		}
	})
}

// followWeek feeds a row a minute for each GPU, and gives the run and its series at the end.
func followWeek(gpus int) (*Run, *series.Series) {
	recording := &store.Followed{}
	tick := record.Tick{}
	for i := range gpus {
		row := record.Row{GPU: i, Duration: time.Minute}
		row.Values.Set(record.GPUUtil, 90)
		recording.GPUs = append(recording.GPUs, record.GPU{UUID: fmt.Sprint(i), Index: i})
		tick.Rows = append(tick.Rows, row)
	}
	run := Follow(Options{Window: 3 * time.Hour, Interval: time.Second, GPUs: gpus}, 0)
	for range 7 * 24 * 60 {
		tick.At = tick.At.Add(time.Minute)
		run.take(recording, &tick)
		_ = run.Poll(tick.At) // it has no directory to fail on
	}
	return run, run.Series(Holdings([]*Rank{run.rankOf(recording)}))
}

func TestAfterAWeekTheSeriesIsStillRecent(t *testing.T) {
	_, s := followWeek(2)
	if covered := time.Duration(s.Len) * s.Step; covered < 3*time.Hour || covered > 6*time.Hour ||
		s.Tracks[1].Mean(series.Util, 0, s.Len) != 90 {
		t.Errorf("it has %d buckets of %v", s.Len, s.Step)
	}
}

func BenchmarkAWeekOf1024GPUs(b *testing.B) {
	for b.Loop() {
		run, _ := followWeek(1024)
		runtime.GC()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		b.ReportMetric(float64(memory.HeapAlloc)/1e6, "MB-kept")
		runtime.KeepAlive(run)
	}
}
