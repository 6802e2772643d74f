package guard

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/base/config/policy"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

type load struct{ util, memUtil, power, written float64 }

var (
	working  = load{97, 55, 640, 0}
	spinning = load{100, 0, 125, 0}
	idling   = load{0, 0, 70, 0}
	saving   = load{0, 0, 90, 400}
	// The rest are faults.
	noRow, noActivity, noTick = load{util: -1}, load{util: -2}, load{util: -3}
)

// script says what a rank's GPU does at a time, in minutes.
type script func(minute float64) load

func then(first load, at float64, second load) script { return between(first, at, 1e9, second) }

func between(outside load, from, to float64, inside load) script {
	return func(minute float64) load {
		if from <= minute && minute < to {
			return inside
		}
		return outside
	}
}

func (s script) except(from, to float64, other load) script {
	return func(minute float64) load { return between(s(minute), from, to, other)(minute) }
}

func (s script) every(minutes int) script {
	return func(minute float64) load { return s(minute - float64(int(minute)/minutes*minutes)) }
}

type story struct {
	ranks   []script
	minutes int
	adjust  func(*record.Facts)
	// want is the trigger and the minute of the stop, or else nothing;
	// doubt is why the guard could not tell at the end.
	want, doubt string
	// marks says whether the last rank marks work at a time, in minutes.
	marks func(minute float64) bool
	// checkpoints puts a signal before the stop, on which the job marks a phase.
	checkpoints bool
}

const testInterval = 5 * time.Second

// tell writes the story to a store, and decides once in each of its minutes.
func (s story) tell(t *testing.T) (stop, doubt string) {
	dir, start, noise := t.TempDir(), record.TimeOf(time.Now()), rand.New(rand.NewPCG(1, 2))
	all, writers := make([]record.Facts, len(s.ranks)), make([]*store.Writer, len(s.ranks))
	for rank := range all {
		all[rank] = record.Facts{
			FormatVersion: record.FormatVersion, RecordingID: fmt.Sprint("rec", rank), Source: record.SourceWrap,
			IntervalS: testInterval.Seconds(), StartedAt: start,
			Task: record.Task{
				RunID: "run", User: "ada", Node: fmt.Sprint("n", rank), StepID: "0", TaskRank: rank,
				WorldSize: len(all),
			},
			GPUs: []record.GPU{{UUID: fmt.Sprint("GPU-", rank), Allocated: true}},
		}
		if s.adjust != nil {
			s.adjust(&all[rank])
		}
		writers[rank] = store.NewWriter(all[rank],
			store.WriterOptions{Dir: dir, OnPosition: func(store.Position) {}, OnTrouble: func(store.Trouble) {}})
		defer func() { <-writers[rank].Close() }()
	}
	steps := []policy.Step{{After: 10 * time.Minute, Action: policy.Term}}
	if s.checkpoints {
		steps = slices.Insert(steps, 0, policy.Step{After: 6 * time.Minute, Action: "usr1"})
	}
	d := newDecider(policy.Policy{OnIdle: steps, OnHang: steps}, dir, &all[0], diagnose.Defaults(), start)
	stored, unread := store.NewFollower([]string{store.RunDirOf(dir, all[0].Task)}, func(*record.Facts) bool {
		return true
	}), 0
	warned, signalled := "", false
	for elapsed := testInterval; elapsed <= time.Duration(max(s.minutes, 30))*time.Minute; elapsed += testInterval {
		for rank, script := range s.ranks {
			if l := script((elapsed - time.Second).Minutes()); l != noTick {
				tick := &record.Tick{At: all[rank].StartedAt.Add(elapsed), Rows: rowsOf(l, noise)}
				if s.marks != nil && rank == len(all)-1 && s.marks(elapsed.Minutes()) {
					tick.Marks = []record.Phase{{StartedAt: tick.At, Work: new(1.0)}}
				}
				if signalled {
					tick.Marks, signalled = []record.Phase{{Name: "checkpoint", StartedAt: tick.At}}, false
				}
				writers[rank].Append(tick)
				unread++
			}
		}
		if elapsed%time.Minute != 0 {
			continue
		}
		for ; unread > 0; time.Sleep(time.Millisecond) {
			_, _ = stored.Poll(func(*store.Followed, *record.Tick) { unread-- })
		}
		due, err := d.decide(func() record.Time { return start.Add(elapsed) })
		doubt = warned
		switch {
		case err != nil:
			doubt = err.Error()
		case due != nil && due.Action == policy.Warn:
			warned = due.event(false).Message
			due.escalation.advance(start.Add(elapsed))
		case due != nil && due.Action != policy.Term:
			signalled = true
			due.escalation.advance(start.Add(elapsed))
		case due != nil:
			return fmt.Sprint(due.escalation.trigger, " ", elapsed.Minutes()), ""
		}
	}
	return "", doubt
}

func rowsOf(l load, noise *rand.Rand) []record.Row {
	if l == noRow {
		return nil
	}
	row := record.Row{Duration: testInterval}
	row.Values.Set(record.PowerLimit, 700)
	if l != noActivity {
		row.Values.Set(record.GPUUtil, l.util)
		row.Values.Set(record.MemUtil, l.memUtil) // NaN leaves it unknown
		row.Values.Set(record.Power, l.power*(1+0.03*noise.NormFloat64()))
		row.Values.Set(record.JobWrite, l.written)
	}
	return []record.Row{row}
}

