package harness

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"time"
)

// Rank is a wrapper in a run whose ranks all see the lab's cards.
type Rank struct {
	*Process
	Number int
	lab    *Lab
}

// StartRank starts gpuwrap with some arguments, and logs its calls to the driver.
func (l *Lab) StartRank(number int, args ...string) *Rank {
	lab := l.With("GPUWRAP_RUN=node", fmt.Sprint("GPUWRAP_RANK=", number),
		"NVMLSIM_LOG="+l.Path(fmt.Sprint("calls-", number)))
	return &Rank{lab.Start(append([]string{"gpuwrap"}, args...)...), number, l}
}

// Calls is the log of its calls to the driver.
func (r *Rank) Calls() string { return r.lab.Read(fmt.Sprint("calls-", r.Number)) }

// Reads is how often it has sampled card 0.
func (r *Rank) Reads() int { return strings.Count(r.Calls(), "GetUtilizationRates 0\n") }

// AwaitReads waits until it has sampled card 0 so many more times.
func (r *Rank) AwaitReads(more int) {
	r.lab.T.Helper()
	wanted := r.Reads() + more
	r.lab.Await(fmt.Sprint("readings by rank ", r.Number), func() bool { return r.Reads() >= wanted })
}

// AwaitSharing waits until it has left a card to another rank.
func (r *Rank) AwaitSharing() {
	r.lab.T.Helper()
	r.lab.Await(fmt.Sprint("rank ", r.Number, " to share"), func() bool {
		for _, path := range r.lab.Files(".journal") {
			name := strings.TrimPrefix(path, r.lab.Dir)
			if strings.Contains(name, fmt.Sprintf("/_r%d-", r.Number)) {
				return strings.Contains(r.lab.Read(name), "sampled_by_peer")
			}
		}
		return false
	})
}

// Kill is what a scheduler does: none of its processes gets to react.
func (r *Rank) Kill() {
	recorder, others := r.lab.AwaitRecorder(r.PID), Descendants(r.PID)
	_ = syscall.Kill(r.PID, syscall.SIGSTOP)
	_ = syscall.Kill(recorder, syscall.SIGKILL)
	for _, process := range others {
		_ = syscall.Kill(process.PID, syscall.SIGKILL)
	}
	_ = syscall.Kill(r.PID, syscall.SIGKILL)
	r.Wait()
}

// AwaitSampler gives the position of a rank that samples card 0 twice from now on.
func (l *Lab) AwaitSampler(ranks []*Rank) (found int) {
	l.T.Helper()
	before := make([]int, len(ranks))
	for i, rank := range ranks {
		before[i] = rank.Reads()
	}
	l.Await("a rank to sample", func() bool {
		for found = range ranks {
			if ranks[found].Reads() >= before[found]+2 {
				return true
			}
		}
		return false
	})
	return found
}

// KillSamplers keeps three ranks running, and kills the one that samples, at a random moment, so many times.
func (l *Lab) KillSamplers(kills int, interval time.Duration) {
	l.T.Helper()
	start := func(number int) *Rank {
		return l.StartRank(number, "--interval", interval.String(), "--", "sleep", "3600")
	}
	ranks := []*Rank{start(0)}
	ranks[0].AwaitReads(1)
	ranks = append(ranks, start(1), start(2))
	ranks[1].AwaitSharing()
	ranks[2].AwaitSharing()
	for kill := range kills {
		at := l.AwaitSampler(ranks)
		time.Sleep(rand.N(interval))
		ranks[at].Kill()
		l.AwaitSampler(ranks)
		ranks[at] = start(len(ranks) + kill)
		ranks[at].AwaitSharing()
	}
	for _, rank := range ranks {
		_ = syscall.Kill(rank.PID, syscall.SIGTERM)
	}
	for _, rank := range ranks {
		rank.Wait()
	}
}

// Continuity describes how each GPU's stored rows follow one another, whichever recording has them.
type Continuity struct {
	// Handovers counts the rows that follow another recording's, and LongestS is the most time between two such.
	Handovers, LongestS float64
	// TwiceS is time that two rows stand for, and MissingS time between rows that none does.
	TwiceS, MissingS float64
}

// Continuity takes recordings' clocks to agree within a millisecond.
func (l *Lab) Continuity() Continuity {
	l.T.Helper()
	got := l.Numbers(`SELECT count(*) FILTER (handed) AS handovers,
			coalesce(max(apart) FILTER (handed), 0) AS longest,
			coalesce(sum(duration_s - apart) FILTER (duration_s - apart > 0.001), 0) AS twice,
			coalesce(sum(apart - duration_s) FILTER (apart - duration_s > 0.001), 0) AS missing
		FROM (SELECT duration_s, recording_id != lag(recording_id) OVER w AS handed,
				epoch(collected_at - lag(collected_at) OVER w) AS apart
			FROM samples WINDOW w AS (PARTITION BY uuid ORDER BY collected_at))`)
	return Continuity{*got["handovers"], *got["longest"], *got["twice"], *got["missing"]}
}
