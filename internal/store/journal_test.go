package store

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

func testFacts(gpus int) record.Facts {
	facts := record.Facts{
		FormatVersion: record.FormatVersion, RecordingID: "rec", Source: record.SourceWrap, IntervalS: 1,
		StartedAt: record.TimeOf(time.Now()),
		Task:      record.Task{RunID: "run", User: "ada", Node: "n1", Orchestrator: record.Slurm},
	}
	for i := range gpus {
		facts.GPUs = append(facts.GPUs, record.GPU{UUID: fmt.Sprint("GPU-", i), Index: i})
	}
	return facts
}

func tickAt(facts record.Facts, second int) *record.Tick {
	tick := &record.Tick{Seq: int64(second), At: facts.StartedAt.Add(time.Duration(second) * time.Second)}
	for gpu := range facts.GPUs {
		row := record.Row{GPU: gpu, Duration: time.Second}
		row.Values.Set(record.Energy, 100)
		tick.Rows = append(tick.Rows, row)
	}
	return tick
}

// encodeJournal also returns where each tick ends.
func encodeJournal(facts record.Facts, metrics []storedMetric, ticks []*record.Tick) (data []byte, ends []int) {
	header, _ := jsonFrame(frameHeader, &journalHeader{Metrics: metrics})
	factsFrame, _ := jsonFrame(frameFacts, &facts)
	data = slices.Concat([]byte(journalMagic+"1\n"), header, factsFrame)
	for _, tick := range ticks {
		data = append(data, tickFrame(tick)...)
		ends = append(ends, len(data))
	}
	return data, ends
}

func decodeJournal(data []byte) (ticks []*record.Tick, contents *journalContents, err error) {
	contents, err = readJournal(bytes.NewReader(data), int64(len(data)), noLimit,
		func(_ *record.Facts, tick *record.Tick) error {
			ticks = append(ticks,
				&record.Tick{
					Seq: tick.Seq, At: tick.At, Rows: append([]record.Row(nil), tick.Rows...), Marks: tick.Marks,
				})
			return nil
		})
	return ticks, contents, err
}

func drawTicks(t *rapid.T, facts record.Facts) (ticks []*record.Tick) {
	for seq := range rapid.IntRange(1, 12).Draw(t, "ticks") {
		tick := &record.Tick{Seq: int64(seq), At: record.Time(rapid.Int64Range(0, 1<<52).Draw(t, "at"))}
		for gpu := range rapid.IntRange(0, len(facts.GPUs)).Draw(t, "rows") {
			row := record.Row{
				GPU: gpu, Duration: time.Duration(rapid.Int64Range(0, 1e10).Draw(t, "duration")) * time.Microsecond,
				EnergyMethod: record.EnergyMethod(rapid.IntRange(0, 2).Draw(t, "method")),
			}
			for _, m := range rapid.SliceOfN(rapid.IntRange(0, int(record.MetricCount)-1), 0, 8).Draw(t, "metrics") {
				row.Values.Set(record.Metric(m),
					float64(rapid.Int64Range(-1e11, 1e11).Draw(t, "value"))/math.Pow10(record.Metrics[m].Decimals))
			}
			tick.Rows = append(tick.Rows, row)
		}
		if rapid.Bool().Draw(t, "marked") {
			tick.Marks = []record.Phase{{Name: rapid.String().Draw(t, "phase"), StartedAt: tick.At}}
		}
		ticks = append(ticks, tick)
	}
	return ticks
}

func TestAJournalReadsBackUpToAnyDamage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		facts := testFacts(3)
		want := drawTicks(t, facts)
		data, ends := encodeJournal(facts, currentMetrics(), want)
		if got, contents, err := decodeJournal(data); err != nil || contents.damage != nil ||
			!reflect.DeepEqual(got, want) {
			t.Fatalf("round trip: %v", err)
		}

		at := rapid.IntRange(ends[0], len(data)).Draw(t, "damage at")
		intact := len(slices.DeleteFunc(slices.Clone(ends), func(end int) bool { return end > at }))
		damaged := data[:at]
		if at < len(data) && rapid.Bool().Draw(t, "flip") {
			damaged = data
			damaged[at] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		}
		got, contents, err := decodeJournal(damaged)
		if err != nil || !reflect.DeepEqual(got, want[:intact]) ||
			(contents.damage == nil) != slices.Contains(ends, len(damaged)) && len(damaged) != len(data) {
			t.Fatalf("%d ticks survive, want %d (%v, %v)", len(got), intact, err, contents.damage)
		}
	})
}

