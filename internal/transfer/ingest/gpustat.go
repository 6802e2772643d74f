package ingest

import "github.com/gpuwrap/gpuwrap/internal/record"

var gpustatNames = vocabulary{}.
	measure(record.EncoderUtil, "utilization.enc").
	measure(record.DecoderUtil, "utilization.dec")

// takeGPUStat reads gpustat --json, and other objects with a list named gpus. Most of its names are nvidia-smi's.
func (r *jsonReader) takeGPUStat(object node) bool {
	gpus := r.child(object, "gpus")
	if gpus == none || r.nodes[gpus].end == gpus+1 || r.nodes[gpus+1].kind != '{' {
		return false
	}
	if r.child(object, "query_time") != none {
		r.format, r.vendor = "gpustat JSON", "nvidia"
	}
	r.takeDevices(r.children(gpus), &gpustatNames, nil, object)
	return true
}
