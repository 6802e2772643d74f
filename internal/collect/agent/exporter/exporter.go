package exporter

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/version"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Options say how series are labelled.
type Options struct {
	Node      string
	HostLabel string // the label for Node; empty for none
	NoDCGM    bool   // only the agent's own metrics
}

// Handler serves /metrics and /health. current must not block.
func Handler(options Options, current func() *State) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{options, current})
	mux := http.NewServeMux()
	mux.Handle("GET /metrics",
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		health := current().health(time.Now())
		w.Header().Set("Content-Type", "application/json")
		if health.Status == statusDown {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(health) // the client has left
	})
	return mux
}

type collector struct {
	Options
	current func() *State
}

// Describe sends nothing, since a series' labels depend on who has the GPU.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	state, now := c.current(), time.Now()
	out := output{metrics, map[string]bool{}}
	c.collectHealth(out, state, now)
	powered := map[string]bool{} // by card
	for _, g := range state.GPUs {
		if c.NoDCGM || !state.fresh(g, now) {
			continue
		}
		// An AMD card's partitions have no label in common by which a sum could count its power once.
		if g.Device.Sharing == record.SharedPartition && powered[g.Device.Card()] {
			g.Reading = g.withoutPower()
		}
		powered[g.Device.Card()] = true
		holders := g.Holders
		if len(holders) == 0 {
			holders = []Holder{{}}
		}
		for _, h := range holders {
			labels := c.labelsOf(g)
			maps.Copy(labels, prometheus.Labels{
				"namespace": h.Namespace, "pod": h.Pod, "container": h.Container, "vgpu": h.Replica,
				"hpc_job": h.HPCJob,
			})
			for _, f := range fields {
				if value, known := f.value(g.Reading); known {
					out.add(f.name, f.kind, f.help, value, labels)
				}
			}
		}
	}
}

func (c collector) collectHealth(out output, state *State, now time.Time) {
	age := func(at time.Time) float64 {
		if at.IsZero() {
			at = state.StartedAt
		}
		return now.Sub(at).Round(time.Millisecond).Seconds()
	}
	out.add("gpuagent_build_info", gauge, "Always 1.", 1, prometheus.Labels{"version": version.String()})
	out.add("gpuagent_driver_up", gauge, "1 if any GPU has a fresh reading.", flag(state.driverUp(now)), nil)
	out.add("gpuagent_driver_released", gauge, "1 while the driver is let go of on request.", flag(state.Released), nil)
	out.add("gpuagent_driver_crashes_total", counter, "Times that the process which reads the driver has died.",
		float64(state.Crashes), nil)
	out.add("gpuagent_unreadable_gpus", gauge, "Cards that the driver counts and cannot identify.",
		float64(len(state.Unreadable)), nil)
	out.add("gpuagent_recordings", gauge, "Pods that are being recorded.", float64(state.Recordings), nil)
	for _, g := range state.GPUs {
		labels := c.labelsOf(g)
		out.add("gpuagent_gpu_up", gauge, "1 if the GPU has a fresh reading.", flag(state.fresh(g, now)), labels)
		out.add("gpuagent_sample_age_seconds", gauge, "Time since the GPU's last reading.", age(g.At), labels)
		collectThresholds(out, g, labels)
		if _, watched := lastXid(g.Reading); watched {
			out.add("gpuagent_xid_errors_total", counter, "Xid errors since the agent started.",
				float64(g.Xids), labels)
		}
	}
	for _, source := range state.sources() {
		if source.Source != nil {
			out.add("gpuagent_"+source.name+"_up", gauge, "1 if "+source.title+" works.", flag(source.up()), nil)
		}
	}
	if state.Kubelet != nil {
		out.add("gpuagent_kubelet_age_seconds", gauge, "Time since the kubelet last said which pods have the GPUs.",
			age(state.Kubelet.WorkedAt), nil)
	}
}

// labelsOf gives a slice its card's UUID and model, as dcgm-exporter does.
func (c collector) labelsOf(g GPU) prometheus.Labels {
	card := g.Card
	labels := prometheus.Labels{
		"gpu": strconv.Itoa(card.Index), "UUID": card.UUID, "modelName": card.Name,
		"DCGM_FI_DRIVER_VERSION": card.DriverVersion,
	}
	if card.Vendor == gpu.NVIDIA {
		labels["device"] = fmt.Sprintf("nvidia%d", card.Index)
	}
	if domain, rest, known := strings.Cut(card.PCIBusID, ":"); known {
		labels["pci_bus_id"] = strings.ToUpper(fmt.Sprintf("%08s:%s", domain, rest))
	}
	if g.Device.UUID != card.UUID {
		labels["GPU_I_PROFILE"] = instanceProfile(g.Device.Name)
		labels["GPU_I_ID"] = strconv.Itoa(g.Device.GPUInstance)
	}
	if c.HostLabel != "" {
		labels[c.HostLabel] = c.Node
	}
	return labels
}

// collectThresholds gives alerts each card's own levels.
func collectThresholds(out output, g GPU, labels prometheus.Labels) {
	if celsius := g.Card.SlowdownTempC; celsius != nil {
		const help = "The temperature at which the card slows itself."
		out.add("gpuagent_slowdown_temperature_celsius", gauge, help, *celsius, labels)
	}
	watts := series.WorkingW(&g.Device.GPU, series.UsualLimitW(&g.Device.GPU), math.NaN())
	if !math.IsInf(watts, 1) {
		const help = "The most that the card draws while it does no work."
		out.add("gpuagent_resting_power_watts", gauge, help, watts, labels)
	}
}

// instanceProfile is the GPU instance's profile: 3g.40gb, for a compute instance named "... MIG 1c.3g.40gb" too.
func instanceProfile(name string) string {
	_, profile, _ := strings.Cut(name, "MIG ")
	if _, whole, isPart := strings.Cut(profile, "c."); isPart {
		return whole
	}
	return profile
}

// output leaves out empty labels, and repeated series: the compute instances of one GPU instance have the same labels.
type output struct {
	metrics chan<- prometheus.Metric
	sent    map[string]bool
}

func (o output) add(name string, kind prometheus.ValueType, help string, value float64, labels prometheus.Labels) {
	kept := prometheus.Labels{}
	for key, text := range labels {
		if text != "" {
			kept[key] = strings.ToValidUTF8(text, "\uFFFD")
		}
	}
	description := prometheus.NewDesc(name, help, nil, kept)
	if series := description.String(); !o.sent[series] {
		o.sent[series] = true
		o.metrics <- prometheus.MustNewConstMetric(description, kind, value)
	}
}

func flag(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