func TestWhenTheGuardActs(t *testing.T) {
	hangs, rests, works := then(working, 5.5, spinning), then(working, 5.5, idling), then(working, 0, working)
	ofRank1 := func(change func(*record.Facts)) func(*record.Facts) {
		return func(f *record.Facts) {
			if f.TaskRank == 1 {
				change(f)
			}
		}
	}
	otherStep := func(f *record.Facts) { f.StepID, f.TaskRank, f.WorldSize = fmt.Sprint(f.TaskRank), 0, 1 }
	for name, s := range map[string]story{
		"all idle":                   {ranks: []script{rests, rests}, want: "idle 16"},
		"all hung":                   {ranks: []script{hangs, hangs}, want: "hang 16"},
		"one idle and the rest wait": {ranks: []script{hangs, rests, hangs}, want: "hang 16"},
		"one waits for the rest":     {ranks: []script{rests, hangs, rests}, want: "hang 16"},
		"a hang after many windows":  {ranks: []script{then(working, 239.5, spinning)}, minutes: 260, want: "hang 250"},
		"a clock that is behind": {
			ranks:  []script{hangs, hangs},
			adjust: ofRank1(func(f *record.Facts) { f.StartedAt -= 180e6 }), want: "hang 16",
		},
		"a clock that is ahead": {
			ranks:  []script{hangs, hangs},
			adjust: ofRank1(func(f *record.Facts) { f.StartedAt += 600e6 }), want: "hang 16",
		},
		"a gap starts afresh":      {ranks: []script{rests, rests.except(12, 12.5, noRow)}, want: "idle 23"},
		"so does a lost reading":   {ranks: []script{hangs, hangs.except(12.4, 12.5, noActivity)}, want: "hang 23"},
		"so does one step of work": {ranks: []script{hangs, hangs.except(12.4, 12.5, working)}, want: "hang 23"},

		"one idle rank":                  {ranks: []script{rests, works}},
		"most spin and one works":        {ranks: []script{hangs, hangs, hangs, works}},
		"light work that the rest await": {ranks: []script{hangs, hangs, then(working, 5.5, load{15, 5, 130, 0})}},
		"light work":                     {ranks: []script{then(working, 5, load{3, 1, 90, 0})}},
		"memory-bound work":              {ranks: []script{then(working, 5, load{100, 80, 300, 0})}},
		"work goes on just in time":      {ranks: []script{hangs.except(15.9, 99, working)}},
		"checkpoints under the limit": {
			ranks:   []script{between(working, 5, 14, spinning).every(15), between(working, 5, 14, idling).every(15)},
			minutes: 60,
		},
		"a checkpoint over the limit": {ranks: []script{hangs, then(working, 5.5, saving)}},
		"another step works":          {ranks: []script{rests, works}, adjust: otherStep},
		"another step hangs":          {ranks: []script{rests, hangs}, adjust: otherStep},
		"a missing rank": {ranks: []script{rests, rests}, adjust: func(f *record.Facts) {
			f.WorldSize = 3
		}, doubt: "rank 2 has no running recording"},
		"an unknown number of ranks": {ranks: []script{rests, rests}, adjust: func(f *record.Facts) {
			f.WorldSize = 0
		}, doubt: "GPUWRAP_WORLD_SIZE"},
		"a rank that falls silent": {
			ranks: []script{rests, rests.except(15.6, 99, noTick)}, doubt: "no fresh readings",
		},
		"a driver that stops answering": {
			ranks: []script{rests, rests.except(15.6, 99, noRow)}, doubt: "no reading of activity",
		},
		"no sensor of activity": {
			ranks: []script{rests, then(noActivity, 0, noActivity)}, doubt: "no reading of activity",
		},
		"a doubtful choice of GPUs": {
			ranks: []script{rests, rests}, adjust: ofRank1(func(f *record.Facts) { f.Choice.Uncertain = true }),
			doubt: "other GPUs",
		},
		"a card that never opened": {ranks: []script{rests, rests}, doubt: "cannot be read",
			adjust: ofRank1(func(f *record.Facts) {
				f.Events = []record.Event{{Cause: record.CauseOpenFailed, GPUIndex: 1}}
			})},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if stop, doubt := s.tell(t); stop != s.want || !strings.Contains(doubt, s.doubt) ||
				s.doubt == "" && doubt != "" {
				t.Errorf("stop %q and doubt %q, want %q and %q", stop, doubt, s.want, s.doubt)
			}
		})
	}
}

func TestALateCheckpointSignalKeepsItsTime(t *testing.T) {
	l := escalation{
		steps: []policy.Step{{After: 45 * time.Minute, Action: "usr1"}, {After: time.Hour, Action: policy.Term}},
	}
	var taken []int
	for minute := 100; minute < 130; minute++ {
		now, sinceActivity := record.Time(0).Add(time.Duration(minute)*time.Minute), forever
		if minute > 100 { // the checkpoint is written until minute 105
			sinceActivity = time.Duration(max(0, minute-105)) * time.Minute
		}
		if _, due := l.due(time.Duration(minute)*time.Minute, sinceActivity, now, time.Minute); due {
			taken = append(taken, minute)
			l.advance(now)
		}
	}
	if !slices.Equal(taken, []int{100, 115}) {
		t.Errorf("steps were taken at minutes %v", taken)
	}
}
