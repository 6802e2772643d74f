package ingest

import (
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

var gpuFlightNames = vocabulary{}.label(indexLabel, "id device_id").add(column{role: ignored, scale: 1}, "pci_bus").
	measure(record.GPUUtil, "util_gpu gpu_util").measure(record.MemUtil, "util_mem mem_util").measure(record.MemUsed,
	"used_mib").
	measure(record.MemTotal, "total_mib").measure(record.Power, "power_mw:mw").measure(record.SMClock,
	"clk_sm clock_sm").
	measure(record.MemClock, "clk_mem clock_mem").measure(record.MemTemp, "temp_mem_c").measure(energyCounter,
	"energy_uj:uj").
	measure(record.PCIeRx, "pcie_rx_bw:b/s").measure(record.PCIeTx, "pcie_tx_bw:b/s").
	measure(correctedCounter, "ecc_corrected").measure(uncorrectedCounter, "ecc_uncorrected")

// session is what GPUFlight says once, at its start: the host, and the labels of each device.
type session struct {
	host    labels
	devices map[string]labels
}

// takeGPUFlight reads its early system_sample records and its later device_metric_batch ones.
// The rest are about kernels.
func (r *jsonReader) takeGPUFlight(object node) bool {
	kind := strings.ToLower(string(r.text(r.child(object, "type"))))
	if kind == "" || !slices.ContainsFunc([]string{"ts_ns", "session_id", "base_time_ns", "pid"},
		func(key string) bool { return r.child(object, key) != none }) {
		return false
	}
	r.format = "GPUFlight"
	id := string(r.text(r.child(object, "session_id")))
	if r.sessions[id] == nil {
		if len(r.sessions) > maxHeaders {
			clear(r.sessions)
		}
		r.sessions[id] = &session{devices: map[string]labels{}}
	}
	s := r.sessions[id]
	switch kind {
	case "init", "job_start":
		s.host = labels{}.with(nodeLabel, r.text(r.child(object, "hostname")))
		for device := range r.children(r.child(object, "devices")) {
			s.devices[string(r.text(r.child(device, "id")))] = labels{}.with(uuidLabel,
				r.text(r.child(device, "uuid"))).with(nameLabel, r.text(r.child(device, "name")))
		}
	case "system_sample", "system_start", "system_stop", "scope_sample":
		at, _, ok := parseNumber(r.text(r.child(object, "ts_ns")), pointMark, true)
		for device := range r.children(r.child(object, "devices")) {
			r.labels, r.values.known = append(r.labels[:0], s.host...), slotSet{}
			r.gather(device, &gpuFlightNames, &reading{})
			r.addFlight(at, ok)
		}
	case "device_metric_batch":
		r.takeBatch(object, s)
	}
	return true
}

func (r *jsonReader) takeBatch(batch node, s *session) {
	base, _, hasBase := parseNumber(r.text(r.child(batch, "base_time_ns")), pointMark, true)
	var fields []*field
	offsetAt := -1
	for name := range r.children(r.child(batch, "columns")) {
		if strings.EqualFold(string(r.text(name)), "dt_ns") {
			offsetAt = len(fields)
		}
		fields = append(fields, r.field(r.text(name), &gpuFlightNames))
	}
	for row := range r.children(r.child(batch, "rows")) {
		if int(r.nodes[row].end-row)-1 != len(fields) || offsetAt < 0 {
			r.skip("wrong number of columns")
			continue
		}
		r.labels, r.values.known = append(r.labels[:0], s.host...), slotSet{}
		for i, f := range fields {
			text := r.text(row + 1 + node(i))
			r.gatherValue(f, text, &reading{})
			if f.role == labelRole && f.label == indexLabel {
				r.labels = append(r.labels, s.devices[string(text)]...)
			}
		}
		offset, _, ok := parseNumber(r.text(row+1+node(offsetAt)), pointMark, true)
		r.addFlight(base+offset, ok && hasBase)
	}
}

func (r *jsonReader) addFlight(nanoseconds float64, timed bool) {
	when, ok := r.timeOfNumber(nanoseconds, 1e-9)
	if !ok || !timed {
		r.skip("no readable time")
		return
	}
	r.values.clearZeros(record.MemTotal, record.Temp, record.MemTemp, record.Power, record.SMClock,
		record.MemClock, energyCounter)
	r.add(r.stream(r.labels), when, slotSet{}, &r.values)
}
