package exporter

import (
	"maps"
	"strconv"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/transfer/otlp"
)

// otelField is a metric of OpenTelemetry's semantic conventions for hardware, with one attribute of its own at most.
type otelField struct {
	name, unit       string
	kind             otlp.Kind
	attribute, which string
	value            getter
}

var deviceFields = []otelField{
	{"hw.gpu.utilization", "1", otlp.Gauge, "hw.gpu.task", "general", column(record.GPUUtil).then(ratio)},
	{"hw.gpu.utilization", "1", otlp.Gauge, "hw.gpu.task", "encoder", column(record.EncoderUtil).then(ratio)},
	{"hw.gpu.utilization", "1", otlp.Gauge, "hw.gpu.task", "decoder", column(record.DecoderUtil).then(ratio)},
	{"hw.gpu.memory.usage", "By", otlp.UpDownCounter, "", "", column(record.MemUsed).then(mibInBytes)},
	{"hw.gpu.memory.limit", "By", otlp.UpDownCounter, "", "", column(record.MemTotal).then(mibInBytes)},
	{"hw.gpu.memory.utilization", "1", otlp.Gauge, "", "", memoryShare},
	{"hw.errors", "{error}", otlp.Counter, "error.type", "xid", xidCount},
	// The conventions have no names for these.
	{"gpuagent.gpu.sm.utilization", "1", otlp.Gauge, "", "", column(record.SMActive).then(ratio)},
	{"gpuagent.gpu.tensor.utilization", "1", otlp.Gauge, "", "", column(record.TensorActive).then(ratio)},
}

// cardFields are sent once for a card, however many slices and holders it has, so that their sum is right.
var cardFields = []otelField{
	{"hw.power", "W", otlp.Gauge, "", "", column(record.Power)},
	{"hw.energy", "J", otlp.Counter, "", "", extra(gpu.EnergyTotalMJ).then(joules)},
	{"hw.temperature", "Cel", otlp.Gauge, "", "", column(record.Temp)},
	{"hw.errors", "{error}", otlp.Counter, "error.type", "pcie_replay", extra(gpu.PCIeReplaysTotal)},
}

func mibInBytes(mib float64) float64 { return bytes(mib * 1024) }

func joules(millijoules float64) float64 { return millijoules / 1000 }

func memoryShare(r Reading) (float64, bool) {
	used, known := r.Values[record.MemUsed]
	return used / r.Values[record.MemTotal], known && r.Values[record.MemTotal] > 0
}

func xidCount(r Reading) (float64, bool) {
	_, watched := lastXid(r)
	return float64(r.Xids), watched
}

// Points are the state under OpenTelemetry's names.
func (s *State) Points(now time.Time) []otlp.Point {
	up := func(name string, holds bool, attributes map[string]string) otlp.Point {
		return otlp.Point{Instrument: otlp.Instrument{Name: name}, Attributes: attributes, Value: flag(holds)}
	}
	points, cards := []otlp.Point{up("gpuagent.driver.up", s.driverUp(now), nil)}, map[string]bool{}
	for _, g := range s.GPUs {
		points = append(points, up("gpuagent.gpu.up", s.fresh(g, now), otelAttributes(g.Device, Holder{})))
		if !s.fresh(g, now) {
			continue
		}
		if len(g.Holders) == 0 {
			g.Holders = []Holder{{}}
		}
		for _, holder := range g.Holders {
			points = appendPoints(points, deviceFields, g.Reading, otelAttributes(g.Device, holder))
		}
		if cards[g.Device.Card()] {
			continue
		}
		cards[g.Device.Card()] = true
		card, owner := g.Card, Holder{}
		card.UUID, card.ParentUUID = g.Device.Card(), ""
		if len(g.Holders) == 1 && g.Device.Sharing == "" && g.Device.UUID == card.UUID {
			owner = g.Holders[0]
		}
		points = appendPoints(points, cardFields, g.Reading, otelAttributes(card, owner))
	}
	return points
}

func appendPoints(points []otlp.Point, fields []otelField, r Reading, common map[string]string) []otlp.Point {
	for _, f := range fields {
		value, known := f.value(r)
		if !known {
			continue
		}
		attributes := maps.Clone(common)
		if f.attribute != "" {
			attributes[f.attribute] = f.which
		}
		points = append(points, otlp.Point{
			Instrument: otlp.Instrument{Name: f.name, Unit: f.unit, Kind: f.kind}, Attributes: attributes, Value: value,
		})
	}
	return points
}

func otelAttributes(device gpu.Device, holder Holder) map[string]string {
	return map[string]string{
		"hw.id": device.UUID, "hw.type": "gpu", "hw.name": "gpu" + strconv.Itoa(device.Index), "hw.model": device.Name,
		"hw.vendor": device.Vendor, "hw.driver_version": device.DriverVersion, "hw.parent": device.ParentUUID,
		"k8s.namespace.name": holder.Namespace, "k8s.pod.name": holder.Pod, "k8s.container.name": holder.Container,
		"hpc.job.id": holder.HPCJob,
	}
}
