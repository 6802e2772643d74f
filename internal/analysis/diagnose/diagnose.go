// Package diagnose says how an attempt's GPU time was spent, what went wrong, and what to change.
// It is pure Go over package series, so that a wrapper can use it too. docs/findings.md describes the rules.
package diagnose

import (
	"cmp"
	"fmt"
	"slices"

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
	// CutShort counts the recordings that broke off while other ranks went on; Blind those to which no driver answered.
	CutShort, Blind int
	// Unidentified counts the recordings that were given GPUs and could not tell which.
	Unidentified int
	// OnlyHooks is set if the scheduler's hooks made every recording.
	OnlyHooks bool
	// Marked is when any rank made marks, on the series' clock.
	Marked record.Marked
}

// Finding is something wrong, and what to do about it.
type Finding struct {
	Kind    Kind     `json:"kind"`
	GPUs    []string `json:"gpus"`
	Message string   `json:"message"`
	Advice  string   `json:"advice"`
	Attempt int      `json:"attempt"`
	// LostGPUSeconds is nil where the cost cannot be told. No second is lost to two findings.
	LostGPUSeconds *float64     `json:"lost_gpu_seconds"`
	Since          *record.Time `json:"since"`
	// Figures are the numbers in the message, by name.
	Figures  map[string]float64 `json:"figures"`
	Evidence []Evidence         `json:"evidence"`
	// Losses spell out LostGPUSeconds.
	Losses []Loss `json:"-"`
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

// Loss is the seconds that a GPU lost in each bucket.
type Loss struct {
	Track   *series.Track
	Seconds []float32
}

// Spent divides the time for which GPUs were held. Its parts add up to that time.
type Spent struct {
	Startup  float64 `json:"startup_gpu_seconds"`
	Work     float64 `json:"work_gpu_seconds"`
	Stalls   float64 `json:"stall_gpu_seconds"`
	Hang     float64 `json:"hang_gpu_seconds"`
	IdleTail float64 `json:"idle_tail_gpu_seconds"`
	Unused   float64 `json:"unused_gpu_seconds"`
	// Unknown has no reading of activity.
	Unknown float64 `json:"unknown_gpu_seconds"`
}

// Add takes in other's time.
func (s *Spent) Add(other Spent) {
	*s = Spent{s.Startup + other.Startup, s.Work + other.Work, s.Stalls + other.Stalls, s.Hang + other.Hang,
		s.IdleTail + other.IdleTail, s.Unused + other.Unused, s.Unknown + other.Unknown}
}

// Result is the diagnosis of one attempt.
type Result struct {
	Spent    Spent
	Findings []Finding // the costliest first
	// Judged is false if the attempt was too short for most rules, or has no readings of activity.
	Judged bool
	// The steady state is the buckets from SteadyFrom up to SteadyTo:
	// after start-up, and before a last hang or the idle tail.
	SteadyFrom, SteadyTo int
	Notes                []Note
}

// Note says what the rules could not tell. There is at most one on a topic.
type Note struct{ Topic, Text string }

func (e *exam) note(topic, format string, args ...any) {
	e.result.Notes = append(e.result.Notes, Note{topic, fmt.Sprintf(format, args...)})
}

// exam is one attempt under examination.
type exam struct {
	*series.Series
	job    Job
	limits Thresholds
	gpus   []*profile
	// used are the GPUs that did some work, and were read for long enough to judge.
	used   []*profile
	result Result
}

// Examine runs every rule. It drops stuck readings from the series.
func Examine(s *series.Series, job Job, limits Thresholds) Result {
	e := newExam(s, job, limits)
	for _, rule := range rulesByTurn {
		rule.run(e)
	}
	Rank(e.result.Findings)
	return e.result
}

func newExam(s *series.Series, job Job, limits Thresholds) *exam {
	s.DropStuckReadings()
	e := &exam{Series: s, job: job, limits: limits}
	for _, track := range s.Tracks {
		p := newProfile(s, track, limits)
		e.gpus, e.result.Judged = append(e.gpus, p), e.result.Judged || p.judged
		e.result.Spent.Unknown += max(0, sum(track.Held)-p.seconds)
		if p.judged && !p.unused {
			e.used = append(e.used, p)
		}
	}
	return e
}

// Rank puts the costliest findings first.
func Rank(findings []Finding) {
	lost := func(f Finding) float64 { return *cmp.Or(f.LostGPUSeconds, new(0.0)) }
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(lost(b), lost(a)) })
}

func (e *exam) report(f Finding) {
	f.Attempt, f.GPUs, f.Evidence = e.job.Attempt, []string{}, append([]Evidence{}, f.Evidence...)
	for _, evidence := range f.Evidence {
		f.GPUs = append(f.GPUs, evidence.UUID)
		if evidence.Since != nil && (f.Since == nil || *evidence.Since < *f.Since) {
			f.Since = evidence.Since
		}
	}
	if len(f.Losses) > 0 {
		f.LostGPUSeconds = new(lostIn(f.Losses...))
	}
	figures := map[string]float64{}
	for name, value := range f.Figures {
		if finite(value) {
			figures[name] = value
		}
	}
	f.Figures = figures
	e.result.Findings = append(e.result.Findings, f)
}

func (e *exam) evidence(p *profile, since int, detail string) Evidence {
	return Evidence{
		UUID: p.UUID, Node: p.Node, Index: p.Number, Ranks: append([]int{}, p.Ranks...),
		Since: new(e.Time(since)), Detail: detail,
	}
}

func lostIn(losses ...Loss) (seconds float64) {
	for _, loss := range losses {
		seconds += sum(loss.Seconds)
	}
	return seconds
}
