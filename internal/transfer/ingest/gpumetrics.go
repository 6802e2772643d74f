package ingest

import "github.com/gpuwrap/gpuwrap/internal/record"

// gpuMetricsDialect has our column names and no time. Its two layouts differ in four columns.
var gpuMetricsDialect = dialect{format: "gpu-metrics CSV", vendor: "nvidia",
	wrote: func(has func(string) bool) bool { return has("orchestrator") && has("gpu_util_pct") },
	adapt: func(y *layout) { y.amend = func(s *stream, _ [][]byte, v *values) { clearFailedReadings(s, v) } },
}

func addGPUMetricsNames(v vocabulary) {
	v.label(isSliceLabel, "is_mig_instance")
	v.label(parentIndexLabel, "parent_index")
	v.label(profileLabel, "mig_profile")
	v.measure(record.GPUUtil, "GPUUtilization")
	v.measure(record.MemUtil, "MemoryUtilization")
	v.measure(record.MemUsed, "MemoryUsedMiB")
	v.measure(record.MemTotal, "MemoryTotalMiB")
	v.measure(record.Temp, "TemperatureCelsius")
	v.measure(record.Power, "PowerDrawWatts")
	v.measure(record.PowerLimit, "PowerLimitWatts")
}

// clearFailedReadings undoes gpu-metrics' 0 for a reading that failed, where 0 cannot be true.
func clearFailedReadings(s *stream, v *values) {
	if v.has(record.MemTotal) && v.of[record.MemTotal] == 0 {
		v.clearZeros(record.MemUsed)
	}
	v.clearZeros(record.MemTotal, record.Temp, record.Power, record.PowerLimit)
	if s.Sharing == record.SharedMIG { // NVML gives slices no utilization
		v.clearZeros(record.GPUUtil, record.MemUtil)
	}
}

// takeSnapshot reads one of gpu-metrics' objects.
func (r *jsonReader) takeSnapshot(object node) bool {
	devices := r.child(object, "devices")
	if devices == none || r.isPlain(devices) {
		return false
	}
	r.format, r.vendor = "gpu-metrics JSON", "nvidia"
	r.takeDevices(r.children(devices), &noNames, clearFailedReadings, object, r.child(object, "environment"))
	return true
}
