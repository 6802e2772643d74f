package report

import (
	"math"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// A few seconds of power can outlast the work that drew it.
const minStuckS = 30

// AlwaysStuck reports whether a run's sums alone show stuck sensors: no utilization, at a power that only work draws.
func (s Summary) AlwaysStuck() bool {
	if s.GPUUtilPct == nil || *s.GPUUtilPct >= series.StuckUtilPct || s.MeasuredGPUSeconds < minStuckS {
		return false
	}
	watts := orZero(s.EnergyJ) / s.MeasuredGPUSeconds
	return len(s.GPUModels) > 0 && !slices.ContainsFunc(s.GPUModels, func(name string) bool {
		gpu := &record.GPU{Name: name}
		// A slice's power is its card's.
		return strings.Contains(name, "MIG") || watts <= series.WorkingW(gpu, series.UsualLimitW(gpu), math.NaN())
	})
}
