package ingest

import (
	"bytes"
	"regexp"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

var (
	smiQueryGPU = regexp.MustCompile(`(?i)^(?:GPU |<gpu id=")([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.\d)(?:">)?$`)
	// smiQueryLine also knows what grep has left of such a log.
	smiQueryLine = regexp.MustCompile(`NVSMI LOG|<nvidia_smi_log|(?:Power Draw|Gpu|GPU|Used|Current Temp) {3,}: `)
)

// smiQueryNames has a value's section and name, in the text and then in the XML. Some need no section.
var smiQueryNames = vocabulary{}.
	label(nameLabel, "product_name").
	label(uuidLabel, "gpu_uuid uuid").
	measure(record.GPUUtil, "utilization/gpu utilization/gpu_util").
	measure(record.MemUtil, "utilization/memory utilization/memory_util").
	measure(record.EncoderUtil, "utilization/encoder utilization/encoder_util").
	measure(record.DecoderUtil, "utilization/decoder utilization/decoder_util").
	measure(record.MemUsed, "fb_memory_usage/used").
	measure(record.MemTotal, "fb_memory_usage/total").
	measure(record.Temp, "temperature/gpu_current_temp temperature/gpu temperature/gpu_temp").
	measure(record.MemTemp, "temperature/memory_current_temp temperature/memory_temp").
	measure(record.Power, `power_readings/power_draw gpu_power_readings/power_draw
		gpu_power_readings/average_power_draw gpu_power_readings/instantaneous_power_draw
		gpu_power_readings/instant_power_draw`).
	measure(record.PowerLimit, `power_readings/enforced_power_limit power_readings/power_limit
		gpu_power_readings/current_power_limit gpu_ceiling_power_limit/current_power_limit`).
	measure(record.SMClock, "clocks/sm clocks/sm_clock").
	measure(record.MemClock, "clocks/memory clocks/mem_clock").
	measure(record.PCIeTx, "tx_throughput tx_util").
	measure(record.PCIeRx, "rx_throughput rx_util")

// smiQueryReasons has NVML's bit for each reason for a low clock.
var smiQueryReasons = map[string]int{
	"idle": 0x1, "swpowercap": record.ReasonPowerCap, "hwslowdown": record.ReasonHardwareSlowdown,
	"swthermalslowdown": record.ReasonThermal, "hwthermalslowdown": 0x40, "hwpowerbrakeslowdown": 0x80,
}

func isSMIQuery(_ *log, line []byte) bool {
	line = trim(line)
	return len(line) < 40 && smiQueryGPU.Match(line)
}

// smiQuery reads nvidia-smi -q, with or without -d and -x. Each GPU has a line with its bus id, and then sections.
type smiQuery struct {
	*log
	when    moment
	driver  []byte
	key     labels // empty outside a GPU
	section string
	values  values
	ranks   [slotCount]int
	present slotSet
}

func readSMIQuery(l *log) {
	q := &smiQuery{log: l}
	for line := range l.lines() {
		line = trim(line)
		name, value, hasValue := cutSMIValue(line)
		switch key := squash(string(name)); {
		case isSMIQuery(l, line):
			q.endGPU()
			q.key = q.key.with(busLabel, smiQueryGPU.FindSubmatch(line)[1]).with(driverLabel, q.driver)
		case key == "timestamp" && hasValue:
			q.endGPU()
			q.when, _ = l.timeOf(value, 1)
		case key == "driverversion" && hasValue:
			q.driver = bytes.Clone(value)
		case l.isDate(line):
			q.endGPU()
			l.takeDate(line)
		case !hasValue:
			q.section = key
		case l.unended && len(value) > 0 && isDigit(value[len(value)-1]):
			l.skip(cutShort)
		case len(q.key) > 0:
			q.take(key, value)
		}
	}
	q.endGPU()
}

// cutSMIValue takes apart "Name : value" and <name>value</name>.
func cutSMIValue(line []byte) (name, value []byte, found bool) {
	if !bytes.HasPrefix(line, []byte("<")) {
		name, value, found = bytes.Cut(line, []byte(" : "))
		return name, trim(value), found
	}
	name, value, _ = bytes.Cut(line, []byte(">"))
	value, _, found = bytes.Cut(value, []byte("</"))
	return name, value, found
}

// take lets a later value replace an earlier one, since a card's memory follows that of its MIG slices.
func (q *smiQuery) take(name string, value []byte) {
	c, known := smiQueryNames[q.section+name]
	if !known {
		c = smiQueryNames[name]
	}
	switch bit := smiQueryReasons[name]; {
	case bit != 0 && bytes.HasSuffix(bytes.ToLower(value), []byte("active")):
		reasons := 0
		if q.values.has(record.ClockEvents) {
			reasons = int(q.values.of[record.ClockEvents])
		}
		if hasPrefixFold(value, "active") {
			reasons |= bit
		}
		q.values.set(record.ClockEvents, float64(reasons))
	case c.role == labelRole:
		q.key = q.key.with(c.label, value)
	case c.role == measureRole && (!q.values.has(c.slot) || c.rank <= q.ranks[c.slot]):
		q.values.known.remove(c.slot)
		q.measure(new(newMeasure(c.slot, c.scale)), value, &q.values)
		q.ranks[c.slot] = c.rank
		q.present.add(c.slot)
	}
}

func (q *smiQuery) endGPU() {
	if len(q.key) > 0 && !q.present.empty() {
		q.add(q.stream(q.key), q.when, q.present, &q.values)
	}
	q.key, q.section, q.values.known, q.present = q.key[:0], "", slotSet{}, slotSet{}
}
