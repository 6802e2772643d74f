package agent

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/base/version"
	"github.com/gpuwrap/gpuwrap/internal/collect/agent/kube"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/node"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// userSuffix follows the namespace in a recording's user, so that its directory is never a login's.
const userSuffix = "@k8s"

// recording is one pod's time on this node.
type recording struct {
	name        kube.PodName
	containers  []string // those with GPUs
	facts       record.Facts
	changed     bool // since the facts were last stored
	resumeState *resumeState
	writer      *store.Writer // nil until the pod's run is known
	trouble     atomic.Pointer[store.Trouble]

	heldUntil    record.Time // on the recording's clock, as is lastTick
	lastTick     record.Time
	missingSince record.Time    // on the feed's clock; 0 while the kubelet lists the pod
	waiting      []*record.Tick // for the writer, or for word that the pod still had its GPUs
	sampled      map[int]bool   // by position
}

func (b *podRecorder) begin(name kube.PodName) *recording {
	anchor, host := clock.Start(), store.ThisHost() // with no PID, since the recording outlasts this process
	host.MonotonicUS = anchor.MonotonicUS
	return &recording{
		name: name, resumeState: b.resumeState, heldUntil: anchor.Wall, lastTick: anchor.Wall, sampled: map[int]bool{},
		facts: record.Facts{
			FormatVersion: record.FormatVersion, ToolVersion: version.String(),
			RecordingID: strings.ToLower(rand.Text()[:16]), Source: record.SourceAgent,
			Command: []string{}, IntervalS: b.interval.Seconds(), StartedAt: anchor.Wall, Host: host,
			GPUs: []record.GPU{},
		},
	}
}

// start gives a recording its run. pod is nil if the API server has not told of it.
func (b *podRecorder) start(r *recording, pod *kube.Pod) {
	if pod == nil {
		r.facts.Task = r.name.Task(b.Node, r.facts.RecordingID)
	} else {
		r.facts.Task, r.facts.Labels = pod.Task(b.Node), pod.Labels(b.PodLabels)
	}
	r.facts.User, r.facts.JobName = r.name.Namespace+userSuffix, cmp.Or(r.facts.JobName, r.name.Name)
	r.facts.Mask()
	b.log.Info("recording a pod", "pod", r.name.String(), "run", r.facts.RunID)
	b.openWriter(r, nil)
}

func (b *podRecorder) resume(entry resumeEntry) *recording {
	r := &recording{
		name: kube.PodName{Namespace: entry.Facts.Namespace, Name: entry.Facts.PodName}, containers: entry.Containers,
		facts:       entry.Facts,
		resumeState: b.resumeState, heldUntil: max(entry.HeldUntil, entry.Facts.StartedAt), sampled: map[int]bool{},
	}
	r.facts.IntervalS = max(r.facts.IntervalS, b.interval.Seconds())
	if r.sameBoot() {
		r.lastTick = r.now()
		r.addEvent(record.Event{Cause: record.CauseAgentRestarted})
	}
	b.openWriter(r, &entry.Position)
	return r
}

func (b *podRecorder) openWriter(r *recording, from *store.Position) {
	id := r.facts.RecordingID
	b.resumeState.note(r)
	r.changed = false
	r.writer = store.NewWriter(r.facts.Clone(), store.WriterOptions{Dir: b.Dir, Spools: b.Spools, Resume: from,
		OnPosition: func(position store.Position) { b.resumeState.setPosition(id, position) },
		OnTrouble: func(trouble store.Trouble) {
			if before := r.trouble.Swap(&trouble); trouble.Err != nil && (before == nil || before.Err == nil) {
				b.log.Error("cannot write to the store", "pod", r.name.String(), "error", trouble.Err,
					"spool", trouble.Spool)
			}
		}})
}

func (r *recording) sameBoot() bool { return r.facts.Host.BootID == store.ThisHost().BootID }

// at converts from the feed's clock.
func (r *recording) at(t record.Time) record.Time {
	return clock.Anchor{Wall: r.facts.StartedAt, MonotonicUS: r.facts.Host.MonotonicUS}.At(int64(t))
}

func (r *recording) now() record.Time { return r.at(node.Now()) }

// reach notes that the pod still has its GPUs.
func (r *recording) reach(now record.Time) { r.heldUntil, r.missingSince = r.at(now), 0 }

