// Package follow follows a running job's journals, and keeps its recent past as a series for package diagnose.
// Its memory does not grow with time, and it does not use DuckDB, so both the guard and watch build on it.
package follow

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const (
	// maxCells bounds a series' buckets over all its GPUs.
	maxCells               = 1 << 17
	minBuckets, maxBuckets = 128, 2048
)

// Options say what to follow.
type Options struct {
	RunDirs []string
	Wanted  func(*record.Facts) bool
	// Start is the earliest time of interest. The series covers between one Window and two.
	Start    record.Time
	Window   time.Duration
	Interval time.Duration
	// GPUs is about how many to expect.
	GPUs int
}

// Run is a job that is being followed. Use it from one goroutine.
type Run struct {
	// Ranks has every wanted recording, as of the last poll.
	Ranks []*Rank

	options  Options
	follower *store.Follower
	ranks    map[*store.Followed]*Rank
	// The younger builder takes over from the older when it has a whole window.
	older, younger *series.Builder
	youngerStart   record.Time
}

// Rank is one recording.
type Rank struct {
	*store.Followed
	// Cards has an element for each of GPUs.
	Cards []Card
	// Grew is set once a poll has found more than the one before it.
	Grew bool
	// WroteAt is when the job's processes last moved data.
	WroteAt record.Time
	// Marked is when it made marks, and WorkMarkedAt when it last marked some work.
	Marked       record.Marked
	WorkMarkedAt record.Time

	// shared has the GPUs that it has left to other ranks, by UUID.
	shared   map[string]*sharedCard
	polledAt record.Time // LastAt at the last poll
	minAge   time.Duration
}

// Follow reads nothing until Poll.
func Follow(options Options, now record.Time) *Run {
	r := &Run{
		options: options, follower: store.NewFollower(options.RunDirs, options.Wanted),
		ranks: map[*store.Followed]*Rank{},
	}
	r.youngerStart = max(options.Start, now.Add(-options.Window))
	r.older = r.newBuilder(r.youngerStart)
	return r
}

func (r *Run) newBuilder(start record.Time) *series.Builder {
	uuids := map[string]bool{}
	for _, rank := range r.Ranks {
		for _, gpu := range rank.GPUs {
			uuids[gpu.UUID] = true
		}
	}
	return series.NewBuilder(start, r.options.Interval,
		min(max(maxCells/max(len(uuids), r.options.GPUs, 1), minBuckets), maxBuckets))
}

// Poll reads what is new. It may block for ever.
func (r *Run) Poll(now record.Time) error {
	if now.Sub(r.youngerStart) >= r.options.Window {
		r.older = cmp.Or(r.younger, r.older)
		r.younger, r.youngerStart = r.newBuilder(now), now
	}
	recordings, err := r.follower.Poll(r.take)
	r.Ranks = r.Ranks[:0]
	for _, recording := range recordings {
		rank := r.rankOf(recording)
		if age := now.Sub(rank.LastAt); rank.polledAt == 0 {
			rank.minAge = age
		} else if rank.LastAt > rank.polledAt {
			rank.Grew, rank.minAge = true, min(rank.minAge, age)
		}
		rank.polledAt, r.Ranks = rank.LastAt, append(r.Ranks, rank)
	}
	joinSharedCards(r.Ranks)
	return err
}

func (r *Run) rankOf(recording *store.Followed) *Rank {
	rank := r.ranks[recording]
	if rank == nil {
		rank = &Rank{Followed: recording}
		r.ranks[recording] = rank
	}
	for len(rank.Cards) < len(rank.GPUs) {
		rank.Cards = append(rank.Cards, Card{})
	}
	return rank
}

func (r *Run) take(recording *store.Followed, tick *record.Tick) {
	rank := r.rankOf(recording)
	rank.Marked.AddTick(tick)
	if slices.ContainsFunc(tick.Marks, func(mark record.Phase) bool { return mark.Work != nil && *mark.Work > 0 }) {
		rank.WorkMarkedAt = tick.At
	}
	if movesData(tick) {
		rank.WroteAt = tick.At
	}
	for i := range tick.Rows {
		row := &tick.Rows[i]
		rank.Cards[row.GPU].take(&rank.GPUs[row.GPU], tick.At, row)
		gpu := series.GPU{GPU: rank.GPUs[row.GPU]}
		r.older.Add(gpu, tick.At, row)
		if r.younger != nil {
			r.younger.Add(gpu, tick.At, row)
		}
	}
}

// Lag is how much older the rank's last tick is than it was at its freshest. So the node's clock need not be right.
func (r *Rank) Lag(now record.Time) time.Duration { return now.Sub(r.LastAt) - r.minAge }

// Holding is a GPU as one rank recorded it, with the rows of the ranks that sampled it in its place.
type Holding struct {
	Rank *Rank
	GPU  *record.GPU
	Card *Card
	// sampler has the card's last row.
	sampler *Rank
}

// Foreign is true of a GPU that the job can merely see, and was not found on.
func (h Holding) Foreign() bool { return !h.GPU.Allocated && h.GPU.Use == record.NotUsed }

// Current reports whether the GPU has a row from the rank's last few ticks.
func (h Holding) Current() bool {
	lastAt := h.Rank.LastAt
	if h.sampler.State == record.Running { // the store may show its ticks later than this rank's
		lastAt = max(h.sampler.LastAt, lastAt.Add(-longestSyncLag))
	}
	return h.Card.At != 0 && lastAt.Sub(h.Card.At) <= max(time.Second, 3*h.Rank.Interval(), 3*h.sampler.Interval())
}

// Holdings lists some ranks' GPUs. Foreign ones are left out, unless there are no others.
func Holdings(ranks []*Rank) (all []Holding) {
	own := map[string]bool{}
	for _, rank := range ranks {
		for i := range rank.GPUs {
			h := Holding{rank, &rank.GPUs[i], &rank.Cards[i], rank}
			if shared := rank.shared[h.GPU.UUID]; shared != nil {
				h.Card, h.sampler = &shared.Card, shared.sampler
			}
			all = append(all, h)
			if !h.Foreign() {
				own[h.GPU.UUID] = true
			}
		}
	}
	return slices.DeleteFunc(all, func(h Holding) bool { return len(own) > 0 && !own[h.GPU.UUID] })
}

// Series is the recent past of some GPUs, each once.
func (r *Run) Series(holdings []Holding) *series.Series {
	gpus, indexes := map[string]*series.GPU{}, map[place]int{}
	for _, h := range holdings {
		gpu := gpus[h.GPU.UUID]
		if gpu == nil {
			gpu = &series.GPU{GPU: *h.GPU, Node: h.Rank.Node, Number: h.GPU.Index, Step: h.Rank.StepID}
			gpus[h.GPU.UUID] = gpu
			if gpu.ParentUUID == "" {
				indexes[place{gpu.Node, gpu.Index}]++
			}
		}
		if rank := *cmp.Or(h.GPU.WorkerRank, &h.Rank.TaskRank); !slices.Contains(gpu.Ranks, rank) {
			gpu.Ranks = append(gpu.Ranks, rank)
		}
	}
	s := r.older.Series()
	s.Tracks = slices.DeleteFunc(s.Tracks, func(t *series.Track) bool { return gpus[t.UUID] == nil })
	for _, t := range s.Tracks {
		// Under a device cgroup, every rank calls its GPU 0.
		t.GPU = *gpus[t.UUID]
		if indexes[place{t.Node, t.Index}] > 1 && t.Minor != nil {
			t.Number = *t.Minor
		}
	}
	s.DropStuckReadings()
	return s
}

type place struct {
	node  string
	index int
}
