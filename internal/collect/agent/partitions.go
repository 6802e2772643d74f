package agent

import (
	"cmp"
	"context"

	"github.com/gpuwrap/gpuwrap/internal/collect/agent/kube"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/node"
)

type claimKey struct {
	pod kube.PodName
	id  string
}

func keyOf(claim kube.Claim) claimKey { return claimKey{claim.Pod, claim.ID} }

// partitionClaim is a pod's claim on a part of a card. Parts are made and removed while the agent runs, and their ids
// are reused. So an id is looked up only in a listing that is newer than the claim, and then keeps its UUID.
type partitionClaim struct {
	seenAt record.Time // on the feed's clock
	podUID string      // empty if the API server has not told
	uuid   string      // empty until it is found
}

// devicesOf is nil for a claim on what the driver does not list.
func (n *nodeState) devicesOf(claim kube.Claim) []gpu.Device {
	if !claim.NamesPlace() {
		return claim.Devices(n.cards)
	}
	partition := n.partitions[keyOf(claim)]
	if partition == nil || partition.uuid == "" {
		return nil
	}
	return kube.Claim{ID: partition.uuid}.Devices(n.cards)
}

// wasRemoved is true of a partition that was found, and has gone before its pod.
func (n *nodeState) wasRemoved(claim kube.Claim) bool {
	partition := n.partitions[keyOf(claim)]
	return partition != nil && partition.uuid != "" && n.devicesOf(claim) == nil
}

func (n *nodeState) pinPartitions() {
	for _, claim := range n.claims {
		partition := n.partitions[keyOf(claim)]
		if partition == nil || partition.uuid != "" || n.listedAt < partition.seenAt {
			continue
		}
		if devices := claim.Devices(n.cards); devices != nil {
			partition.uuid = devices[0].UUID
		}
	}
}

// trackPartitions follows a change of the claims. It reports whether any is new.
func (n *nodeState) trackPartitions(now record.Time) (anyNew bool) {
	before := n.partitions
	n.partitions = map[claimKey]*partitionClaim{}
	for _, claim := range n.claims {
		if !claim.IsPartition() {
			continue
		}
		partition := before[keyOf(claim)]
		if partition == nil || n.isReplaced(claim, partition) {
			partition, anyNew = &partitionClaim{seenAt: now}, true
		}
		partition.podUID = cmp.Or(n.uidOf(claim.Pod), partition.podUID)
		n.partitions[keyOf(claim)] = partition
	}
	return anyNew
}

// isReplaced is true when a new pod has both the name and the id of an earlier one, as a StatefulSet's may.
func (n *nodeState) isReplaced(claim kube.Claim, partition *partitionClaim) bool {
	uid := n.uidOf(claim.Pod)
	return partition.podUID != "" && uid != "" && uid != partition.podUID
}

func (n *nodeState) uidOf(name kube.PodName) string {
	if pod := n.pods.Named(name); pod != nil {
		return pod.Metadata.UID
	}
	return ""
}

// findNewPartitions has the GPUs listed for a new claim. If that listing lacks it, the driver is opened afresh, once.
func (a *agent) findNewPartitions(ctx context.Context) {
	// A reader that is stuck shows in the health, so errors need no handling here.
	if a.trackPartitions(node.Now()) {
		go func() { _ = a.feed.Relist(ctx) }()
	}
	isMissing := false
	for key, partition := range a.partitions {
		if partition.uuid == "" && a.listedAt >= partition.seenAt && !a.reopenedFor[key.id] {
			a.Log.Info("opening the GPU driver again, for a partition that it does not list", "id", key.id)
			a.reopenedFor[key.id], isMissing = true, true
		}
	}
	if isMissing {
		go func() { _ = a.feed.Reopen(ctx) }()
	}
}
