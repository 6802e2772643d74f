package guard

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/follow"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// A hung GPU that draws this many times its usual power may be at work.
const activePowerRatio = 1.25

// Marks have stopped once the job has been silent for this many times as long as usual, or for maxMarkWait.
const (
	overdueFactor = 2
	maxMarkWait   = time.Hour
)

const forever = time.Duration(math.MaxInt64)

// trouble is a state that every GPU is in. Package diagnose finds it; single readings can only shorten it.
type trouble struct {
	lasted time.Duration // on every GPU, with no gap; 0 if there is no trouble
	// sinceActivity is how long ago the job last did what a checkpoint does.
	sinceActivity time.Duration
	finding       diagnose.Finding
	// doubt is why the guard cannot tell it from work. With one, it only warns.
	doubt string
}

// jobState is the job at one moment.
type jobState struct {
	quorum
	holdings []follow.Holding
	series   *series.Series
	tracks   map[string]*series.Track
}

func newJobState(run *follow.Run, r quorum) jobState {
	s := jobState{quorum: r, holdings: follow.Holdings(r.everyone), tracks: map[string]*series.Track{}}
	s.series = run.Series(s.holdings)
	for _, track := range s.series.Tracks {
		s.tracks[track.UUID] = track
	}
	return s
}

// since is the time from a moment to the GPU's last row, as far as that has no gap.
func since(h follow.Holding, moment record.Time) time.Duration {
	return h.Card.At.Sub(max(moment, h.Card.ReadSince))
}

func (s jobState) idleFor(h follow.Holding) time.Duration {
	track := s.tracks[h.GPU.UUID]
	if track == nil {
		return 0
	}
	return min(diagnose.IdleFor(s.series, track), since(h, h.Card.ActiveAt))
}

// sinceIO is how long ago any rank's processes last read or wrote much.
func (s jobState) sinceIO() time.Duration {
	sinceActivity := forever
	for _, rank := range s.everyone {
		sinceActivity = min(sinceActivity, rank.LastAt.Sub(rank.WroteAt))
	}
	return sinceActivity
}

func (s jobState) idle() trouble {
	if len(s.holdings) == 0 {
		return trouble{}
	}
	t := trouble{lasted: forever, sinceActivity: s.sinceIO()}
	t.finding = diagnose.Finding{
		Kind: diagnose.IdleTail, Advice: "If the work is done, end the job.", Evidence: []diagnose.Evidence{},
	}
	for _, h := range s.holdings {
		t.lasted = min(t.lasted, s.idleFor(h))
	}
	for _, track := range s.series.Tracks {
		t.finding.GPUs = append(t.finding.GPUs, track.UUID)
	}
	t.finding.Message = fmt.Sprintf("%s sat idle for the last %s.", text.Plural(len(s.tracks), "GPU"),
		text.Duration(t.lasted.Seconds()))
	t.finding.Figures = map[string]float64{"idle_s": t.lasted.Seconds()}
	return t
}

// markSilence is how long ago any rank last made a mark, and the longest that one usually goes without.
// Each rank's own clock times its marks. usual is 0 unless some rank marks regularly.
func (s jobState) markSilence() (silent, usual time.Duration) {
	silent = forever
	for _, rank := range s.everyone {
		if len(rank.Marked) == 0 {
			continue
		}
		silent = min(silent, rank.LastAt.Sub(rank.Marked.Last()))
		usual = max(usual, rank.Marked.UsualGap())
		// The marks of neighbouring ticks leave no gap.
		if last := rank.Marked[len(rank.Marked)-1]; last.Duration() > 2*rank.Interval() {
			usual = max(usual, rank.Interval())
		}
	}
	return silent, usual
}

// hang is the surest hang that the readings and the marks allow. Once the job has been signalled, a new phase
// may be the checkpoint that was asked for, and only work counts.
func (s jobState) hang(job diagnose.Job, limits diagnose.Thresholds, signalled bool) trouble {
	silent, usual := s.markSilence()
	overdue := signalled || silent > min(overdueFactor*usual, maxMarkWait)
	needed := diagnose.Certain
	if usual > 0 && overdue { // marks that have stopped are evidence of their own
		needed = diagnose.Likely
	}
	t := s.spin(job, limits, needed)
	if t.lasted > 0 {
		t.doubt = ""
	} else {
		t = s.spin(job, limits, diagnose.Possible)
		t.doubt = cmp.Or(t.doubt, "the readings have not been flat for long enough")
	}
	if !overdue {
		t.doubt = fmt.Sprintf("the job often goes %s between marks", text.Duration(usual.Seconds()))
	}
	for _, rank := range s.everyone {
		t.lasted = min(t.lasted, rank.LastAt.Sub(rank.WorkMarkedAt))
	}
	t.sinceActivity = min(t.sinceActivity, silent)
	return t
}

// spin needs more than the finding does: each GPU spins to this very moment, or else is idle.
func (s jobState) spin(job diagnose.Job, limits diagnose.Thresholds, least diagnose.Confidence) trouble {
	finding, doubt, hung := diagnose.Hung(s.series, job, limits, least)
	if !hung {
		return trouble{}
	}
	losses := map[string]diagnose.Loss{}
	for _, loss := range finding.Losses {
		losses[loss.Track.UUID] = loss
	}
	t, ours := trouble{forever, s.sinceIO(), finding, doubt}, false
	for _, h := range s.holdings {
		stuck := s.idleFor(h)
		if loss, found := losses[h.GPU.UUID]; found && stuck == 0 {
			stuck = spunFor(h, loss)
			ours = ours || !h.Foreign() && slices.Contains(s.launch, h.Rank)
		}
		t.lasted = min(t.lasted, stuck)
	}
	if !ours {
		return trouble{}
	}
	return t
}

// spunFor is 0 unless the GPU's part in a hang reaches its last reading. The finding also takes in
// a GPU that is merely in a lull, which may be the light work that the rest wait for.
func spunFor(h follow.Holding, loss diagnose.Loss) time.Duration {
	end := len(loss.Seconds)
	for end > 0 && loss.Track.Measured[end-1] == 0 {
		end--
	}
	from, seconds := end, 0.0
	for ; from > 0 && loss.Seconds[from-1] > 0; from-- {
		seconds += float64(loss.Seconds[from-1])
	}
	activeAt := h.Card.LastAbove(activePowerRatio * loss.Track.Mean(series.Power, from, end))
	return min(time.Duration(seconds*float64(time.Second)), since(h, max(activeAt, h.Card.NotSpinningAt)))
}
