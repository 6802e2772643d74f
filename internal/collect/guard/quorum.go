package guard

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/follow"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// A recorder syncs every 30 s, and on NFS other nodes may see nothing sooner.
	shortestLag, longestLag = time.Second, 45 * time.Second
	// The ranks of a launch start within this of each other.
	launchSpread = 10 * time.Second
)

var errNotMine = errors.New("a lower rank decides")

// quorum is who must be quiet before the guard acts.
type quorum struct {
	// launch has the running ranks that were started with this one. They are the ones to stop.
	launch []*follow.Rank
	// everyone also has the run's other running recordings, such as other steps.
	everyone []*follow.Rank
}

// sameLaunch is true of the ranks of one srun, flux run or mpirun. A lone task is a launch of its own.
func sameLaunch(self, other *record.Facts) bool {
	return other.RecordingID == self.RecordingID || self.WorldSize > 1 && other.WorldSize == self.WorldSize &&
		other.Source == record.SourceWrap && other.Attempt == self.Attempt && other.StepID == self.StepID
}

// checkQuorum fails, with the reason, unless every rank is accounted for and its data is whole and fresh.
func checkQuorum(
	self *record.Facts, ranks []*follow.Rank, now record.Time, allowedLag time.Duration,
) (quorum, error) {
	gather := launchQuorum
	if self.Source == record.SourceHook {
		gather = hooksQuorum
	}
	r, err := gather(self, ranks)
	if err != nil {
		return r, err
	}
	for _, rank := range r.everyone {
		if doubt := doubtAbout(rank, now, allowedLag); doubt != "" {
			return r, fmt.Errorf("rank %d on %s %s", rank.TaskRank, rank.Node, doubt)
		}
	}
	return r, nil
}

func launchQuorum(self *record.Facts, ranks []*follow.Rank) (r quorum, err error) {
	running, ended := map[int]bool{}, map[int]bool{}
	for _, rank := range ranks {
		ours := sameLaunch(self, &rank.Facts)
		switch {
		case rank.RecordingID == "" && rank.Problem != nil:
			return r, errors.New(rank.Problem.String())
		case rank.End != nil:
			// A name may be that of earlier launches too. And a rank whose wrapper was killed may have left workers.
			ended[rank.TaskRank] = ended[rank.TaskRank] || ours && rank.End.ExitCode != nil &&
				(rank.End.At > self.StartedAt ||
					!self.JoinedByName && rank.StartedAt.Sub(self.StartedAt).Abs() < launchSpread)
			continue
		case rank.State != record.Running && !rank.Grew:
			// killed before the guard began; if it is ours, it is missed below
			continue
		case ours && running[rank.TaskRank]:
			return r,
				fmt.Errorf("two launches have a rank %d, and cannot be told apart; "+
					"give each a --run name or a step of its own", rank.TaskRank)
		case ours:
			running[rank.TaskRank], r.launch = true, append(r.launch, rank)
		case self.WorldSize == 0 && rank.StepID == self.StepID && rank.TaskRank != self.TaskRank:
			return r, errUnknownSize
		case len(rank.GPUs) == 0 && rank.Choice.Settled:
			continue
		}
		r.everyone = append(r.everyone, rank)
	}
	for number := range max(self.WorldSize, 1) {
		if running[number] && number < self.TaskRank {
			return r, errNotMine
		} else if !running[number] && !ended[number] {
			return r, fmt.Errorf("rank %d has no running recording in the store", number)
		}
	}
	if !slices.ContainsFunc(r.launch, func(rank *follow.Rank) bool { return rank.RecordingID == self.RecordingID }) {
		return r, errors.New("this rank has no running recording in the store")
	}
	return r, nil
}

// worstLag is how late the store shows the rows of ranks that are alive.
func worstLag(ranks []*follow.Rank, now record.Time, period time.Duration) (worst time.Duration) {
	for _, rank := range ranks {
		if lag := rank.Lag(now); rank.Grew && rank.End == nil && lag <= min(period, longestLag) {
			worst = max(worst, lag)
		}
	}
	return worst
}

var errUnknownSize = errors.New("the number of ranks is unknown; set GPUWRAP_WORLD_SIZE")

func doubtAbout(rank *follow.Rank, now record.Time, allowedLag time.Duration) string {
	switch {
	case rank.Problem != nil:
		return "cannot be read: " + rank.Problem.String()
	case !rank.Grew || rank.Lag(now) > 3*rank.Interval()+allowedLag:
		return "has no fresh readings"
	case len(rank.GPUs) == 0:
		return "has no GPU that would show its work"
	case rank.Choice.Uncertain && rank.GPUs[0].Allocated: // or else every visible one is recorded
		return "may have been given other GPUs than those recorded"
	case lacksAGPU(&rank.Facts):
		return "has a GPU that cannot be read"
	}
	for _, h := range follow.Holdings([]*follow.Rank{rank}) {
		if _, known := h.Card.Activity(); !known || !h.Current() {
			return fmt.Sprintf("has no reading of activity from GPU %d", h.GPU.Index)
		}
		if h.Card.Stuck(rank.Interval()) {
			return fmt.Sprintf("reads 0 for the utilization of GPU %d while it works, so that sensor looks stuck",
				h.GPU.Index)
		}
	}
	return ""
}

// lacksAGPU finds a card that never opened. Only an event tells of it.
func lacksAGPU(facts *record.Facts) bool {
	return slices.ContainsFunc(facts.Events, func(event record.Event) bool {
		opened := func(gpu record.GPU) bool { return gpu.Index == event.GPUIndex }
		return event.Cause == record.CauseOpenFailed && !slices.ContainsFunc(facts.GPUs, opened)
	})
}
