// Package diagnose says how an attempt's GPU time was spent, what went wrong, and what to change.
// It is pure Go over package series, so that a wrapper can use it too. docs/findings.md describes the rules.
package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/failure"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Job is what the rules know of an attempt besides its readings. All of it is optional, and a zero count is unknown.
type Job struct {
	Attempt      int
	Orchestrator record.Orchestrator
	JobID        string
	State        record.State
	// Events have their times on the series' clock.
	Events                      []record.Event
	Ranks, WorldSize            int
	RecordedGPUs, AllocatedGPUs int
	// CutShort counts the recordings that stopped before other ranks did; Blind those to which no driver answered.
	CutShort, Blind int
	// Unidentified counts the recordings that were given GPUs and could not tell which.
	Unidentified int
	// OnlyHooks is set if the scheduler's hooks made every recording.
	OnlyHooks bool
	// HeldBefore is the time from the scheduler's start to the first recording.
	HeldBefore time.Duration
	// Marked is when any rank made marks, on the series' clock.
	Marked   record.Marked
	Progress Progress
	// Failure is why the attempt did not complete, on the series' clock.
	Failure *failure.Failure
}

// Finding is something wrong, and what to do about it.
type Finding struct {
	Kind    Kind     `json:"kind"`
	GPUs    []string `json:"gpus"`
	Message string   `json:"message"`
	Advice  string   `json:"advice"`
	Attempt int      `json:"attempt"`
	// Attempts has Attempt, and those whose findings of this kind were merged into this one.
	Attempts []int `json:"attempts"`
	// LostGPUSeconds is nil where the cost cannot be told. No second is lost to two findings.
	LostGPUSeconds *float64     `json:"lost_gpu_seconds"`
	Since          *record.Time `json:"since"`
	// Figures are the numbers in the message, by name.
	Figures  map[string]float64 `json:"figures"`
	Evidence []Evidence         `json:"evidence"`
	// Losses are LostGPUSeconds by GPU and bucket.
	Losses []Loss `json:"-"`
	// guess is the end of Message, if that is a likely cause. explained is set once evidence has named one.
	guess     string
	explained bool
}

// Evidence is what one GPU showed. In a hang or an imbalance, the suspect comes first.
type Evidence struct {
	UUID   string       `json:"uuid"`
	Node   string       `json:"node"`
	Index  int          `json:"index"`
	Ranks  []int        `json:"ranks"`
	Since  *record.Time `json:"since"`
	Detail string       `json:"detail"`
	// Hardware is set where the card itself reported a fault or a slowdown.
	Hardware bool `json:"hardware"`
}

// Result is the diagnosis of one attempt.
type Result struct {
	Spent     Spent
	Breakdown Breakdown
	Findings  []Finding // the costliest first
	// Judged is false if the attempt was too short for most rules, or has no readings of activity.
	Judged    bool
	Unchecked []Unchecked
	// StuckUtil has the GPUs whose utilization is unreliable.
	StuckUtil []string
	// LookAt, if it is set, is a time that is worth adding to the series' Zooms before the rules run again.
	LookAt *record.Span
	// The steady state is the buckets from SteadyFrom up to SteadyTo:
	// after start-up, and before a last hang or the idle tail.
	SteadyFrom, SteadyTo int
	Notes                []Note
}

// Note says what the rules could not tell. There is at most one on a topic.
type Note struct{ Topic, Text string }

func (d *diagnosis) note(topic, format string, args ...any) {
	d.result.Notes = append(d.result.Notes, Note{topic, fmt.Sprintf(format, args...)})
}

// diagnosis is the state that the rules share while they examine one attempt.
type diagnosis struct {
	*series.Series
	job    Job
	limits Thresholds
	gpus   []*profile
	// used are the GPUs that did some work, and were read for long enough to judge.
	used []*profile
	// waitingHosts are those whose waiting may have cost something.
	waitingHosts []*hostProfile
	result       Result
}

// Examine runs every rule. It drops stuck readings from the series.
func Examine(s *series.Series, job Job, limits Thresholds) Result {
	d := newDiagnosis(s, job, limits)
	for _, rule := range rulesInOrder {
		rule.run(d)
	}
	d.reconcile()
	d.listUnchecked()
	d.addUp()
	Rank(d.result.Findings)
	return d.result
}

func newDiagnosis(s *series.Series, job Job, limits Thresholds) *diagnosis {
	s.DropStuckReadings()
	d := &diagnosis{Series: s, job: job, limits: limits}
	for _, track := range s.Tracks {
		p := newProfile(s, track, limits)
		d.gpus = append(d.gpus, p)
		d.result.Judged = d.result.Judged || p.judged
		if p.judged && !p.unused {
			d.used = append(d.used, p)
		}
	}
	return d
}

// Rank puts the costliest findings first.
func Rank(findings []Finding) {
	lost := func(f Finding) float64 { return *cmp.Or(f.LostGPUSeconds, new(0.0)) }
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(lost(b), lost(a)) })
}

// report adds a finding, and counts its Losses as lost.
func (d *diagnosis) report(f Finding) {
	f.Attempt = d.job.Attempt
	f.Attempts = []int{f.Attempt}
	f.GPUs = []string{}
	f.Evidence = append([]Evidence{}, f.Evidence...)
	for _, evidence := range f.Evidence {
		f.GPUs = append(f.GPUs, evidence.UUID)
		if evidence.Since != nil && (f.Since == nil || *evidence.Since < *f.Since) {
			f.Since = evidence.Since
		}
	}
	if len(f.Losses) > 0 {
		f.LostGPUSeconds = new(lostIn(f.Losses...))
	}
	for _, loss := range f.Losses {
		loss.entry.unreported = nil
	}
	figures := map[string]float64{}
	for name, value := range f.Figures {
		if finite(value) {
			figures[name] = value
		}
	}
	f.Figures = figures
	d.result.Findings = append(d.result.Findings, f)
}

// finding is the one of a kind that an earlier rule reported, or nil.
func (d *diagnosis) finding(kind Kind) *Finding {
	at := slices.IndexFunc(d.result.Findings, func(f Finding) bool { return f.Kind == kind })
	if at < 0 {
		return nil
	}
	return &d.result.Findings[at]
}

func (d *diagnosis) evidence(p *profile, since int, detail string) Evidence {
	return Evidence{
		UUID: p.UUID, Node: p.Node, Index: p.Number, Ranks: append([]int{}, p.Ranks...),
		Since: new(d.Time(since)), Detail: detail,
	}
}
