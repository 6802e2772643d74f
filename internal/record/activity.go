package record

import "math"

// First is the first of some metrics that is known, or NaN.
func (v *Values) First(metrics ...Metric) float64 {
	for _, metric := range metrics {
		if value, known := v.Get(metric); known {
			return value
		}
	}
	return math.NaN()
}

// Activity is how busy a GPU is, or NaN: its utilization, or SM activity on a MIG slice, or a video engine's use
// where that is higher. It is SQL's activity_pct, for the programs that cannot link DuckDB.
func (v *Values) Activity() float64 {
	encoder, _ := v.Get(EncoderUtil)
	decoder, _ := v.Get(DecoderUtil)
	return max(v.First(GPUUtil, SMActive), encoder, decoder)
}
