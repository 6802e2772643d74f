package ingest

import (
	"regexp"
	"slices"
)

var (
	rocmCard = regexp.MustCompile(`(?i)^card\d+$`)
	// Its device id is the model's, and its energy counter is in ticks.
	rocmNames = vocabulary{}.add(column{role: ignored, scale: 1}, "device_id gpu_id energy_counter")
)

// takeROCmSMI reads rocm-smi --json: an object for each card, with the names of its CSV.
func (r *jsonReader) takeROCmSMI(object node) bool {
	var cards []node
	for member := range r.children(object) {
		if r.nodes[member].kind == '{' && rocmCard.Match(r.key(member)) {
			cards = append(cards, member)
		}
	}
	if len(cards) == 0 {
		return false
	}
	r.format, r.vendor = "rocm-smi JSON", "amd"
	r.takeDevices(slices.Values(cards), &rocmNames, nil, object, r.child(object, "system"))
	return true
}
