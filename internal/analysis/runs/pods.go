package runs

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// podLag is how much later than a wrapper the agent may see a pod start or end.
const podLag = 3 * time.Second

func inPod(m *Member) bool {
	return m.Orchestrator == record.Kubernetes && (m.Source == record.SourceWrap || m.Source == record.SourceAgent)
}

// runKey leaves out the user of a pod: that is only a uid in its image, or the agent's word for its namespace.
func runKey(m *Member) [2]string {
	if inPod(m) {
		return [2]string{"", m.RunID}
	}
	return [2]string{m.User, m.RunID}
}

// joinPods puts all the recordings of a pod in one run, whatever each recorder was able to find out about the pod.
func joinPods(members []*Member) {
	members = slices.DeleteFunc(slices.Clone(members), func(m *Member) bool { return !inPod(m) })
	for _, m := range members {
		m.RecordedID = m.RunID
	}
	sortByStart(members)
	index := indexPods(members)
	moved := map[string][]*Member{} // by the id that they were recorded under
	var alone []*Member
	for _, pod := range groupBy(members, index.anchorOf) {
		if len(pod) == 1 {
			alone = append(alone, pod[0])
			continue
		}
		joinPod(pod)
		for _, m := range pod {
			if m.Source == record.SourceWrap && m.RunID != m.RecordedID {
				moved[m.RecordedID] = append(moved[m.RecordedID], m)
			}
		}
	}
	// A wrapper that no agent saw stays with its fellow ranks.
	for _, m := range alone {
		if fellows := moved[m.RecordedID]; m.Source == record.SourceWrap && len(fellows) > 0 {
			nearest := slices.MinFunc(fellows, func(a, b *Member) int {
				return cmp.Compare(distance(a, m), distance(b, m))
			})
			if !m.JoinedByName || distance(nearest, m) < reusedNameGap {
				m.joinRunOf(nearest.Task)
			}
		}
	}
}

// joinPod trusts an agent that knew the pod's owner, then a wrapper, then an agent that knew the pod.
func joinPod(pod []*Member) {
	best := func(tests ...func(*Member) bool) record.Task {
		for _, test := range tests {
			if at := slices.IndexFunc(pod, test); at >= 0 {
				return pod[at].Task
			}
		}
		return pod[0].Task
	}
	isWrapper := func(m *Member) bool { return m.Source == record.SourceWrap }
	seen := best(func(m *Member) bool { return !isWrapper(m) && m.PodUID != "" }, func(m *Member) bool {
		return !isWrapper(m)
	})
	run := best(func(m *Member) bool { return !isWrapper(m) && m.JobID != "" }, isWrapper, func(m *Member) bool {
		return m.PodUID != ""
	})
	run.User = seen.User
	for _, m := range pod {
		m.joinRunOf(run)
		m.Node, m.Namespace, m.PodName, m.PodUID = seen.Node, seen.Namespace, seen.PodName, seen.PodUID
		m.Wrapped = !isWrapper(m) && slices.ContainsFunc(pod, isWrapper)
		switch {
		case !isWrapper(m):
			m.TaskRank, m.PodGroup, m.PodIndex = run.TaskRank, run.PodGroup, run.PodIndex
		case m.Launcher == "" && run.PodGroup != "":
			m.TaskRank, m.PodGroup, m.PodIndex = run.TaskRank, run.PodGroup, run.PodIndex
		case m.Launcher == "":
			m.TaskRank = cmp.Or(m.TaskRank, run.TaskRank)
		}
	}
	settleGPUs(pod)
	settleEnd(pod)
}

// settleGPUs believes the kubelet about which GPUs were the pod's. A wrapper in a privileged pod sees all the node's.
func settleGPUs(pod []*Member) {
	given := map[string]bool{}
	for _, m := range pod {
		if m.Source != record.SourceAgent {
			continue
		}
		for _, gpu := range m.GPUs {
			given[gpu.UUID] = true
		}
	}
	isGiven := func(gpu record.GPU) bool { return given[gpu.UUID] }
	for _, m := range pod {
		// A wrapper that sees none of those was pointed at others on purpose.
		if !slices.ContainsFunc(m.GPUs, isGiven) {
			continue
		}
		m.GPUs = slices.Clone(m.GPUs)
		for i, gpu := range m.GPUs {
			if !isGiven(gpu) && gpu.Use != record.UsedByJob {
				m.GPUs[i].Allocated, m.GPUs[i].Use = false, record.NotUsed
			}
		}
	}
}

