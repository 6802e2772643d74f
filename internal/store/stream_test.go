package store

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"pgregory.net/rapid"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// withNotes adds a stream that has every type of column.
func withNotes(t *testing.T) *record.Stream {
	notes := &record.Stream{Name: "notes", Columns: []record.StreamColumn{
		{Name: "level", Type: record.Double, Decimals: 2}, {Name: "count", Type: record.BigInt},
		{Name: "title", Type: record.Varchar}, {Name: "lines", Type: record.VarcharList},
	}}
	before := record.Streams
	record.Streams = append(slices.Clone(before), notes)
	t.Cleanup(func() { record.Streams = before })
	return notes
}

// hostTick has its second as its CPU use.
func hostTick(facts record.Facts, second int) *record.Tick {
	tick := tickAt(facts, second)
	tick.Streams = []record.StreamRow{record.HostStream.NewRow(tick.At, time.Second)}
	tick.Streams[0].Set(record.HostCPU, float64(second))
	return tick
}

func journalOf(facts record.Facts, header *journalHeader, frames ...[]byte) []byte {
	headerFrame, _ := jsonFrame(frameHeader, header)
	factsFrame, _ := jsonFrame(frameFacts, &facts)
	return slices.Concat([]byte(journalMagic+"1\n"), headerFrame, factsFrame, slices.Concat(frames...))
}

func streamRowsOf(t rapid.TB, journal []byte) (rows []record.StreamRow) {
	keep := func(_ *record.Facts, tick *record.Tick) error {
		rows = append(rows, tick.Streams...)
		return nil
	}
	if _, err := readJournal(bytes.NewReader(journal), int64(len(journal)), noLimit, keep); err != nil {
		t.Fatal(err)
	}
	return rows
}

func spell(rows []record.StreamRow) (lines []string) {
	for _, row := range rows {
		line := fmt.Sprint(row.Stream.Name, row.At, row.Duration)
		for i := range row.Stream.Columns {
			number, known := row.Get(record.Field(i))
			line += fmt.Sprintf(" %v %v %q", number, known, row.List(record.Field(i)))
		}
		lines = append(lines, line)
	}
	return lines
}

// storedValues gives a column of whole numbers, of the rows that count.
func storedValues(t *testing.T, r *Recording, stream *record.Stream, name string) (values []int64) {
	t.Helper()
	visit := func(part StreamPart, data []byte) error {
		reader, err := file.NewParquetReader(bytes.NewReader(data))
		for number := 0; err == nil && number < reader.NumRowGroups(); number++ {
			group := sealedGroup{reader.RowGroup(number), reader.MetaData().Schema.ColumnIndexByName}
			counts := make([]bool, group.NumRows())
			err = errors.Join(
				eachValue(group, "seq", func(row int, seq int64) {
					counts[row] = part.BelowSeq == nil || seq < *part.BelowSeq
				}),
				eachValue(group, "recording_id", func(row int, id parquet.ByteArray) {
					counts[row] = counts[row] && string(id) == r.RecordingID
				}),
				eachValue(group, name, func(row int, value int64) {
					if counts[row] {
						values = append(values, value)
					}
				}))
		}
		return err
	}
	for _, f := range r.Files {
		if err := f.ReadStream(stream, visit); err != nil {
			t.Fatal(err)
		}
	}
	return values
}

func upTo(count int) (numbers []int64) {
	for number := range count {
		numbers = append(numbers, int64(number))
	}
	return numbers
}

func TestACutJournalKeepsTheStreamRowsOfItsWholeTicks(t *testing.T) {
	notes, facts := withNotes(t), testFacts(1)
	rapid.Check(t, func(t *rapid.T) {
		journal := journalOf(facts, currentHeader(Segment{}))
		var ends []int
		var ticks []*record.Tick
		start := len(journal)
		for second := range rapid.IntRange(1, 5).Draw(t, "ticks") {
			tick := hostTick(facts, second)
			for range rapid.IntRange(0, 3).Draw(t, "notes") {
				row := notes.NewRow(tick.At-5, time.Millisecond)
				if rapid.Bool().Draw(t, "numbers") {
					row.Set(0, float64(rapid.Int64Range(-1e13, 1e13).Draw(t, "level"))/100)
					row.Set(1, float64(rapid.Int64Range(-1e15, 1e15).Draw(t, "count")))
				}
				row.SetText(2, string(rapid.SliceOf(rapid.Byte()).Draw(t, "title")))
				row.SetList(3, rapid.SliceOf(rapid.String()).Draw(t, "lines"))
				tick.Streams = append(tick.Streams, row)
			}
			journal = append(journal, tickFrame(tick)...)
			ticks, ends = append(ticks, tick), append(ends, len(journal))
		}
		size := rapid.IntRange(start, len(journal)).Draw(t, "size")
		var want []record.StreamRow
		for i, tick := range ticks {
			if ends[i] <= size {
				want = append(want, tick.Streams...)
			}
		}
		if got := streamRowsOf(t, journal[:size]); !slices.Equal(spell(got), spell(want)) {
			t.Errorf("got %q\nwant %q", spell(got), spell(want))
		}
	})
}

