package guard

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/follow"
	"github.com/gpuwrap/gpuwrap/internal/base/config/policy"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// escalation is the steps against one kind of trouble, and how far the present spell of it has climbed.
type escalation struct {
	cause           record.Cause
	trigger, reason string
	steps           []policy.Step
	taken           int
	takenAt         record.Time
	signalled       bool
}

// due gives the next step, if its time has come. lasted is how long the GPUs have been in trouble,
// and sinceActivity how long ago the job last moved data or, in a hang, marked a phase.
func (l *escalation) due(
	lasted, sinceActivity time.Duration, now record.Time, period time.Duration,
) (step policy.Step, isDue bool) {
	// The checkpoint that a signal asked for puts off the next step while it is written, but starts nothing afresh.
	if !l.signalled {
		lasted = min(lasted, sinceActivity)
	}
	if l.taken > 0 && lasted < l.steps[0].After/2 {
		l.taken, l.signalled = 0, false
	}
	if l.taken == len(l.steps) {
		return step, false
	}
	step = l.steps[l.taken]
	// A step that came late takes none of the time that the user left before the next.
	spaced := l.taken == 0 || now.Sub(l.takenAt)+period/2 >= step.After-l.steps[l.taken-1].After
	return step, lasted >= step.After && spaced && sinceActivity >= 2*period
}

func (l *escalation) advance(now record.Time) {
	l.signalled = l.signalled || l.steps[l.taken].Action != policy.Warn
	l.taken, l.takenAt = l.taken+1, now
}

// decision is a step that is due.
type decision struct {
	escalation *escalation
	policy.Step
	trouble
	ranks []*follow.Rank
}

// decider judges a launch from the store.
type decider struct {
	self                   *record.Facts
	period                 time.Duration
	limits                 diagnose.Thresholds
	run                    *follow.Run
	idle, hang, noProgress escalation
	// doubted has a warning for each step against a hang, for trouble that may be work.
	doubted escalation
	// pausedAt is when the job was last seen suspended, which is no idleness of its own.
	pausedAt record.Time
	// troubled is set if the last decision found the GPUs idle or hung.
	troubled bool
	// usualLag is the worst at earlier decisions. Rows that are later than that are stale.
	usualLag time.Duration
}

func newDecider(
	asked policy.Policy, dir string, self *record.Facts, limits diagnose.Thresholds, now record.Time,
) *decider {
	limits.MinRun = 0
	if len(asked.OnHang) > 0 {
		limits.HangMin = min(limits.HangMin, asked.OnHang[0].After/2)
	}
	wanted := func(other *record.Facts) bool {
		return other.Attempt == self.Attempt &&
			(other.End == nil || sameLaunch(self, other) && other.End.At > self.StartedAt.Add(-launchSpread))
	}
	return &decider{self: self, period: asked.Period(), limits: limits,
		idle: escalation{
			trigger: "idle", cause: record.CauseGuardIdle, reason: record.EndGuardIdle, steps: asked.OnIdle,
		},
		hang: escalation{
			trigger: "hang", cause: record.CauseGuardHang, reason: record.EndGuardHang, steps: asked.OnHang,
		},
		noProgress: escalation{
			trigger: "no_progress", cause: record.CauseGuardNoProgress, reason: record.EndGuardNoProgress,
			steps: asked.OnNoProgress,
		},
		doubted: escalation{trigger: "hang", cause: record.CauseGuardDoubt, steps: asWarnings(asked.OnHang)},
		run: follow.Follow(follow.Options{
			RunDirs: []string{store.RunDirOf(dir, self.Task)}, Wanted: wanted, Start: self.StartedAt,
			Window:   asked.Window(),
			Interval: self.Interval(), GPUs: max(self.GPUsInJob, self.WorldSize, self.NodeCount*self.GPUsOnNode),
		}, now)}
}

func asWarnings(steps []policy.Step) (warnings []policy.Step) {
	for _, step := range steps {
		warnings = append(warnings, policy.Step{After: step.After, Action: policy.Warn})
	}
	return warnings
}

// decide gives nil if no step is due, and an error if it cannot tell.
func (d *decider) decide(clock func() record.Time) (*decision, error) {
	if err := d.run.Poll(clock()); err != nil {
		return nil, err
	}
	now := clock() // a slow store makes what was read stale
	r, err := checkQuorum(d.self, d.run.Ranks, now, shortestLag+d.usualLag)
	d.usualLag = max(d.usualLag, worstLag(d.run.Ranks, now, d.period))
	if err != nil {
		return nil, err
	}
	s := newJobState(d.run, r)
	var hang, doubted trouble
	if len(d.hang.steps) > 0 {
		hang = s.hang(diagnose.Job{Attempt: d.self.Attempt, Orchestrator: d.self.Orchestrator, JobID: d.self.JobID},
			d.limits, d.hang.signalled)
	}
	if hang.doubt != "" {
		hang, doubted = trouble{}, hang
	}
	candidates := []decision{
		{escalation: &d.hang, trouble: hang}, {escalation: &d.idle, trouble: s.idle()},
		{escalation: &d.noProgress, trouble: s.noProgress(d.noProgress.signalled)},
		{escalation: &d.doubted, trouble: doubted},
	}
	d.troubled = slices.ContainsFunc(candidates, func(candidate decision) bool { return candidate.lasted > 0 })
	for _, candidate := range candidates {
		var due bool
		candidate.Step, due = candidate.escalation.due(min(candidate.lasted, now.Sub(d.pausedAt)),
			candidate.sinceActivity, now, d.period)
		if due {
			candidate.ranks, candidate.finding.Attempt = r.launch, d.self.Attempt
			return &candidate, nil
		}
	}
	return nil, nil
}

// event is for the job's log and for the record.
func (d *decision) event(dryRun bool) record.Event {
	event := record.Event{Cause: d.escalation.cause, Seconds: d.lasted.Seconds(), Detail: d.doubt}
	event.Action, event.DryRun = string(d.Action), dryRun
	last := d.escalation.steps[len(d.escalation.steps)-1]
	if last.Action == policy.Term && !dryRun {
		event.StopAtS = last.After.Seconds()
	}
	return event.Worded()
}
