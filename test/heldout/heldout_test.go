package heldout

import (
	"bytes"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

func TestMakeUp(t *testing.T) {
	counts, seen, rows := map[string]int{}, map[string]bool{}, 0.0
	for _, c := range Cases() {
		counts[strings.Join(c.Want, "+")]++
		if seen[c.Name] || seen[c.RunID] {
			t.Errorf("%s repeats a name, or the run id %s", c.Name, c.RunID)
		}
		seen[c.Name], seen[c.RunID] = true, true
		if len(c.Want) == 0 && len(c.Allow) > 0 {
			t.Errorf("%s is healthy, yet allows %v", c.Name, c.Allow)
		}
		for _, w := range c.run.wrappers() {
			rows += float64(len(w.gpus)) * (c.run.length/c.run.interval + 2)
		}
	}
	want := map[string]int{"": 120}
	for kind := range strings.FieldsSeq(`unused_gpu low_utilization slow_start idle_tail periodic_stalls hang imbalance
		throttled memory_pressure oversized hardware_error incomplete`) {
		want[kind] = 20
	}
	if !reflect.DeepEqual(counts, want) {
		t.Errorf("cases by kind are %v, want %v", counts, want)
	}
	if rows > 1.5e6 {
		t.Errorf("the set has %.0f rows, want at most 1.5 million", rows)
	}
}

func TestDeterministic(t *testing.T) {
	first, second := Cases(), Cases()
	for i, c := range first {
		if other := second[i]; c.Name != other.Name || c.Description != other.Description || c.RunID != other.RunID {
			t.Fatalf("case %d is %s (%s), then %s (%s)", i, c.Name, c.RunID, other.Name, other.RunID)
		}
		if i%61 == 0 && !slices.EqualFunc(contents(t, c), contents(t, second[i]), bytes.Equal) {
			t.Errorf("%s wrote different files the second time", c.Name)
		}
	}
}

func TestReadsBack(t *testing.T) {
	for _, c := range Cases() {
		if !strings.HasSuffix(c.Name, "-000") {
			continue
		}
		recordings := writeAndScan(t, c)
		if got, want := len(recordings), len(c.run.wrappers()); got != want {
			t.Errorf("%s has %d recordings, want %d", c.Name, got, want)
		}
		for _, recording := range recordings {
			if recording.RunID != c.RunID || recording.Active() ||
				len(c.Want) == 0 && recording.State != record.Completed {
				t.Errorf("%s has a %s recording of run %s", c.Name, recording.State, recording.RunID)
			}
			gpu := recording.Totals.GPUs[0]
			if len(c.run.outages) == 0 && (len(gpu.Spans) != 1 || math.Abs(gpu.MeasuredS-c.run.length) > 2) {
				t.Errorf("%s: rows cover %.0f s of %.0f s, in %d spans", c.Name, gpu.MeasuredS,
					c.run.length, len(gpu.Spans))
			}
			if card := c.run.card; gpu.EnergyJ != nil {
				if watts := *gpu.EnergyJ / gpu.MeasuredS; watts < .9*card.idleW || watts > card.limitW {
					t.Errorf("%s: the energy implies %.0f W on a %s", c.Name, watts, card.name)
				}
			} else if !card.twoDies {
				t.Errorf("%s has no energy", c.Name)
			}
		}
	}
}

func TestIncompleteRunsLackReadings(t *testing.T) {
	for _, c := range Cases() {
		if !slices.Contains(c.Want, incomplete) {
			continue
		}
		measured := map[string]float64{}
		for _, recording := range writeAndScan(t, c) {
			for i, gpu := range recording.Totals.GPUs {
				uuid := recording.GPUs[i].UUID
				measured[uuid] = max(measured[uuid], gpu.MeasuredS)
			}
		}
		least := c.run.length
		for gpu := range c.run.gpus {
			least = min(least, measured[c.run.uuid(gpu)])
		}
		if len(measured) == 0 || least > .85*c.run.length {
			t.Errorf("%s: %d GPUs are recorded, the worst for %.0f s of %.0f s", c.Name, len(measured),
				least, c.run.length)
		}
	}
}

func writeAndScan(t *testing.T, c Case) []*store.Recording {
	t.Helper()
	dir := t.TempDir()
	if err := c.Write(dir); err != nil {
		t.Fatal(err)
	}
	runDirs, _ := store.ListRunDirs(dir)
	scanned := store.Scan(runDirs, time.Now())
	if len(scanned.Problems) > 0 || len(scanned.Recordings) == 0 {
		t.Fatalf("%s: %d recordings, with problems %v", c.Name, len(scanned.Recordings), scanned.Problems)
	}
	return scanned.Recordings
}

func contents(t *testing.T, c Case) (files [][]byte) {
	t.Helper()
	for _, recording := range writeAndScan(t, c) {
		data, err := os.ReadFile(recording.Files[0].Path)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, data)
	}
	return files
}
