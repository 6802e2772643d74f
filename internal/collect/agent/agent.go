// Package agent is gpuagent serve: one loop that joins a node's readings to its pods and Slurm jobs,
// records the pods, and leaves what it knows for the exporter.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/collect/agent/exporter"
	"github.com/gpuwrap/gpuwrap/internal/collect/agent/hpcjobs"
	"github.com/gpuwrap/gpuwrap/internal/collect/agent/kube"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/node"
	"github.com/gpuwrap/gpuwrap/internal/transfer/otlp"
)

const (
	backgroundPeriod = time.Second
	httpTimeout      = 30 * time.Second
)

// Options are serve's settings.
type Options struct {
	Address       string // empty for no listener
	Export        exporter.Options
	Record        *RecordOptions // nil for none
	Interval      time.Duration
	ControlSocket string
	JobsDir       string
	KubeletSocket string
	// ExpectKubelet makes it a fault that the socket is missing. Otherwise that is a node without Kubernetes.
	ExpectKubelet bool
	API           *kube.API    // may be nil
	OTLP          *otlp.Sender // may be nil
	Log           *slog.Logger
}

type agent struct {
	Options
	nodeState
	feed        *node.Feed
	podRecorder *podRecorder // nil without recording
	published   atomic.Pointer[exporter.State]
	receiver    atomic.Pointer[exporter.Source] // of OTLP; nil until the first export

	startedAt    time.Time
	kubelet, api *exporter.Source
	reopenedFor  map[string]bool // device ids
}

// Serve runs until ctx ends.
func Serve(ctx context.Context, options Options) (err error) {
	a := &agent{Options: options, nodeState: newNode(), feed: node.New(options.Interval),
		startedAt: time.Now(), reopenedFor: map[string]bool{}}
	if a.ExpectKubelet {
		a.kubelet = &exporter.Source{}
	}
	if a.API != nil {
		a.api = &exporter.Source{}
	}
	var sending sync.WaitGroup
	defer sending.Wait() // last, so that the recordings are sealed first
	a.publish()
	if a.Address != "" {
		listener, err := net.Listen("tcp", a.Address)
		if err != nil {
			return fmt.Errorf("%w; give another --address, or --no-export beside dcgm-exporter", err)
		}
		server := &http.Server{
			Handler: exporter.Handler(a.Export, a.published.Load), ReadTimeout: httpTimeout,
			WriteTimeout: httpTimeout, IdleTimeout: 5 * time.Minute,
		}
		defer func() { _ = server.Close() }()
		go func() { _ = server.Serve(listener) }() // until Close
		a.Log.Info("listening", "address", listener.Addr().String())
	}
	if a.Record != nil {
		a.podRecorder, err = openPodRecorder(*a.Record, a.Interval, a.API != nil, a.Log)
		if err != nil {
			return err
		}
		defer a.podRecorder.close()
		a.Log.Info("recording pods", "dir", a.Record.Dir, "node", a.Record.Node)
		if a.API == nil && a.ExpectKubelet {
			a.Log.Warn("no API server is set, so each pod is a run of its own with no exit status; " +
				"mount a service account token, or give --api-server")
		}
	}
	if control, err := listenForControl(ctx, a.ControlSocket, a.feed); err != nil {
		a.Log.Warn("gpuagent release will not work; give --control-socket a path that can be written", "error", err)
	} else {
		defer func() { _ = control.Close() }()
	}
	var feeding sync.WaitGroup
	feeding.Go(func() { a.feed.Run(ctx) })
	if a.OTLP != nil {
		sending.Go(func() { a.sendOTLP(ctx) })
	}
	defer feeding.Wait()
	a.loop(ctx)
	return nil
}

func (a *agent) loop(ctx context.Context) {
	listings, news, backgroundWork := make(chan kube.Listing), make(chan kube.PodNews), time.NewTicker(backgroundPeriod)
	go kube.WatchKubelet(ctx, a.KubeletSocket, listings)
	if a.API != nil {
		go a.API.Watch(ctx, news)
	}
	for a.jobs = hpcjobs.Read(a.JobsDir); ; {
		select {
		case update := <-a.feed.Updates:
			a.takeUpdate(update)
		case listing := <-listings:
			a.takeListing(listing)
			a.findNewPartitions(ctx)
		case n := <-news:
			a.pods.Apply(n, time.Now())
			a.api = a.noted(a.api, "the API server", n.Err)
			a.podsKnown = a.podsKnown || n.All != nil
		case <-backgroundWork.C:
			a.jobs = hpcjobs.Read(a.JobsDir)
		case <-ctx.Done():
			return
		}
		a.publish()
		if a.podRecorder != nil {
			a.podRecorder.reconcile(&a.nodeState)
		}
	}
}

func (a *agent) takeUpdate(update node.Update) {
	switch {
	case update.Sample != nil:
		a.takeSample(update.Sample)
		if a.podRecorder != nil {
			a.podRecorder.take(update.Sample)
		}
		for _, event := range update.Sample.Events {
			a.Log.Warn(event.Message, "gpu", event.UUID)
		}
	case update.Cards != nil:
		if a.fault != nil || len(update.Cards) != len(a.cards) {
			a.Log.Info("the GPU driver answers", "cards", len(update.Cards))
		}
		a.takeCards(update.Cards, update.ListedAt)
	case update.Released != nil:
		a.released = *update.Released
		if a.released {
			a.Log.Info("letting go of the GPU driver, on request")
			a.noteDriver(record.Event{Cause: record.CauseDriverReleased})
		} else {
			a.Log.Info("taking the GPU driver again")
		}
	default:
		if errors.Is(update.Fault, node.ErrCrashed) {
			a.crashes++
		}
		if a.fault == nil || a.fault.Error() != update.Fault.Error() {
			a.Log.Warn("no GPU readings; trying again", "error", update.Fault)
			a.noteDriver(record.Event{Cause: record.CauseDriverFailed, Detail: update.Fault.Error()})
		}
		a.fault = update.Fault
	}
}

func (a *agent) noteDriver(event record.Event) {
	if a.podRecorder != nil {
		a.podRecorder.noteDriver(event)
	}
}

func (a *agent) takeListing(listing kube.Listing) {
	if a.kubelet == nil && errors.Is(listing.Err, fs.ErrNotExist) {
		return
	}
	a.kubelet = a.noted(a.kubelet, "the kubelet", listing.Err)
	a.claims, a.claimsKnown = listing.Claims, a.claimsKnown || listing.Err == nil
}

// noted is a source after one more try. It logs only a change.
func (a *agent) noted(before *exporter.Source, title string, err error) *exporter.Source {
	if before == nil {
		before = &exporter.Source{}
	}
	if err != nil {
		if before.Err == nil {
			a.Log.Warn("no answer from "+title+"; trying again", "error", err)
		}
		return &exporter.Source{Err: err, WorkedAt: before.WorkedAt}
	}
	if before.Err != nil || before.WorkedAt.IsZero() {
		a.Log.Info(title + " answers")
	}
	return &exporter.Source{WorkedAt: time.Now()}
}

func (a *agent) publish() {
	state := &exporter.State{
		Interval: a.Interval, StartedAt: a.startedAt, Fault: a.fault, Released: a.released, Crashes: a.crashes,
		Kubelet: a.kubelet, API: a.api, OTLP: a.receiver.Load(),
	}
	state.GPUs, state.Unreadable = a.describe()
	if a.podRecorder != nil {
		state.Store, state.Recordings = a.podRecorder.health()
	}
	a.published.Store(state)
}