// hold adds the GPUs that the kubelet says the pod has.
func (r *recording) hold(claims []kube.Claim, n *nodeState) {
	if len(claims) == 0 {
		return
	}
	var ids, unknown []string
	for _, claim := range claims {
		if !slices.Contains(r.containers, claim.Container) {
			r.containers, r.changed = append(r.containers, claim.Container), true
		}
		ids = append(ids, claim.ID)
		devices := n.devicesOf(claim)
		if devices == nil && !n.wasRemoved(claim) {
			unknown = append(unknown, claim.ID)
			// A GPU that cannot be read is held all the same. Other kinds of id may turn out to be another UUID's.
			if uuid := claim.UUID(); uuid != "" && !strings.Contains(uuid, "/") && r.position(uuid) < 0 {
				devices = []gpu.Device{{GPU: record.GPU{UUID: uuid, Vendor: gpu.NVIDIA}}}
			}
		}
		for _, device := range devices {
			device.Allocated = true
			if claim.Replica() != "" || claim.Shared {
				device.Sharing = cmp.Or(device.Sharing, record.SharedTimeSlice)
			}
			r.setGPU(device.GPU)
		}
	}
	choice := record.Choice{
		Reason: "the kubelet gave the pod " + strings.Join(slices.Compact(ids), ", "), Settled: len(unknown) == 0,
	}
	if !choice.Settled {
		choice.Reason += "; the driver has not listed " + strings.Join(unknown, ", ")
	}
	r.facts.Choice, r.changed = choice, r.changed || choice.Reason != r.facts.Choice.Reason
}

func (r *recording) position(uuid string) int {
	return slices.IndexFunc(r.facts.GPUs, func(g record.GPU) bool { return g.UUID == uuid })
}

func (r *recording) setGPU(g record.GPU) {
	if at := r.position(g.UUID); at < 0 {
		r.facts.GPUs, r.changed = append(r.facts.GPUs, g), true
	} else if r.facts.GPUs[at].Name == "" && g.Name != "" {
		r.facts.GPUs[at], r.changed = g, true
	} else if r.facts.GPUs[at].Sharing == "" && g.Sharing != "" { // another pod has joined its claim
		r.facts.GPUs[at].Sharing, r.changed = g.Sharing, true
	}
}

// take keeps the pod's part of a sample.
func (r *recording) take(sample *node.Sample) {
	tick := &record.Tick{At: r.at(sample.At)}
	if tick.At < r.lastTick || r.missingSince != 0 && sample.At.Sub(r.missingSince) > statusTimeout {
		return
	}
	powered := map[string]bool{}
	for _, reading := range sample.Readings {
		position := r.position(reading.UUID)
		if position < 0 {
			continue
		}
		row, card := record.Row{GPU: position, Duration: reading.Duration}, r.facts.GPUs[position].Card()
		for metric, value := range reading.Values {
			row.Values.Set(metric, value)
		}
		// The sampler puts a card's energy on its first slice, which may be another pod's.
		row.Values.Clear(record.Energy)
		if !powered[card] {
			if joules, method := sample.Energy(card); method != record.NoEnergy {
				row.Values.Set(record.Energy, joules)
				row.EnergyMethod, powered[card] = method, true
			}
		}
		if !r.sampled[position] {
			r.sampled[position] = true
			makeFirst(&row)
		}
		tick.Rows = append(tick.Rows, row)
	}
	for _, event := range sample.Events {
		if r.position(event.UUID) >= 0 && r.missingSince == 0 {
			event.At = max(r.at(event.At), r.facts.StartedAt)
			r.addEvent(event)
		}
	}
	r.waiting, r.lastTick = append(r.waiting, tick), tick.At
}

// makeFirst drops what a row says of the time before it, which was not the pod's.
func makeFirst(row *record.Row) {
	row.Duration = 0
	for metric, info := range record.Metrics {
		if (info.Kind == record.Amount || info.Kind == record.Count) && row.Values.Has(record.Metric(metric)) {
			row.Values.Set(record.Metric(metric), 0)
		}
	}
}

// flush stores the ticks from the time in which the pod is known to have had its GPUs.
func (r *recording) flush(now record.Time) {
	if r.writer == nil {
		return
	}
	if r.changed {
		r.changed = false
		r.writer.SetFacts(r.facts.Clone())
		r.resumeState.note(r)
	}
	// With no driver, ticks without rows show that the pod still runs.
	if r.missingSince == 0 && r.at(now).Sub(r.lastTick) > max(2*r.facts.Interval(), 2*time.Second) {
		r.lastTick = r.heldUntil
		r.waiting = append(r.waiting, &record.Tick{At: r.lastTick})
	}
	for len(r.waiting) > 0 && r.waiting[0].At <= r.heldUntil {
		r.writer.Append(r.waiting[0])
		r.waiting = r.waiting[1:]
	}
}

func (r *recording) noteRestarts(pod *kube.Pod) {
	for _, event := range pod.Restarts(r.containers) {
		r.addEvent(event)
	}
}

func (r *recording) addEvent(event record.Event) {
	event.At = cmp.Or(event.At, r.now())
	r.changed = r.facts.AddEvent(event) || r.changed
}

func (r *recording) end(ending kube.Ending) {
	end := ending.End
	// A pod that ended while no agent ran held its GPUs until then.
	end.At = r.heldUntil
	if !ending.FinishedAt.IsZero() && r.sameBoot() {
		end.At = max(end.At, min(record.TimeOf(ending.FinishedAt), r.now()))
	}
	r.addEvent(record.Event{At: end.At, Cause: cmp.Or(ending.Cause, record.CausePodEnded), Detail: ending.Words})
	r.facts.End, r.changed, r.missingSince = &end, true, node.Now()
	r.flush(node.Now())
}
