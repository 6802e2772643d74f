package agent

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/collect/agent/exporter"
	"github.com/gpuwrap/gpuwrap/internal/collect/agent/hpcjobs"
	"github.com/gpuwrap/gpuwrap/internal/collect/agent/kube"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/node"
)

// sporadic metrics are on only some rows. The rarest is PCIe's spot check, every 30 s.
var sporadic = [...]record.Metric{record.PCIeTx, record.PCIeRx, record.XidErrors}

const sporadicLife = 45 * time.Second

// nodeState is what is known of the GPUs and of who has them.
type nodeState struct {
	cards    []gpu.Device // as last listed; they outlast a reader
	listedAt record.Time  // on the feed's clock
	readings map[string]latest
	fault    error
	released bool
	crashes  int

	claims                 []kube.Claim
	partitions             map[claimKey]*partitionClaim
	pods                   kube.Pods
	claimsKnown, podsKnown bool // false until the kubelet, and the API server, have answered once
	jobs                   []hpcjobs.Job
}

type latest struct {
	exporter.Reading
	readAt [len(sporadic)]time.Time
}

func newNode() nodeState { return nodeState{readings: map[string]latest{}} }

// takeCards keeps the identity of a card that has stopped answering, so that its series show it as down.
func (n *nodeState) takeCards(cards []gpu.Device, listedAt record.Time) {
	for i, card := range cards {
		if card.Err != nil && len(cards) == len(n.cards) && n.cards[i].Err == nil {
			cards[i] = n.cards[i]
		}
	}
	n.cards, n.listedAt, n.fault = cards, listedAt, nil
	listed := map[string]bool{}
	for _, card := range cards {
		for _, device := range card.Parts() {
			listed[device.UUID] = true
		}
	}
	maps.DeleteFunc(n.readings, func(uuid string, _ latest) bool { return !listed[uuid] })
	n.pinPartitions()
}

func (n *nodeState) takeSample(sample *node.Sample) {
	now := time.Now()
	for _, reading := range sample.Readings {
		l, values := n.readings[reading.UUID], maps.Clone(reading.Values)
		for i, metric := range sporadic {
			if _, read := values[metric]; read {
				l.readAt[i] = now
			} else if now.Sub(l.readAt[i]) < sporadicLife {
				values[metric] = l.Values[metric]
			}
		}
		l.At, l.Values, l.Extras = now, values, reading.Extras
		n.readings[reading.UUID] = l
	}
	for _, event := range sample.Events {
		if l := n.readings[event.UUID]; event.Kind == record.EventXid {
			l.LastXid, l.Xids = event.Code, l.Xids+1
			n.readings[event.UUID] = l
		}
	}
}

// liveClaims believes the API server where its news is later than the kubelet's.
func (n *nodeState) liveClaims() []kube.Claim {
	return slices.DeleteFunc(slices.Clone(n.claims), n.pods.Outdates)
}

func (n *nodeState) describe() (gpus []exporter.GPU, unreadable []string) {
	holders := n.holders()
	for _, card := range n.cards {
		if card.Err != nil {
			unreadable = append(unreadable, fmt.Sprintf("GPU %d cannot be read: %v", card.Index, card.Err))
			continue
		}
		for _, device := range card.Parts() {
			gpus = append(gpus, exporter.GPU{
				Card: card, Device: device, Reading: n.readings[device.UUID].Reading, Holders: holders[device.UUID],
			})
		}
	}
	return gpus, unreadable
}

// holders has a pod once for each GPU, however many of its containers or replicas are on it,
// so that a sum by pod is right.
func (n *nodeState) holders() map[string][]exporter.Holder {
	holders := map[string][]exporter.Holder{}
	for _, claim := range n.liveClaims() {
		holder := exporter.Holder{
			Namespace: claim.Pod.Namespace, Pod: claim.Pod.Name, Container: claim.Container, Replica: claim.Replica(),
		}
		samePod := func(other exporter.Holder) bool {
			return other.Namespace == holder.Namespace && other.Pod == holder.Pod
		}
		for _, device := range n.devicesOf(claim) {
			if !slices.ContainsFunc(holders[device.UUID], samePod) {
				holders[device.UUID] = append(holders[device.UUID], holder)
			}
		}
	}
	for _, job := range n.jobs {
		for _, device := range job.Devices(n.cards) {
			holders[device.UUID] = append(holders[device.UUID], exporter.Holder{HPCJob: job.ID})
		}
	}
	return holders
}
