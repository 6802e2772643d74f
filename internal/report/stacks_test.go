package report

import (
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/stacks/frame"
)

func workersAt(stacks ...[]string) (processes []ProcessStack) {
	for rank, frames := range stacks {
		function, location := frame.Parse(frames).Place()
		processes = append(processes, ProcessStack{Rank: rank, Stack: query.Stack{
			PID: 100 + rank, Role: record.RoleWorker, Frames: frames, Function: &function, Location: &location,
		}})
	}
	return processes
}

func TestRanksAreGroupedByTheirWayThroughTheUsersCode(t *testing.T) {
	const reduce = "all_reduce (site-packages/torch/distributed/distributed_c10d.py:9)"
	saves, loads := []string{"save (/a/train.py:88)"}, []string{"load (/a/train.py:5)"}
	waits := []string{reduce, "sync (/a/train.py:20)", "main (/a/train.py:90)"}
	waitsOnOtherNode := []string{reduce, "sync (/b/train.py:20)", "main (/b/train.py:90)"}
	waitsElsewhere := []string{reduce, "sync (/a/train.py:20)", "main (/a/train.py:95)"}
	spawned := workersAt(waits, waits, saves)
	for i := range spawned {
		spawned[i].Rank = 0
	}
	for _, c := range []struct {
		processes     []ProcessStack
		want, suspect string
	}{
		{workersAt(waits, saves, waitsOnOtherNode),
			"rank 1 is in `save`, train.py:88; the other 2 wait in `all_reduce`, train.py:20", "rank 1"},
		{workersAt(waits, saves),
			"rank 1 is in `save`, train.py:88; rank 0 waits in `all_reduce`, train.py:20", "rank 1"},
		{workersAt(saves, saves, waits),
			"rank 2 waits in `all_reduce`, train.py:20; the other 2 are in `save`, train.py:88", "ranks 0-1"},
		{workersAt(waits, waits, waitsElsewhere),
			"rank 2 waits in `all_reduce`, train.py:20, called from train.py:95; " +
				"the other 2 wait in `all_reduce`, train.py:20, called from train.py:90", "rank 2"},
		{workersAt(waits, waits), "both ranks wait in `all_reduce`, train.py:20", ""},
		{workersAt(saves, loads), "rank 0 is in `save`, train.py:88; rank 1 is in `load`, train.py:5", ""},
		{spawned, "process 102 of rank 0 is in `save`, train.py:88; the other 2 wait in `all_reduce`, train.py:20",
			"process 102 of rank 0"},
	} {
		groups, suspect := groupStacks(c.processes), ""
		if group := suspectAmong(groups); group != nil {
			suspect = group.Who()
		}
		if got := describeGroups(groups); got != c.want || suspect != c.suspect {
			t.Errorf("got  %s (%s)\nwant %s (%s)", got, suspect, c.want, c.suspect)
		}
	}
}
