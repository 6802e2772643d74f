package follow

import (
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

func TestAGPUsPastOutlivesAHandover(t *testing.T) {
	second := func(n int) record.Time { return record.Time(n) * 1e6 }
	run := Follow(Options{Window: time.Hour, Interval: time.Second}, 0)
	var ranks []*Rank
	// The rank that took over is read first, and the last never sampled.
	for _, rows := range [][2]int{{10, 20}, {1, 10}, {}} {
		recording := &store.Followed{}
		recording.Source, recording.IntervalS, recording.LastAt = record.SourceWrap, 1, second(20)
		recording.GPUs = []record.GPU{{UUID: "GPU", SampledByPeer: true}}
		for n := rows[0] + 1; n <= rows[1]; n++ {
			row := record.Row{Duration: time.Second}
			row.Values.Set(record.GPUUtil, 0)
			if n <= 5 {
				row.Values.Set(record.GPUUtil, 90)
			}
			run.take(recording, &record.Tick{At: second(n), Rows: []record.Row{row}})
		}
		ranks = append(ranks, run.rankOf(recording))
	}
	writing := record.HostStream.NewRow(second(15), time.Second)
	writing.Set(record.HostWrite, 50)
	run.take(ranks[2].Followed, &record.Tick{At: second(15), Streams: []record.StreamRow{writing}})
	joinSharedCards(ranks)

	holdings := Holdings(ranks[2:])
	card := holdings[0].Card
	if !holdings[0].Current() || card.ReadSince != second(1) || card.ActiveAt != second(5) ||
		ranks[2].WroteAt != second(15) {
		t.Errorf("%+v; it wrote at %d", card, ranks[2].WroteAt)
	}
	track := run.Series(holdings).Tracks[0]
	if track.Mean(series.Util, 1, 5) != 90 || track.Mean(series.Util, 5, 20) != 0 {
		t.Errorf("%v", track.Values[series.Util])
	}
}
