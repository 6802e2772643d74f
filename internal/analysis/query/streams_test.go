package query

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestAStreamNeedsOnlyItsTableToHaveAView(t *testing.T) {
	notes := &record.Stream{Name: "notes", Columns: []record.StreamColumn{
		{Name: "level", Type: record.Double, Decimals: 2}, {Name: "count", Type: record.BigInt},
		{Name: "title", Type: record.Varchar}, {Name: "lines", Type: record.VarcharList},
	}}
	before := record.Streams
	record.Streams = append(slices.Clone(before), notes)
	t.Cleanup(func() { record.Streams = before })

	dir := t.TempDir()
	facts := &record.Facts{
		FormatVersion: record.FormatVersion, RecordingID: "r", Source: record.SourceWrap, IntervalS: 1,
		StartedAt: testStart, Task: record.Task{RunID: "noted", User: "ada", Node: "n1", TaskRank: 3},
	}
	full, empty := notes.NewRow(testStart+1, 1500*time.Millisecond), notes.NewRow(testStart+2, 0)
	full.Set(0, -12.34)
	full.Set(1, 1<<50+1)
	full.SetText(2, "it's \xff")
	full.SetList(3, []string{"a", "", "é"})
	_, err := store.WriteSealed(dir, facts, func(add func(*record.Tick) error) (err error) {
		for i := 0; i < 3 && err == nil; i++ {
			err = add(&record.Tick{At: testStart + 2, Streams: []record.StreamRow{full, empty}})
		}
		return err
	})
	harness.Must(t, err)

	db, _ := openStore(t, dir)
	rows, err := runs.StageStream(t.Context(), (&runs.Catalog{Dirs: []string{dir}}).All(), notes, t.TempDir())
	harness.Must(t, err)
	rows.Parts[0].BelowSeq = new(int64(2))
	harness.Must(t, db.LoadStream(rows))
	harness.Must(t, db.CreateStreamViews([]*record.Stream{notes}))
	result, err := db.Query(`SELECT (seq, epoch_us(collected_at) % 10, duration_s, run_id, node, task_rank, job_id,
		level, count, title, len(lines), array_to_string(lines, '|'))::VARCHAR FROM notes ORDER BY seq, collected_at`)
	harness.Must(t, err)
	var got, want []string
	for cells, err := range result.Rows {
		harness.Must(t, err)
		got = append(got, fmt.Sprint(cells[0]))
	}
	for seq := range 2 {
		want = append(want,
			fmt.Sprintf("(%d, 1, 1.5, noted, n1, 3, NULL, -12.34, 1125899906842625, 'it\\'s \uFFFD', 3, a||é)", seq),
			fmt.Sprintf("(%d, 2, 0.0, noted, n1, 3, NULL, NULL, NULL, NULL, NULL, NULL)", seq))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
