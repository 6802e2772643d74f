package failure

import (
	"fmt"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const (
	peerGone = "RuntimeError: [gloo/transport/tcp/pair.cc:547] Connection closed by peer [10.0.0.2]:1"
	noMemory = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
)

func at(seconds float64) record.Time {
	return record.Time(1e15).Add(time.Duration(seconds * float64(time.Second)))
}

type change func(*store.Recording)

// rank is a wrapper on a node of its own. A negative status is a signal.
func rank(number int, endS float64, status int, changes ...change) *store.Recording {
	r := &store.Recording{Facts: record.Facts{
		RecordingID: fmt.Sprint(number, endS), Source: record.SourceWrap, IntervalS: 1, StartedAt: at(0),
		Task: record.Task{
			RunID: "job", Orchestrator: record.Slurm, StepID: "0", TaskRank: number, Node: fmt.Sprint("n", number),
		},
		End: &record.End{At: at(endS), ExitCode: new(status)},
	}, Totals: record.Totals{LastAt: at(endS)}}
	if status < 0 {
		r.End.ExitCode, r.End.Signal = new(128-status), -status
	}
	for _, apply := range changes {
		apply(r)
	}
	r.State = record.Killed
	if r.End != nil {
		r.State = r.End.State()
	}
	return r
}

func raised(line string) change   { return func(r *store.Recording) { r.End.Exception = line } }
func because(why string) change   { return func(r *store.Recording) { r.End.Reason = why } }
func limit(second float64) change { return func(r *store.Recording) { r.JobEndsAt = at(second) } }
func brokeOff(r *store.Recording) { r.End = nil }

func asked(second float64, reason string) change {
	return func(r *store.Recording) { r.Stop = &record.Stop{At: at(second), Signal: 15, Reason: reason} }
}

func xid(second float64, code int) change {
	return func(r *store.Recording) {
		r.Events = append(r.Events, record.Event{At: at(second), Cause: record.CauseXid, Code: code})
	}
}

func workers(exits ...record.Exit) change { return func(r *store.Recording) { r.End.Workers = exits } }

func TestTheFirstSentence(t *testing.T) {
	type job = []*store.Recording
	for name, c := range map[string]struct {
		job   job
		hints Hints
		want  string
	}{
		"completed": {job: job{rank(0, 9, 0, limit(9))}},
		"a status alone": {job: job{rank(0, 9, 3)},
			want: "unknown: Rank 0 on n0 failed with exit status 3; the cause is unknown."},
		"a peer that exits sooner": {job: job{rank(0, 9, 1, raised(peerGone)), rank(1, 15, 1, raised("KeyError: 'x'"))},
			want: "exception: Rank 1 on n1 failed first with exit status 1: KeyError: 'x'. Rank 0 followed."},
		"a crash on a slower clock": {job: job{rank(0, 9, 1), rank(1, 9.2, -11), rank(2, 12, -15)},
			want: "signal: Rank 1 on n1 failed first with SIGSEGV (segmentation fault). Ranks 0,2 followed."},
		"a crash below a shell": {job: job{rank(0, 9, 139)},
			want: "signal?: Rank 0 on n0 failed with exit status 139, as after SIGSEGV (segmentation fault)."},
		"srun kills the rest": {job: job{rank(0, 8.5, 0, brokeOff), rank(1, 9, 1, raised(noMemory))},
			want: "gpu_out_of_memory: Rank 1 on n1 ran out of GPU memory and failed first with exit status 1: " +
				noMemory + ". Rank 0 followed."},
		"a GPU filled": {job: job{rank(0, 9, 1)}, hints: Hints{GPUFilled: true},
			want: "gpu_out_of_memory?: Rank 0 on n0 ran out of GPU memory (inferred) and failed with exit status 1: " +
				"a GPU's memory had just filled."},
		"a worker killed for memory": {
			job: job{rank(0, 9, 1, because(record.EndOutOfMemory), workers(
				record.Exit{Rank: 2, PID: 7, At: at(8), ExitCode: new(137), Signal: 9},
				record.Exit{Rank: 0, PID: 5, At: at(8.1), ExitCode: new(143), Signal: 15}))},
			want: "host_out_of_memory: Rank 2 on n0 (PID 7) ran out of host memory and failed first with SIGKILL. " +
				"Rank 0 followed."},
		"a lost node": {job: job{rank(0, 700, 1, raised(peerGone)), rank(1, 100, 0, brokeOff)},
			want: "node_failure?: Node n1 was lost (inferred): its recordings stop while other nodes' continue. " +
				"Rank 0 followed."},
		"all killed": {job: job{rank(0, 9, 0, brokeOff), rank(1, 9.5, 0, brokeOff)},
			want: "unknown: The job was killed with no warning, and its recorder with it; the cause is unknown."},
		"all killed at the limit": {job: job{rank(0, 90, 0, brokeOff, limit(60))},
			want: "time_limit?: The job reached its time limit after 1m30s (inferred)."},
		"a card's fault": {job: job{rank(0, 700, -6, raised(peerGone)), rank(1, 705, -15, xid(100, 79))},
			want: "hardware?: Rank 1 on n1 met a hardware error (inferred) and failed first with SIGTERM: " +
				"a GPU on n1 had reported Xid 79. Rank 0 followed."},
		"an Xid beside the program's error": {job: job{rank(0, 9, 1, raised("KeyError: 1"), xid(8, 79))},
			want: "exception: Rank 0 on n0 failed with exit status 1: KeyError: 1."},
		"torchrun answers a stop with 1": {job: job{rank(0, 65, 1, asked(60, record.EndPreempted))},
			want: "cancelled: The job was preempted after 1m05s."},
		"a stop that was taken well": {job: job{rank(0, 65, 0, asked(60, record.EndTimeLimit))},
			want: "time_limit: The job reached its time limit after 1m05s."},
		"a signal with no reason": {job: job{rank(0, 65, 1, asked(60, ""))},
			want: "signal: The job was stopped from outside by SIGTERM after 1m05s; the reason is unknown."},
		"a retry is no preemption": {job: job{rank(0, 65, -15)}, hints: Hints{Retried: true},
			want: "cancelled?: The job was requeued after 1m05s (inferred)."},
		"peers wait for the limit": {
			job: job{rank(0, 900, -15, asked(899, record.EndTimeLimit)), rank(1, 9, 1, raised("KeyError: 1"))},
			want: "exception: Rank 1 on n1 failed first with exit status 1: KeyError: 1. Rank 0 followed. " +
				"The job then reached its time limit."},
	} {
		got := ""
		if f := Of(runs.Group(c.job)[0].Attempts()[0], c.hints); f != nil {
			got = fmt.Sprintf("%s%s: %s", f.Cause, map[bool]string{true: "?"}[f.Inferred], f.Summary)
		}
		if got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestStepsThatCompletedAreNotWasted(t *testing.T) {
	step := func(id string, from float64) change {
		return func(r *store.Recording) { r.StepID, r.StartedAt = id, at(from) }
	}
	job := []*store.Recording{rank(0, 100, 0), rank(0, 200, 1, step("1", 101)), rank(0, 300, 0, step("2", 201))}
	f := Of(runs.Group(job)[0].Attempts()[0], Hints{})
	if want := (record.Span{From: at(100), To: at(200)}); f.Span != want {
		t.Errorf("got %v, want %v", f.Span, want)
	}
}
