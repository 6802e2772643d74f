package runs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// podRecording reads "source run pod uid rank gpus from to exit".
// A - is an unknown UID, and a run of ?… has no known owner.
func podRecording(t *testing.T, line string) *store.Recording {
	t.Helper()
	var gpus string
	var from, to, exit int
	r := &store.Recording{
		Facts: record.Facts{
			RecordingID: line, Task: record.Task{Orchestrator: record.Kubernetes, Namespace: "team", Node: "n1"},
		},
	}
	if _, err := fmt.Sscan(line, &r.Source, &r.RunID, &r.PodName, &r.PodUID, &r.TaskRank, &gpus, &from, &to,
		&exit); err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	r.User, r.PodUID = r.Source, strings.Trim(r.PodUID, "-")
	if !strings.HasPrefix(r.RunID, "?") {
		r.JobID = r.RunID
	}
	for uuid := range strings.SplitSeq(gpus, ",") {
		r.GPUs = append(r.GPUs, record.GPU{UUID: uuid, Allocated: true})
	}
	r.StartedAt, r.End = at(from), &record.End{At: at(to), ExitCode: &exit}
	r.State = r.End.State()
	return r
}

func describePodRun(run *Run) string {
	attempts, held := run.Attempts(), 0.0
	last := attempts[len(attempts)-1]
	_, exit := last.Outcome()
	for _, share := range run.Shares() {
		held += share.Held.Seconds()
	}
	return fmt.Sprintf("%s: %d attempts, %d ranks, exit %d, %g s", run.ID, len(attempts),
		last.Coverage(run.Ignored()).Ranks, *exit, held)
}

func TestPodsIntoRuns(t *testing.T) {
	for name, c := range map[string]struct{ recordings, want string }{
		"a wrapper that knows only its UID": {
			"agent job job-0-x u 0 a 0 20 3; wrap ?1 host u 0 a 5 19 0", "job: 1 attempts, 1 ranks, exit 3, 20 s",
		},
		"only its host name": {
			"agent job job-0-x u 0 a 0 20 0; wrap ?1 job-0 - 0 a 5 19 0", "job: 1 attempts, 1 ranks, exit 0, 20 s",
		},
		"only its GPUs": {
			"agent job job-0-x u 0 a,b 0 20 0; wrap ?1 host - 0 b,a 5 19 0", "job: 1 attempts, 1 ranks, exit 0, 40 s",
		},
		"a privileged pod sees every GPU": {
			"agent job job-0-x u 0 b 0 20 0; wrap job job-0-x u 0 a,b,c 5 19 0",
			"job: 1 attempts, 1 ranks, exit 0, 20 s",
		},
		"a rank on a node with no agent": {
			"agent job job-0-x u 0 a 0 20 0; wrap byname job-0 u 0 a 5 19 0; wrap byname job-1 v 1 b 5 15 0",
			"job: 1 attempts, 2 ranks, exit 0, 30 s",
		},
		"an agent with no API server": {
			"agent ?1 job-0-x - 0 a 0 20 0; agent ?2 job-1-y - 0 b 0 20 0; wrap job job-0-x u 0 a 1 19 0; " +
				"wrap job job-1-y v 1 b 1 19 0",
			"job: 1 attempts, 2 ranks, exit 0, 40 s",
		},
		"the GPU's next pod": {
			"agent one one u 0 a 0 20 0; wrap ?2 two - 0 a 21 30 0",
			"one: 1 attempts, 1 ranks, exit 0, 20 s; ?2: 1 attempts, 1 ranks, exit 0, 9 s",
		},
		"a pod that has another's UID": {"agent one one u 0 a 0 20 0; wrap ?2 two v 0 a 5 10 0",
			"one: 1 attempts, 1 ranks, exit 0, 20 s; ?2: 1 attempts, 1 ranks, exit 0, 5 s"},
		"a pod whose name begins another's": {"agent ?1 web-1 - 0 a 0 20 0; agent ?2 web v 0 b 1 20 0",
			"?1: 1 attempts, 1 ranks, exit 0, 20 s; ?2: 1 attempts, 1 ranks, exit 0, 19 s"},
		"an owner that was named late": {
			"agent ?1 job-0-x - 0 a 0 10 1; agent job job-0-x u 0 a 10 20 0", "job: 1 attempts, 1 ranks, exit 0, 20 s",
		},
		"one pod is retried": {
			"agent job a u 0 a 0 30 0; agent job b v 1 b 0 10 1; agent job c w 1 b 15 30 0",
			"job: 1 attempts, 2 ranks, exit 0, 55 s",
		},
		"all are retried": {
			"agent job a u 0 a 0 10 1; agent job b v 1 b 0 10 1; agent job c w 0 a 20 30 0; agent job d x 1 b 20 30 0",
			"job: 2 attempts, 2 ranks, exit 0, 40 s",
		},
		"a plain Job's pods, side by side": {
			"agent job a u 0 a 0 10 1; agent job b v 0 b 0 30 0", "job: 1 attempts, 2 ranks, exit 1, 40 s",
		},
	} {
		var recordings []*store.Recording
		for line := range strings.SplitSeq(c.recordings, "; ") {
			recordings = append(recordings, podRecording(t, line))
		}
		for range 2 { // grouping must leave the recordings as they were stored
			var got []string
			for _, run := range Group(recordings) {
				got = append(got, describePodRun(run))
			}
			if strings.Join(got, "; ") != c.want {
				t.Errorf("%s:\n got %s\nwant %s", name, strings.Join(got, "; "), c.want)
			}
		}
	}
}