func (m *Member) joinRunOf(other record.Task) {
	if m.RunID != other.RunID {
		m.Instance, m.Attempt = other.Instance, other.Attempt
	}
	m.RunID, m.JoinedByName, m.User = other.RunID, other.JoinedByName, other.User
	m.JobID, m.JobName = cmp.Or(other.JobID, m.JobID), cmp.Or(other.JobName, m.JobName)
}

// settleEnd lets the kubelet's exit status stand for the pod's or, where the agent never learnt it, the wrappers'.
func settleEnd(pod []*Member) {
	var last *Member // of the agent's recordings
	for _, m := range pod {
		if m.Source == record.SourceAgent {
			if last != nil {
				last.Outranked = true
			}
			last = m
		}
	}
	known := last.End != nil && last.End.ExitCode != nil
	last.Outranked = last.Wrapped && !known && !last.Active()
	for _, m := range pod {
		if m.Source != record.SourceWrap {
			continue
		}
		// A wrapper that was killed with its container looks alive until its journal has been silent for long.
		m.Outranked = known
		if m.Active() && last.End != nil {
			m.State = record.Killed
		}
		// Only a wrapper knows that its guard stopped the job.
		if known && m.End != nil && m.End.ExitCode != nil && *m.End.ExitCode == *last.End.ExitCode &&
			last.End.Reason == "" {
			end := *last.End
			end.Reason = m.End.Reason
			last.End = &end
		}
	}
}

// podIndex has the agents' recordings under each thing by which a pod may be known.
type podIndex struct {
	byName  map[string][]*Member
	anchors map[*Member]*Member
}

func indexPods(members []*Member) podIndex {
	index := podIndex{map[string][]*Member{}, map[*Member]*Member{}}
	for _, m := range members {
		if m.Source != record.SourceAgent {
			continue
		}
		index.anchors[m] = m
		for _, earlier := range index.byName[m.PodName] {
			unsure := earlier.PodName == m.PodName && earlier.PodUID == "" && m.PodUID != "" &&
				distance(earlier, m) < podLag
			if earlier.Namespace == m.Namespace && earlier.Node == m.Node &&
				(unsure || m.PodUID != "" && earlier.PodUID == m.PodUID) {
				index.anchors[m] = index.anchors[earlier]
			}
		}
		for _, name := range []string{m.PodName, m.PodUID, hostOf(m.PodName), gpuSet(m)} {
			if name != "" {
				index.byName[name] = append(index.byName[name], m)
			}
		}
	}
	return index
}

// anchorOf is the agent's first recording of a member's pod, or else the member itself.
func (index podIndex) anchorOf(m *Member) *Member {
	if anchor := index.anchors[m]; anchor != nil {
		return anchor
	}
	if same := index.byName[m.PodUID]; len(same) > 0 {
		return index.anchors[same[0]]
	}
	for _, name := range []string{m.PodName, gpuSet(m)} {
		candidates := slices.DeleteFunc(slices.Clone(index.byName[name]), func(seen *Member) bool {
			otherMachine := m.Host.BootID != "" && seen.Host.BootID != "" && m.Host.BootID != seen.Host.BootID
			// A pod that knows its UID, and whose name says nothing either, is not the one that was given those GPUs.
			otherPod := m.PodUID != "" && seen.PodUID != "" && name != m.PodName
			return otherMachine || otherPod || m.Namespace != "" && m.Namespace != seen.Namespace ||
				distance(seen, m) > 0
		})
		if len(candidates) > 0 {
			return index.anchors[slices.MinFunc(candidates, func(a, b *Member) int {
				return cmp.Compare(distance(a, m), distance(b, m))
			})]
		}
	}
	return m
}

// hostOf is the host name of an Indexed Job's pod, which is its name without the random end.
func hostOf(pod string) string { return pod[:max(0, strings.LastIndexByte(pod, '-'))] }

// gpuSet is empty if any GPU is shared, since those say nothing of whose pod it is.
func gpuSet(m *Member) string {
	var uuids []string
	for _, gpu := range m.GPUs {
		if gpu.Sharing != "" && gpu.Sharing != record.SharedMIG {
			return ""
		}
		uuids = append(uuids, gpu.UUID)
	}
	slices.Sort(uuids)
	return strings.Join(uuids, ",")
}

// distance is the time between two recordings. It is negative by as much as they overlap.
func distance(a, b *Member) time.Duration {
	return max(a.Span().From, b.Span().From).Sub(min(a.Span().To, b.Span().To))
}