func TestAJournalNamesItsStreams(t *testing.T) {
	notes, facts := withNotes(t), testFacts(0)
	tick := hostTick(facts, 7)
	note := notes.NewRow(tick.At, 0)
	note.SetText(2, "unknown here")
	note.SetList(3, []string{"a", "b"})
	tick.Streams = append(tick.Streams, note)
	header := currentHeader(Segment{})
	header.Streams[0].Name = "from_a_later_release"
	header.Streams[len(header.Streams)-1].Columns[2].Name = "from_a_later_release"
	rows := streamRowsOf(t, journalOf(facts, header, tickFrame(tick)))
	if len(rows) != 1 || rows[0].Text(2) != "" || !slices.Equal(rows[0].List(3), []string{"a", "b"}) {
		t.Errorf("%q", spell(rows))
	}
}

func TestAResumedRecordingHasEachHostRowOnce(t *testing.T) {
	facts := testFacts(1)
	torn := tickFrame(hostTick(facts, 1))
	old := &journalHeader{Metrics: currentMetrics()}
	for name, c := range map[string]struct {
		journal []byte
		want    []int64
		files   int
	}{
		"killed within a tick": {
			journalOf(facts, currentHeader(Segment{}), tickFrame(hostTick(facts, 0)), torn[:len(torn)-1]), upTo(3), 1},
		"begun by a release with no streams": {journalOf(facts, old, tickFrame(tickAt(facts, 0))), upTo(3)[1:], 2},
	} {
		dir := t.TempDir()
		path := filepath.Join(RunDirOf(dir, facts.Task), segmentName(&facts, 0)+journalSuffix)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700),
			os.WriteFile(path, c.journal, 0o600)); err != nil {
			t.Fatal(err)
		}
		writer := NewWriter(facts,
			WriterOptions{Dir: dir, Resume: &Position{}, OnPosition: func(Position) {}, OnTrouble: func(Trouble) {}})
		writer.Append(hostTick(facts, 1))
		writer.Append(hostTick(facts, 2))
		<-writer.Close()
		r := scanOne(t, dir, time.Now())
		got := storedValues(t, r, record.HostStream, "job_cpu_pct")
		if !slices.Equal(got, c.want) || len(r.Files) != c.files || r.Totals.GPUs[0].Samples != 3 {
			t.Errorf("%s: %v in %d files, %+v", name, got, len(r.Files), r.Totals)
		}
	}
}

func TestStreamRowsInDoubtCountOnce(t *testing.T) {
	for _, sealed := range []bool{false, true} {
		at, facts := place{root: t.TempDir()}, testFacts(1)
		for number, seconds := range [][]int{{0, 1, 2, 3}, {2, 3, 4}} {
			var frames []byte
			for _, second := range seconds {
				frames = append(frames, tickFrame(hostTick(facts, second))...)
			}
			j, err := createJournal(at, &facts, Segment{number, int64(seconds[0])}, frames)
			if err == nil && sealed {
				err = j.seal(at, &facts, noLimit)
			}
			if err != nil {
				t.Fatal(err)
			}
			j.close()
		}
		r := scanOne(t, at.root, time.Now())
		if got := storedValues(t, r, record.HostStream, "job_cpu_pct"); !slices.Equal(got, upTo(5)) {
			t.Errorf("sealed %v: %v", sealed, got)
		}
		// Compaction keeps such a copy, with the rows in doubt cut off.
		var snapshot bytes.Buffer
		path := sealedPath(filepath.Join(RunDirOf(at.root, facts.Task), segmentName(&facts, 0)+journalSuffix))
		err := errors.Join(r.Snapshot(r.Files[0], &snapshot), os.WriteFile(path, snapshot.Bytes(), 0o600))
		if err != nil {
			t.Fatal(err)
		}
		r = scanOne(t, at.root, time.Now())
		if got := storedValues(t, r, record.HostStream, "job_cpu_pct"); !slices.Equal(got, upTo(5)) {
			t.Errorf("the copy, sealed %v: %v", sealed, got)
		}
	}
}

func TestALongStreamIsWrittenInPartsAmongTheGPURows(t *testing.T) {
	const ticks = 9000
	notes, facts, dir := withNotes(t), testFacts(8), t.TempDir()
	path, err := WriteSealed(dir, &facts, func(add func(*record.Tick) error) (err error) {
		for second := 0; second < ticks && err == nil; second++ {
			tick := tickAt(facts, second)
			row := notes.NewRow(tick.At, 0)
			row.Set(1, float64(second))
			lines := make([]string, 50)
			for i := range lines {
				lines[i] = rand.Text()
			}
			row.SetList(3, lines)
			tick.Streams = []record.StreamRow{row}
			err = add(tick)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	r := scanOne(t, dir, time.Now())
	if !reflect.DeepEqual(storedValues(t, r, notes, "count"), upTo(ticks)) || len(r.Files[0].Streams) < 2 {
		t.Errorf("the parts are %+v", r.Files[0].Streams)
	}
	rows := 0
	err = r.Files[0].visitBelow(noLimit, func(tick *record.Tick) error {
		rows += len(tick.Rows)
		return nil
	})
	if err != nil || rows != 8*ticks || r.Files[0].Verify() != nil || r.HasStream(record.HostStream) {
		t.Errorf("%d GPU rows: %v", rows, err)
	}

	data, _ := os.ReadFile(path)
	data[r.Files[0].Streams[1].Offset+100] ^= 1
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	err = r.Files[0].ReadStream(notes, func(StreamPart, []byte) error { return nil })
	if !errors.Is(err, ErrStreamDamaged) {
		t.Errorf("a flipped bit gives %v", err)
	}
}
