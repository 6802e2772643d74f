package agent

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/collect/agent/exporter"
	"github.com/gpuwrap/gpuwrap/internal/collect/agent/kube"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/node"
)

const (
	// A new pod's samples wait this long for the API server to name its owner, and so its run.
	ownerTimeout = 5 * time.Second
	// A pod that the kubelet no longer lists waits this long for its exit status.
	statusTimeout = 30 * time.Second
	// closeTimeout fits in the 30 s that a pod gets after TERM.
	closeTimeout = 10 * time.Second
)

// RecordOptions say where and what to record.
type RecordOptions struct {
	Dir       string
	Spools    []string
	Node      string
	PodLabels []string
}

// podRecorder keeps a recording for each pod that has a GPU.
type podRecorder struct {
	RecordOptions
	interval    time.Duration
	hasAPI      bool
	log         *slog.Logger
	resumeState *resumeState
	open        []*recording
	sealing     sync.WaitGroup
}

// openPodRecorder goes on with the recordings that the last agent left open.
func openPodRecorder(
	options RecordOptions, interval time.Duration, hasAPI bool, log *slog.Logger,
) (*podRecorder, error) {
	mark, left, err := openResumeState(options.Dir, options.Node, log)
	if err != nil {
		return nil, err
	}
	b := &podRecorder{RecordOptions: options, interval: interval, hasAPI: hasAPI, log: log, resumeState: mark}
	for _, entry := range left {
		if r := b.resume(entry); r.sameBoot() {
			b.open = append(b.open, r)
		} else {
			b.finish(r, kube.Ending{Cause: record.CauseNodeRestarted})
		}
	}
	return b, nil
}

// reconcile starts and ends recordings to match the node. It never waits.
func (b *podRecorder) reconcile(n *nodeState) {
	claims := map[kube.PodName][]kube.Claim{}
	for _, claim := range n.liveClaims() {
		claims[claim.Pod] = append(claims[claim.Pod], claim)
	}
	b.open = slices.DeleteFunc(b.open, func(r *recording) bool {
		goesOn := b.follow(r, n, claims[r.name])
		if goesOn {
			delete(claims, r.name)
		}
		return !goesOn
	})
	for name, own := range claims {
		r := b.begin(name)
		if b.follow(r, n, own) {
			b.open = append(b.open, r)
		}
	}
}

// follow brings a recording up to date, and reports whether it goes on.
func (b *podRecorder) follow(r *recording, n *nodeState, claims []kube.Claim) bool {
	now, named := node.Now(), n.pods.Named(r.name)
	pod := n.pods.ByUID(r.facts.PodUID)
	if r.writer == nil {
		pod = named
		if pod != nil || !b.hasAPI || r.now().Sub(r.facts.StartedAt) >= ownerTimeout {
			r.hold(claims, n)
			b.start(r, pod)
			if pod == nil && n.podsKnown {
				b.log.Warn("the API server has not listed this pod, so it has no owner yet; "+
					"is --node the node's name in the cluster?", "pod", r.name.String(), "node", b.Node)
			}
		}
	}
	switch {
	case r.writer != nil && r.facts.PodUID == "" && named != nil && !named.Finished():
		// A recording cannot move to another run, so a new one takes over. Readers join the two.
		r.reach(now)
		b.finish(r, kube.Ending{Cause: record.CauseOwnerLearned})
		return false
	case r.writer != nil && r.facts.PodUID == "" && named != nil:
		pod = named
	}
	replaced := r.facts.PodUID != "" && named != nil && named.Metadata.UID != r.facts.PodUID
	if len(claims) > 0 && !replaced {
		r.hold(claims, n)
		r.reach(now)
	} else if r.missingSince == 0 {
		r.missingSince = now
	}
	if pod != nil {
		r.noteRestarts(pod)
	}
	// Before the kubelet's first answer, a resumed pod is not known to be missing.
	overdue := r.missingSince != 0 && n.claimsKnown && r.writer != nil &&
		(!b.hasAPI || pod != nil && pod.Gone() || pod == nil && n.podsKnown ||
			now.Sub(r.missingSince) >= statusTimeout)
	switch {
	case pod != nil && (pod.Finished() || replaced || overdue):
		b.finish(r, pod.Ending(r.containers))
	case replaced || overdue:
		b.finish(r, kube.Ending{})
	default:
		r.flush(now)
		return true
	}
	return false
}

func (b *podRecorder) take(sample *node.Sample) {
	for _, r := range b.open {
		r.take(sample)
	}
}

func (b *podRecorder) noteDriver(event record.Event) {
	for _, r := range b.open {
		r.addEvent(event)
	}
}

func (b *podRecorder) finish(r *recording, ending kube.Ending) {
	r.end(ending)
	b.log.Info("pod ended", "pod", r.name.String(), "run", r.facts.RunID, "state", string(r.facts.End.State()))
	b.seal(r)
}

func (b *podRecorder) seal(r *recording) {
	closed := r.writer.Close()
	b.sealing.Go(func() {
		outcome := <-closed
		if r.facts.End != nil {
			b.resumeState.forget(r.facts.RecordingID)
		}
		switch {
		case outcome.Lost != nil:
			b.log.Error("part of a recording could not be saved", "pod", r.name.String(), "error", outcome.Lost)
		case outcome.Spool != "":
			b.log.Error("a recording is in the spool; gpuwrap unspool moves it to the store", "pod", r.name.String(),
				"spool", outcome.Spool)
		case outcome.SealErr != nil:
			b.log.Warn("cannot write Parquet; the recording stays readable as a journal", "pod", r.name.String(),
				"error", outcome.SealErr)
		}
	})
}

// close seals the recordings with no end, since their pods run on. The next agent resumes them.
func (b *podRecorder) close() {
	for _, r := range b.open {
		if r.writer == nil {
			b.start(r, nil)
		}
		r.flush(node.Now())
		b.resumeState.note(r)
		r.writer.Hurry()
		b.seal(r)
	}
	done := make(chan struct{})
	go func() {
		b.sealing.Wait()
		b.resumeState.close()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(closeTimeout):
		b.log.Warn("the store was too slow to finish in time; what was recorded stays readable as journals")
	}
}

func (b *podRecorder) health() (store *exporter.Source, recordings int) {
	store = &exporter.Source{Err: b.resumeState.fault(), WorkedAt: time.Now()}
	for _, r := range b.open {
		if trouble := r.trouble.Load(); trouble != nil && trouble.Err != nil {
			store.Err = trouble.Err
		}
	}
	return store, len(b.open)
}
