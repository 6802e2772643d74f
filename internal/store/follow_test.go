package store

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

type followed struct {
	*Follower
	t     *testing.T
	ticks []*record.Tick
}

func followAll(t *testing.T, dir string) *followed {
	return &followed{Follower: NewFollower([]string{dir}, func(*record.Facts) bool { return true }), t: t}
}

func (f *followed) poll() []*Followed {
	recordings, _ := f.Poll(func(_ *Followed, tick *record.Tick) {
		f.ticks = append(f.ticks, &record.Tick{Seq: tick.Seq, At: tick.At, Rows: slices.Clone(tick.Rows)})
	})
	return recordings
}

func (f *followed) write(path string, data []byte) {
	if err := os.WriteFile(path, data, 0o644); err != nil {
		f.t.Fatal(err)
	}
}

func someTicks(facts record.Facts, count int) (ticks []*record.Tick) {
	for second := range count {
		tick := tickAt(facts, second)
		if second%3 != 0 {
			tick.Rows[0].Values.Set(record.GPUUtil, float64(second%100))
			tick.Rows[0].Values.Set(record.ClockEvents, 4)
		}
		ticks = append(ticks, tick)
	}
	return ticks
}

func TestAFollowerReadsEachByteOnce(t *testing.T) {
	dir, facts := t.TempDir(), testFacts(2)
	ticks := someTicks(facts, 5)
	data, ends := encodeJournal(facts, currentMetrics(), ticks)
	f, path := followAll(t, dir), filepath.Join(dir, segmentName(&facts, 0)+journalSuffix)
	for size := ends[0]; size <= len(data); size++ {
		f.write(path, data[:size])
		if problem := f.poll()[0].Problem; problem != nil {
			t.Fatalf("at %d bytes: %v", size, problem)
		}
		clear(data[:ends[len(f.ticks)-1]]) // reading it again would find damage
	}
	if !reflect.DeepEqual(f.ticks, ticks) {
		t.Errorf("got %d ticks, which differ from the %d written", len(f.ticks), len(ticks))
	}
}

func TestAFollowerTakesTheRestOfASealedSegmentFromParquet(t *testing.T) {
	dir, facts := t.TempDir(), testFacts(8)
	ticks := someTicks(facts, 3*rowGroupRows/8)
	f := followAll(t, RunDirOf(dir, facts.Task))
	journal := filepath.Join(f.dirs[0], journalNames(&facts, 0)[0])
	data, _ := encodeJournal(facts, currentMetrics(), ticks[:len(ticks)/2])
	if err := os.MkdirAll(f.dirs[0], 0o755); err != nil {
		t.Fatal(err)
	}
	f.write(journal, data)
	f.poll()
	facts.End = &record.End{At: facts.StartedAt, ExitCode: new(0)}
	_, err := WriteSealed(dir, &facts, func(add func(*record.Tick) error) error {
		for _, tick := range ticks {
			if err := add(tick); err != nil {
				return err
			}
		}
		return os.Remove(journal)
	})
	if err != nil {
		t.Fatal(err)
	}
	if r := f.poll()[0]; r.State != record.Completed || !reflect.DeepEqual(f.ticks, ticks) {
		t.Errorf("%s, %v, with %d of %d ticks", r.State, r.Problem, len(f.ticks), len(ticks))
	}
}

func TestAFollowerKeepsUpWithAWriterThatSeals(t *testing.T) {
	dir, facts := t.TempDir(), testFacts(1)
	w := NewWriter(facts, WriterOptions{
		Dir: dir, SegmentAge: 20 * time.Millisecond, OnPosition: func(Position) {}, OnTrouble: func(Trouble) {},
	})
	f := followAll(t, RunDirOf(dir, facts.Task))
	for len(f.poll()) == 0 {
		time.Sleep(time.Millisecond)
	}
	for second := range 100 {
		w.Append(tickAt(facts, second))
		time.Sleep(2 * time.Millisecond)
		if second%7 == 0 {
			f.poll()
		}
	}
	<-w.Close()
	f.poll()
	for i, tick := range f.ticks {
		if tick.Seq != int64(i) {
			t.Fatalf("tick %d came in place of %d", tick.Seq, i)
		}
	}
	if len(f.ticks) != 100 {
		t.Errorf("got %d of 100 ticks", len(f.ticks))
	}
}

func TestAFollowerTellsOfDamageAndKeepsWhatCameBefore(t *testing.T) {
	dir, facts := t.TempDir(), testFacts(1)
	data, ends := encodeJournal(facts, currentMetrics(), someTicks(facts, 4))
	data[ends[2]-1]++
	f := followAll(t, dir)
	f.write(filepath.Join(dir, segmentName(&facts, 0)+journalSuffix), data)
	f.write(filepath.Join(dir, "r1-n1-other-000"+parquetSuffix), []byte("not Parquet"))
	for range 2 {
		if recordings := f.poll(); len(f.ticks) != 2 || recordings[0].Problem == nil || recordings[1].Problem == nil {
			t.Errorf("%d ticks; problems: %v, %v", len(f.ticks), recordings[0].Problem, recordings[1].Problem)
		}
	}
}

func TestOrdersThatAreWrittenTooLateNeverShow(t *testing.T) {
	dir, task := t.TempDir(), testFacts(0).Task
	early, late := PublishOrders(dir, task, []byte("early"), time.Now().Add(time.Hour)),
		PublishOrders(dir, task, []byte("late"), time.Now())
	if orders, err := ReadOrders(dir, task); early != nil || late == nil || string(orders) != "early" {
		t.Errorf("read %q (%v) after %v and %v", orders, err, early, late)
	}
}