func TestAJournalNamesItsMetrics(t *testing.T) {
	facts, metrics := testFacts(1), currentMetrics()
	metrics[record.Energy].Name, metrics[record.Power].Name = "power_w", "from_a_later_release"
	tick := tickAt(facts, 0)
	tick.Rows[0].Values.Set(record.Power, 7)
	data, _ := encodeJournal(facts, metrics, []*record.Tick{tick})
	got, _, err := decodeJournal(data)
	if power, _ := got[0].Rows[0].Values.Get(record.Power); err != nil || power != 100 ||
		got[0].Rows[0].Values.Has(record.Energy) {
		t.Errorf("%v %+v", err, got[0].Rows[0])
	}
	if _, _, err := decodeJournal(bytes.Replace(data, []byte("journal 1"), []byte("journal 2"), 1)); err == nil ||
		!strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer journal gives %v", err)
	}
}

func FuzzJournal(f *testing.F) {
	facts := testFacts(2)
	data, _ := encodeJournal(facts, currentMetrics(), []*record.Tick{tickAt(facts, 0)})
	f.Add(data, tickFrame(tickAt(facts, 1))[frameHeadBytes:])
	hostFrame := appendStreamFrame(nil, &hostTick(facts, 0).Streams[0])
	f.Add(journalOf(facts, currentHeader(Segment{})), hostFrame[frameHeadBytes:])
	f.Fuzz(func(t *testing.T, data, body []byte) {
		// A frame with a good checksum gets past it to the decoders.
		data = slices.Concat(data, endFrame(append(make([]byte, frameHeadBytes), body...)))
		_, contents, err := decodeJournal(data)
		if err != nil {
			return
		}
		if contents.wholeBytes > int64(len(data)) || len(contents.Totals.GPUs) > len(contents.GPUs) {
			t.Errorf("%+v", contents)
		}
		_ = journalToParquet(io.Discard, bytes.NewReader(data), int64(len(data)), noLimit, &contents.Facts)
	})
}

func FuzzFooter(f *testing.F) {
	f.Add([]byte(`{"format_version":1,"recording_id":"r","gpus":[{}],` +
		`"totals":{"gpus":[{"spans":[{"from":"2026-01-01T00:00:00Z"}]}]}}`))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if footer := new(Footer); footer.decode(encoded) == nil {
			if r := assemble([]*File{{Footer: *footer}}); len(r.Totals.GPUs) > len(r.GPUs) ||
				r.FormatVersion > record.FormatVersion {
				t.Errorf("%+v", r)
			}
		}
	})
}

func FuzzSafeName(f *testing.F) {
	f.Add("../a", ".")
	f.Fuzz(func(t *testing.T, a, b string) {
		if name := SafeName(a); !filepath.IsLocal(name) || strings.ContainsAny(name, "/*= ") || name[0] == '.' ||
			len(name) > maxNameBytes || a != b && name == SafeName(b) && name != b && name != a {
			t.Errorf("%q gives %q", a, name)
		}
	})
}

func scanOne(t *testing.T, dir string, now time.Time) *Recording {
	t.Helper()
	runDirs, _ := ListRunDirs(dir)
	scanned := Scan(runDirs, now)
	if len(scanned.Recordings) != 1 || len(scanned.Problems) != 0 {
		t.Fatalf("%+v", scanned)
	}
	return scanned.Recordings[0]
}

