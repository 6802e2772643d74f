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

// AlwaysStuck reports whether a run's sums alone show stuck sensors.
func (s Summary) AlwaysStuck() bool {
	return alwaysStuck(s.GPUUtilPct, s.EnergyJ, s.MeasuredGPUSeconds, s.GPUModels)
}

// alwaysStuck is no utilization, at a power that only work draws.
func alwaysStuck(utilPct, energyJ *float64, measuredS float64, models []string) bool {
	if utilPct == nil || *utilPct >= series.StuckUtilPct || measuredS < minStuckS {
		return false
	}
	watts := orZero(energyJ) / measuredS
	return len(models) > 0 && !slices.ContainsFunc(models, func(name string) bool {
		gpu := &record.GPU{Name: name}
		// A slice's power is its card's.
		return strings.Contains(name, "MIG") || watts <= series.WorkingW(gpu, series.UsualLimitW(gpu), math.NaN())
	})
}
