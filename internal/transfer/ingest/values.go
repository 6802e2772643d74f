package ingest

import (
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// A slot is a stored metric, or one of these, from which stored ones are worked out.
type slot = record.Metric

const (
	memFree slot = record.MetricCount + iota
	memReserved
	engineActive
	energyCounter
	correctedCounter
	uncorrectedCounter
	replayCounter
	remapCorrectedCounter
	remapUncorrectedCounter
	lastXid
	powerMisread    // 1 where the log's power was impossible
	givenDurationMS // with givenMethod, only in our own exports
	givenMethod
	// The rest are from names such as sm_active, which DCGM gives as ratios and other tools as percentages.
	smShare
	occupancyShare
	tensorShare
	dramShare
	fp64Share
	fp32Share
	fp16Share
	slotCount
)

// values is what a log says of one GPU at one time.
type values struct {
	known slotSet
	of    [slotCount]float64
}

func (v *values) has(s slot) bool            { return v.known.has(s) }
func (v *values) get(s slot) (float64, bool) { return v.of[s], v.has(s) }

func (v *values) set(s slot, value float64) {
	v.of[s] = value
	v.known.add(s)
}

// clearZeros is for tools that print 0 for a reading that failed, and for quantities that cannot be 0.
func (v *values) clearZeros(slots ...slot) {
	for _, s := range slots {
		if v.of[s] == 0 {
			v.known.remove(s)
		}
	}
}

// quantity is what a slot measures, with the units that it may come in.
type quantity struct {
	whole bool
	units map[string]float64
}

const mebi = 1 << 20

// The tools print MB and GB for MiB and GiB.
var (
	percent = &quantity{
		false,
		map[string]float64{"%": 1, "pct": 1, "percent": 1, "percentage": 1, "perc": 1, "ratio": 100, "fraction": 100},
	}
	memory = &quantity{
		true,
		map[string]float64{
			"mib": 1, "mb": 1, "gib": 1024, "gb": 1024, "kib": 1.0 / 1024, "kb": 1.0 / 1024, "b": 1.0 / mebi,
			"bytes": 1.0 / mebi,
		},
	}
	temperature = &quantity{false, map[string]float64{"c": 1, "°c": 1, "degc": 1, "celsius": 1}}
	power       = &quantity{false, map[string]float64{"w": 1, "watt": 1, "watts": 1, "mw": 1e-3, "uw": 1e-6, "kw": 1e3}}
	energy      = &quantity{
		false, map[string]float64{"j": 1, "joules": 1, "mj": 1e-3, "uj": 1e-6, "kj": 1e3, "wh": 3600, "kwh": 3.6e6},
	}
	frequency = &quantity{true, map[string]float64{"mhz": 1, "ghz": 1e3, "hz": 1e-6}}
	kibRate   = &quantity{
		true,
		map[string]float64{
			"kib/s": 1, "kb/s": 1, "kbps": 1, "mib/s": 1024, "mb/s": 1024, "mbps": 1024, "gb/s": mebi,
			"b/s": 1.0 / 1024,
		},
	}
	mibRate = &quantity{
		true, map[string]float64{"mib/s": 1, "mb/s": 1, "mbps": 1, "gb/s": 1024, "kb/s": 1.0 / 1024, "b/s": 1.0 / mebi},
	}
	plain   = &quantity{true, map[string]float64{"errs": 1}}
	elapsed = &quantity{
		false,
		map[string]float64{
			"s": 1, "sec": 1, "secs": 1, "seconds": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60, "minutes": 60,
			"h": 3600, "hours": 3600,
		},
	}
	quantities = []*quantity{percent, memory, temperature, power, energy, frequency, kibRate, mibRate, elapsed}
)

// metricLike is the stored metric with a slot's unit and range. A running count has no upper bound.
func metricLike(s slot) record.Metric {
	switch {
	case s < record.MetricCount:
		return s
	case isShare(s):
		return shares[s-smShare].metric
	case s == memFree, s == memReserved:
		return record.MemUsed
	case s == engineActive:
		return record.GPUUtil
	case s == energyCounter:
		return record.Energy
	default:
		return record.OtherProcesses
	}
}

func quantityOf(s slot) *quantity {
	if s != record.JobCPU {
		for _, q := range quantities {
			if q.units[strings.ToLower(record.Metrics[metricLike(s)].Unit)] == 1 {
				return q
			}
		}
	}
	return plain
}

func isUnit(word string) bool {
	for _, q := range quantities {
		if q.units[word] != 0 {
			return true
		}
	}
	return false
}

// isSentinel knows DCGM's blank values, which stand for "not found", "not supported" and the like.
func isSentinel(value float64) bool {
	const int32Blank, floatBlank = 0x7ffffff0, 1 << 47
	return value >= int32Blank && value < int32Blank+16 ||
		value >= floatBlank && value < floatBlank+16 || value >= 1<<62
}

// measure reads one column's cells into a slot.
type measure struct {
	slot     slot
	like     record.Metric // whose possible values it has
	quantity *quantity
	scale    float64 // for a cell with no unit of its own

	lastUnit  string
	lastScale float64
}

func newMeasure(s slot, scale float64) measure {
	return measure{slot: s, like: metricLike(s), quantity: quantityOf(s), scale: scale}
}

type verdict int

const (
	isValue verdict = iota
	isAbsent
	isBad
)

// read keeps the value that the slot has already, since the better column is read first.
func (m *measure) read(cell []byte, mark decimalMark, into *values) verdict {
	value, unit, ok := parseNumber(cell, mark, m.quantity.whole && m.scale <= 1 || m.scale < 1)
	if m.slot == record.ClockEvents && hasPrefixFold(cell, "0x") {
		value, ok = parseHex(cell[2:])
		unit = nil
	}
	if !ok && isNull(cell) || ok && isSentinel(value) {
		return isAbsent
	} else if !ok {
		return isBad
	}
	scale := m.scale
	if len(unit) > 0 {
		if string(unit) != m.lastUnit {
			m.lastUnit, m.lastScale = string(unit), m.quantity.units[strings.ToLower(string(unit))]
		}
		scale = m.lastScale
	}
	value *= scale
	if scale == 0 {
		return isBad
	}
	if !m.like.Possible(value) {
		if m.slot == record.Power {
			into.set(powerMisread, 1)
		}
		return isBad
	}
	target := m.slot
	if isShare(target) && len(unit) > 0 {
		target = m.like
	}
	if !into.has(target) {
		into.set(target, value)
	}
	return isValue
}
