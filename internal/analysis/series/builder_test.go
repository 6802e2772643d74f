package series

import (
	"slices"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

func atSecond(second int) record.Time { return record.Time(0).Add(time.Duration(second) * time.Second) }

func addUtil(b *Builder, from, to int, util float64) {
	row := record.Row{Duration: time.Duration(to-from) * time.Second}
	row.Values.Set(record.GPUUtil, util)
	row.Values.Set(record.MemUsed, util*10)
	row.Values.Set(record.XidErrors, 1)
	b.Add(GPU{GPU: record.GPU{UUID: "GPU-0"}}, atSecond(to), &row)
}

func TestAFullBuilderKeepsMeansPeaksAndSums(t *testing.T) {
	b := NewBuilder(0, time.Second, 4)
	for second := range 16 {
		addUtil(b, second, second+1, float64(second%2*100))
	}
	s := b.Series()
	track := s.Tracks[0]
	if s.Len != 4 || s.Step != 4*time.Second || !slices.Equal(track.Values[Util], Values{50, 50, 50, 50}) {
		t.Errorf("%d buckets of %v hold %v", s.Len, s.Step, track.Values[Util])
	}
	if track.Peak(MemUsed) != 1000 || track.Total(Xids) != 16 || Known(track.Mean(Power, 0, s.Len)) {
		t.Errorf("%+v", track.Values)
	}
}

func TestASharedGPUCountsOnceAndAGapIsUnknown(t *testing.T) {
	b := NewBuilder(0, time.Second, 100)
	addUtil(b, 0, 1, 80)
	addUtil(b, 0, 1, 0) // another rank's row
	addUtil(b, 2, 5, 40)
	track := b.Series().Tracks[0]
	if !slices.Equal(track.Measured, []float32{1, 0, 1, 1, 1}) || Known(track.Values[Util].At(1)) {
		t.Errorf("measured %v of %v", track.Measured, track.Values[Util])
	}
	if mean, xids := track.Mean(Util, 0, 5), track.Total(Xids); mean != 50 || xids != 2 {
		t.Errorf("a long row gave a mean of %g and %g Xids", mean, xids)
	}
}

func TestMergeJoinsSpansThatTouch(t *testing.T) {
	got := Merge([]record.Span{{From: 8, To: 9}, {From: 0, To: 5}, {From: 1, To: 2}, {From: 5, To: 6}})
	if !slices.Equal(got, []record.Span{{From: 0, To: 6}, {From: 8, To: 9}}) {
		t.Errorf("got %v", got)
	}
}
