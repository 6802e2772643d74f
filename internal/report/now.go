package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Status is what a running job's GPUs are doing.
type Status string

// The values of a status.
const (
	Hung       Status = "hung"
	Idle       Status = "idle"
	PartlyIdle Status = "partly_idle"
	Unread     Status = "unknown"
	Working    Status = "working"
)

// Statuses has the worst first.
var Statuses = []Status{Hung, Idle, PartlyIdle, Unread, Working}

// staleAfter is how long a GPU may go with no reading. On NFS, rows show up to 30 s late.
const staleAfter = time.Minute

// Present is a running job as of its last readings.
type Present struct {
	RunID     string   `json:"run_id"`
	JobID     *string  `json:"job_id"`
	Name      *string  `json:"name"`
	User      string   `json:"user"`
	Account   *string  `json:"account"`
	Partition *string  `json:"partition"`
	Nodes     []string `json:"nodes"`
	Status    Status   `json:"status"`
	// HeldGPUs are the job's now, and StoppedGPUs those of them that are idle or hung.
	HeldGPUs    int `json:"gpu_count"`
	StoppedGPUs int `json:"stopped_gpu_count"`
	// StoppedS is how long all of those have been so, and StoppedGPUSeconds adds up each one's time.
	StoppedS          *float64    `json:"stopped_s"`
	StoppedGPUSeconds float64     `json:"stopped_gpu_seconds"`
	ReadAt            record.Time `json:"read_at"`
	Message           *string     `json:"message"`
}

// Now judges running jobs by the end of their series. Those that waste the most come first.
func (r *Reader) Now(running []*runs.Run, limits diagnose.Thresholds) ([]Present, error) {
	all := []Present{}
	err := r.eachSeries(running, func(run *runs.Run, readings []*series.Series) {
		attempts := run.Attempts()
		all = append(all, presentOf(run, attempts[len(attempts)-1], readings[len(readings)-1], limits))
	})
	slices.SortStableFunc(all, func(a, b Present) int {
		return cmp.Or(cmp.Compare(b.StoppedGPUSeconds, a.StoppedGPUSeconds),
			cmp.Compare(slices.Index(Statuses, a.Status), slices.Index(Statuses, b.Status)))
	})
	return all, err
}

func presentOf(run *runs.Run, attempt runs.Attempt, s *series.Series, limits diagnose.Thresholds) Present {
	summary, _ := newRunFigures(0, run, nil).summary()
	p := Present{
		RunID: run.ID, JobID: summary.JobID, Name: orNil(summary.Name()), User: summary.User, Account: summary.Account,
		Partition: summary.Partition, Nodes: []string{}, ReadAt: attempt.Span.To,
	}
	if summary.ArrayJobID != nil {
		p.JobID = new(*summary.ArrayJobID + "_" + orZero(summary.ArrayTaskID))
	}
	limits.MinRun = min(limits.MinRun, limits.HangMin)
	findings := Examine(run, attempt, s, limits).Findings // first, since it drops stuck readings
	var hang Finding
	for _, finding := range findings {
		if finding.Kind == diagnose.Hang && finding.Figures["recovered"] == 0 {
			hang = finding
		}
	}
	held := heldNow(attempt)
	unread, hung := 0, false
	for _, track := range s.Tracks {
		if !held[track.UUID] {
			continue
		}
		p.HeldGPUs, p.Nodes = p.HeldGPUs+1, insert(p.Nodes, track.Node)
		hungFor, idleFor := hangOf(hang, track, p.ReadAt), diagnose.IdleFor(s, track)
		switch {
		case !isFresh(s, track):
			unread++
		case hungFor > 0:
			hung = true
			p.addStopped(hungFor)
		case idleFor >= limits.IdleMin:
			p.addStopped(idleFor)
		}
	}
	slices.SortFunc(p.Nodes, text.CompareNaturally)
	switch {
	case hung:
		p.Status, p.Message = Hung, &hang.Message
	case p.StoppedGPUs > 0 && p.StoppedGPUs == p.HeldGPUs:
		p.Status = Idle
	case p.StoppedGPUs > 0:
		p.Status = PartlyIdle
	case unread == p.HeldGPUs:
		p.Status = Unread
	default:
		p.Status = Working
	}
	return p
}

func (p *Present) addStopped(lasted time.Duration) {
	p.StoppedGPUs++
	p.StoppedGPUSeconds += lasted.Seconds()
	p.StoppedS = new(min(lasted.Seconds(), *cmp.Or(p.StoppedS, new(lasted.Seconds()))))
}

// heldNow leaves out the GPUs of steps that have ended.
func heldNow(attempt runs.Attempt) map[string]bool {
	held := map[string]bool{}
	for _, m := range attempt.Members {
		for _, gpu := range m.GPUs {
			held[gpu.UUID] = held[gpu.UUID] || m.Active()
		}
	}
	return held
}

// hangOf is 0 for a GPU that has no part in the hang.
func hangOf(hang Finding, track *series.Track, now record.Time) time.Duration {
	at := slices.IndexFunc(hang.Evidence, func(e diagnose.Evidence) bool { return e.UUID == track.UUID })
	if at < 0 || hang.Evidence[at].Since == nil {
		return 0
	}
	return now.Sub(*hang.Evidence[at].Since)
}

// isFresh reports whether a GPU has a reading of activity near the end of the series.
func isFresh(s *series.Series, track *series.Track) bool {
	buckets := 1 + int(max(staleAfter, 3*s.Interval)/s.Step)
	for b := s.Len - 1; b >= s.Len-1-buckets; b-- {
		if series.Known(track.Values[series.Util].At(b)) {
			return true
		}
	}
	return false
}
