package ingest

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// amdSMIPaths has the values of amd-smi metric by their sections, and then those of amd-smi monitor.
var amdSMIPaths = vocabulary{}.
	add(column{role: timeRole}, "timestamp").
	label(indexLabel, "gpu").
	label(nameLabel, "asic/market_name").
	measure(record.GPUUtil, "usage/gfx_activity usage/gfx_usage gfx gfx_util").
	measure(record.MemUtil, "usage/umc_activity usage/mem_usage mem mem_util").
	measure(record.MemUsed, "mem_usage/used_vram vram_used").
	measure(record.MemTotal, "mem_usage/total_vram vram_total").
	measure(record.Temp, "temperature/edge temperature/hotspot hotspot_temperature").
	measure(record.MemTemp, "temperature/mem memory_temperature").
	measure(record.Power, `power/socket_power power/current_socket_power power/average_socket_power
		power/current_power power_usage`).
	measure(record.PowerLimit, "power/power_limit max_power").
	measure(energyCounter, "energy/total_energy_consumption").
	measure(record.SMClock, "clock/gfx_0/clk gfx_clock gfx_clk").
	measure(record.MemClock, "clock/mem_0/clk mem_clock").
	measure(record.EncoderUtil, "encoder").
	measure(record.DecoderUtil, "decoder").
	measure(correctedCounter, "ecc/total_correctable_count single_bit_ecc").
	measure(uncorrectedCounter, "ecc/total_uncorrectable_count double_bit_ecc").
	measure(replayCounter, "pcie/replay_count pcie_replay")

// takeAMDSMI reads one GPU's object, or since ROCm 7 a list of them named gpu_data.
func (r *jsonReader) takeAMDSMI(object node) bool {
	var shared reading
	r.labels = r.labels[:0]
	list := r.child(object, "gpu_data")
	if list == none {
		return r.child(object, "gpu") != none && r.takeAMDGPU(object, shared)
	}
	r.gather(object, &noNames, &shared)
	environment := len(r.labels)
	for gpu := range r.children(list) {
		r.labels = r.labels[:environment]
		r.takeAMDGPU(gpu, shared)
	}
	return true
}

func (r *jsonReader) takeAMDGPU(gpu node, found reading) bool {
	r.values.known = slotSet{}
	if !r.gatherAMD(gpu, "", &found) {
		return false
	}
	r.format, r.vendor = "amd-smi JSON", "amd"
	if found.badTime {
		r.skip("no readable time")
	} else {
		r.add(r.stream(r.labels), found.when, found.present, &r.values)
	}
	return true
}

// gatherAMD reports whether it found a measurement in a section, or one with its unit beside it.
func (r *jsonReader) gatherAMD(section node, path string, into *reading) (nested bool) {
	for member := range r.children(section) {
		name, text, value := path+squash(string(r.key(member))), r.text(member), r.child(member, "value")
		if value != none && !isNull(r.text(value)) {
			text = slices.Concat(r.text(value), []byte(" "), r.text(r.child(member, "unit")))
		}
		if r.nodes[member].kind == '{' && value == none {
			nested = len(name) < len("temperature/hotspot") && r.gatherAMD(member, name, into) || nested
		} else if meaning, known := amdSMIPaths[name]; known {
			r.gatherValue(newField(meaning), trim(text), into)
			nested = nested || meaning.role == measureRole && (path != "" || value != none)
		}
	}
	return nested
}
