package share

import (
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func usePlace(t *testing.T) string {
	usual := places
	t.Cleanup(func() { places = usual })
	places = []string{t.TempDir()}
	return places[0]
}

// rank has one GPU, and an interval so long that no row grows late by itself.
type rank struct {
	*Sampler
	device       gpu.Device
	reads, lists atomic.Int64
	whileReading func()
}

func newRank(anchor clock.Anchor, group string) *rank {
	r := &rank{Sampler: New(time.Hour, anchor, group), whileReading: func() {}}
	read := func(reading *gpu.Reading) error {
		r.reads.Add(1)
		r.whileReading()
		reading.Level(record.Power, 100)
		return nil
	}
	r.device = r.Add(0, gpu.Device{
		GPU: record.GPU{UUID: "GPU"}, Sensors: []gpu.Sensor{{Read: read}},
		Processes: func() ([]gpu.Process, error) {
			r.lists.Add(1)
			return []gpu.Process{{PID: 7, MemoryMiB: new(300.0)}, {PID: 8, MPSClient: true}}, nil
		},
	})
	return r
}

// row ticks until the GPU has answered.
func (r *rank) row(t *testing.T) (record.Time, record.Row) {
	t.Helper()
	for range 100 {
		if tick := r.Sample(false).Tick; len(tick.Rows) > 0 {
			return tick.At, tick.Rows[0]
		}
	}
	t.Fatal("it does not sample")
	return 0, record.Row{}
}

func TestOneSamplesAndListsForAll(t *testing.T) {
	place := usePlace(t)
	first, second := newRank(clock.Start(), "run"), newRank(clock.Start(), "run")
	first.row(t)
	_, err := first.device.Processes()
	must(t, err)
	sample := second.Sample(false)
	if len(sample.Tick.Rows) != 0 || len(sample.Borrowed) != 1 || len(sample.Relisted) != 1 {
		t.Fatalf("%+v", sample)
	}
	_, one := first.row(t)
	_, two := first.row(t)
	if got := second.Sample(false).Borrowed[0]; got.Duration != one.Duration+two.Duration {
		t.Errorf("it borrowed %v of %v and %v", got.Duration, one.Duration, two.Duration)
	}
	listed, err := second.device.Processes()
	must(t, err)
	if len(listed) != 2 || *listed[0].MemoryMiB != 300 || listed[1].MemoryMiB != nil || !listed[1].MPSClient ||
		second.reads.Load() > 0 {
		t.Errorf("%+v after %d reads", listed, second.reads.Load())
	}
	other := newRank(clock.Start(), "another run")
	other.row(t)
	for _, r := range []*rank{first, second, other} {
		r.Sample(true)
	}
	if left, _ := os.ReadDir(place); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestARowIsDroppedIfTheGPUWasTakenDuringTheRead(t *testing.T) {
	usePlace(t)
	anchor := clock.Start()
	slow, quick := newRank(anchor, "run"), newRank(anchor, "run")
	quick.interval = time.Millisecond
	before, _ := slow.row(t)
	reading, taken := make(chan struct{}, 1), make(chan struct{})
	slow.whileReading = func() {
		reading <- struct{}{}
		<-taken
	}
	late := make(chan Sample)
	go func() { late <- slow.Sample(false) }()
	<-reading
	time.Sleep(shortestLate)
	at, row := quick.row(t)
	close(taken)
	if at.Add(-row.Duration) != before || !row.Values.Has(record.Energy) {
		t.Errorf("a row of %v at %v follows one at %v", row.Duration, at, before)
	}
	if rows := append((<-late).Tick.Rows, slow.Sample(false).Tick.Rows...); len(rows) > 0 {
		t.Errorf("the slow one still has %+v", rows)
	}
}

func TestANewcomerTakesAGPUThatNobodyHolds(t *testing.T) {
	usePlace(t)
	first, bystander := newRank(clock.Start(), "run"), newRank(clock.Start(), "run")
	first.row(t)
	first.Sample(true)
	time.Sleep(time.Millisecond)
	if _, row := newRank(clock.Start(), "run").row(t); row.Duration != 0 || bystander.reads.Load() > 0 {
		t.Errorf("its first row reaches back %v", row.Duration)
	}
}

func TestNamesThatAreTakenArePassedOver(t *testing.T) {
	place := usePlace(t)
	victim := filepath.Join(place, "victim")
	must(t, os.WriteFile(victim, nil, 0o600))
	for _, take := range []func(path string) error{
		func(path string) error { return os.Symlink(victim, path) },
		func(path string) error { return os.Link(victim, path) },
		func(path string) error { return os.Mkdir(path, 0o700) },
		func(path string) error { return errors.Join(os.WriteFile(path, nil, 0o600), os.Chmod(path, 0o666)) },
		func(path string) error {
			if os.Geteuid() != 0 {
				return nil
			}
			return errors.Join(os.WriteFile(path, nil, 0o600), os.Chown(path, 4242, 4242))
		},
	} {
		next := join("run")
		next.leave()
		must(t, take(next.path))
		first, second := join("run"), join("run")
		if first.path != second.path || !second.isAlive(first.member) || first.path == next.path && os.Geteuid() == 0 {
			t.Errorf("%s and %s, with %s taken", first.path, second.path, next.path)
		}
		first.leave()
		second.leave()
	}
	if contents, _ := os.ReadFile(victim); len(contents) > 0 {
		t.Error("it wrote through a link")
	}
}

func TestOnlyTablesWithNoMemberAreSweptAway(t *testing.T) {
	place := usePlace(t)
	running := join("running")
	killed := running.path[:len(running.path)-len("0123456789abcdef-0")] + "0123456789abcdef-0"
	must(t, os.WriteFile(killed, nil, 0o600))
	join("next").leave()
	if left, _ := filepath.Glob(filepath.Join(place, "*")); len(left) != 1 || left[0] != running.path {
		t.Errorf("left: %v", left)
	}
}

func TestWithNoPlaceForATableEachSamples(t *testing.T) {
	must(t, os.Remove(usePlace(t)))
	newRank(clock.Start(), "run").row(t)
	newRank(clock.Start(), "run").row(t)
}
