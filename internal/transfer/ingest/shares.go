package ingest

import "github.com/gpuwrap/gpuwrap/internal/record"

// shares has the metric and the plain names of each slot from smShare on.
var shares = [slotCount - smShare]struct {
	metric record.Metric
	names  string
}{
	{record.SMActive, "sm_active sm_activity"},
	{record.SMOccupancy, "sm_occupancy"},
	{record.TensorActive, "tensor_active pipe_tensor_active tensor_activity"},
	{record.DRAMActive, "dram_active dram_activity"},
	{record.FP64Active, "fp64_active pipe_fp64_active"},
	{record.FP32Active, "fp32_active pipe_fp32_active"},
	{record.FP16Active, "fp16_active pipe_fp16_active"},
}

// highestRatio allows for a ratio that was misread a little too high.
const highestRatio = 1.5

func isShare(s slot) bool { return s >= smShare }

func addShareNames(v vocabulary) {
	for i, share := range shares {
		v.measure(smShare+slot(i), share.names)
	}
}

// shareScale settles from a whole log whether its shares are ratios, since its first rows are often idle.
type shareScale struct {
	hasShares    bool
	highestShare float64
}

func (scale *shareScale) observeShares(v *values) {
	for s := smShare; s < slotCount; s++ {
		if value, ok := v.get(s); ok {
			scale.hasShares, scale.highestShare = true, max(scale.highestShare, value)
		}
	}
}

func (scale *shareScale) sharesAreRatios() bool {
	return scale.hasShares && scale.highestShare <= highestRatio
}

func (m *rowMaker) deriveShares(into *record.Values) {
	factor := 1.0
	if m.origin.log.sharesAreRatios() {
		factor = 100
	}
	for i, share := range shares {
		if value, ok := m.now.get(smShare + slot(i)); ok && !into.Has(share.metric) {
			m.screen.Set(into, share.metric, value*factor)
		}
	}
}
