package follow

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// longestSyncLag is how much later than another a recorder's rows may show on NFS.
const longestSyncLag = 45 * time.Second

// sharedCard is a GPU whose rows are in the recordings of several ranks, one after another.
type sharedCard struct {
	Card
	// sampler has the last of them.
	sampler *Rank
}

// joinSharedCards gives each rank that has left a GPU to others all that they have read of it.
func joinSharedCards(ranks []*Rank) {
	type key struct {
		attempt    int
		node, uuid string
	}
	parts, wanted := map[key][]sharedCard{}, map[key][]*Rank{}
	for _, rank := range ranks {
		rank.shared = map[string]*sharedCard{}
		for i, gpu := range rank.GPUs {
			k := key{rank.Attempt, rank.Node, gpu.UUID}
			if rank.Source == record.SourceWrap && rank.Cards[i].At != 0 {
				parts[k] = append(parts[k], sharedCard{rank.Cards[i], rank})
			}
			if gpu.SampledByPeer {
				wanted[k] = append(wanted[k], rank)
			}
		}
	}
	for k, holders := range wanted {
		joined := join(parts[k])
		for _, rank := range holders {
			rank.shared[k.uuid] = joined
		}
	}
}

// join carries the latest part back through those that it took over from. It is nil if there are none.
func join(parts []sharedCard) *sharedCard {
	if len(parts) == 0 {
		return nil
	}
	slices.SortStableFunc(parts, func(a, b sharedCard) int { return cmp.Compare(b.At, a.At) })
	joined := parts[0]
	for _, earlier := range parts[1:] {
		if joined.ReadSince.Sub(earlier.At) > rounding {
			break
		}
		joined.ReadSince = min(joined.ReadSince, earlier.ReadSince)
		joined.ActiveAt = max(joined.ActiveAt, earlier.ActiveAt)
		joined.NotSpinningAt = max(joined.NotSpinningAt, earlier.NotSpinningAt)
		joined.peaks = slices.Concat(earlier.peaks, joined.peaks)
		slices.SortFunc(joined.peaks, func(a, b peak) int { return cmp.Compare(a.at, b.at) })
	}
	return &joined
}
