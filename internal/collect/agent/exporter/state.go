// Package exporter serves a node's readings in dcgm-exporter's terms, and the agent's health.
package exporter

import (
	"fmt"
	"maps"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// shortestStale keeps a busy CPU from blanking the metrics.
const shortestStale = 5 * time.Second

// State is what the agent last knew. A scrape reads nothing else, so nothing can hold it up.
type State struct {
	Interval   time.Duration
	StartedAt  time.Time
	GPUs       []GPU
	Unreadable []string // what is wrong with each card that cannot be identified
	Fault      error    // of the driver as a whole
	Released   bool
	Crashes    int
	// Each is nil where the agent does not use it.
	Kubelet, API, Store, OTLP *Source
	Recordings                int
}

// GPU is a card or a MIG slice.
type GPU struct {
	Card, Device gpu.Device // the same, unless it is a slice
	Reading
	Holders []Holder
}

// Reading is the latest from a GPU.
type Reading struct {
	At      time.Time // zero before the first
	Values  map[record.Metric]float64
	Extras  gpu.Extras
	LastXid int
	Xids    int
}

func (r Reading) withoutPower() Reading {
	r.Values, r.Extras = maps.Clone(r.Values), maps.Clone(r.Extras)
	delete(r.Values, record.Power)
	delete(r.Extras, gpu.EnergyTotalMJ)
	return r
}

// Holder is a container or a Slurm job that has a GPU.
type Holder struct{ Namespace, Pod, Container, Replica, HPCJob string }

// Source is how one of the agent's connections stands.
type Source struct {
	Err      error
	WorkedAt time.Time // zero if it never did
}

func (s *Source) up() bool { return s.Err == nil && !s.WorkedAt.IsZero() }

func (s *State) fresh(g GPU, now time.Time) bool {
	return !s.Released && now.Sub(g.At) <= max(shortestStale, 3*s.Interval)
}

func (s *State) driverUp(now time.Time) bool {
	for _, g := range s.GPUs {
		if s.fresh(g, now) {
			return true
		}
	}
	return false
}

// Health is the body of /health.
type Health struct {
	Status   string   `json:"status"`
	Problems []string `json:"problems"`
}

// The values of a Health's status. Only down is an HTTP error.
const (
	statusOK       = "ok"
	statusDegraded = "degraded"
	statusReleased = "released"
	statusDown     = "down"
)

func (s *State) health(now time.Time) Health {
	h := Health{Status: statusOK, Problems: append([]string{}, s.Unreadable...)}
	up := s.driverUp(now)
	switch {
	case s.Released:
	case up:
		for _, g := range s.GPUs {
			if !s.fresh(g, now) {
				h.Problems = append(h.Problems,
					fmt.Sprintf("GPU %d (%s) gives no readings", g.Device.Index, g.Device.UUID))
			}
		}
	case s.Fault != nil:
		h.Problems = append(h.Problems, s.Fault.Error())
	default:
		h.Problems = append(h.Problems, "the GPU driver gives no readings")
	}
	for _, source := range s.sources() {
		if source.Source != nil && source.Err != nil {
			h.Problems = append(h.Problems, fmt.Sprintf("%s: %v", source.title, source.Err))
		}
	}
	switch {
	case s.Released:
		h.Status = statusReleased
	case !up:
		h.Status = statusDown
	case len(h.Problems) > 0:
		h.Status = statusDegraded
	}
	return h
}

type namedSource struct {
	*Source
	name, title string
}

func (s *State) sources() []namedSource {
	return []namedSource{
		{s.Kubelet, "kubelet", "the kubelet"}, {s.API, "apiserver", "the API server"}, {s.Store, "store", "the store"},
		{s.OTLP, "otlp", "the OTLP receiver"},
	}
}
