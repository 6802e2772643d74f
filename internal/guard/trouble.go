package guard

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/live"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/series"
	"github.com/gpuwrap/gpuwrap/internal/text"
)

// A hung GPU that draws this many times its usual power may be at work.
const stirring = 1.25

const forever = time.Duration(math.MaxInt64)

// trouble is a state that every GPU is in. Package diagnose finds it; single readings can only shorten it.
type trouble struct {
	lasted  time.Duration // on every GPU, with no gap; 0 if there is no trouble
	finding diagnose.Finding
}

// scene is the job at one moment.
type scene struct {
	roll
	holdings []live.Holding
	series   *series.Series
	tracks   map[string]*series.Track
}

func newScene(run *live.Run, r roll) scene {
	s := scene{roll: r, holdings: live.Holdings(r.everyone), tracks: map[string]*series.Track{}}
	s.series = run.Series(s.holdings)
	for _, track := range s.series.Tracks {
		s.tracks[track.UUID] = track
	}
	return s
}

// since is the time from a moment to the GPU's last row, as far as that has no gap.
func since(h live.Holding, moment record.Time) time.Duration {
	return h.Card.At.Sub(max(moment, h.Card.ReadSince))
}

func (s scene) idleFor(h live.Holding) time.Duration {
	track := s.tracks[h.GPU.UUID]
	if track == nil {
		return 0
	}
	return min(diagnose.IdleFor(s.series, track), since(h, h.Card.ActiveAt))
}

// dataRested is how long ago any rank's processes last read or wrote in earnest.
func (s scene) dataRested() time.Duration {
	rested := forever
	for _, rank := range s.everyone {
		rested = min(rested, rank.LastAt.Sub(rank.WroteAt))
	}
	return rested
}

func (s scene) idle() trouble {
	if len(s.holdings) == 0 {
		return trouble{}
	}
	t := trouble{forever, diagnose.Finding{Kind: diagnose.IdleTail, Advice: "If the work is done, end the job.", Evidence: []diagnose.Evidence{}}}
	for _, h := range s.holdings {
		t.lasted = min(t.lasted, s.idleFor(h))
	}
	for _, track := range s.series.Tracks {
		t.finding.GPUs = append(t.finding.GPUs, track.UUID)
	}
	t.finding.Message = fmt.Sprintf("%s sat idle for the last %s.", text.Plural(len(s.tracks), "GPU"), text.Duration(t.lasted.Seconds()))
	t.finding.Figures = map[string]float64{"idle_s": t.lasted.Seconds()}
	return t
}

// hang needs more than the finding does: each GPU spins to this very moment, or else is idle.
func (s scene) hang(job diagnose.Job, limits diagnose.Thresholds) trouble {
	finding, hung := diagnose.Hung(s.series, job, limits)
	if !hung {
		return trouble{}
	}
	losses := map[string]diagnose.Loss{}
	for _, loss := range finding.Losses {
		losses[loss.Track.UUID] = loss
	}
	t, ours := trouble{forever, finding}, false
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
func spunFor(h live.Holding, loss diagnose.Loss) time.Duration {
	end := len(loss.Seconds)
	for end > 0 && loss.Track.Measured[end-1] == 0 {
		end--
	}
	from, seconds := end, 0.0
	for ; from > 0 && loss.Seconds[from-1] > 0; from-- {
		seconds += float64(loss.Seconds[from-1])
	}
	stirred := h.Card.LastAbove(stirring * loss.Track.Mean(series.Power, from, end))
	return min(time.Duration(seconds*float64(time.Second)), since(h, max(stirred, h.Card.UnpinnedAt)))
}