func TestALongRecordingIsSealedAsItGoes(t *testing.T) {
	dir, facts := t.TempDir(), testFacts(2)
	writer := NewWriter(facts, WriterOptions{
		Dir: dir, SegmentAge: 30 * time.Millisecond, OnPosition: func(Position) {}, OnTrouble: func(Trouble) {},
	})
	ticks := 0
	for sealed := []string{}; len(sealed) < 3; ticks++ {
		writer.Append(tickAt(facts, ticks))
		time.Sleep(20 * time.Millisecond)
		sealed, _ = filepath.Glob(dir + "/*/*/*.parquet")
		if len(sealed) > 0 {
			if totals := scanOne(t, dir, time.Now()).Totals; totals.GPUs[0].Samples > totals.NextSeq {
				t.Fatalf("%d rows of %d ticks", totals.GPUs[0].Samples, totals.NextSeq)
			}
		}
	}
	writer.Hurry()
	if outcome := <-writer.Close(); outcome != (Outcome{}) {
		t.Error(outcome)
	}
	if totals := scanOne(t, dir, time.Now()).Totals.GPUs[1]; totals.Samples != int64(ticks) ||
		*totals.EnergyJ != float64(100*ticks) || len(totals.Spans) != 1 {
		t.Errorf("after %d ticks: %+v", ticks, totals)
	}
}

func TestTicksInDoubtCountOnce(t *testing.T) {
	at, facts := place{root: t.TempDir()}, testFacts(1)
	for number, seconds := range [][]int{{0, 1, 2, 3}, {2, 3, 4}} {
		var frames []byte
		for _, second := range seconds {
			frames = append(frames, tickFrame(tickAt(facts, second))...)
		}
		j, err := createJournal(at, &facts, Segment{number, int64(seconds[0])}, frames)
		if err != nil {
			t.Fatal(err)
		}
		if number == 1 { // killed between the rename and the removal
			if err := j.seal(at, &facts, noLimit); err != nil {
				t.Fatal(err)
			}
		}
		j.close()
	}
	if r := scanOne(t, at.root, time.Now()); r.Totals.GPUs[0].Samples != 5 || len(r.Files) != 2 {
		t.Errorf("%+v", r.Totals)
	}
}

func TestSilenceOnAnotherNodeMeansKilled(t *testing.T) {
	for interval, limit := range map[float64]time.Duration{1: 2 * time.Minute, 600: 30 * time.Minute} {
		at, facts := place{root: t.TempDir()}, testFacts(1)
		facts.IntervalS, facts.Host = interval, record.Host{BootID: "elsewhere", PID: os.Getpid()}
		j, err := createJournal(at, &facts, Segment{}, nil)
		if err != nil {
			t.Fatal(err)
		}
		j.close()
		if before, after := scanOne(t, at.root, time.Now().Add(limit*3/4)).State,
			scanOne(t, at.root, time.Now().Add(limit+time.Second)).State; before != record.Running ||
			after != record.Killed {
			t.Errorf("at an interval of %g s: %s, then %s", interval, before, after)
		}
	}
}

func TestTheBacklogIsBounded(t *testing.T) {
	var b backlog
	for seq := range int64(100_000) {
		b.add(seq, make([]byte, 800))
	}
	if size := len(b.joined()); size > maxBacklogBytes || b.ticks[len(b.ticks)-1].seq != 99_999 {
		t.Errorf("it holds %d bytes", size)
	}
}

// BenchmarkSealADay is the most that a job's end has to wait for: eight GPUs at 1 s.
func BenchmarkSealADay(b *testing.B) {
	facts := testFacts(8)
	ticks := make([]*record.Tick, 86400)
	for second := range ticks {
		ticks[second] = hostTick(facts, second)
		for gpu := range ticks[second].Rows {
			for m := range record.MetricCount {
				ticks[second].Rows[gpu].Values.Set(m, float64((second*7+gpu*13)*(int(m)+1)%97))
			}
		}
	}
	data := journalOf(facts, currentHeader(Segment{}))
	for _, tick := range ticks {
		data = append(data, tickFrame(tick)...)
	}
	for b.Loop() {
		if err := journalToParquet(io.Discard, bytes.NewReader(data), int64(len(data)), noLimit, &facts); err != nil {
			b.Fatal(err)
		}
	}
}
