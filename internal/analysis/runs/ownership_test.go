package runs

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const seconds = 24

func at(second int) record.Time { return record.Time(second) * 1e6 }

// drawRecording covers random seconds of random GPUs, two of which are slices of one card.
func drawRecording(t *rapid.T, id int) *store.Recording {
	start := rapid.IntRange(0, seconds-1).Draw(t, "start")
	end := rapid.IntRange(start+1, seconds).Draw(t, "end")
	r := &store.Recording{
		Facts: record.Facts{
			RecordingID: fmt.Sprint(id), Task: record.Task{RunID: "run"}, StartedAt: at(start),
			End: &record.End{At: at(end)},
		},
	}
	hasEnergy := map[string]bool{}
	for position, uuid := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"a", "b", "slice1", "slice2"}), 1, 4,
		rapid.ID).Draw(t, "gpus") {
		gpu := record.GPU{UUID: uuid, Allocated: true}
		if len(uuid) > 1 {
			gpu.ParentUUID = "card"
		}
		r.GPUs = append(r.GPUs, gpu)
		for second := start + 1; second <= end; second++ {
			row := record.Row{GPU: position, Duration: time.Second}
			if !hasEnergy[gpu.Card()] {
				row.Values.Set(record.Energy, 1)
			}
			if rapid.IntRange(0, 4).Draw(t, "gap") > 0 {
				r.Totals.AddTick(&record.Tick{At: at(second), Rows: []record.Row{row}})
			}
		}
		hasEnergy[gpu.Card()] = true
	}
	return r
}

func covers(span record.Span, second int) bool {
	return span.From < at(second) && at(second) <= span.To
}

func TestSharedTimeCountsOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var recordings []*store.Recording
		for id := range rapid.IntRange(1, 5).Draw(t, "recordings") {
			recordings = append(recordings, drawRecording(t, id))
		}
		run := Group(recordings)[0]
		shares, wantHeld, held := run.Shares(), 0, time.Duration(0)
		for second := 1; second <= seconds; second++ {
			firstToSee, owners, powered, holding := map[string]*Member{}, map[string][]*Member{},
				map[string]int{}, map[string]bool{}
			for _, share := range shares { // in the order that recordings began
				uuid := share.GPU().UUID
				if covers(share.Member.Span(), second) {
					holding[uuid] = true
				}
				if !slices.ContainsFunc(share.Totals().Spans, func(s record.Span) bool { return covers(s, second) }) {
					continue
				}
				if firstToSee[uuid] == nil {
					firstToSee[uuid] = share.Member
				}
				for _, w := range share.Windows {
					if covers(w.Span, second) {
						owners[uuid] = append(owners[uuid], share.Member)
						if w.OwnsCard {
							powered[share.GPU().Card()]++
						}
					}
				}
			}
			for uuid, first := range firstToSee {
				if !slices.Equal(owners[uuid], []*Member{first}) || powered["card"] > 1 {
					t.Fatalf("second %d of %s has %d owners, and the card's power %d", second, uuid,
						len(owners[uuid]), powered["card"])
				}
			}
			wantHeld += len(holding)
		}
		for _, share := range shares {
			held += share.Held
		}
		if held != time.Duration(wantHeld)*time.Second {
			t.Fatalf("held %v, want %d s", held, wantHeld)
		}
	})
}

func TestSplittingAReusedID(t *testing.T) {
	type launch struct {
		minute int
		task   record.Task
	}
	named := func(rank int) record.Task { return record.Task{JoinedByName: true, TaskRank: rank} }
	for name, c := range map[string]struct {
		launches []launch
		want     int
	}{
		"a step after hours of staging": {[]launch{{0, record.Task{StepID: "0"}}, {600, record.Task{StepID: "1"}}}, 1},
		"a requeue after a week":        {[]launch{{0, record.Task{}}, {10000, record.Task{Attempt: 1}}}, 1},
		"the same id after a week":      {[]launch{{0, record.Task{}}, {10000, record.Task{}}}, 2},
		"another start time": {
			[]launch{{0, record.Task{JobStartedAt: 1}}, {5, record.Task{JobStartedAt: at(300)}}}, 2,
		},
		"the same start time": {
			[]launch{{0, record.Task{JobStartedAt: 1}}, {10000, record.Task{JobStartedAt: 1}}}, 1,
		},
		"a name used again":          {[]launch{{0, named(0)}, {0, named(1)}, {30, named(1)}, {30, named(0)}}, 2},
		"a late rank of a named run": {[]launch{{0, named(0)}, {30, named(1)}}, 1},
		"another instance": {
			[]launch{{0, record.Task{Instance: "a"}}, {0, record.Task{Instance: "b"}}}, 2,
		},
		"an instance for each node": {
			[]launch{{0, record.Task{Instance: "a"}}, {0, record.Task{Instance: "b", TaskRank: 1}}}, 1,
		},
	} {
		var recordings []*store.Recording
		for _, l := range c.launches {
			recordings = append(recordings,
				&store.Recording{Facts: record.Facts{Task: l.task, StartedAt: at(l.minute * 60)}})
		}
		if got := len(Group(recordings)); got != c.want {
			t.Errorf("%s: %d runs, want %d", name, got, c.want)
		}
	}
}

func TestAllocatedGPUs(t *testing.T) {
	for name, c := range map[string]struct {
		task         record.Task
		nodes, ranks int
		each, want   int
	}{
		"a Slurm node is missing": {
			record.Task{Orchestrator: record.Slurm, WorldSize: 8, NodeCount: 8, GPUsOnNode: 8}, 7, 1, 8, 64,
		},
		"Slurm gives the total": {
			record.Task{Orchestrator: record.Slurm, NodeCount: 2, GPUsOnNode: 4, GPUsInJob: 5}, 1, 1, 4, 5,
		},
		"a Flux rank is missing":   {record.Task{Orchestrator: record.Flux, WorldSize: 4, NodeCount: 1}, 1, 3, 1, 4},
		"a pod is missing":         {record.Task{Orchestrator: record.Kubernetes, WorldSize: 3}, 2, 1, 2, 6},
		"nothing allocates at all": {record.Task{Orchestrator: record.Standalone, WorldSize: 4}, 1, 2, 1, 0},
	} {
		var recordings []*store.Recording
		for rank := range c.nodes * c.ranks {
			r := &store.Recording{Facts: record.Facts{Task: c.task}}
			r.TaskRank, r.Node = rank, fmt.Sprint(rank/c.ranks)
			for gpu := range c.each {
				r.GPUs = append(r.GPUs, record.GPU{UUID: fmt.Sprint(rank, "-", gpu), Allocated: true})
			}
			recordings = append(recordings, r)
		}
		if got := Group(recordings)[0].Attempts()[0].Coverage(nil); got.JobGPUs != c.want ||
			got.GPUs != c.nodes*c.ranks*c.each {
			t.Errorf("%s: %+v, want %d allocated", name, got, c.want)
		}
	}
}

func FuzzParseMoment(f *testing.F) {
	for _, seed := range []string{"7d", "1.5w", "90m", "2026-03-01", "2026-03-01 14:30"} {
		f.Add(seed)
	}
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		start, err := ParseMoment(text, now, false)
		if end, _ := ParseMoment(text, now, true); err == nil &&
			(end.Before(start) || daysOrWeeks.MatchString(text) && start.After(now)) {
			t.Errorf("%q is %v as a start and %v as an end", text, start, end)
		}
	})
}
